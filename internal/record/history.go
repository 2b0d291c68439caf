package record

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"countersign/internal/effect"
	"countersign/internal/git"
)

func (s *search) count(repo git.Repo, revisions ...string) error {
	commits, err := listCommits(repo, revisions...)
	s.Commits = append(s.Commits, commits...)
	return err
}

// history counts the commits that go with a repository: those that no remote is known to hold.
func (s *search) history(top string) error {
	if info, err := os.Lstat(filepath.Join(top, ".git")); err == nil && !info.IsDir() {
		return nil // a linked worktree or a submodule, whose commits are kept elsewhere
	}
	return s.count(git.Repo{Dir: top}, "--all", "--not", "--remotes")
}

func (s *search) branch(repo git.Repo, name string, together []string) error {
	ref := "refs/heads/" + strings.TrimPrefix(name, "refs/heads/")
	if repo.Commit(ref) == "" {
		if strings.Contains(name, "@{") {
			return fmt.Errorf("the branch %s isn't known until the call runs", name)
		}
		return nil
	}
	// Deleted together, two branches at one commit would each seem to be held by the other.
	args := []string{ref, "--not", "--exclude=" + ref}
	for _, other := range together {
		other = "refs/heads/" + other
		if together[0] == "branch" && !strings.ContainsAny(other, "*?[") {
			args = append(args, "--exclude="+other)
		}
	}
	return s.count(repo, append(args, "--glob=refs/*")...)
}

func (s *search) stash(repo git.Repo, entry string) error {
	top, inRepo := repoTop(repo.Dir)
	if !inRepo {
		return nil
	}
	if repo.Commit("refs/stash") == "" {
		// Then the call makes the entry that it drops, out of the working tree.
		s.only = effect.Edits
		err := s.repository(top, top)
		s.only = effect.Untracked
		return errors.Join(err, s.repository(top, top))
	}
	revisions := []string{"--walk-reflogs", "refs/stash"}
	if entry != "" {
		if _, err := strconv.Atoi(entry); err == nil {
			entry = "stash@{" + entry + "}"
		}
		id := repo.Commit(entry)
		if id == "" {
			return fmt.Errorf("there is no stash entry %s yet", entry)
		}
		revisions = []string{"--no-walk", id}
	}
	if err := s.count(repo, revisions...); err != nil {
		return err
	}
	for _, commit := range s.Commits[:min(len(s.Commits), maxItems)] {
		id, _, _ := strings.Cut(commit, " ")
		edited, err := repo.Run("diff-tree", "-r", "-z", "--name-only", "--no-renames", id+"^", id)
		if err != nil {
			return err
		}
		untracked, _ := repo.Run("ls-tree", "-r", "-z", "--name-only", "--full-tree", id+"^3") // only stash -u has this parent
		for name := range strings.FieldsFuncSeq(edited+untracked, func(r rune) bool { return r == 0 }) {
			s.lose(filepath.Join(top, name))
		}
	}
	return nil
}

// listCommits returns the id and subject of each commit in a range, newest first.
func listCommits(repo git.Repo, revisions ...string) ([]string, error) {
	out, err := repo.Run(append(append([]string{"log", "--no-color", "--format=%H %s"}, revisions...), "--")...)
	if out == "" {
		return nil, err
	}
	return strings.Split(out, "\n"), nil
}
