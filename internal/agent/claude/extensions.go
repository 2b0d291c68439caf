package claude

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"countersign/internal/policy"
	"countersign/internal/wordlist"
)

// extension is a skill, command or subagent whose front matter widens the policy once it is invoked.
type extension struct {
	tool     string // Skill or Agent
	name     string
	alias    string
	unlock   *policy.Unlock
	userOnly bool
	nested   bool // in a subfolder, from where it takes effect only in the agent's own terminal
	allow    ruleSet
	mode     string      // a subagent's own permission mode
	modeRule policy.Rule // where that is set
	servers  []mcpServer
	root     string   // its own folder, or its plugin's
	inline   []string // the commands in a skill's text
	hidden   bool     // from the model, by its own front matter
	preloads node     // a subagent's skills
}

func (s *Settings) extension(tool, name string) *extension {
	for _, e := range s.extensions {
		if e.tool == tool && (e.name == name || e.alias == name) {
			return e
		}
	}
	return nil
}

// readExtensions finds the skills, commands and subagents. With nested, it looks in subfolders
// whatever the rules say.
func (s *Settings) readExtensions(nested bool) {
	before := len(s.sources)
	homes := []string{under(s.managedDir, ".claude"), s.configDir}
	for _, dir := range lineage(s.dir) {
		if home := under(dir, ".claude"); inside(dir, s.repo) && home != s.configDir {
			homes = append(homes, home)
		}
	}
	for i, home := range homes {
		if _, err := os.Stat(home); err != nil {
			continue
		}
		from := origin{scope: userScope}
		if i == 0 {
			from.scope = managedScope
		}
		s.readSkills(under(home, "skills"), from)
		s.readMarkdown(under(home, "commands"), "Skill", from, 0)
		s.readMarkdown(under(home, "agents"), "Agent", from, 0)
	}
	for _, p := range s.plugins {
		from := origin{scope: userScope, prefix: p.name + ":", root: p.root}
		for _, dir := range p.folders("skills") {
			s.readExtension(under(dir, "SKILL.md"), "Skill", path.Base(dir), from)
			s.readSkills(dir, from)
		}
		for _, dir := range p.folders("commands") {
			s.readMarkdown(dir, "Skill", from, 0)
		}
		for _, dir := range p.folders("agents") {
			s.readMarkdown(dir, "Agent", from, 0)
		}
	}
	if nested || s.mayInvokeSkills() {
		s.readNestedSkills()
	}
	for _, source := range s.sources[before:] {
		if source.Status == "skipped" {
			s.unreadExtensions = append(s.unreadExtensions, source.Name)
		}
	}
	for _, e := range s.extensions {
		s.addPreloads(e)
	}
}

// origin is where an extension was found.
type origin struct {
	scope  scope
	prefix string // of its name
	root   string // its plugin's folder
	folder string // the project's subfolder that it belongs to
}

func (s *Settings) readSkills(dir string, from origin) {
	for _, entry := range s.list(dir) {
		s.readExtension(path.Join(dir, entry.Name(), "SKILL.md"), "Skill", entry.Name(), from)
	}
}

const maxCommandDepth = 8

// readMarkdown reads a file, or a tree of them, in which each folder adds to a command's name.
func (s *Settings) readMarkdown(name, tool string, from origin, depth int) {
	if stem, ok := strings.CutSuffix(path.Base(name), ".md"); ok {
		if tool == "Skill" && depth > 1 && strings.EqualFold(stem, "SKILL") { // it takes its folder's name
			stem, from.prefix = strings.TrimSuffix(from.prefix, ":"), ""
		}
		s.readExtension(name, tool, stem, from)
		return
	}
	// A link back to a folder above would never end.
	if target := s.links.Real(name); depth > 0 && inside(s.links.Real(path.Dir(name)), target) {
		return
	}
	if depth > maxCommandDepth {
		s.skip(name, "this folder can't be read", fmt.Errorf("it is nested more than %d deep", maxCommandDepth))
		return
	}
	if depth > 0 {
		from.prefix += path.Base(name) + ":"
	}
	for _, entry := range s.list(name) {
		s.readMarkdown(path.Join(name, entry.Name()), tool, from, depth+1)
	}
}

func (s *Settings) readExtension(file, tool, name string, from origin) {
	raw, ok := s.read(file, maxFileSize)
	if !ok {
		return
	}
	data := trimMark(raw)
	inline := inlineCommands(string(data))
	front := parseFrontMatter(file, data, len(inline) > 0)
	tools, hooks, mode, servers := front["allowed-tools"], front["hooks"], front["permissionMode"], front["mcpServers"]
	e := &extension{tool: tool, name: from.prefix + name, alias: from.prefix + cmp.Or(front["name"].text(), name)}
	if from.folder != "" { // it takes the folder's name only if another skill has its own
		if e.alias, e.nested = from.folder+":"+name, true; s.extension(tool, name) != nil {
			e.name = e.alias
		}
	}
	input := toolArgs{Skill: e.name}
	if tool == "Agent" {
		if from.root == "" {
			e.name = front["name"].text()
		} else { // the agent ignores these in a plugin's subagent
			e.name, mode, hooks, servers = e.alias, node{}, node{}, node{}
		}
		e.alias, e.preloads, tools = e.name, front["skills"], node{}
		input = toolArgs{Subagent: e.name, Description: "Continue", Prompt: "Continue with the next steps.", Background: new(false)}
	} else {
		mode, servers = node{}, node{}
	}
	e.root = cmp.Or(from.root, path.Dir(file))
	e.hidden = front["disable-model-invocation"].isTrue() || front["disable-model-invocation"].text() == "true"
	filled := strings.NewReplacer("${CLAUDE_SKILL_DIR}", path.Dir(file), "${CLAUDE_PLUGIN_ROOT}", e.root, "${CLAUDE_PROJECT_DIR}", s.dir)
	for _, command := range inline {
		e.inline = append(e.inline, filled.Replace(command))
	}
	if e.nested && hooks.present() { // confined code can write it, and a hook could answer the gate's dialog
		e.inline = append(e.inline, unresolved(file))
	}
	if tool == "Skill" && len(e.inline) > 0 {
		s.withInline = append(s.withInline, e)
	}
	first := cmp.Or(tools, mode, hooks, servers, e.preloads)
	if !first.present() || e.name == "" {
		return
	}
	s.sources = append(s.sources, policy.Source{Name: file, Status: "read"})
	s.extensions = append(s.extensions, e)
	e.unlock = &policy.Unlock{Step: input.step(tool), Rule: first.rule(tool + "(" + e.name + ")")}
	e.userOnly = tool == "Skill" && (e.hidden || wordlist.Has("off user-invocable-only", s.setting(userScope, "skillOverrides", e.name).text()))

	if from.scope >= s.lowestFor("allowManagedPermissionRulesOnly") {
		for _, item := range tools.items() {
			for _, text := range splitRules(item.text()) {
				e.allow.add(item.rule(filled.Replace(text)), policy.Allow, anchors{s.dir, s.dir, s.home})
			}
		}
	}
	if wordlist.Has("acceptEdits auto", mode.text()) { // it can't choose bypassPermissions, and the rest allow no more
		e.mode, e.modeRule = mode.text(), mode.rule("permissionMode: "+mode.text())
	}
	if s.hooksRun(from.scope) {
		s.addHooks(hooks, e.root, e.unlock)
	}
	for _, entry := range servers.items() {
		for name, config := range entry.members {
			server := newServer(name, config, "")
			e.servers = append(e.servers, server)
			s.addServerCommands(server, e.unlock)
		}
	}
}

// splitRules splits allowed-tools at the commas and spaces outside parentheses.
func splitRules(text string) []string {
	depth := 0
	return strings.FieldsFunc(text, func(c rune) bool {
		switch c {
		case '(':
			depth = 1
		case ')':
			depth = 0
		}
		return depth == 0 && strings.ContainsRune(", \n", c)
	})
}

// parseFrontMatter returns the top-level values of a file's front matter, if it may widen the policy
// or the file runs commands.
func parseFrontMatter(file string, data []byte, runs bool) map[string]node {
	rest, opened := bytes.CutPrefix(data, []byte("---"))
	text, _, closed := bytes.Cut(rest, []byte("\n---"))
	if !closed {
		text, _, closed = bytes.Cut(rest, []byte("---")) // the agent takes them at the end of a line too
	}
	if !opened || !closed || !runs && !slices.ContainsFunc([]string{"allowed-tools", "hooks", "permissionMode", "mcpServers", "skills"},
		func(key string) bool { return bytes.Contains(text, []byte(key)) }) {
		return nil
	}
	front := map[string]node{}
	if addYAML(front, file, string(text), 0) {
		return front
	}
	// The agent forgives much that isn't YAML, such as a colon in a description. So take each key
	// by itself and, failing that, its value as it stands.
	lines := strings.Split(string(text), "\n")
	for start, end := 0, 1; start < len(lines); start, end = end, end+1 {
		for end < len(lines) && (lines[end] == "" || strings.ContainsAny(lines[end][:1], " \t\r-#")) {
			end++
		}
		if !addYAML(front, file, strings.Join(lines[start:end], "\n"), start) {
			key, value, _ := strings.Cut(lines[start], ":")
			front[key] = yamlNode(file, start+1, strings.Trim(value, " \r[]"))
		}
	}
	return front
}

func addYAML(front map[string]node, file, text string, linesBefore int) bool {
	var values map[string]yaml.Node
	if yaml.Unmarshal([]byte(text), &values) != nil {
		return false
	}
	for key, value := range values {
		var decoded any
		if value.Decode(&decoded) == nil && decoded != nil {
			front[key] = yamlNode(file, linesBefore+value.Line, decoded)
		}
	}
	return true
}

// yamlNode turns a YAML value into a node, so that hooks and servers are read as they are in JSON.
func yamlNode(file string, line int, value any) node {
	data, err := json.Marshal(value)
	if err != nil {
		return node{}
	}
	n, err := parseJSON(file, data)
	if err != nil {
		return node{}
	}
	n.doc.line = line
	return n
}
