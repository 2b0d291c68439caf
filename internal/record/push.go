package record

import (
	"cmp"
	"slices"
	"strings"

	"countersign/internal/approval"
	"countersign/internal/effect"
	"countersign/internal/git"
	"countersign/internal/shell"
)

// push describes one ref's update, by what was last fetched from the remote.
func (b *builder) push(e effect.Effect) {
	ref := *e.Ref
	repo := git.Repo{Dir: cmp.Or(ref.Dir, b.Call.Dir)}
	noun, name := "branch", strings.TrimPrefix(ref.Name, "refs/heads/")
	if tag, ok := strings.CutPrefix(ref.Name, "refs/tags/"); ok {
		noun, name = "tag", tag
	}
	url, err := repo.Run("remote", "get-url", "--push", "--all", "--", ref.Remote)
	named := err == nil
	remote := strings.TrimSpace(ref.Remote + " " + strings.ReplaceAll(url, "\n", " and "))

	old, local := "", ""
	if named && noun == "branch" {
		old = repo.Commit("refs/remotes/" + ref.Remote + "/" + name)
	}
	top := git.Root(resolve(repo.Dir))
	made := 0 // commits that the call makes before it pushes
	for _, cmd := range b.before(e) {
		g, ok := parseGit(cmd)
		if !ok || git.Root(g.dir) != top {
			continue
		}
		switch branch, creates := g.switches(); {
		case g.verb == "commit":
			made += rank(made == 0 || !g.has("--amend"))
		case branch != "":
			if among(ref.Source, "HEAD @") && (!creates || len(g.operands) > 1) {
				ref.Source = g.operands[len(g.operands)-1]
			} else if ref.Source == branch && creates {
				ref.Source = cmp.Or(append(g.operands[1:], "HEAD")...)
			}
		case g.verb == "fetch" || !among(g.verb, readsOnly+" add stage rm mv restore stash"):
			b.unknown("Which commits git %s adds or removes before the push. They are shown as they are now.", g.verb)
		}
	}
	var revisions []string
	switch {
	case ref.Source == "" || b.redirected(e):
	case strings.HasPrefix(ref.Source, "refs/") && strings.Contains(ref.Source, "*"):
		revisions = []string{"--glob=" + ref.Source}
	default:
		if local = repo.Commit(ref.Source); local != "" {
			revisions = []string{local}
		}
	}
	var own *changes // what the call commits before it pushes
	commit, commits := b.lastCommit(b.steps(e), top)
	if commits {
		own = b.pending(commit, top)
	}
	if ref.Source != "" && revisions == nil && !commits {
		b.unknown("Which commits are sent: %s names none yet.", ref.Source)
	}
	b.bind(old, local)
	if named && noun == "branch" && !commits && !b.redirected(e) && (local != "" || ref.Source == "") {
		b.update(top, url, approval.Update{Ref: "refs/heads/" + name, Old: old, New: local})
	}

	c := b.newChanges()
	c.top = top
	var sent, dropped []string
	if revisions != nil {
		switch {
		case old != "":
			revisions = append(revisions, "^"+old)
		case named:
			revisions = append(revisions, "--not", "--remotes="+ref.Remote)
		default:
			b.unknown("What %s already holds: it isn't one of the repository's remotes, so all history is counted.", ref.Remote)
		}
		if sent, err = listCommits(repo, revisions...); err == nil && len(sent) > 0 {
			err = repo.DiffCommits(revisions, c.visit)
		}
		if err != nil {
			b.unknown("Which commits are sent: %v", err)
		}
	}
	if old != "" && (local != "" || ref.Source == "") {
		kept := []string{"^" + local}
		if g, _ := parseGit(commit.Command); g.has("--amend") && local != "" {
			kept = []string{"--not", local + "^@"}
			sent = slices.DeleteFunc(sent, func(line string) bool { return strings.HasPrefix(line, local) })
		}
		if ref.Source == "" {
			kept = []string{"--not", "--exclude=" + ref.Remote + "/" + name, "--exclude=" + ref.Remote + "/HEAD", "--remotes=" + ref.Remote}
		}
		if dropped, err = listCommits(repo, append([]string{old}, kept...)...); err != nil {
			b.unknown("Which commits are dropped: %v", err)
		}
	}
	b.bind(slices.Concat(sent, dropped)...)
	c.warnOfSecrets("to the remote")
	b.include(c)
	sent = abbreviate(sent)
	if commits {
		sent = append(slices.Repeat([]string{"(new)    a commit that this call makes"}, max(made, 1)), sent...)
	}
	if own != nil {
		for path, file := range own.files {
			if earlier := c.files[path]; earlier != nil {
				earlier.added, earlier.removed = earlier.added+file.added, earlier.removed+file.removed
				b.r.Files--
			} else {
				c.files[path] = file
			}
		}
	}

	var s section
	switch {
	case ref.Source == "":
		s = b.section("Delete a %s at the remote", noun)
	case ref.Force:
		s = b.section("Force-push %s: %s, to %s at %s", count(len(sent), "commit"), c, name, ref.Remote)
	default:
		s = b.section("Push %s: %s, to %s at %s", count(len(sent), "commit"), c, name, ref.Remote)
	}
	s.fact("remote", plain(remote))
	// Where the push can't be taken back, the likely mistake is where it goes; otherwise, what goes.
	grave := ref.Force || ref.Source == "" || noun == "tag" || b.Boundary.Protected(name) || slices.ContainsFunc(b.Label.Effects, func(other effect.Effect) bool {
		return other.Kind == effect.Irreversible && other.Command == e.Command
	})
	line := s.fact(noun, plain(name))
	if grave {
		b.ask("the "+noun+" that this changes", line, name)
	}
	s.askFiles("files in the push", c.paths())
	b.ask("the "+noun+" that this changes", line, name)
	for _, commit := range sent[:min(len(sent), maxItems)] {
		s.fact("sends", plain(commit))
	}
	if old == "" && local != "" && len(sent) == 0 {
		s.fact("points to", plain(local[:8]+", which the remote has already under another name"))
	}
	s.list(c.items())

	switch forced := ref.Force || ref.Source == ""; {
	case forced && len(dropped) > 0:
		b.section("Drop %s from %s", count(len(dropped), "commit"), name).list(abbreviate(dropped))
		b.warn("This drops %s from the remote.", count(len(dropped), "commit"))
		fallthrough
	case forced:
		b.unknown("What the remote has gained since the last fetch, which would be dropped too.")
	case len(dropped) > 0:
		b.warn("The remote has %s that this lacks, so it should refuse the push.", count(len(dropped), "commit"))
	}
	if g, _ := parseGit(e.Command); g.has("--mirror --prune") {
		b.warn("This also deletes the remote's branches that have no counterpart here.")
	}
	if !shell.Known(ref.Name) || !shell.Known(ref.Remote) {
		b.unknown("Where the push goes: that isn't known until the call runs.")
	}
}
