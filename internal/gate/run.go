package gate

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"countersign/internal/effect"
	"countersign/internal/ledger"
	"countersign/internal/record"
	"countersign/internal/safe"
)

const (
	runLife     = 90 * 24 * time.Hour // after a run last learned something
	maxStepCall = 200
)

// run is what the gate keeps of one conversation with an agent.
type run struct {
	Began  time.Time     `json:"began"` // at its first call
	Memory Memory        `json:"memory"`
	Read   []record.Step `json:"read,omitempty"` // the calls behind Memory's secrets and untrusted content
}

func (g *Gate) runFile(id string) ledger.State[run] {
	return ledger.State[run]{Path: filepath.Join(g.Dir, "runs", fingerprint(id)[:32]+".json")}
}

// loadRun returns a call's run. An agent's first call begins one; exec can't know when that was.
func (g *Gate) loadRun(c *Call) (run, error) {
	if c.Run == "" {
		return run{}, nil
	}
	r, err := g.runFile(c.Run).Load()
	if err != nil || !r.Began.IsZero() || c.Source == Exec {
		return r, err
	}
	if fingerprint(c.Run)[0] == '0' { // one run in sixteen is often enough
		g.forgetOldRuns()
	}
	err = g.updateRun(c, func(stored *run) {
		if stored.Began.IsZero() {
			stored.Began = time.Now()
		}
		r = *stored
	})
	return r, err
}

func (g *Gate) updateRun(c *Call, change func(*run)) error {
	if err := g.runFile(c.Run).Update(func(r *run) error { change(r); return nil }); err != nil {
		return unwritable(fmt.Errorf("can't store what this run has read: %w", err))
	}
	return nil
}

// learn adds to the memory of a call's run.
func (g *Gate) learn(c *Call, learned Memory, text string) error {
	if c.Run == "" || learned.Empty() {
		return nil
	}
	if len(text) > maxStepCall {
		text = strings.ToValidUTF8(text[:maxStepCall], "") + " ..."
	}
	return g.updateRun(c, func(r *run) {
		secrets, untrusted := len(r.Memory.Secrets), len(r.Memory.Untrusted)
		r.Memory.Add(learned)
		for _, target := range r.Memory.Untrusted[untrusted:] {
			r.Read = append(r.Read, record.Step{Kind: effect.ReadUntrusted, Target: target, Call: text})
		}
		for _, target := range r.Memory.Secrets[secrets:] {
			r.Read = append(r.Read, record.Step{Kind: effect.ReadSecret, Target: target, Call: text})
		}
	})
}

// forgetOldRuns is best effort: what it leaves only takes up space.
func (g *Gate) forgetOldRuns() {
	dir := filepath.Join(g.Dir, "runs")
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		if filepath.Ext(file.Name()) != ".json" {
			continue
		}
		if info, err := file.Info(); err == nil && time.Since(info.ModTime()) > runLife {
			os.Remove(filepath.Join(dir, file.Name()))
			os.Remove(filepath.Join(dir, file.Name()+".lock"))
		}
	}
}

// fingerprint identifies a list of values.
func fingerprint(values ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", values))
	return hex.EncodeToString(sum[:])
}

// Continue gives a run what one of its conversations read before the run began. A conversation that
// is resumed still holds those secrets. It brings no signed hosts along: those were signed for one run.
func (g *Gate) Continue(conversation, runName string) error {
	if conversation == "" || runName == "" {
		return nil
	}
	// Outside `countersign run` a conversation is its own run, and has no such file.
	latest := ledger.State[string]{Path: filepath.Join(g.Dir, "runs", fingerprint("conversation", conversation)[:32]+".json")}
	earlier, err := latest.Load()
	earlier = cmp.Or(earlier, conversation)
	if err != nil || earlier == runName {
		return err
	}
	old, err := g.runFile(earlier).Load()
	if err != nil {
		return err
	}
	err = g.updateRun(&Call{Run: runName}, func(r *run) {
		r.Memory.Add(Memory{Secrets: old.Memory.Secrets, Untrusted: old.Memory.Untrusted, Copies: old.Memory.Copies})
		for _, step := range old.Read {
			if len(r.Read) < 2*maxRemembered && !slices.Contains(r.Read, step) {
				r.Read = append(r.Read, step)
			}
		}
	})
	if err != nil {
		return err
	}
	return unwritable(latest.Update(func(name *string) error { *name = runName; return nil }))
}

// HoldsSecret reports whether a run has read a secret. If that can't be told, it has.
func (g *Gate) HoldsSecret(runName string) bool {
	r, err := g.runFile(runName).Load()
	return err != nil || len(r.Memory.Secrets) > 0
}

// Log adds an event, such as the start of a run, to the ledger.
func (g *Gate) Log(e ledger.Entry) error { return g.log(e).Err }

func (g *Gate) log(e ledger.Entry) Decision {
	e.Run, e.Dir, e.Call, e.Note, e.By = safe.Clean(e.Run), safe.Clean(e.Dir), safe.Clean(e.Call), safe.Clean(e.Note), safe.Clean(e.By)
	return g.decide(e)
}

// Begin marks a run as beginning now, rather than at its first call, and returns its entry as stored.
func (g *Gate) Begin(e ledger.Entry) (ledger.Entry, error) {
	_, err := g.loadRun(&Call{Run: e.Run})
	d := g.log(e)
	return d.Entry, cmp.Or(err, d.Err)
}

// Opened reports whether a person has approved a call of this run that contacts an off-list host.
func (g *Gate) Opened(run, host string) bool {
	r, _ := g.runFile(run).Load() // if it can't be read, the host is held
	return slices.Contains(r.Memory.Opened, host)
}
