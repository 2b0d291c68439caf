package record

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"countersign/internal/effect"
	"countersign/internal/git"
	"countersign/internal/shell"
)

// destroy describes all that one command deletes or throws away.
func (b *builder) destroy(effects []effect.Effect) {
	type target struct {
		name, text string
		loses      bool
	}
	var targets []target
	var all Loss
	for i, e := range effects {
		if e.Kind == effect.Irreversible {
			effects[i].Kind, effects[i].Scope = effect.Delete, ""
		}
	}
	losses, err := LosesEach(effects, b.Boundary.Root)
	if err != nil {
		b.unknown("What would be lost: %v", err)
	}
	complete, seen := true, map[target]bool{}
	for i, e := range effects {
		t := target{name: "path", text: e.Target}
		switch e.Scope {
		case effect.Branch:
			t.name = "branch"
		case effect.Stash:
			t.name, t.text = "stash entry", cmp.Or(e.Target, "all")
		case effect.Local:
			t.name, t.text = "local state", cmp.Or(e.Target, e.Program)
		default:
			if t.text = resolveParent(absolute(workDir(e, b.Call.Dir), e.Target)); e.Kind == effect.Discard {
				t.name = string(e.Scope) + " under"
			}
		}
		if seen[t] {
			continue
		}
		seen[t] = true
		loss := losses[i]
		if loss.Partial && complete && err == nil {
			b.unknown("All that is under %s: it was too much to look through, or can't be read.", t.text)
		}
		if loss.Other != "" {
			b.unknown("What is in %s, which git has no copy of.", loss.Other)
		}
		complete = complete && !loss.Partial && loss.Other == ""
		t.loses = !loss.Empty()
		targets = append(targets, t)
		all.Files, all.commits = append(all.Files, loss.Files...), append(all.commits, loss.commits...)
	}
	all.commits = append(all.commits, b.resetDrops(effects[0])...)
	slices.Sort(all.Files)
	all.Files = slices.Compact(all.Files)

	verb := "Delete"
	if effects[0].Kind == effect.Discard {
		verb = "Discard"
	}
	var lost []string
	if len(all.Files) > 0 {
		lost = append(lost, count(len(all.Files), "file")+" with no copy in git")
	}
	if len(all.commits) > 0 {
		lost = append(lost, count(len(all.commits), "commit")+" that nothing else holds")
	}
	var s section
	switch {
	case len(lost) > 0 && complete:
		s = b.section("%s %s", verb, strings.Join(lost, ", and "))
	case len(lost) > 0:
		s = b.section("%s at least %s", verb, strings.Join(lost, ", and "))
	case complete:
		s = b.section("%s only what git or a rebuild can restore", verb)
	default:
		s = b.section("%s what may have no copy", verb)
	}

	slices.SortStableFunc(targets, func(x, y target) int { return rank(y.loses) - rank(x.loses) })
	// Of many paths in one folder, as a wildcard gives, the likely mistake is the folder.
	if folder := filepath.Dir(targets[0].text); len(targets) >= fewFiles && folder != b.Boundary.Root &&
		!slices.ContainsFunc(targets, func(t target) bool { return t.name != "path" || filepath.Dir(t.text) != folder }) {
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
		s.fact("and", plain(count(more, "more path")))
	}
	var files []string
	for _, file := range all.Files {
		b.bindFile(file)
		files = append(files, b.near(file))
	}
	b.r.Files += len(files)
	b.bind(all.commits...)
	s.askFiles("files lost", files)
	s.list(files)
	s.list(abbreviate(all.commits))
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
