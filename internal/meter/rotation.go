package meter

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// rotation is a log that was rotated out, by Squid (.0, .1) or by logrotate (.1, .2.gz, -20260921).
type rotation struct {
	path     string
	number   int // -1 if it is named by its date
	modified time.Time
}

// rotated returns the rotations of the log at path, newest first.
func rotated(path string) (all []rotation) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	entries, _ := os.ReadDir(filepath.Dir(path)) // without them, a log that starts late is a gap
	for _, entry := range entries {
		suffix, ok := strings.CutPrefix(entry.Name(), filepath.Base(path))
		if !ok || len(suffix) < 2 || suffix[0] != '.' && suffix[0] != '-' {
			continue
		}
		label, _, _ := strings.Cut(suffix[1:], ".")
		n, numbered := number([]byte(strings.ReplaceAll(label, "-", "")))
		if !numbered && suffix != ".gz" {
			continue
		}
		old := rotation{path: filepath.Join(filepath.Dir(path), entry.Name()), number: -1}
		if numbered && len(label) < 6 {
			old.number = int(n)
		}
		if info, err := os.Stat(old.path); err == nil && info.Mode().IsRegular() {
			old.modified = info.ModTime()
			all = append(all, old)
		}
	}
	slices.SortStableFunc(all, func(a, b rotation) int {
		if a.number < 0 && b.number < 0 {
			return cmp.Compare(strings.TrimSuffix(b.path, ".gz"), strings.TrimSuffix(a.path, ".gz"))
		}
		return cmp.Compare(a.number, b.number)
	})
	return all
}

// rotations reads, of all, those that may hold the run, and enough to show that nothing is missing.
func (r *reader) rotations(all []rotation) {
	numbers := map[int]bool{}
	for _, old := range all {
		numbers[old.number] = true
	}
	for i, old := range all {
		stale := r.early(old.modified.UnixMilli()) // nothing has been written to it since the run began
		if r.covered && (stale || r.early(r.oldest)) {
			continue
		}
		if !r.covered && old.number > 1 && !numbers[old.number-1] {
			r.doubt("there is a gap: the log rotated before %s is missing", filepath.Base(old.path))
		}
		r.peek = r.peek || stale // it only has to show that the proxy was logging by then
		file, err := openLog(old.path)
		if err != nil {
			r.doubt("%s can't be read", filepath.Base(old.path))
			continue
		}
		// While logrotate compresses a log, both forms of it are there.
		if twin := slices.ContainsFunc(all[:i], func(o rotation) bool { return o.path+".gz" == old.path }); !twin {
			r.file(file)
		}
		file.Close()
	}
}
