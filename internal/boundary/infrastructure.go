package boundary

import (
	"path"
	"slices"
	"strings"

	"countersign/internal/glob"
)

// Infrastructure reports whether file is protected as infrastructure. Prose isn't, nor is what tools
// leave in such a folder as they plan.
func (b *Boundary) Infrastructure(file string) bool {
	if len(b.Declared.Infrastructure) == 0 || !glob.MatchAny(b.Patterns(b.Declared.Infrastructure...), file) || b.Inert(file) {
		return false
	}
	name := path.Base(file)
	if strings.Contains(name, "tfplan") || slices.Contains([]string{".plan", ".out"}, path.Ext(name)) {
		return false
	}
	return !slices.ContainsFunc(strings.Split(b.Short(file), "/"), func(part string) bool {
		return slices.Contains([]string{".terraform", ".terragrunt-cache", "cdk.out", "node_modules", "__pycache__", ".DS_Store"}, part)
	})
}

// HoldsInfrastructure reports whether to delete dir, with all below it, is to delete infrastructure.
func (b *Boundary) HoldsInfrastructure(dir string) bool {
	return b.Infrastructure(dir) || slices.ContainsFunc(b.Patterns(b.Declared.Infrastructure...), func(pattern string) bool {
		return glob.Under(dir, strings.TrimSuffix(pattern, "/**"))
	})
}
