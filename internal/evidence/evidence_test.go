package evidence

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"countersign/internal/agent/claude"
	"countersign/internal/boundary"
	"countersign/internal/policy"
)

func TestWhatIsPastALimitIsReported(t *testing.T) {
	root := boundary.RealPath(t.TempDir())
	t.Setenv("HISTFILE", "")
	t.Setenv("ZDOTDIR", "")
	t.Setenv("XDG_DATA_HOME", "")
	for _, name := range []string{"a", "b", "c"} {
		if err := os.WriteFile(root+"/"+name, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	defer func(limit int) { maxFiles = limit }(maxFiles)
	maxFiles = 2
	calls := func(yield func(claude.PastCall) bool) {
		for n := range 2 * maxDistinct {
			host := n
			if n < repeatedly*(maxListed+1) {
				host = n / repeatedly
			}
			step := policy.Step{Tool: "WebFetch", Input: fmt.Appendf(nil, `{"url": "https://h%d.test", "prompt": "x"}`, host)}
			if !yield(claude.PastCall{Step: step, Dir: root, Fate: claude.Unasked}) {
				return
			}
		}
	}
	_, gaps := Draft(Sources{Boundary: &boundary.Boundary{Root: root, Home: root + "/home"}, Calls: calls})
	for _, want := range []string{"first 2 files", "first 10000 hosts", "commonest 50 hosts"} {
		if !strings.Contains(strings.Join(gaps, "\n"), want) {
			t.Errorf("%q is not among %q", want, gaps)
		}
	}
}
