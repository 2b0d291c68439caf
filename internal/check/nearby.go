package check

import (
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/git"
	"countersign/internal/glob"
	"countersign/internal/policy"
	"countersign/internal/shell"
	"countersign/internal/textfile"
)

// nearby is what the files on disk add to a policy.
type nearby struct {
	grants        []policy.Grant // the same calls, made in other folders
	hooks         []policy.Hook
	doubts        []policy.Doubt
	imported      []string // folders outside the project that its builds and tests draw on
	environments  []string // virtual environments in the project, from which programs may come
	links         []link
	runsDocuments bool
}

// link is a path in the project, and a pattern for what it leads to.
type link struct{ from, to string }

// lookAround looks at the working folders, as far as the graph's actions make that matter.
func (g *graph) lookAround() (n nearby, found bool) {
	edits, builds := false, false
	for _, a := range g.actions {
		for _, e := range a.effects {
			edits = edits || !a.Screened && steers(e) && !glob.MatchAny(g.Boundary.Notes, e.Target)
			if e.Kind == effect.RunFiles && strings.Contains(e.Target, "*") {
				builds = builds || g.Boundary.Inside(e.Target) && !strings.Contains(e.Target, "/.git/")
			}
		}
	}
	g.inOtherFolders(&n, edits)
	for _, name := range []string{"/.venv", "/venv"} {
		if edits && isDir(g.Boundary.Root+name+"/bin") {
			n.environments = append(n.environments, g.Boundary.Root+name)
		}
	}
	if edits && builds {
		g.beyondTheCode(&n)
	}
	return n, len(n.grants)+len(n.hooks)+len(n.doubts)+len(n.imported)+len(n.environments)+len(n.links) > 0 || n.runsDocuments
}

// listed returns a folder's files, and notes in n if they aren't all.
func (g *graph) listed(n *nearby, dir string) tree {
	t := g.tree(dir)
	if t.cut {
		n.doubts = append(n.doubts, policy.Doubt{
			Rule: policy.Rule{Text: dir}, What: fmt.Sprintf("it has over %d files, and only those were looked at", maxWalked),
			Fix: "make it a git repository, or work in a smaller folder",
		})
	}
	return t
}

// inOtherFolders adds each action again after a cd, to each folder that has a script, Makefile or
// package.json where the action would look for one, or that git would take for a repository.
func (g *graph) inOtherFolders(n *nearby, edits bool) {
	root := g.Boundary.Root
	byName := sync.OnceValue(func() map[string][]string {
		files := map[string][]string{}
		for _, folder := range g.policy.Folders {
			if folder != root && g.Boundary.Scratch(folder+"/x") {
				continue // what is there today says nothing about tomorrow
			}
			for _, file := range g.listed(n, folder).files {
				files[path.Base(file)] = append(files[path.Base(file)], folder+"/"+file)
			}
		}
		return files
	})
	again := func(a *action, command string) {
		if a.hook != nil {
			n.hooks = append(n.hooks, *a.hook)
			n.hooks[len(n.hooks)-1].Call.Command = command
		} else {
			n.grants = append(n.grants, *a.Grant)
			n.grants[len(n.grants)-1].Call.Command = command
		}
	}
	for _, a := range g.actions {
		// With no rule for it, the agent asks before it runs git in such a folder.
		if edits && a.Rule.File != "" && slices.ContainsFunc(a.effects, func(e effect.Effect) bool { return strings.HasPrefix(e.Program, "git ") }) {
			for _, file := range byName()["HEAD"] {
				again(a, "git --git-dir "+shell.Quote(path.Dir(file))+" status")
			}
		}
		// What starts with the session starts in the project. Other hooks run wherever the agent has gone.
		if a.Call.Action != effect.Shell || a.hook != nil && a.hook.Fires == nil && !a.hook.Soon {
			continue
		}
		seen := []string{root}
		for _, e := range a.effects {
			name, inside := strings.CutPrefix(e.Target, root+"/")
			if !inside || e.Kind != effect.RunFiles || strings.Contains(name, "*") || strings.HasPrefix(e.Program, "git") || a.spells(e.Target) {
				continue
			}
			for _, file := range byName()[path.Base(name)] {
				if dir, ok := strings.CutSuffix(file, "/"+name); ok && !slices.Contains(seen, dir) {
					seen = append(seen, dir)
					again(a, "cd "+shell.Quote(dir)+" && "+a.Call.Command)
				}
			}
		}
	}
}

// addEnvironments has each program that a virtual environment holds run all that is installed there.
func (g *graph) addEnvironments() {
	for _, env := range g.environments {
		for _, a := range g.actions {
			if program, _, _ := strings.Cut(a.Call.Command, " "); program != "" && exists(env+"/bin/"+program) {
				a.effects = append(slices.Clip(a.effects), effect.Effect{Kind: effect.RunFiles, Target: env + "/lib/**", Program: machine}) // labels are shared
			}
		}
	}
}

const (
	// siteFiles belong to tools that run the code in a document, or fetch what it names.
	siteFiles = ".vitepress .vuepress docusaurus.config astro.config eleventy.config .eleventy.js book.toml _quarto.yml conf.py mkdocs.yml antora.yml mdsvex.config"
	// manifests may name code in another folder, or have tests read from documents.
	manifests = "package.json pnpm-workspace.yaml tsconfig.json go.mod go.work Cargo.toml lib.rs pyproject.toml setup.cfg tox.ini pytest.ini conftest.py " +
		"requirements.txt Gemfile composer.json pubspec.yaml mix.exs Package.swift settings.gradle settings.gradle.kts pom.xml CMakeLists.txt"
)

var (
	testsDocuments = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)include_str!\([^)]*\.md"|doctest[-_](glob|rst|file)|sybil|mktestdocs|markdown-docs|codeblocks|gray-matter|@mdx-js|contentlayer|slidev`)
	})
	otherFolder = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(\.\./)+[\w@][\w.@-]*`) })
)

// beyondTheCode finds what a build or a test may run besides the project's own code: the rest of its
// repository, folders that a manifest names, what its links lead to, and its documents.
func (g *graph) beyondTheCode(n *nearby) {
	b := g.Boundary
	draw := func(folder string) {
		if !b.Inside(folder) && !slices.Contains(n.imported, folder) {
			n.imported = append(n.imported, folder)
		}
	}
	if top := filepath.ToSlash(git.Root(b.Root)); top != b.Home && top != "/" {
		draw(top)
	}
	t, sites, named := g.listed(n, b.Root), strings.Fields(siteFiles), strings.Fields(manifests)
	for _, file := range t.files {
		name := path.Base(file)
		for _, mark := range []string{name, strings.TrimSuffix(name, path.Ext(name)), path.Base(path.Dir(file))} {
			n.runsDocuments = n.runsDocuments || slices.Contains(sites, mark)
		}
		if slices.Contains(named, name) {
			text, _ := textfile.Read(b.Root+"/"+file, shell.MaxText) // git may list a file that has gone
			n.runsDocuments = n.runsDocuments || testsDocuments().Match(text)
			for _, folder := range otherFolder().FindAll(text, -1) {
				draw(path.Join(b.Root, path.Dir(file), string(folder)))
			}
		}
	}
	for _, file := range t.links {
		from := b.Root + "/" + file
		switch to := b.Real(from); {
		case isDir(to):
			draw(to)
		case !boundary.Prose(from):
			n.links = append(n.links, link{from, to})
		}
	}
}
