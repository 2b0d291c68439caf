package claude

import (
	"math/bits"
	"strings"
	"sync/atomic"

	"countersign/internal/policy"
	"countersign/internal/wordlist"
)

// rule is one entry of an allow, ask or deny list: Tool, or Tool(content).
type rule struct {
	policy.Rule
	tool    string
	content string   // empty if the rule is about the whole tool
	starred bool     // written Tool(*), which for a file tool reaches only the working folders
	pattern wildcard // of a command, a tool's name, a host or a skill
	path    pathPattern
	family  atomic.Pointer[family] // each mode asks for it
}

// parseRule returns nil for text that the agent would ignore.
func parseRule(cited policy.Rule) *rule {
	r := &rule{Rule: cited, tool: cited.Text}
	if name, rest, found := strings.Cut(cited.Text, "("); found {
		content, closed := strings.CutSuffix(rest, ")")
		if !closed || content == "" || strings.HasPrefix(name, "mcp__") {
			return nil
		}
		if strings.Contains(content, `\`) {
			content = strings.ReplaceAll(strings.ReplaceAll(strings.ReplaceAll(content, `\(`, "("), `\)`, ")"), `\\`, `\`)
		}
		r.tool, r.content = name, content
		if content == "*" {
			r.content, r.starred = "", true
		}
	}
	r.tool = currentName(r.tool)
	return r
}

// wildcard is text in which each gap between parts stands for any run of characters.
type wildcard struct {
	parts []string
	bare  bool // "x *" also matches "x"
}

func parseWildcard(text string) wildcard { return wildcard{parts: strings.Split(text, "*")} }

// parseCommandPattern reads the content of a shell rule: exact text, "prefix:*", or text with stars.
func parseCommandPattern(content string) wildcard {
	if prefix, ok := strings.CutSuffix(content, ":*"); ok && prefix != "" {
		return wildcard{[]string{squeeze(prefix) + " ", ""}, true}
	}
	const escapedStar = "\x00"
	hidden := strings.ReplaceAll(content, `\*`, escapedStar)
	if !strings.Contains(hidden, "*") {
		return wildcard{parts: []string{content}}
	}
	w := parseWildcard(squeeze(strings.TrimSpace(hidden)))
	for i, part := range w.parts {
		w.parts[i] = strings.ReplaceAll(part, escapedStar, "*")
	}
	w.bare = len(w.parts) == 2 && w.parts[1] == "" && strings.HasSuffix(w.parts[0], " ")
	return w
}

// squeeze turns each run of blanks into one space.
func squeeze(text string) string {
	if !strings.Contains(text, "  ") && !strings.Contains(text, "\t") {
		return text
	}
	var out []byte
	for _, b := range []byte(strings.ReplaceAll(text, "\t", " ")) {
		if b != ' ' || len(out) == 0 || out[len(out)-1] != ' ' {
			out = append(out, b)
		}
	}
	return string(out)
}

func (w wildcard) open() bool { return len(w.parts) > 1 }

func (w wildcard) endsOpen() bool { return w.open() && w.parts[len(w.parts)-1] == "" }

// head is what every match begins with.
func (w wildcard) head() string {
	if w.bare {
		return strings.TrimSuffix(w.parts[0], " ")
	}
	return w.parts[0]
}

func (w wildcard) match(text string) bool {
	if !w.open() || w.bare && text == w.head() {
		return text == w.head()
	}
	text, ok := strings.CutPrefix(text, w.parts[0])
	last := len(w.parts) - 1
	for i := 1; ok && i < last; i++ {
		_, text, ok = strings.Cut(text, w.parts[i])
	}
	return ok && strings.HasSuffix(text, w.parts[last])
}

// patterns finds the rules whose pattern matches a text, in time that doesn't grow with their number.
type patterns struct {
	exact   map[string][]*rule
	byHead  map[string][]*rule
	lengths uint64 // bit n is set if a key of byHead has n bytes
}

func (p *patterns) add(r *rule) {
	if p.exact == nil {
		p.exact, p.byHead = map[string][]*rule{}, map[string][]*rule{}
	}
	head := r.pattern.head()
	if !r.pattern.open() {
		p.exact[head] = append(p.exact[head], r)
		return
	}
	head = head[:min(len(head), 63)]
	p.byHead[head] = append(p.byHead[head], r)
	p.lengths |= 1 << len(head)
}

// find returns a rule that matches text and that usable, if it isn't nil, accepts.
func (p *patterns) find(text string, usable func(*rule) bool) *rule {
	for _, r := range p.exact[text] {
		if usable == nil || usable(r) {
			return r
		}
	}
	text = squeeze(text)
	for lengths := p.lengths; lengths != 0; {
		n := bits.Len64(lengths) - 1 // longest first, to name the most specific rule
		lengths &^= 1 << n
		if n > len(text) {
			continue
		}
		for _, r := range p.byHead[text[:n]] {
			if r.pattern.match(text) && (usable == nil || usable(r)) {
				return r
			}
		}
	}
	return nil
}

// ruleSet is one list, merged from every scope.
type ruleSet struct {
	count        int     // entries read, whether or not they mean anything
	rules        []*rule // those that do
	repeated     []*rule // the relative path rules among those, for each further working folder
	tools        patterns
	commands     patterns
	powerShell   patterns
	hosts        patterns
	names        patterns // "Skill name" and "Agent name"
	parameters   []*rule  // such as Bash(run_in_background:true)
	reads        pathRules
	mentionsRead bool // in a rule about a path, even one that can match nothing
	edits        pathRules
}

func (set *ruleSet) add(cited policy.Rule, list policy.Outcome, at anchors) {
	set.count++
	if r := parseRule(cited); r != nil && set.index(r, list, at) {
		set.rules = append(set.rules, r)
	}
}

// repeatIn applies the relative path rules of an ask or deny list from another working folder too.
func (set *ruleSet) repeatIn(folder string, list policy.Outcome) {
	for _, r := range set.rules {
		if r.path.relative {
			if again := parseRule(r.Rule); set.index(again, list, anchors{cwd: folder}) {
				set.repeated = append(set.repeated, again)
			}
		}
	}
}

// index files a rule where calls will look for it, and reports whether any can.
func (set *ruleSet) index(r *rule, list policy.Outcome, at anchors) bool {
	const parameters = "run_in_background dangerouslyDisableSandbox timeout model isolation subagent_type"
	key, value, _ := strings.Cut(r.content, ":")
	switch {
	case r.content == "":
		name := r.tool
		server, tool, isMCP := splitMCP(name)
		if isMCP && name == "mcp__"+server {
			name += "__*"
		}
		// An allow rule takes a wildcard only in the name of one server's tools.
		if list == policy.Allow && strings.Contains(r.tool, "*") && (tool == "" || strings.Contains(server, "*")) {
			return false
		}
		r.pattern = parseWildcard(name)
		set.tools.add(r)
	case r.tool == "Bash" || r.tool == "PowerShell":
		r.pattern = parseCommandPattern(r.content)
		if r.tool == "PowerShell" {
			r.pattern = parseCommandPattern(strings.ToLower(r.content))
			set.powerShell.add(r)
		} else {
			set.commands.add(r)
		}
		if list != policy.Allow && wordlist.Has(parameters, key) {
			set.parameters = append(set.parameters, r)
		}
	case r.tool == "Read":
		set.mentionsRead = true
		return set.reads.add(r, list, at)
	case r.tool == "Edit":
		return set.edits.add(r, list, at)
	case r.tool == "WebFetch":
		if key != "domain" || value == "" || strings.ContainsAny(value, "/ ") {
			return false
		}
		r.pattern = parseWildcard(plainHost(value))
		set.hosts.add(r)
	case list != policy.Allow && wordlist.Has(parameters, key):
		set.parameters = append(set.parameters, r)
	case r.tool == "Skill" || r.tool == "Agent":
		name := strings.TrimPrefix(r.content, "/")
		r.pattern = wildcard{parts: []string{r.tool + " " + name}}
		if strings.HasSuffix(name, ":*") || strings.HasSuffix(name, " *") {
			r.pattern.parts = []string{r.tool + " " + name[:len(name)-2], ""}
		}
		set.names.add(r)
	case isForeign(r.tool): // we can't know what its content means
		r.pattern = parseWildcard(r.content)
	default:
		return false // Write(path), Glob(path) and the like are never consulted
	}
	return true
}

// forParameter returns a rule about the value of one of a call's parameters.
func (set *ruleSet) forParameter(tool string, in toolInput) *rule {
	for _, r := range set.parameters {
		key, want, _ := strings.Cut(r.content, ":")
		if value, given := in[key]; given && r.tool == tool &&
			parseWildcard(strings.TrimSpace(want)).match(strings.Trim(string(value), `"`)) {
			return r
		}
	}
	return nil
}
