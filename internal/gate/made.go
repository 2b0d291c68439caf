package gate

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"countersign/internal/effect"
	"countersign/internal/ledger"
	"countersign/internal/shell"
)

const (
	maxMade = 100 // past this, the oldest are forgotten
	// A file is as a call left it if it last changed within this long after the call was let through.
	writeWindow = time.Minute
	clockSlack  = 20 * time.Millisecond // files are stamped by a coarser clock
)

// made are the files that a run created, with when it last wrote each. To delete one loses nobody's work.
type made map[string]time.Time

func (g *Gate) madeFile(run string) ledger.State[made] {
	return ledger.State[made]{Path: strings.TrimSuffix(g.runFile(run).Path, ".json") + ".made.json"}
}

// owns reports whether nothing but the run has written a file.
func (m made) owns(file string) bool {
	written, ok := m[file]
	if !ok {
		return false
	}
	info, err := os.Lstat(file)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	since := info.ModTime().Sub(written)
	return since > -clockSlack && since < writeWindow
}

// ownsAll reports whether path is, or holds only, files that the run owns.
func (m made) ownsAll(path string) bool {
	return filepath.WalkDir(path, func(file string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !m.owns(file) {
			return fs.ErrExist
		}
		return err
	}) == nil
}

// moves reports whether e may put someone's only copy of a file in the place of another.
func moves(e effect.Effect) bool { return e.Program == "mv" || e.Program == "git mv" }

// lessOwnFiles returns a scene's label without the deletes of what the call's own run made.
func (g *Gate) lessOwnFiles(c *Call, s Scene) effect.Label {
	deletes := func(e effect.Effect) bool { return e.Kind == effect.Delete && s.Boundary.Inside(e.Target) }
	label := s.Label
	if c.Run == "" || !slices.ContainsFunc(label.Effects, deletes) || slices.ContainsFunc(label.Effects, moves) {
		return label
	}
	if own, _ := g.madeFile(c.Run).Load(); len(own) > 0 { // if it can't be read, the delete is held
		label.Effects = slices.DeleteFunc(slices.Clone(label.Effects), func(e effect.Effect) bool {
			return deletes(e) && !s.Boundary.HoldsInfrastructure(e.Target) && own.ownsAll(e.Target)
		})
	}
	return label
}

// noteMade remembers the files that a call, which is about to run, creates or writes again. It is best
// effort: what it misses is only held.
func (g *Gate) noteMade(c *Call) {
	writes := slices.DeleteFunc(slices.Clone(c.Scene.Label.Effects), func(e effect.Effect) bool {
		return e.Kind != effect.Write || e.Program == "mkdir" || !shell.Known(e.Target) || !c.Scene.Boundary.Inside(e.Target)
	})
	if c.Run == "" || len(writes) == 0 {
		return
	}
	// Most writes are to files that were there before, and need neither the lock nor a new list.
	file := g.madeFile(c.Run)
	if own, _ := file.Load(); !slices.ContainsFunc(writes, func(e effect.Effect) bool { return e.Creates || !own[e.Target].IsZero() }) {
		return
	}
	_ = file.Update(func(own *made) error {
		if *own == nil {
			*own = made{}
		}
		for _, e := range writes[:min(len(writes), maxMade)] {
			if _, err := os.Lstat(e.Target); errors.Is(err, fs.ErrNotExist) || own.owns(e.Target) {
				(*own)[e.Target] = time.Now()
			}
		}
		for _, e := range writes {
			if moves(e) {
				delete(*own, e.Target)
			}
		}
		if extra := len(*own) - maxMade; extra > 0 {
			last := slices.SortedFunc(maps.Values(*own), time.Time.Compare)[extra-1]
			maps.DeleteFunc(*own, func(_ string, written time.Time) bool { return !written.After(last) })
		}
		return nil
	})
}
