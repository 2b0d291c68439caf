package server

import (
	"slices"
	"strings"

	"countersign/internal/safe"
)

type diffFile struct {
	Name           string
	Added, Removed int
	Runs           []diffRun
}

// diffRun is a run of lines of one kind: add, del, hunk or same.
type diffRun struct {
	Kind  string
	Lines []string
}

// diffFiles splits a patch for display. It leaves out only the header lines that repeat a file's name.
func diffFiles(patch string) (files []diffFile) {
	inHunk := false
	for line := range strings.SplitSeq(strings.TrimSuffix(safe.Text(patch), "\n"), "\n") {
		if names, ok := strings.CutPrefix(line, "diff --git "); ok {
			if half := len(names) / 2; half > 2 && names == "a/"+names[2:half]+" b/"+names[2:half] {
				names = names[2:half]
			}
			files, inHunk = append(files, diffFile{Name: names}), false
			continue
		}
		if len(files) == 0 {
			files = append(files, diffFile{})
		}
		f, kind := &files[len(files)-1], "same"
		switch {
		case !inHunk && f.repeatedBy(line):
			continue
		case strings.HasPrefix(line, "+"):
			kind, inHunk = "add", true
			f.Added++
		case strings.HasPrefix(line, "-"):
			kind, inHunk = "del", true
			f.Removed++
		case !strings.HasPrefix(line, " "):
			kind, inHunk = "hunk", inHunk || strings.HasPrefix(line, "@@")
		}
		if len(f.Runs) == 0 || f.Runs[len(f.Runs)-1].Kind != kind {
			f.Runs = append(f.Runs, diffRun{Kind: kind})
		}
		last := &f.Runs[len(f.Runs)-1]
		last.Lines = append(last.Lines, line)
	}
	return files
}

// repeatedBy reports whether a header line says nothing that the file's name doesn't.
func (f diffFile) repeatedBy(line string) bool {
	return strings.HasPrefix(line, "index ") || slices.Contains([]string{"--- a/" + f.Name, "+++ b/" + f.Name, "--- /dev/null", "+++ /dev/null"}, line)
}
