package git

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"countersign/internal/textfile"
)

// ignored reports whether a plain line of gitignore(5) surely covers name, or a folder above it.
func (g *Glance) ignored(name string, isDir bool) bool {
	if above := path.Dir(name); above != "." && g.ignored(above, true) {
		return true
	}
	for dir := path.Dir(name); ; dir = path.Dir(dir) { // the nearest file counts, and in it the last line
		lines := g.lines(dir + "/.gitignore")
		if dir == "." {
			lines = slices.Concat(g.lines(".git/info/exclude"), lines)
		}
		for _, line := range slices.Backward(lines) {
			rest := strings.TrimPrefix(name, dir+"/")
			if exception, ok := strings.CutPrefix(line, "!"); ok { // git may be set to ignore case
				if match, plain := covers(strings.ToLower(exception), strings.ToLower(rest), isDir); match || !plain {
					return false
				}
			} else if match, _ := covers(line, rest, isDir); match {
				return true
			}
		}
		if dir == "." {
			return false
		}
	}
}

func covers(pattern, name string, isDir bool) (match, plain bool) {
	pattern, wantsDir := strings.CutSuffix(strings.TrimRight(pattern, " "), "/")
	if last := strings.TrimPrefix(pattern, "**/"); !strings.Contains(last, "/") {
		pattern, name = last, path.Base(name)
	}
	if strings.ContainsAny(pattern, "\\[?\x00") || strings.Contains(pattern, "**") {
		return false, false
	}
	match, _ = path.Match(strings.TrimPrefix(pattern, "/"), name) // only * is left, so it is well formed
	return match && (isDir || !wantsDir), true
}

// lines returns the patterns in a file. One that git might read otherwise may hold any exception.
func (g *Glance) lines(name string) []string {
	lines, ok := g.ignores[name]
	if ok {
		return lines
	}
	file := g.top + "/" + name
	if info, err := os.Lstat(file); !errors.Is(err, fs.ErrNotExist) {
		raw, unread := textfile.ReadBytes(file, maxGlancedBytes)
		for line := range strings.Lines(string(textfile.Decode(raw))) {
			if line[0] != '#' {
				lines = append(lines, strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"))
			}
		}
		if err != nil || unread != nil || !info.Mode().IsRegular() || slices.Contains(raw, 0) {
			lines = []string{"!**"}
		}
	}
	g.ignores[name] = lines
	return lines
}
