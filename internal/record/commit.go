package record

import (
	"cmp"
	"slices"
	"strings"

	"countersign/internal/effect"
	"countersign/internal/git"
	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// steps returns the effects that come before e in the call.
func (b *builder) steps(e effect.Effect) []effect.Effect {
	at := slices.IndexFunc(b.Label.Effects, func(other effect.Effect) bool { return other.Command == e.Command && other.Kind == e.Kind })
	return b.Label.Effects[:max(at, 0)]
}

// before returns the commands that come before e's in the call.
func (b *builder) before(e effect.Effect) []*shell.Command {
	return b.Label.Commands[:max(slices.Index(b.Label.Commands, e.Command), 0)]
}

// lastCommit returns the last commit that the call makes in the working tree at top.
func (b *builder) lastCommit(effects []effect.Effect, top string) (effect.Effect, bool) {
	for _, e := range slices.Backward(effects) {
		if e.Kind == effect.Commit && e.Elsewhere == "" && git.Root(b.commitDir(e)) == top {
			return e, true
		}
	}
	return effect.Effect{}, false
}

func (b *builder) commitDir(e effect.Effect) string {
	if g, ok := parseGit(e.Command); ok {
		return g.dir
	}
	return resolve(cmp.Or(e.Target, b.Call.Dir))
}

// pending returns all that the call commits in the working tree at top, or nil if that isn't known.
func (b *builder) pending(e effect.Effect, top string) *changes {
	if c, ok := b.commits[top]; ok {
		return c
	}
	if last, ok := b.lastCommit(b.Label.Effects, top); ok {
		e = last
	}
	b.commits[top] = nil
	g, ok := parseGit(e.Command)
	if !ok || g.verb != "commit" {
		b.unknown("Which files %s commits.", cmp.Or(e.Program, "the call"))
		b.wantsTree = true
		return nil
	}
	c, err := b.commitChanges(e, g, top)
	if err != nil {
		b.unknown("Which files go into the commit: %v", err)
		return nil
	}
	c.warnOfSecrets("into the commit")
	b.include(c)
	b.commits[top] = c
	return c
}

func (b *builder) commit(e effect.Effect) {
	dir := b.commitDir(e)
	top, ok := repoTop(dir)
	if !ok || !shell.Known(dir) || b.redirected(e) {
		b.section("Commit in %s", dir)
		b.unknown("Which files go into the commit: its repository doesn't exist yet, or isn't known until the call runs.")
		return
	}
	if last, ok := b.lastCommit(b.Label.Effects, top); ok && last.Command != e.Command {
		return // the last one describes them together
	}
	repo := git.Repo{Dir: top}
	branch, _ := repo.Run("symbolic-ref", "--quiet", "--short", "HEAD")
	for _, cmd := range b.before(e) {
		if g, ok := parseGit(cmd); ok && git.Root(g.dir) == top {
			chosen, _ := g.switches()
			branch = cmp.Or(chosen, branch)
		}
	}
	c := b.pending(e, top)
	if c == nil {
		b.section("Commit, by %s", cmp.Or(e.Program, "the call")).fact("branch", plain(branch))
		return
	}
	s := b.section("Commit %s", c)
	s.fact("branch", plain(cmp.Or(branch, "none: HEAD is detached")))
	if top != b.Boundary.Root {
		s.fact("repository", plain(top))
	}
	if g, _ := parseGit(e.Command); g.has("--amend") {
		if replaced, _ := listCommits(repo, "-1", "HEAD"); len(replaced) > 0 {
			s.fact("replaces", plain(abbreviate(replaced)[0]))
		}
	}
	s.askFiles("files in the commit", c.paths())
	s.list(c.items())
}

// redirected reports whether the command points git at a store other than its folder's.
func (b *builder) redirected(e effect.Effect) bool {
	return e.Command != nil && (option(words(e), "--git-dir --work-tree") != "" || slices.ContainsFunc(e.Command.Env, func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return wordlist.Has("GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE", name)
	}))
}

// abbreviate shortens the ids in a list from listCommits.
func abbreviate(commits []string) (short []string) {
	for _, commit := range commits {
		id, subject, _ := strings.Cut(commit, " ")
		short = append(short, id[:min(len(id), 8)]+" "+subject)
	}
	return short
}
