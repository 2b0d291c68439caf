package confine

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
	"unicode"

	"countersign/internal/git"
)

// Upstreams does, from outside, the one change to a sealed git config that daily work needs: a branch
// that a run pushes or checks out follows the branch of the same name at the remote.
type Upstreams struct {
	gitDir  string
	seen    map[branchAt]bool // nil before the first look
	changed time.Time         // of gitDir, in which git makes its lock before it fails to write the config
	again   bool
}

type branchAt struct{ branch, remote string }

// GitVariables returns the variables that keep git from failing a checkout because it can't save an upstream.
func GitVariables() []string {
	n, _ := strconv.Atoi(os.Getenv("GIT_CONFIG_COUNT")) // unset means none
	return []string{fmt.Sprintf("GIT_CONFIG_KEY_%d=branch.autoSetupMerge", n), fmt.Sprintf("GIT_CONFIG_VALUE_%d=false", n), fmt.Sprint("GIT_CONFIG_COUNT=", n+1)}
}

// Update sets the upstreams that are due. Its first call only notes the branches that had none before the run.
func (u *Upstreams) Update() error {
	info, err := os.Stat(u.gitDir)
	if err != nil || info.ModTime().Equal(u.changed) && !u.again {
		return nil //nolint:nilerr // a project needn't be a repository
	}
	// A push notes the remote's branch only after it has tried the config, so each change is looked at twice.
	u.changed, u.again = info.ModTime(), !info.ModTime().Equal(u.changed)
	first := u.seen == nil
	if first {
		u.seen = map[branchAt]bool{}
	}
	for _, b := range u.unlinked() {
		if due := !first && !u.seen[b]; due && err == nil {
			err = u.link(b)
		}
		u.seen[b] = true
	}
	return err
}

// unlinked returns the branches with no upstream that exactly one remote has too.
func (u *Upstreams) unlinked() (found []branchAt) {
	refs, _ := git.Repo{Dir: u.gitDir}.Run("for-each-ref", "--format=%(refname) %(upstream)", "refs/heads", "refs/remotes")
	var local []string
	remotes := map[string][]string{}
	for line := range strings.SplitSeq(refs, "\n") {
		ref, upstream, _ := strings.Cut(line, " ")
		if branch, ok := strings.CutPrefix(ref, "refs/heads/"); ok && upstream == "" {
			local = append(local, branch)
		} else if rest, ok := strings.CutPrefix(ref, "refs/remotes/"); ok {
			remote, branch, _ := strings.Cut(rest, "/")
			remotes[branch] = append(remotes[branch], remote)
		}
	}
	for _, branch := range local {
		if len(remotes[branch]) == 1 {
			found = append(found, branchAt{branch, remotes[branch][0]})
		}
	}
	return found
}

// link appends to the config, since git would replace the file, and that would take its seal off.
// The run chose both names, so they must be plain, and the remote one that the config has.
func (u *Upstreams) link(b branchAt) error {
	odd := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./+@", r)
	}
	settings := git.Repo{Dir: u.gitDir}.Config()
	known, linked := settings.Get("remote."+b.remote+".url") != "", settings.Get("branch."+b.branch+".merge") != ""
	if strings.ContainsFunc(b.branch+b.remote, odd) || !known || linked {
		return nil
	}
	config, err := os.OpenFile(filepath.Join(u.gitDir, "config"), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer config.Close()
	_, err = fmt.Fprintf(config, "\n[branch \"%s\"]\n\tremote = %s\n\tmerge = refs/heads/%[1]s\n", b.branch, b.remote)
	return err
}
