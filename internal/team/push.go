package team

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"countersign/internal/approval"
	"countersign/internal/boundary"
	"countersign/internal/git"
	"countersign/internal/ledger"
)

// Checked is what became of the updates of one push. Nothing is Signed if the push is rejected.
type Checked struct {
	Signed      []Signed
	Unprotected []string
}

// Step checks one update, and keeps nothing.
func (v Verifier) Step(ctx context.Context, u approval.Update) (c Checked, err error) {
	switch {
	case replaces(u):
		return c, Rejection{u.Ref, errReplaces}
	case !v.protects(u.Ref):
		return Checked{Unprotected: []string{u.Ref}}, nil
	}
	c.Signed, err = v.Verify(ctx, &Memory{}, u)
	return c, err
}

// PreReceive checks a push to repo, in which it keeps its Memory. With no Repos, repo goes by its path.
func (v Verifier) PreReceive(ctx context.Context, repo git.Repo, updates []approval.Update) (c Checked, _ error) {
	dir, err := repo.Run("rev-parse", "--absolute-git-dir")
	if err != nil {
		return c, fmt.Errorf("as a hook, verify runs in a repository: %w", err)
	}
	v.head, _ = repo.Run("symbolic-ref", "--quiet", "HEAD") // a detached one names no default branch
	var protected []approval.Update
	for _, u := range updates {
		switch {
		case v.protects(u.Ref):
			protected = append(protected, u)
		case replaces(u):
			return c, Rejection{u.Ref, errReplaces}
		case v.shadows(repo, u):
			return c, Rejection{u.Ref, errors.New("git would take it for the protected branch of that name; give it another")}
		default:
			c.Unprotected = append(c.Unprotected, u.Ref)
		}
	}
	if len(protected) == 0 {
		return c, nil
	}
	if len(v.Repos) == 0 {
		v.Repos = []string{git.RepoName(dir, "")}
	}
	var rejected error
	err = ledger.State[Memory]{Path: filepath.Join(dir, "countersign.json")}.Update(func(m *Memory) error {
		c.Signed, rejected = v.Verify(ctx, m, protected...)
		return nil // so that the roster stays pinned
	})
	return c, cmp.Or(rejected, err)
}

// protects also goes by the name in lower case, since on some disks Main is main.
func (v Verifier) protects(ref string) bool {
	b := boundary.Boundary{Declared: boundary.Declared{Branches: v.Branches}}
	branch, ok := strings.CutPrefix(ref, "refs/heads/")
	return ok && (ref == v.head || b.Protected(branch) || b.Protected(strings.ToLower(branch)))
}

var errReplaces = errors.New("git would put it in the place of what a protected branch holds, with no signatures; push a commit instead")

// replaces reports whether an update swaps one object for another, in all that git reads at the host.
func replaces(u approval.Update) bool {
	return u.New != "" && strings.HasPrefix(strings.ToLower(u.Ref), "refs/replace/")
}

// shadows reports whether an update would make a protected branch's short name mean another commit.
// For main, git tries refs/main and refs/tags/main first.
func (v Verifier) shadows(repo git.Repo, u approval.Update) bool {
	short := strings.TrimPrefix(strings.TrimPrefix(u.Ref, "refs/"), "tags/")
	if u.New == "" || strings.HasPrefix(u.Ref, "refs/heads/") || !v.protects("refs/heads/"+short) {
		return false
	}
	tip := repo.Commit("refs/heads/" + short)
	return tip != "" && tip != repo.Commit(u.New)
}

// ReadUpdates reads what git gives a pre-receive hook. None is an error, since a hook that lost its
// input would accept everything.
func ReadUpdates(in io.Reader) (updates []approval.Update, _ error) {
	lines := bufio.NewScanner(in)
	for lines.Scan() {
		line := strings.Trim(lines.Text(), " \t\r")
		if line == "" {
			continue
		}
		u, err := ParseUpdate(strings.SplitN(line, " ", 3))
		if err != nil {
			return nil, err
		}
		updates = append(updates, u)
	}
	if err := lines.Err(); err != nil || len(updates) > 0 {
		return updates, err
	}
	return nil, errors.New("there is no update to check: give OLD NEW REF, as arguments or on standard input")
}

// ParseUpdate reads OLD, NEW and REF.
func ParseUpdate(words []string) (approval.Update, error) {
	malformed := errors.New("an update is OLD NEW REF: two commits in full, and a ref such as refs/heads/main")
	if len(words) != 3 || !strings.HasPrefix(words[2], "refs/") {
		return approval.Update{}, malformed
	}
	var commits [2]string
	for i, id := range words[:2] {
		id = strings.ToLower(id)
		whole, hex := len(id) == 40 || len(id) == 64, strings.Trim(id, "0123456789abcdef") == ""
		if !whole || !hex {
			return approval.Update{}, malformed
		}
		if strings.Trim(id, "0") != "" {
			commits[i] = id
		}
	}
	return approval.Update{Ref: words[2], Old: commits[0], New: commits[1]}, nil
}
