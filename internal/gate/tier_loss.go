package gate

import (
	"countersign/internal/boundary"
	"countersign/internal/effect"
)

// losses reports, for each effect, whether it loses work that can't be restored.
func losses(effects []effect.Effect, b *boundary.Boundary) []bool {
	lost := make([]bool, len(effects))
	for i, e := range effects {
		lost[i] = e.Kind == effect.Discard || e.Kind == effect.Delete && b.Inside(e.Target)
	}
	return lost
}
