package record

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/plural"
	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// request describes a send: where it goes, and what goes with it.
func (b *builder) request(e effect.Effect) {
	noun := "host"
	if e.Scope == effect.Service || e.Scope == effect.Public {
		noun = "service"
	}
	var s section
	switch {
	case !shell.Known(e.Target):
		s = b.section("Contact a host that isn't known until the call runs")
		b.unknown("Which host is contacted.")
		if _, domain, _ := strings.Cut(e.Target[strings.LastIndex(e.Target, shell.Any)+1:], "."); strings.Contains(domain, ".") {
			s.target("domain", plain(domain))
		}
	case b.offList(e):
		s = b.section("Contact a host that is off the allowlist")
	case e.Scope == effect.Public || boundary.Stranger(e.Target):
		s = b.section("Send to where strangers can read it")
	default:
		s = b.section("Contact a %s", noun)
	}
	b.ask("the "+noun+" that is contacted", s.fact(noun, plain(e.Target)), e.Target)
	s.fact("url", plain(b.Call.URL))
	args := words(e)
	for _, arg := range args {
		if strings.Contains(arg, "://") && boundary.Host(arg) == e.Target {
			s.fact("url", plain(arg))
		}
	}
	if wordlist.Has("curl wget", program(e)) {
		s.fact("method", plain(option(args, "-X --request --method")))
		for _, header := range options(args, "-H --header") {
			s.fact("header", plain(header))
		}
		for _, data := range options(args, `-d --data --data-raw --data-binary --data-ascii --data-urlencode --json -F --form
			--form-string -T --upload-file --post-data --post-file --body-data --body-file`) {
			s.fact("sends", plain(data))
		}
	}
	if slices.ContainsFunc(args, func(arg string) bool { return !shell.Known(arg) }) {
		b.unknown("Part of what is sent, shown as %s: it is worked out when the call runs.", shell.Show(shell.Any))
	}
	b.input(s, e)
	if b.Call.Action == effect.MCP {
		b.arguments(s)
	}
	var read []string
	for _, other := range b.Label.Effects {
		if !reads(other) {
			continue
		}
		item := "reads " + b.near(other.Target)
		if info, err := os.Stat(other.Target); err == nil && info.Mode().IsRegular() {
			item += " (" + plural.Of(int(info.Size()), "byte") + ")"
			b.bindFile(other.Target)
		} else if err == nil {
			b.wantsTree = b.wantsTree || b.Boundary.Inside(other.Target)
		}
		read = append(read, item)
		if other.Kind == effect.ReadSecret {
			b.warn("This call reads a secret, and sends: %s", b.near(other.Target))
		}
	}
	s.list(slices.Compact(read))
	if slices.ContainsFunc(b.Read, func(step Step) bool { return step.Kind == effect.ReadSecret }) {
		b.warn("This run has read a secret, which could be in what is sent.")
	}
}

// input describes what a command reads from its standard input.
func (b *builder) input(s section, e effect.Effect) {
	if e.Command == nil {
		return
	}
	s.fact("input", plain(e.Command.Input))
	if e.Command.Piped != nil {
		s.fact("input", plain("the output of: "+strings.Join(e.Command.Piped.Args, " ")))
	}
	for _, redirect := range e.Command.Redirects {
		if !redirect.Write {
			path := absolute(e.Command.Dir, redirect.Path)
			s.fact("input", plain(b.near(path)))
			b.bindFile(path)
		}
	}
}

// other describes an effect that needs no more evidence than its target.
func (b *builder) other(e effect.Effect) {
	title, noun := "", "path"
	switch e.Kind {
	case effect.ReadSecret:
		title, noun = "Read a secret", "secret's path or store"
	case effect.Write:
		title = "Write a file"
		if info, err := os.Stat(e.Target); err == nil && e.Scope == "" && e.Elsewhere == "" && info.Mode().IsRegular() {
			title = "Replace a file of " + plural.Of(int(info.Size()), "byte")
			b.bindFile(e.Target)
		}
	case effect.ChangePolicy:
		title, noun = "Change what the agent may do unasked", "file or setting"
	case effect.ChangeGate:
		title, noun = "Change this gate", "file or setting"
	case effect.Push:
		title, noun = "Push", "branch"
		b.unknown("Which commits are sent.")
	default:
		what := cmp.Or(e.Target, e.Program)
		if e.Command != nil {
			what = strings.Join(e.Command.Args, " ")
		}
		b.section("Run something whose effects aren't known").fact(string(e.Kind), plain(what))
		b.unknown("What %s does.", cmp.Or(what, "the call"))
		return
	}
	s := b.section("%s", title)
	s.fact("on", plain(e.Elsewhere))
	b.ask("the "+noun+", or its last part", s.fact(noun, plain(e.Target)), filepath.Base(e.Target), b.near(e.Target), e.Target)
}

// program returns the name of what causes e: the catalog's, which sees through npx and the like.
func program(e effect.Effect) string {
	name, _, _ := strings.Cut(e.Program, " ")
	if name == "" && e.Command != nil && len(e.Command.Args) > 0 {
		return filepath.Base(e.Command.Args[0])
	}
	return name
}
