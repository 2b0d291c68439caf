package gate

import (
	"os"
	"path"
	"path/filepath"
	"strings"

	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/git"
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

// inWorktree reports whether a file is in another working tree of the project's repository.
// Names that start with a dot don't count, since the agent's and this gate's settings have them.
func inWorktree(file, root string) bool {
	if !shell.Known(file) || !path.IsAbs(file) {
		return false
	}
	top := filepath.ToSlash(git.Root(path.Dir(file)))
	if info, err := os.Lstat(top + "/.git"); err != nil || !info.Mode().IsRegular() || info.Size() > 4096 || strings.Contains(strings.TrimPrefix(file, top), "/.") {
		return false
	}
	link, _ := os.ReadFile(top + "/.git")
	return strings.HasPrefix(string(link), "gitdir: "+root+"/.git/worktrees/")
}
