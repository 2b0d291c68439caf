package gate

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/git"
	"countersign/internal/record"
	"countersign/internal/shell"
)

// maxOwn is how many of its own files a run may delete in one call without a signature.
const maxOwn = 10

// losses reports, for each effect, whether it loses work in the project that can't be restored.
func losses(effects []effect.Effect, b *boundary.Boundary, made []string) []bool {
	lost := make([]bool, len(effects))
	var risky []effect.Effect
	var at []int
	for i, e := range effects {
		if e.Kind == effect.Discard || e.Kind == effect.Delete && b.Inside(e.Target) {
			risky, at = append(risky, e), append(at, i)
		}
	}
	// Clearing up a few files that the run made itself, each by its name, loses nobody's work.
	if len(risky) <= maxOwn && !slices.ContainsFunc(risky, func(e effect.Effect) bool { return e.Kind != effect.Delete }) {
		for n := len(risky) - 1; n >= 0; n-- {
			if info, err := os.Lstat(risky[n].Target); err == nil && !info.IsDir() && slices.Contains(made, risky[n].Target) {
				risky, at = slices.Delete(risky, n, n+1), slices.Delete(at, n, n+1)
			}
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
