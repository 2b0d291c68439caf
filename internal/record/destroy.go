package record

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"countersign/internal/effect"
	"countersign/internal/git"
	"countersign/internal/plural"
	"countersign/internal/shell"
)

// doomed is one thing that a command deletes or throws away.
type doomed struct {
	name, text string // as a fact
	loses      bool
}

// destroy describes all that one command deletes or throws away.
func (b *builder) destroy(effects []effect.Effect) {
	for i, e := range effects {
		if e.Kind == effect.Irreversible {
			effects[i].Kind, effects[i].Scope = effect.Delete, ""
		}
	}
	targets, all := b.gatherLoss(effects)
	s := b.section("%s", lossTitle(effects[0].Kind, all))
	b.listDoomed(s, targets)
	var files []string
	for _, file := range all.Files {
		b.bindFile(file)
		files = append(files, b.near(file))
	}
	b.r.Files += len(files)
	b.bind(all.Commits...)
	s.askFiles("files lost", files)
	s.list(files)
	s.list(abbreviate(all.Commits))
}

// gatherLoss returns the effects' targets, those that lose work first, and all that they lose together.
func (b *builder) gatherLoss(effects []effect.Effect) (targets []doomed, all Loss) {
	losses, err := LosesEach(effects, b.Boundary.Root)
	if err != nil {
		b.unknown("What would be lost: %v", err)
	}
	seen := map[doomed]bool{}
	for i, e := range effects {
		t, loss := b.doomedBy(e), losses[i]
		if seen[t] {
			continue
		}
		seen[t] = true
		if loss.Partial && !all.Partial && err == nil {
			b.unknown("All that is under %s: it was too much to look through, or can't be read.", t.text)
		}
		if loss.Other != "" {
			b.unknown("What is in %s, which git has no copy of.", loss.Other)
		}
		t.loses = !loss.Empty()
		targets = append(targets, t)
		all.Partial = all.Partial || loss.Partial || loss.Other != ""
		all.Files, all.Commits = append(all.Files, loss.Files...), append(all.Commits, loss.Commits...)
	}
	all.Commits = append(all.Commits, b.resetDrops(effects[0])...)
	slices.Sort(all.Files)
	all.Files = slices.Compact(all.Files)
	slices.SortStableFunc(targets, func(x, y doomed) int { return rank(y.loses) - rank(x.loses) })
	return targets, all
}

func (b *builder) doomedBy(e effect.Effect) doomed {
	switch e.Scope {
	case effect.Branch:
		return doomed{name: "branch", text: e.Target}
	case effect.Stash:
		return doomed{name: "stash entry", text: cmp.Or(e.Target, "all")}
	case effect.Local:
		return doomed{name: "local state", text: cmp.Or(e.Target, e.Program)}
	}
	path := resolveParent(absolute(workDir(e, b.Call.Dir), e.Target))
	if e.Kind == effect.Discard {
		return doomed{name: string(e.Scope) + " under", text: path}
	}
	return doomed{name: "path", text: path}
}

func lossTitle(kind effect.Kind, all Loss) string {
	verb := "Delete "
	if kind == effect.Discard {
		verb = "Discard "
	}
	var lost []string
	if len(all.Files) > 0 {
		lost = append(lost, plural.Of(len(all.Files), "file")+" with no copy in git")
	}
	if len(all.Commits) > 0 {
		lost = append(lost, plural.Of(len(all.Commits), "commit")+" that nothing else holds")
	}
	switch {
	case len(lost) == 0 && all.Partial:
		return verb + "what may have no copy"
	case len(lost) == 0:
		return verb + "only what git or a rebuild can restore"
	case all.Partial:
		verb += "at least "
	}
	return verb + strings.Join(lost, ", and ")
}

// listDoomed adds each target as a fact, and offers to ask for it.
func (b *builder) listDoomed(s section, targets []doomed) {
	// Of many paths in one folder, as a wildcard gives, the likely mistake is the folder.
	folder := filepath.Dir(targets[0].text)
	scattered := slices.ContainsFunc(targets, func(t doomed) bool { return t.name != "path" || filepath.Dir(t.text) != folder })
	if len(targets) >= fewFiles && folder != b.Boundary.Root && !scattered {
		b.ask("the name of the folder that it deletes from", s.fact("folder", plain(folder)), filepath.Base(folder), b.near(folder), folder)
	}
	for i, t := range targets {
		if i >= maxItems {
			b.bind(t.text)
			continue
		}
		line := s.fact(t.name, plain(t.text))
		switch {
		case t.name == "path" && shell.Known(t.text):
			prompt, name := "the path that is deleted, or its last part", filepath.Base(t.text)
			if len(targets) > 1 {
				prompt = "the first path that is deleted, or its last part"
			}
			if strings.ContainsAny(name, "*?") {
				prompt, name = "the name of the folder that it deletes from", filepath.Base(filepath.Dir(t.text[:strings.IndexAny(t.text, "*?")]+"x"))
			}
			b.ask(prompt, line, name, b.near(t.text), t.text)
			if link, err := os.Readlink(t.text); err == nil {
				s.fact("a link to", plain(link))
			}
		case t.name == "branch" || t.name == "local state":
			b.ask("the "+t.name+" that is lost", line, t.text)
		}
	}
	if more := len(targets) - maxItems; more > 0 {
		s.fact("and", plain(plural.Of(more, "more path")))
	}
}

// resetDrops returns the commits that git reset takes off the current branch, and that no other ref holds.
func (b *builder) resetDrops(e effect.Effect) []string {
	g, ok := parseGit(e.Command)
	if !ok || g.verb != "reset" || len(g.operands) != 1 {
		return nil
	}
	repo := git.Repo{Dir: g.dir}
	to := repo.Commit(g.operands[0])
	if to == "" {
		return nil
	}
	branch, _ := repo.Run("symbolic-ref", "--quiet", "HEAD")
	commits, err := listCommits(repo, "HEAD", "--not", to, "--exclude="+branch, "--glob=refs/*")
	if err != nil {
		b.unknown("Which commits the reset drops: %v", err)
	}
	return commits
}

// elsewhere describes a change to files that aren't on this machine.
func (b *builder) elsewhere(e effect.Effect) {
	s := b.section("Run %s on another machine or in a container", cmp.Or(e.Program, "a command"))
	s.target("host or container", plain(e.Elsewhere))
	s.fact(string(e.Kind), plain(e.Target))
	b.unknown("What is on %s.", e.Elsewhere)
}
