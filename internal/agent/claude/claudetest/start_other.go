//go:build !linux

package claudetest

import (
	"net/http"
	"os/exec"
	"testing"
)

// Start skips the test: only Linux can keep the agent off the network.
func (*Scratch) Start(t testing.TB, _ *exec.Cmd, _ http.Handler) (stop func()) {
	t.Skip("running the agent needs Linux's network namespaces")
	return nil
}
