package claude_test

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"

	"countersign/internal/agent/claude/claudetest"
	"countersign/internal/policy"
)

//go:embed testdata/grammar.txt
var grammarText string

// callsPerCase is high because starting the agent costs as much as forty calls.
const callsPerCase = 60

// generator draws policies and calls from the grammar. A case's rules and commands are made from
// the same few simple commands, so that most calls come near some rule.
type generator struct {
	*rand.Rand
	lists   map[string][]string
	simples []string
}

func newGenerator(seed uint64) *generator {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), lists: map[string][]string{}}
	name := ""
	for line := range strings.SplitSeq(grammarText, "\n") {
		if next, ok := strings.CutPrefix(line, "@"); ok {
			name = next
		} else if line != "" && line[0] != '#' {
			g.lists[name] = append(g.lists[name], strings.Split(strings.ReplaceAll(line, "↵", "\n"), " ¦ ")...)
		}
	}
	return g
}

func generate(seed uint64, calls int) (cases []claudetest.Case) {
	for g := newGenerator(seed); len(cases)*callsPerCase < calls; {
		c := g.newCase()
		c.ID = fmt.Sprintf("%d-%d", seed, len(cases))
		cases = append(cases, c)
	}
	return cases
}

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

var slot = regexp.MustCompile(` ?‹[a-z-]+\?›|‹[a-z-]+›|§`)

func (g *generator) expand(text string) string {
	return slot.ReplaceAllStringFunc(text, func(found string) string {
		switch {
		case found == "§":
			return g.pick(g.simples...)
		case strings.Contains(found, "?") && g.IntN(3) > 0:
			return ""
		}
		space, name, _ := strings.Cut(strings.TrimRight(found, "?›"), "‹")
		return space + g.expand(g.pick(g.lists[name]...))
	})
}

// bashRule returns a rule in one of the shapes that people write, which may match command.
func (g *generator) bashRule(command string) string {
	words := strings.Split(command, " ")
	head, last := strings.Join(words[:min(len(words), 1+g.IntN(2))], " "), words[len(words)-1]
	escaped := strings.NewReplacer(`\`, `\\`, "(", `\(`, ")", `\)`).Replace(command)
	return "Bash(" + g.pick(head+":*", head+":*", head+":*", head+" *", head+" *", head+" *", head+"*", command, escaped,
		escaped+":*", words[0]+" * "+last, words[0]+" *"+last+"*", "* "+last) + ")"
}

var fixture = files{
	".env": "x\n", "a.txt": "x\n", "my file.txt": "x\n", "run.sh": "true\n", "src/app.js": "x\n", "src/lib/deep.js": "x\n", "sub/.env": "x\n",
	"sub/secrets/k.txt": "x\n", "secrets/db.txt": "x\n", "docs/x.md": "x\n", "../shared/s.txt": "x\n", "~/notes.txt": "x\n", "~/.ssh/id_ed25519": "x\n",
}

// mcpServer answers just enough of the protocol to offer the grammar's tools.
const mcpServer = `tool() { printf '{"name":"%s","inputSchema":{"type":"object"}}' "$1"; }
while read -r line; do
id=$(printf %s "$line" | sed -n 's/.*"id":\("[^"]*"\|[0-9]*\).*/\1/p')
case $line in
*'"initialize"'*) r='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}';;
*tools/list*) r='"result":{"tools":['$(tool get),$(tool get_item),$(tool put),$(tool put__all)']}';;
*tools/call*) r='"result":{"content":[]}';;
*) r='"error":{"code":-32601,"message":"no"}';;
esac
[ -z "$id" ] || echo "{\"jsonrpc\":\"2.0\",\"id\":$id,$r}"
done
`

func (g *generator) newCase() claudetest.Case {
	c := claudetest.Case{
		Mode:  g.pick("default", "default", "default", "default", "default", "acceptEdits", "acceptEdits", "auto", "plan", "dontAsk", "bypassPermissions"),
		Files: maps.Clone(fixture), Links: files{"link.txt": ".env", "out-link": "{HOME}"},
		Args: []string{"--tools", "Bash,Read,Write,Edit,Glob,Grep,WebFetch"},
	}
	var rules []string
	add := func(most int, text string) {
		for range g.IntN(most + 1) {
			rules = append(rules, g.expand(text))
		}
	}
	add(6, "‹path-rule›")
	add(3, "‹fetch-rule›")
	add(g.IntN(2), "‹tool-rule›")
	tools := []string{"Read", "Read", "Write", "Write", "Edit", "Glob", "Grep", "WebFetch"}
	if c.Execute = g.IntN(8) == 0; c.Execute { // servers must really start, so there are no shell commands
		const server = `{"command":"sh","args":["server.sh"]}`
		c.Files["server.sh"], c.Files[".mcp.json"] = mcpServer, `{"mcpServers":{"db":`+server+`,"db-2":`+server+`,"my.s":`+server+`}}`
		add(8, "‹mcp-rule›")
		tools = append(tools, "mcp", "mcp", "mcp", "mcp")
	} else {
		g.simples = nil
		for range 16 {
			command := g.expand("‹simple›")
			g.simples = append(g.simples, command)
			for range g.IntN(3) {
				rules = append(rules, g.bashRule(command))
			}
		}
		add(4, "‹odd-rule›")
		// The other modes open with a question in the terminal, as a project's servers do.
		c.Terminal = slices.Contains([]string{"default", "acceptEdits", "dontAsk"}, c.Mode) && g.IntN(2) == 0
		tools = append(tools, strings.Fields(strings.Repeat("Bash ", 32))...)
	}
	g.distribute(&c, rules)
	written := map[string]bool{}
	for len(c.Calls) < callsPerCase {
		tool := g.pick(tools...)
		input := g.input(tool)
		if tool == "mcp" {
			tool = g.expand("mcp__‹server›__‹mcp-tool›")
		}
		if tool == "Write" || tool == "Edit" { // the tools refuse a file that exists and hasn't been read
			name := input["file_path"][strings.LastIndex(input["file_path"], "/"):]
			if written[name] || name == "/.env" && !strings.Contains(input["file_path"], "src") {
				input["file_path"] = strings.TrimSuffix(input["file_path"], name) + fmt.Sprintf("/d%d", len(c.Calls)) + name
			}
			written[name] = true
		}
		c.Calls = append(c.Calls, claudetest.Call{Step: policy.Step{Tool: tool, Input: encode(input)}})
	}
	return c
}

func (g *generator) input(tool string) map[string]string {
	switch tool {
	case "Bash":
		return map[string]string{"command": g.expand("‹command›")}
	case "Read":
		return map[string]string{"file_path": g.expand("‹read-path›")}
	case "Write":
		return map[string]string{"file_path": g.expand("‹write-folder›/‹write-name›"), "content": "x\n"}
	case "Edit":
		return map[string]string{"file_path": g.expand("‹write-folder›/‹write-name›"), "old_string": "", "new_string": "x\n"}
	case "Glob":
		return map[string]string{"pattern": g.expand("‹search-pattern›"), "path": g.expand("‹folder›")}
	case "Grep":
		return map[string]string{"pattern": "x", "path": g.expand(g.pick("‹folder›", "‹read-path›"))}
	case "WebFetch":
		return map[string]string{"url": g.expand("‹url›"), "prompt": "Read it."}
	}
	return map[string]string{}
}

// distribute puts each rule in a list of one scope.
func (g *generator) distribute(c *claudetest.Case, rules []string) {
	scopes := []*json.RawMessage{&c.Project, &c.Project, &c.Project, &c.Local, &c.User, &c.Flag}
	if g.IntN(4) == 0 {
		scopes = append(scopes, &c.Managed)
	}
	lists := map[*json.RawMessage]map[string][]string{}
	for _, scope := range scopes {
		lists[scope] = map[string][]string{}
	}
	put := func(list, text string) {
		scope := lists[scopes[g.IntN(len(scopes))]]
		scope[list] = append(scope[list], text)
	}
	for _, rule := range rules {
		if strings.HasPrefix(rule, "Bash(") {
			put(g.pick("allow", "allow", "allow", "allow", "allow", "allow", "allow", "allow", "ask", "deny"), rule)
		} else {
			put(g.pick("allow", "allow", "allow", "ask", "deny"), rule)
		}
	}
	if g.IntN(5) == 0 {
		put("additionalDirectories", g.pick("../shared", "{ROOT}/../shared/", "~/.ssh"))
	}
	for scope, permissions := range lists {
		*scope = encode(map[string]any{"permissions": permissions, "skipWebFetchPreflight": true})
	}
}

func encode(value any) json.RawMessage {
	var text strings.Builder
	out := json.NewEncoder(&text)
	out.SetEscapeHTML(false)
	if err := out.Encode(value); err != nil {
		panic(err)
	}
	return json.RawMessage(strings.TrimSpace(text.String()))
}
