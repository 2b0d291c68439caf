package gate

import (
	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/record"
	"countersign/internal/shell"
)

// losses reports, for each effect, whether it loses work in the project that can't be restored.
func losses(effects []effect.Effect, b *boundary.Boundary) []bool {
	lost := make([]bool, len(effects))
	var risky []effect.Effect
	var at []int
	for i, e := range effects {
		if e.Kind == effect.Discard || e.Kind == effect.Delete && b.Inside(e.Target) {
			risky, at = append(risky, e), append(at, i)
		}
	}
	if len(risky) == 0 {
		return lost
	}
	found, _ := record.LosesEach(risky, b.Root) // a loss that isn't known is not empty
	for n, i := range at {
		// The stash may be empty now, and filled by the same call.
		lost[i] = !found[n].Empty() || risky[n].Scope == effect.Stash || !shell.Known(risky[n].Target)
	}
	return lost
}
