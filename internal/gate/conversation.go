package gate

import (
	"cmp"
	"path/filepath"
	"slices"

	"countersign/internal/ledger"
)

// Continue gives a run what one of its conversations read before the run began. A conversation that
// is resumed still holds those secrets. It brings no signed hosts along: those were signed for one run.
func (g *Gate) Continue(conversation, runName string) error {
	if conversation == "" || runName == "" {
		return nil
	}
	// Outside `countersign run` a conversation is its own run, and has no such file.
	latest := ledger.State[string]{Path: filepath.Join(g.Dir, "runs", fingerprint("conversation", conversation)[:32]+".json")}
	earlier, err := latest.Load()
	if earlier = cmp.Or(earlier, conversation); err != nil || earlier == runName {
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
