package effect

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"unicode"

	"countersign/internal/glob"
	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// tool labels a call of an MCP tool, or of every tool that a wildcard covers.
func (s site) tool(call Call) {
	pattern := strings.ReplaceAll(call.Tool, shell.Rest, "*")
	s.program = "mcp__" + call.Server.Name + "__" + pattern
	var args map[string]json.RawMessage
	_ = json.Unmarshal(call.Args, &args) // a family has none
	known := false
	var guesses *entry[ServerEntry]
	for i := range builtin().servers {
		switch e := &builtin().servers[i]; {
		case e.name == "*":
			guesses = e
		case recognises(e, call.Server):
			known = s.serverTool(e.get(), pattern, args) || known
		}
	}
	for i := range s.own.servers {
		if e := s.own.servers[i].get(); fits(e.Name, call.Server.Name) || launches(e.Launch, call.Server) {
			known = s.serverTool(e, pattern, args) || known
		}
	}
	if known {
		return
	}
	s.add(Unknown, s.program, "")
	if !s.Live {
		return
	}
	// The verb that a name starts with settles it, so that get_merge_request merges nothing.
	name := strings.ToLower(strings.ReplaceAll(pattern, "-", "_"))
	if verb, rest, _ := strings.Cut(name, "_"); wordlist.Has("get list search read find describe show view", verb) && !strings.Contains("_"+rest, "_and_") {
		name = verb
	}
	s.serverTool(guesses.get(), name, args)
	for _, key := range slices.Sorted(maps.Keys(args)) {
		s.visible(argument(args, key))
	}
}

// recognises knows a server by how it is started, since its name is the user's choice.
// The name serves where that isn't known.
func recognises(e *entry[ServerEntry], server Server) bool {
	if server.Launch != "" {
		return launches(field(e.text, "launch"), server)
	}
	last := server.Name[strings.LastIndexByte(server.Name, '_')+1:] // as in plugin_github_github
	return fits(e.name, server.Name) || fits(e.name, last)
}

func launches(words string, server Server) bool {
	return slices.ContainsFunc(strings.Fields(words), func(word string) bool {
		_, rest, found := strings.Cut(server.Launch, word)
		return found && (rest == "" || !unicode.IsLetter(rune(rest[0]))) // mcp/github isn't mcp/git
	})
}

// serverTool applies the entries that fit pattern, and reports whether they cover all of it.
func (s site) serverTool(server *ServerEntry, pattern string, args map[string]json.RawMessage) bool {
	best, bestDoes := "", ""
	for _, names := range slices.Sorted(maps.Keys(server.Tools)) {
		for name := range strings.FieldsSeq(names) {
			if glob.Word(name, pattern) && len(name) > len(best) {
				best, bestDoes = name, server.Tools[names]
			} else if strings.Contains(pattern, "*") && len(glob.Meet(pattern, name)) > 0 {
				s.toolDoes(server.Tools[names], args)
			}
		}
	}
	s.toolDoes(bestDoes, args)
	for _, name := range slices.Sorted(maps.Keys(server.Examples)) {
		if args == nil && glob.Word(pattern, name) {
			s.label.Examples = append(s.label.Examples, Example{name, true, func() []string { return []string{server.Examples[name]} }})
		}
	}
	// An entry lists all of a server's tools, so a wildcard over them holds no others.
	return best != "" || pattern == "*" && server.Launch != ""
}

func (s site) toolDoes(does string, args map[string]json.RawMessage) {
	for role, value := range statements(does) {
		values := []string{value}
		s.option = ""
		if key, ok := strings.CutPrefix(value, "."); ok && key != "" && !strings.Contains(key, "/") {
			if values = argument(args, key); args == nil && !s.Live {
				s.option, values = key, []string{shell.Rest}
			}
		}
		for _, value := range values {
			if role == "target" {
				s.target = strings.TrimSpace(s.target + " " + value)
			}
			s.apply(role, value, nil)
		}
	}
}

// argument returns the string, number or list of strings that a call gives for key.
func argument(args map[string]json.RawMessage, key string) []string {
	var text string
	var number json.Number
	var list []string
	switch raw := args[key]; {
	case json.Unmarshal(raw, &text) == nil:
		return []string{text}
	case json.Unmarshal(raw, &number) == nil:
		return []string{number.String()}
	default:
		_ = json.Unmarshal(raw, &list)
		return list
	}
}
