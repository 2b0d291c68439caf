package gate

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"countersign/internal/ledger"
)

// stops are the runs whose calls are all denied. An empty name stands for every run, and for calls in none.
type stops []string

func (g *Gate) stopFile() ledger.State[stops] {
	return ledger.State[stops]{Path: filepath.Join(g.Dir, "stopped.json")}
}

// Stopped reports whether a run's calls are denied. A mark that can't be read stops them all, but a
// state folder that can't be entered has none: it fails each call with an error that says so.
func (g *Gate) Stopped(run string) bool {
	names, err := g.stopFile().Load()
	if err != nil {
		_, err = os.Lstat(g.stopFile().Path)
		return err == nil
	}
	return slices.Contains(names, "") || slices.Contains(names, run)
}

// Stop denies every later call of a run, or of all if run is empty, until Resume.
func (g *Gate) Stop(run string) error {
	if g.Stopped(run) {
		return nil
	}
	if err := g.stopFile().Update(func(names *stops) error { *names = append(*names, run); return nil }); err != nil {
		return unwritable(fmt.Errorf("later calls are not denied: %w", err))
	}
	return nil
}

// Resume lifts the stop on a run, or all stops if run is empty. It returns whether there was one.
func (g *Gate) Resume(run string) (lifted bool, err error) {
	err = g.stopFile().Update(func(names *stops) error {
		if run != "" && slices.Contains(*names, "") {
			return errors.New("every run is stopped, so one can't be resumed alone; run `countersign resume` with no name")
		}
		before := len(*names)
		*names = slices.DeleteFunc(*names, func(name string) bool { return run == "" || name == run })
		lifted = len(*names) < before
		return nil
	})
	return lifted, err
}

// Void removes what was asked or approved for a run, or for all if run is empty. It returns how many calls that was.
func (g *Gate) Void(run string) (n int, err error) {
	ofRun := func(e ledger.Entry) bool { return run == "" || e.Run == run }
	err = g.changeInbox(func(b *inbox) error {
		for _, r := range b.Requests {
			if ofRun(r.Entry) && r.Outcome != ledger.Refused {
				r.expire()
				n++
			}
		}
		n += len(b.Seconds)
		b.Seconds = slices.DeleteFunc(b.Seconds, func(a awaited) bool { return ofRun(a.First) && a.Refusal == "" })
		n -= len(b.Seconds)
		b.Clearances = slices.DeleteFunc(b.Clearances, func(c clearance) bool { return ofRun(c.Approval) })
		return nil
	})
	return n, err
}

// deny decides a call of a run that is stopped. That holds even if the ledger can't be written.
func (g *Gate) deny(e ledger.Entry) Decision {
	e.Outcome = ledger.Stopped
	d := g.decide(e)
	d.Outcome = ledger.Stopped
	return d
}
