package effect

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"countersign/internal/glob"
	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

const maxPath = 4096

// resolve makes name absolute, and follows the links in as much of it as exists.
func (s site) resolve(name string) string {
	if shell.Open(name) {
		return shell.Rest // the caller can climb anywhere from there
	}
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		name = s.boundary.Home + "/" + rest
	}
	file := shell.Join(s.dir, name)
	if len(file) > maxPath {
		return shell.Any // no system call takes it
	}
	for link, target := range s.moved {
		if rest, ok := strings.CutPrefix(file, link); ok && s.written[link] == "/" && (rest == "" || rest[0] == '/') {
			return target + rest
		}
	}
	if !shell.Known(file) || s.elsewhere != "" || strings.HasPrefix(file, "/dev/") || strings.HasPrefix(file, "/proc/") {
		return file
	}
	if strings.Contains(name, "..") && !path.IsAbs(name) {
		// The kernel goes up from where a link leads, not from where it is.
		if target, err := filepath.EvalSymlinks(s.dir + "/" + name); err == nil {
			return filepath.ToSlash(target)
		}
	}
	return s.boundary.Real(file)
}

// expand returns the files that a word names: a live call's pattern becomes its matches.
func (s site) expand(name string) []string {
	file := shell.Join(s.dir, name)
	if !strings.ContainsAny(name, "*?[") || !shell.Known(file) || s.elsewhere != "" || len(file) > maxPath {
		return []string{name}
	}
	if _, err := os.Lstat(file); err == nil {
		return []string{name}
	}
	if !s.Live {
		return []string{widen(file)}
	}
	matches, all := s.glob(file)
	switch {
	case !all:
		return []string{fixedPart(widen(file))}
	case len(matches) == 0:
		return []string{name}
	}
	return matches
}

// glob returns what a pattern matches, unless that is too much to find.
func (s site) glob(pattern string) (matches []string, all bool) {
	base, rest := doublestar.SplitPattern(pattern)
	// Only find makes a pattern with **, and only find's * matches a leading dot.
	deep := strings.Contains(rest, "**")
	err := doublestar.GlobWalk(folders{os.DirFS(base), s.job, deep}, rest, func(match string, _ fs.DirEntry) error {
		if deep || strings.HasPrefix(path.Base(rest), ".") || !strings.HasPrefix(path.Base(match), ".") {
			matches = append(matches, path.Join(base, match))
		}
		if len(matches) > maxMatches {
			return fs.SkipAll
		}
		return nil
	}, doublestar.WithNoFollow())
	return matches, !errors.Is(err, fs.SkipAll) && s.entries <= maxEntries
}

// folders lists folders for a call until it has seen too much.
type folders struct {
	fs.FS
	*job
	deep bool // the listing is of a whole tree, in which installed dependencies are passed over
}

func (f folders) ReadDir(dir string) ([]fs.DirEntry, error) {
	if f.entries > maxEntries || f.deep && wordlist.Has("node_modules .venv site-packages", path.Base(dir)) {
		return nil, nil
	}
	entries, err := fs.ReadDir(f.FS, dir)
	f.entries += len(entries) + 1
	return entries, err
}

func (f folders) Stat(name string) (fs.FileInfo, error) { return fs.Stat(f.FS, name) }

// widen turns a shell pattern into one of package glob that holds at least as much.
func widen(pattern string) string {
	for {
		open, end := strings.IndexByte(pattern, '['), strings.IndexByte(pattern, ']')
		if open < 0 || end < open {
			return strings.ReplaceAll(pattern, "?", "*")
		}
		pattern = pattern[:open] + "*" + pattern[end+1:]
	}
}

// fixedPart returns the deepest folder that holds all of pattern.
func fixedPart(pattern string) string {
	if i := strings.IndexAny(pattern, "*"+shell.Any); i >= 0 {
		return path.Dir(pattern[:i] + "x")
	}
	return pattern
}

// isStream reports whether a name is a standard stream or a device that keeps nothing.
func isStream(name string) bool {
	return name == "" || name == "-" || strings.HasPrefix(name, "/dev/fd/") ||
		wordlist.Has("/dev/null /dev/stdin /dev/stdout /dev/stderr /dev/tty /dev/zero /dev/random /dev/urandom nul NUL", name)
}

func (s site) isDir(dir string) bool {
	info, err := os.Stat(dir)
	return err == nil && info.IsDir() || s.elsewhere != "" || s.written[s.boundary.Real(dir)] == "/" || strings.HasPrefix(dir, tempName)
}

// overlaps reports whether file, which may be a pattern or the caller's choice, can be in one of patterns.
// A live call's patterns have been expanded already, so one that is left matches nothing.
func (s site) overlaps(patterns []string, file string) bool {
	if shell.Open(file) {
		return len(patterns) > 0
	}
	if s.Live {
		return glob.MatchAny(patterns, file)
	}
	return slices.ContainsFunc(patterns, func(p string) bool { return len(glob.Meet(p, file)) > 0 })
}

// holds reports whether dir is, or is above, a place that one of patterns names.
func (s site) holds(patterns []string, dir string) bool {
	return s.overlaps(patterns, dir) || slices.ContainsFunc(patterns, func(p string) bool {
		return fixedPart(p) != "/" && glob.Under(dir, fixedPart(p))
	})
}

func exists(file string) bool {
	_, err := os.Lstat(file)
	return err == nil
}
