//go:build !linux

package claudetest

import (
	"net/http"
	"os/exec"
	"testing"

	"countersign/internal/policy"
)

// Start skips the test: only Linux can keep the agent off the network.
func (*Scratch) Start(t testing.TB, _ *exec.Cmd, _ http.Handler) (stop func()) {
	t.Skip("running the agent needs Linux's network namespaces")
	return nil
}

func (s *Scratch) runInTerminal(t testing.TB, _ []policy.Step) Outcome {
	s.Start(t, nil, nil)
	return Outcome{}
}
