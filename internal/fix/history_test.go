package fix

import (
	"fmt"
	"testing"

	"countersign/internal/agent/claude"
	"countersign/internal/policy"
)

func TestCallsPastTheLimitAreCountedAsLeftOut(t *testing.T) {
	dir := t.TempDir()
	settings, err := claude.Scan(dir, claude.Options{Home: dir + "/home", ManagedDir: dir + "/managed"})
	if err != nil {
		t.Fatal(err)
	}
	history, left := History(func(yield func(claude.PastCall) bool) {
		for n := range maxPast + 3 { // the last is the first again
			if !yield(claude.PastCall{Step: policy.Step{Tool: "Bash", Input: fmt.Appendf(nil, `{"command": "ls %d"}`, n%(maxPast+2))}}) {
				return
			}
		}
	}, settings, dir)
	if len(history) != maxPast || history[0].Count != 2 || left != 2 {
		t.Errorf("%d calls, the first %d times, and %d left out", len(history), history[0].Count, left)
	}
}
