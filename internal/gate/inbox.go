package gate

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"countersign/internal/ledger"
)

// How long a request stays in the inbox in each state.
const (
	pendingLife  = time.Hour
	approvalLife = 5 * time.Minute
	refusalLife  = 10 * time.Minute
)

// Past any of these, calls are denied without asking anyone.
const (
	maxRefusalsOfRun = 5 // within refusalLife; it stops an agent that respells what was refused
	maxPendingOfRun  = 20
	maxPending       = 200
)

// ErrSettled is the error of an answer that came second, or after its request expired.
var ErrSettled = errors.New("that call was answered elsewhere, or has expired")

// Request is a held call in the inbox.
type Request struct {
	// Entry is what the ledger will say of the call, less its record. It has no Outcome until
	// someone answers, and its Request field is the request's name.
	ledger.Entry
	Key       string    `json:"key"` // of the call and its folder, whatever its record says
	Brief     []string  `json:"brief"`
	Width     int       `json:"width,omitempty"` // of the agent's terminal
	Challenge Challenge `json:"challenge"`
	Agent     int       `json:"agent,omitempty"`    // the agent's process
	Waiters   []int     `json:"waiters,omitempty"`  // the processes that would act on an answer
	Attended  bool      `json:"attended,omitempty"` // a dialog is showing it, or is about to
	Expires   time.Time `json:"expires"`
}

// Waiting reports whether the call is still held. If it isn't, an approval is kept for its retry.
func (r *Request) Waiting() bool { return slices.ContainsFunc(r.Waiters, alive) }

// dropWaiter reports whether pid was waiting. It takes out only one, since a process may wait with several calls.
func (r *Request) dropWaiter(pid int) bool {
	i := slices.Index(r.Waiters, pid)
	if i >= 0 {
		r.Waiters = slices.Delete(r.Waiters, i, i+1)
	}
	return i >= 0
}

// inbox is one small file, so each change of state is atomic. Records and diffs lie beside it.
type inbox struct {
	Requests   []*Request  `json:"requests"` // oldest first
	Clearances []clearance `json:"clearances,omitempty"`
	Seconds    []awaited   `json:"seconds,omitempty"`
}

func (b *inbox) find(id string) *Request {
	if i := slices.IndexFunc(b.Requests, func(r *Request) bool { return r.Request == id }); i >= 0 {
		return b.Requests[i]
	}
	return nil
}

// expire has the request dropped when the change that is under way ends.
func (r *Request) expire() { r.Expires = time.Time{} }

func (b *inbox) dropExpired() {
	now := time.Now()
	b.Requests = slices.DeleteFunc(b.Requests, func(r *Request) bool { return now.After(r.Expires) })
	b.Clearances = slices.DeleteFunc(b.Clearances, func(c clearance) bool { return now.After(c.Expires) })
	b.Seconds = slices.DeleteFunc(b.Seconds, func(a awaited) bool { return now.After(a.Expires) })
}

// flooded reports whether run has asked for as much attention as it may.
func (b *inbox) flooded(run string) bool {
	var pending, pendingOfRun, refusalsOfRun int
	for _, r := range b.Requests {
		switch {
		case r.Outcome == "" && r.Run == run:
			pendingOfRun++
			pending++
		case r.Outcome == "":
			pending++
		case r.Outcome == ledger.Refused && r.Run == run:
			refusalsOfRun++
		}
	}
	return pending >= maxPending || pendingOfRun >= maxPendingOfRun || refusalsOfRun >= maxRefusalsOfRun
}

func (g *Gate) inboxFile() ledger.State[inbox] {
	return ledger.State[inbox]{Path: filepath.Join(g.Dir, "inbox.json")}
}

func (g *Gate) readInbox() (*inbox, error) {
	b, err := g.inboxFile().Load()
	b.dropExpired()
	return &b, err
}

// changeInbox runs change while no other process can, and deletes the files of requests that are gone.
func (g *Gate) changeInbox(change func(*inbox) error) error {
	return g.inboxFile().Update(func(b *inbox) error {
		b.dropExpired()
		if err := change(b); err != nil {
			return err
		}
		b.dropExpired()
		folders, _ := os.ReadDir(filepath.Join(g.Dir, "inbox")) // the next change tidies what this one can't
		for _, folder := range folders {
			if b.find(folder.Name()) == nil {
				os.RemoveAll(filepath.Join(g.Dir, "inbox", folder.Name()))
			}
		}
		return nil
	})
}

// attachment is the path of a request's "record" or "diff".
func (g *Gate) attachment(r *Request, name string) string {
	return filepath.Join(g.Dir, "inbox", r.Request, name)
}

func (g *Gate) attach(r *Request, name, text string) error {
	path := g.attachment(r, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), 0o600)
}

func (g *Gate) attached(r *Request, name string) (string, error) {
	text, err := os.ReadFile(g.attachment(r, name))
	if errors.Is(err, os.ErrNotExist) {
		err = ErrSettled
	}
	return string(text), err
}

// Record returns a request's whole record.
func (g *Gate) Record(r *Request) (string, error) { return g.attached(r, "record") }

// Diff returns a request's full diff.
func (g *Gate) Diff(r *Request) (string, error) { return g.attached(r, "diff") }

// Pending returns the requests that nobody has answered, oldest first.
func (g *Gate) Pending() ([]*Request, error) {
	b, err := g.readInbox()
	return slices.DeleteFunc(b.Requests, func(r *Request) bool { return r.Outcome != "" }), err
}

// Attend says whether a dialog has taken a request on. One that none has is announced by Notify.
func (g *Gate) Attend(id string, attended bool) error {
	return g.changeInbox(func(b *inbox) error {
		if r := b.find(id); r != nil {
			r.Attended = attended
		}
		return nil
	})
}

// Answer settles a pending request, and returns Approved, Deferred or Refused. The first answer
// counts: a later one gets ErrSettled.
func (g *Gate) Answer(id string, reply Reply) (outcome ledger.Outcome, err error) {
	err = g.changeInbox(func(b *inbox) error {
		r := b.find(id)
		if r == nil || r.Outcome != "" {
			return ErrSettled
		}
		r.Entry, r.Expires = r.Challenge.grade(r.Entry, reply), time.Now().Add(refusalLife)
		e := r.Entry
		if r.Outcome == ledger.Approved {
			r.Expires = time.Now().Add(approvalLife)
			outcome = ledger.Approved
			if r.Waiting() {
				return nil // its waiter logs it, once it has checked that nothing changed
			}
			e.Outcome = ledger.Deferred
		}
		if e.Record, err = g.Record(r); err != nil {
			return err
		}
		outcome = e.Outcome
		return g.decide(e).Err
	})
	return outcome, err
}

// Reopen forgets recent refusals, so that those calls are asked about again. It returns how many.
func (g *Gate) Reopen() (n int, err error) {
	err = g.changeInbox(func(b *inbox) error {
		for _, r := range b.Requests {
			if r.Outcome == ledger.Refused && !r.Waiting() {
				r.expire()
				n++
			}
		}
		return nil
	})
	return n, err
}

// alive reports whether one of this user's processes has the id.
func alive(pid int) bool {
	process, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer process.Release() //nolint:errcheck // it only closes a descriptor
	return process.Signal(syscall.Signal(0)) == nil
}
