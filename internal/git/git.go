// Package git asks the git program about a repository, without running anything that the
// repository configures.
package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"
)

// patience bounds one git command, which a pipe in place of a file could block for ever.
var patience = 30 * time.Second

// Repo is the repository, if any, that holds Dir.
type Repo struct {
	Dir string
}

// Run returns what a git command prints, less the final newline. Commands that compare the working
// tree would run the repository's filters: use Status and Diff for those.
func (r Repo) Run(args ...string) (string, error) {
	out, err := r.output(nil, args...)
	return strings.TrimSuffix(out, "\n"), err
}

// Commit returns the commit that revision names, or "" if there is none.
func (r Repo) Commit(revision string) string {
	id, _ := r.Run("rev-parse", "--quiet", "--verify", "--end-of-options", revision+"^{commit}")
	return id
}

// EmptyTree returns what stands for HEAD before the first commit.
func (r Repo) EmptyTree() (string, error) { return r.Run("hash-object", "-t", "tree", "--stdin") }

func (r Repo) output(env []string, args ...string) (string, error) {
	var out strings.Builder
	err := r.stream(env, args, func(from io.Reader) error {
		_, err := io.Copy(&out, from)
		return err
	})
	if err != nil {
		return "", err
	}
	return out.String(), nil
}

func (r Repo) stream(env, args []string, read func(io.Reader) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	inert := []string{
		"-C", r.Dir, "--no-pager", "--no-optional-locks",
		"--no-replace-objects", // a push sends the real commits, not their stand-ins
	}
	if args[0] != "config" { // which would list these as the repository's own
		inert = append(inert, "-c", "core.fsmonitor=false", "-c", "core.hooksPath="+os.DevNull, "-c", "log.showSignature=false")
	}
	cmd := exec.CommandContext(ctx, "git", append(inert, args...)...)
	// With no protocol allowed, a partial clone can't fetch what it lacks.
	cmd.Env = append(append(os.Environ(), "GIT_ALLOW_PROTOCOL=none", "GIT_NO_LAZY_FETCH=1", "LC_ALL=C"), env...)
	var stderr bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err == nil {
		defer context.AfterFunc(ctx, func() { out.Close() })() // a child of git's may hold it open
		if err = read(out); err != nil {
			cancel()
		}
		err = errors.Join(err, cmd.Wait())
	}
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("git %s was stopped after %s", args[0], patience)
	}
	if err != nil {
		return fmt.Errorf("git %s: %w: %s", args[0], err, strings.TrimSpace(stderr.String()))
	}
	return nil
}

// unfiltered returns the environment that turns off every content filter. Git has no switch for
// that, so each is emptied by name; -c won't do, since a name may hold "=".
func (r Repo) unfiltered() ([]string, error) {
	keys, err := r.output(nil, "config", "--list", "--name-only", "--null")
	if err != nil {
		return nil, err
	}
	var count int
	_, _ = fmt.Sscan(os.Getenv("GIT_CONFIG_COUNT"), &count) // unset means none
	var env []string
	for key := range strings.SplitSeq(keys, "\x00") {
		if strings.HasPrefix(key, "filter.") {
			env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", count, key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=", count))
			count++
		}
	}
	return append(env, fmt.Sprint("GIT_CONFIG_COUNT=", count)), nil
}
