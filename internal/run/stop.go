package run

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"countersign/internal/gate"
	"countersign/internal/ledger"
	"countersign/internal/safe"
	"countersign/internal/supervise"
)

// Running is a run that is under way. One that is just starting has only a name.
type Running struct {
	Name     string    `json:"name"`
	Began    time.Time `json:"began,omitzero"`
	Dir      string    `json:"dir"`
	Command  string    `json:"command"`
	Confined bool      `json:"confined"`
}

// confinedNote is in the ledger's entry for the start of a confined run.
const confinedNote = "confined"

// List returns the runs whose supervisors are alive, oldest first.
func List(g *gate.Gate) []Running {
	all := []Running{}
	for _, live := range supervise.List(g.Dir) {
		if live.Supervised() {
			e, _ := live.About().Load()
			all = append(all, Running{live.Name, e.Time, e.Dir, e.Call, e.Note == confinedNote})
		}
	}
	slices.SortFunc(all, func(a, b Running) int { return a.Began.Compare(b.Began) })
	return all
}

// WholeName completes the start of a name, as log shows it: a run's that is under way, or else that
// of a run or session in the ledger. If that fits none, or several, it returns start and an error.
func WholeName(g *gate.Gate, start string) (string, error) {
	if start == "" {
		return "", nil
	}
	var names []string
	for _, live := range supervise.List(g.Dir) {
		if strings.HasPrefix(live.Name, start) {
			names = append(names, live.Name)
		}
	}
	if names == nil {
		const lately = 200 // entries
		search := ledger.Ledger{Dir: g.Dir}.Search(ledger.Query{Run: start, Last: lately})
		_, _ = search.Read(func(e ledger.Entry, _ []byte) { // what can't be read fits nothing
			typed := e.Outcome == ledger.Halted || e.Outcome == ledger.Resumed // so it may be a slip
			if !typed && !slices.Contains(names, e.Run) {
				names = append(names, e.Run)
			}
		})
	}
	switch {
	case slices.Contains(names, start):
		return start, nil
	case len(names) == 1:
		return names[0], nil
	case len(names) == 0:
		return start, fmt.Errorf("no run or session is called %s; `countersign log` shows their names", safe.Line(start))
	}
	return start, fmt.Errorf("%s starts several names; give one of %s", safe.Line(start), safe.Line(strings.Join(names, ", ")))
}

// Halted is what a stop did.
type Halted struct {
	Schema    int      `json:"schema"`
	Run       string   `json:"run,omitempty"` // empty for all
	Ended     []string `json:"ended"`
	Unreached []string `json:"unreached"`
	Others    []string `json:"others"` // the runs that go on
	Denied    bool     `json:"denied"` // later calls are
	Voided    int      `json:"voided"`
	TookMS    int64    `json:"took_ms"` // until the last process was gone
}

// Halt is the kill switch for a run, or for all if name is empty. It does all that it can, whichever part fails.
func Halt(g *gate.Gate, name, by string) (Halted, error) {
	began, unmarked := time.Now(), g.Stop(name)
	h := Halted{Schema: 1, Run: name, Ended: []string{}, Unreached: []string{}, Others: []string{}, Denied: unmarked == nil}
	var mu sync.Mutex
	var all sync.WaitGroup
	for _, live := range supervise.List(g.Dir) {
		if name != "" && live.Name != name {
			h.Others = append(h.Others, live.Name)
			continue
		}
		h.Ended = append(h.Ended, live.Name)
		all.Go(func() {
			unreached := live.Stop(h.Denied)
			mu.Lock()
			defer mu.Unlock()
			h.Unreached = append(h.Unreached, unreached...)
		})
	}
	all.Wait()
	h.TookMS = time.Since(began).Milliseconds()
	slices.Sort(h.Unreached)
	var unvoided error
	h.Voided, unvoided = g.Void(name)
	note := fmt.Sprintf("runs ended: %d, in %d ms; requests and approvals voided: %d; not reached: %d", len(h.Ended), h.TookMS, h.Voided, len(h.Unreached))
	return h, cmp.Or(unmarked, unvoided, g.Log(ledger.Entry{Outcome: ledger.Halted, Source: "stop", Run: name, By: by, Note: note}))
}

// Missed reports whether something that was to be stopped may still be running.
func (h Halted) Missed() bool {
	return len(h.Unreached) > 0 || len(h.Ended) == 0 && strings.HasPrefix(h.Run, supervise.NamePrefix)
}

func (h Halted) String() string {
	var out strings.Builder
	line := func(format string, args ...any) { out.WriteString(safe.Line(fmt.Sprintf(format, args...)) + "\n") }
	switch {
	case len(h.Ended) > 0:
		line("Stopped %s in %d ms.", strings.Join(h.Ended, ", "), h.TookMS)
	case len(h.Others) > 0:
		line("No run called %s is under way. These are, and go on: %s.", h.Run, strings.Join(h.Others, ", "))
	default:
		line("No run was under way (%d ms).", h.TookMS)
	}
	if h.Voided > 0 {
		line("Requests and approvals voided: %d.", h.Voided)
	}
	for _, what := range h.Unreached {
		line("COULD NOT REACH %s.", what)
	}
	switch {
	case !h.Denied:
	case h.Run == "":
		line("Not reached: what an agent has started outside `countersign run` goes on running.")
		line("Every call is denied until a person runs `countersign resume`.")
	default:
		line("Every call of %s is denied until a person runs `countersign resume`.", h.Run)
	}
	return out.String()
}
