package git

import (
	"path/filepath"
	"strings"
)

// Export writes the files of a commit into scratch/tree, and returns that folder. Dir must be the top of
// the working tree, which is left alone, as is the index. No filter or hook runs.
func (r Repo) Export(commit, scratch string) (string, error) {
	env, err := r.unfiltered()
	if err != nil {
		return "", err
	}
	env = append(env, "GIT_INDEX_FILE="+filepath.Join(scratch, "index"))
	tree := filepath.Join(scratch, "tree")
	for _, command := range [][]string{{"read-tree", "--no-recurse-submodules", commit}, {"checkout-index", "--all", "--prefix=" + tree + "/"}} {
		if _, err := r.output(env, append([]string{"-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false"}, command...)...); err != nil {
			return "", err
		}
	}
	return tree, nil
}

// Listed returns those of files that are in the index, and those that `git add` would put there.
func (r Repo) Listed(files []string) (tracked, addable map[string]bool, err error) {
	tracked, addable = map[string]bool{}, map[string]bool{}
	out, err := r.output([]string{"GIT_LITERAL_PATHSPECS=1"}, append([]string{"ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard", "--"}, files...)...)
	for entry := range strings.SplitSeq(out, "\x00") {
		if tag, name, _ := strings.Cut(entry, " "); tag == "?" {
			addable[name] = true
		} else if name != "" {
			tracked[name] = true
		}
	}
	return tracked, addable, err
}
