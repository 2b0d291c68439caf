// Package git asks the git program about a repository, without running anything that the
// repository configures.
package git

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// Repo is the repository, if any, that holds Dir.
type Repo struct {
	Dir string
}

// Run returns what a git command prints, less the final newline.
func (r Repo) Run(args ...string) (string, error) {
	inert := []string{"-C", r.Dir, "--no-pager", "--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "core.hooksPath=" + os.DevNull}
	cmd := exec.Command("git", append(inert, args...)...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("git %s: %w: %s", args[0], err, strings.TrimSpace(stderr.String()))
	}
	return strings.TrimSuffix(string(out), "\n"), nil
}
