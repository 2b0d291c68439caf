package record

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/shell"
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
	if among(program(e), "curl wget") {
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
			item += " (" + count(int(info.Size()), "byte") + ")"
			b.bindFile(other.Target)
		} else if err == nil {
			b.wantsTree = b.wantsTree || b.Boundary.Inside(other.Target)
		}
		if read = append(read, item); other.Kind == effect.ReadSecret {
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

// tool describes a call to an MCP server.
func (b *builder) tool(e effect.Effect) {
	title := fmt.Sprintf("Call %s on the MCP server %s", b.Call.Tool, b.Call.Server.Name)
	if slices.ContainsFunc(b.r.Sections, func(s Section) bool { return s.Title == b.clean(title) }) {
		return
	}
	s := b.section("%s", title)
	s.fact("server", plain(b.Call.Server.Launch))
	if e.Kind == effect.Irreversible {
		s.fact("can't be undone", plain(string(e.Scope)))
	}
	if e.Scope == effect.Database {
		for word := range strings.FieldsSeq(b.Call.Server.Launch) {
			if db := parseDatabase(plain(word)); db.host.text != "" && !strings.HasPrefix(word, "http") {
				s.target("database host", db.host)
			}
		}
	}
	lines := b.arguments(s)
	names := slices.Sorted(maps.Keys(lines))
	offer := func(wanted func(name string) bool) {
		for _, name := range names {
			if wanted(strings.ToLower(name[strings.LastIndexByte(name, '.')+1:])) {
				b.ask("the value of "+shorten(b.clean(name), 36), lines[name].line, lines[name].Answers...)
			}
		}
	}
	offer(func(name string) bool { return strings.Contains(name, "amount") })
	offer(func(name string) bool { return e.Scope == effect.Payment && among(name, "total price value") })
	for _, name := range names {
		if e.Target != "" && lines[name].Answers[0] == e.Target {
			b.ask("the value of "+shorten(b.clean(name), 36), lines[name].line, e.Target)
		}
	}
	for wanted := range strings.FieldsSeq("database project_id project branch repo table to channel name path id") {
		offer(func(name string) bool { return name == wanted })
	}
	offer(func(name string) bool { return strings.HasSuffix(name, "id") || strings.HasSuffix(name, "number") })
	b.ask("the name of the tool", s.get().Title, b.Call.Tool)
}

// arguments lists an MCP call's arguments, and returns each as a question's answer, by name.
func (b *builder) arguments(s section) map[string]candidate {
	const maxArguments = 60
	lines := map[string]candidate{}
	var walk func(name string, v any)
	walk = func(name string, v any) {
		switch v := v.(type) {
		case map[string]any:
			for _, key := range slices.Sorted(maps.Keys(v)) {
				walk(strings.TrimPrefix(name+"."+key, "."), v[key])
			}
		case []any:
			for i, item := range v {
				walk(fmt.Sprintf("%s[%d]", name, i), item)
			}
		default:
			if len(lines) == maxArguments {
				b.unknown("The arguments after the first %d are only in the command above.", maxArguments)
				return
			}
			// A value is known for a credential by its name.
			text := b.hideWritten(fmt.Sprint(v))
			if key := name[strings.LastIndexByte(name, '.')+1:] + "="; strings.HasPrefix(b.redact(key+text), key+"[redacted") {
				text, _, _ = strings.Cut(b.redact(key + text)[len(key):], "]")
				text += "]"
			}
			lines[name] = candidate{Question{Answers: []string{text}}, s.fact(name, plain(text))}
		}
	}
	decoder := json.NewDecoder(bytes.NewReader(b.Call.Args))
	decoder.UseNumber() // an amount is shown as it was written
	var args any
	if err := decoder.Decode(&args); err == nil {
		walk("", args)
	} else if len(b.Call.Args) > 0 {
		b.unknown("The tool's arguments: %v", err)
	}
	return lines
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
			title = "Replace a file of " + count(int(info.Size()), "byte")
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
