package record

import (
	"cmp"
	"slices"
	"strings"

	"countersign/internal/approval"
	"countersign/internal/effect"
	"countersign/internal/git"
	"countersign/internal/plural"
	"countersign/internal/safe"
	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

const maxUpdates = 100

// pushing is one ref's update, going by what was last fetched from the remote.
type pushing struct {
	effect.Ref
	b          *builder
	e          effect.Effect
	repo       git.Repo
	top        string
	noun, name string // "branch" or "tag", and its short name
	named      bool   // Remote is one of the repository's, and not an address
	addresses  string // of such a remote, one a line
	old, local string // the commits at the remote and at Source, where there are any

	commit        effect.Effect // the last that the call makes before it pushes, if made > 0
	made          int
	changes       *changes
	sent, dropped []string
}

func (p *pushing) deletes() bool { return p.Source == "" }

// exact reports whether what the ref will be is known, but for the call's own commits.
func (p *pushing) exact() bool { return p.local != "" || p.deletes() }

func (b *builder) push(e effect.Effect) {
	p := &pushing{Ref: *e.Ref, b: b, e: e, repo: git.Repo{Dir: cmp.Or(e.Ref.Dir, b.Call.Dir)}}
	p.top = git.Root(resolve(p.repo.Dir))
	p.noun, p.name = "branch", strings.TrimPrefix(p.Name, "refs/heads/")
	if tag, ok := strings.CutPrefix(p.Name, "refs/tags/"); ok {
		p.noun, p.name = "tag", tag
	}
	addresses, err := p.repo.Run("remote", "get-url", "--push", "--all", "--", p.Remote)
	p.addresses, p.named = addresses, err == nil
	tracked := p.named && p.noun == "branch"
	if tracked {
		p.old = p.repo.Commit("refs/remotes/" + p.Remote + "/" + p.name)
	}
	p.followEarlier()
	revisions := p.resolveSource()

	var own *changes
	if p.made > 0 {
		own = b.pending(p.commit, p.top)
	} else if !p.deletes() && revisions == nil {
		b.unknown("Which commits are sent: %s names none yet.", p.Source)
	}
	b.bind(p.old, p.local)
	if tracked && p.made == 0 && p.exact() && !b.redirected(e) {
		b.update(p.top, p.addresses, approval.Update{Ref: "refs/heads/" + p.name, Old: p.old, New: p.local})
	}

	p.findSent(revisions)
	p.findDropped()
	b.bind(slices.Concat(p.sent, p.dropped)...)
	p.changes.warnOfSecrets("to the remote")
	b.include(p.changes)
	p.sent = append(slices.Repeat([]string{"(new)    a commit that this call makes"}, p.made), abbreviate(p.sent)...)
	if own != nil {
		p.addOwn(own)
	}
	p.describe()
	p.caution()
}

// followEarlier takes account of the git commands that come before the push in the call.
func (p *pushing) followEarlier() {
	made := 0
	for _, cmd := range p.b.before(p.e) {
		g, ok := parseGit(cmd)
		if !ok || git.Root(g.dir) != p.top {
			continue
		}
		switch branch, creates := g.switches(); {
		case g.verb == "commit":
			made += rank(made == 0 || !g.has("--amend"))
		case branch != "":
			if wordlist.Has("HEAD @", p.Source) && (!creates || len(g.operands) > 1) {
				p.Source = g.operands[len(g.operands)-1]
			} else if p.Source == branch && creates {
				p.Source = cmp.Or(append(g.operands[1:], "HEAD")...)
			}
		case g.verb == "fetch" || !wordlist.Has(readsOnly+" add stage rm mv restore stash", g.verb):
			p.b.unknown("Which commits git %s adds or removes before the push. They are shown as they are now.", g.verb)
		}
	}
	if commit, ok := p.b.lastCommit(p.b.steps(p.e), p.top); ok {
		p.commit, p.made = commit, max(made, 1) // a program other than git may make it
	}
}

// resolveSource sets local, and returns the revisions that are pushed, or nil if there are none yet.
func (p *pushing) resolveSource() []string {
	if p.deletes() || p.b.redirected(p.e) {
		return nil
	}
	if strings.HasPrefix(p.Source, "refs/") && strings.Contains(p.Source, "*") {
		return []string{"--glob=" + p.Source}
	}
	p.local = p.repo.Commit(p.Source)
	if p.local == "" {
		return nil
	}
	return []string{p.local}
}

func (p *pushing) findSent(revisions []string) {
	p.changes = p.b.newChanges()
	p.changes.top = p.top
	switch {
	case revisions == nil:
		return
	case p.old != "":
		revisions = append(revisions, "^"+p.old)
	case p.named:
		revisions = append(revisions, "--not", "--remotes="+p.Remote)
	default:
		p.b.unknown("What %s already holds: it isn't one of the repository's remotes, so all history is counted.", p.Remote)
	}
	var err error
	if p.sent, err = listCommits(p.repo, revisions...); err == nil && len(p.sent) > 0 {
		err = p.repo.DiffCommits(revisions, p.changes.visit)
	}
	if err != nil {
		p.b.unknown("Which commits are sent: %v", err)
	}
}

func (p *pushing) findDropped() {
	if p.old == "" || !p.exact() {
		return
	}
	kept := []string{"^" + p.local}
	if p.deletes() {
		kept = []string{"--not", "--exclude=" + p.Remote + "/" + p.name, "--exclude=" + p.Remote + "/HEAD", "--remotes=" + p.Remote}
	} else if g, _ := parseGit(p.commit.Command); g.has("--amend") {
		kept = []string{"--not", p.local + "^@"}
		p.sent = slices.DeleteFunc(p.sent, func(line string) bool { return strings.HasPrefix(line, p.local) })
	}
	var err error
	if p.dropped, err = listCommits(p.repo, append([]string{p.old}, kept...)...); err != nil {
		p.b.unknown("Which commits are dropped: %v", err)
	}
}

// addOwn adds what the call commits before it pushes, which the record has counted already.
func (p *pushing) addOwn(own *changes) {
	for path, file := range own.files {
		if earlier := p.changes.files[path]; earlier != nil {
			earlier.added, earlier.removed = earlier.added+file.added, earlier.removed+file.removed
			p.b.r.Files--
		} else {
			p.changes.files[path] = file
		}
	}
}

func (p *pushing) describe() {
	var s section
	switch {
	case p.deletes():
		s = p.b.section("Delete a %s at the remote", p.noun)
	case p.Force:
		s = p.b.section("Force-push %s: %s, to %s at %s", plural.Of(len(p.sent), "commit"), p.changes, p.name, p.Remote)
	default:
		s = p.b.section("Push %s: %s, to %s at %s", plural.Of(len(p.sent), "commit"), p.changes, p.name, p.Remote)
	}
	s.fact("remote", plain(strings.TrimSpace(p.Remote+" "+strings.ReplaceAll(p.addresses, "\n", " and "))))
	prompt, line := "the "+p.noun+" that this changes", s.fact(p.noun, plain(p.name))
	if p.grave() { // the likely mistake is where it goes; otherwise, what goes
		p.b.ask(prompt, line, p.name)
	}
	s.askFiles("files in the push", p.changes.paths())
	p.b.ask(prompt, line, p.name)
	for _, commit := range p.sent[:min(len(p.sent), maxItems)] {
		s.fact("sends", plain(commit))
	}
	if p.old == "" && p.local != "" && len(p.sent) == 0 {
		s.fact("points to", plain(p.local[:8]+", which the remote has already under another name"))
	}
	s.list(p.changes.items())
}

// grave reports whether the push can't be taken back.
func (p *pushing) grave() bool {
	irreversible := func(e effect.Effect) bool { return e.Kind == effect.Irreversible && e.Command == p.e.Command }
	return p.Force || p.deletes() || p.noun == "tag" || p.b.Boundary.Protected(p.name) || slices.ContainsFunc(p.b.Label.Effects, irreversible)
}

// caution adds what the push drops, and what can't be known of it.
func (p *pushing) caution() {
	b, dropped := p.b, plural.Of(len(p.dropped), "commit")
	if p.Force || p.deletes() {
		if len(p.dropped) > 0 {
			b.section("Drop %s from %s", dropped, p.name).list(abbreviate(p.dropped))
			b.warn("This drops %s from the remote.", dropped)
		}
		b.unknown("What the remote has gained since the last fetch, which would be dropped too.")
	} else if len(p.dropped) > 0 {
		b.warn("The remote has %s that this lacks, so it should refuse the push.", dropped)
	}
	if g, _ := parseGit(p.e.Command); g.has("--mirror --prune") {
		b.warn("This also deletes the remote's branches that have no counterpart here.")
	}
	if !shell.Known(p.Name) || !shell.Known(p.Remote) {
		b.unknown("Where the push goes: that isn't known until the call runs.")
	}
}

// update notes exactly what a push does to a branch at each of a remote's addresses, so that the
// git host can tell that push from any other. Its parts are in the digest already.
func (b *builder) update(top, addresses string, u approval.Update) {
	for address := range strings.SplitSeq(addresses, "\n") {
		u.Repo = git.RepoName(address, top)
		name := u.Repo + u.Ref
		showable := u.Repo != "" && shell.Known(name) && safe.Clean(name) == name
		if showable && len(b.r.Updates) < maxUpdates && !slices.Contains(b.r.Updates, u) {
			b.r.Updates = append(b.r.Updates, u)
		}
	}
}
