package record

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"countersign/internal/effect"
	"countersign/internal/wordlist"
)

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
	offer(func(name string) bool { return e.Scope == effect.Payment && wordlist.Has("total price value", name) })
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
