package claude

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"countersign/internal/effect"
	"countersign/internal/policy"
	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

const anyURL = "https://" + shell.Rest + "/" + shell.Rest

func shellGrant(cited policy.Rule, command string) policy.Grant {
	return policy.Grant{Rule: cited, Call: effect.Call{Action: effect.Shell, Command: command}}
}

func pathGrants(cited policy.Rule, action effect.Action, patterns ...string) []policy.Grant {
	grants := make([]policy.Grant, len(patterns))
	for i, pattern := range patterns {
		grants[i] = policy.Grant{Rule: cited, Call: effect.Call{Action: action, Path: pattern}}
	}
	return grants
}

func (j judge) folderPatterns() []string {
	patterns := make([]string, len(j.folders))
	for i, f := range j.folders {
		patterns[i] = path.Join(f.path, "**")
	}
	return patterns
}

// ruleGrants returns the families of calls that a list of allow rules admits.
func (j judge) ruleGrants(set *ruleSet) []policy.Grant {
	grants := make([]policy.Grant, 0, len(set.rules)*9/8+32) // with room for path rules, and the mode's grants
	sealedIn := j.sealedIn()
	for _, r := range set.rules {
		add := func(call effect.Call) { grants = append(grants, policy.Grant{Rule: r.Rule, Call: call}) }
		switch {
		case !j.keeps(r), r.path.negated:
		case r.content == "", isForeign(r.tool):
			grants = append(grants, j.toolGrants(r)...)
		case r.tool == "Bash":
			if command, ok := shellFamily(r); ok {
				g := shellGrant(r.Rule, command)
				g.Confined = sealedIn && !j.sandbox.mayExclude(r.pattern)
				if program, _, _ := strings.Cut(command, " "); r.pattern.open() && !shell.Known(command) {
					g.Guarded = wordlist.Has(checkedWriters+" cat find", program)
					if program == "find" {
						g.Without = strings.Fields(findActions)
					} else if wordlist.Has(awks, program) {
						g.Without = strings.Fields(awkOptions)
					}
				}
				grants = append(grants, g)
			}
		case r.tool == "PowerShell":
			add(effect.Call{Action: effect.OtherShell, Command: strings.Join(parseCommandPattern(r.content).parts, shell.Rest)})
		case r.tool == "Read":
			grants = append(grants, pathGrants(r.Rule, effect.ReadFile, r.path.globs()...)...)
		case r.tool == "Edit":
			grants = append(grants, pathGrants(r.Rule, effect.WriteFile, r.path.globs()...)...)
			if !j.inFolders(r.path.base) {
				grants = append(grants, pathGrants(r.Rule, effect.ReadFile, r.path.globs()...)...)
			}
		case r.tool == "WebFetch":
			add(effect.Call{Action: effect.Fetch, URL: r.fetchFamily()})
		}
	}
	return grants
}

// sealedIn reports whether the sandbox is on, and no call can ask its way out unasked.
func (j judge) sealedIn() bool {
	return j.sandbox.on && (!j.sandbox.leavable ||
		j.held(func(set *ruleSet) *rule { return set.forParameter("Bash", leaving()) }).stand != allowed)
}

// anyCommand grants every command. Where those are confined, the excluded ones are granted apart.
func (j judge) anyCommand(cited policy.Rule, confined bool) []policy.Grant {
	grants := []policy.Grant{shellGrant(cited, shell.Rest)}
	if grants[0].Confined = confined; confined {
		for _, r := range j.sandbox.excluded.rules {
			if command, ok := shellFamily(r); ok {
				grants = append(grants, shellGrant(cited, command))
			}
		}
	}
	return grants
}

// toolGrants returns what a rule about a whole tool admits.
func (j judge) toolGrants(r *rule) []policy.Grant {
	one := func(call effect.Call) []policy.Grant { return []policy.Grant{{Rule: r.Rule, Call: call}} }
	patterns := []string{"/**"}
	if r.starred {
		patterns = j.folderPatterns()
	}
	switch r.tool {
	case "Bash":
		return j.anyCommand(r.Rule, j.sandbox.on) // it doesn't cover dangerouslyDisableSandbox
	case "Monitor":
		return append(j.anyCommand(r.Rule, j.sandbox.on), one(effect.Call{Action: effect.Fetch, URL: anyURL})...)
	case "PowerShell":
		return one(effect.Call{Action: effect.OtherShell, Command: shell.Rest})
	case "Read", "Grep":
		return pathGrants(r.Rule, effect.ReadFile, patterns...)
	case "Edit", "Write":
		return pathGrants(r.Rule, effect.WriteFile, patterns...)
	case "NotebookEdit":
		for i := range patterns {
			patterns[i] += "/*.ipynb"
		}
		return pathGrants(r.Rule, effect.WriteFile, patterns...)
	case "WebFetch":
		return one(effect.Call{Action: effect.Fetch, URL: anyURL})
	case "WebSearch":
		return one(effect.Call{Action: effect.Search})
	}
	if isForeign(r.tool) {
		return one(effect.Call{Action: effect.Foreign, Tool: r.tool})
	}
	name, tool, _ := splitMCP(strings.Join(r.pattern.parts, shell.Rest))
	if server := j.server(name); tool == "" || toolPrefix(name) != name || server != nil && server.off ||
		strings.ContainsAny(tool, ": ") {
		return nil
	}
	return one(effect.Call{Action: effect.MCP, Server: j.Server(name), Tool: tool})
}

// shellFamily writes a Bash rule as shell text with shell.Rest for its wildcards. It returns false
// if nothing that the rule matches can run, as with the fragments that the agent saves from loops.
func shellFamily(r *rule) (string, bool) {
	f := r.family.Load()
	if f == nil {
		f = new(family)
		f.command, f.any = r.findFamily()
		r.family.Store(f)
	}
	return f.command, f.any
}

type family struct {
	command string
	any     bool
}

func (r *rule) findFamily() (string, bool) {
	text := strings.Join(r.pattern.parts, shell.Rest)
	program, _, _ := strings.Cut(text, " ")
	keyword := wordlist.Has("if then elif else fi for while until do done case esac select function { }", program)
	if !r.pattern.open() {
		return text, !keyword && strings.Trim(text, wordChars+" =@+,") == "" || parses(text) || strings.Contains(text, "\n")
	}
	// "text:*" also matches the bare text, whatever that holds.
	head := r.pattern.head()
	bareText := func() (string, bool) { return head, strings.HasSuffix(r.content, ":*") && parses(head) }
	if wordlist.Has(evaluators, head) {
		return "", false
	}
	if keyword || wordlist.Has(evaluators, program) {
		return bareText()
	}
	if strings.Trim(text, wordChars+" =@+,"+shell.Rest) == "" {
		return text, true
	}
	// Otherwise a rule is tried on one simple command at a time. A wildcard can close a quote that
	// the rule opens, or open one around an operator that follows it.
	for _, family := range []string{text, text + "' " + shell.Rest, text + `" ` + shell.Rest, r.pattern.parts[0] + shell.Rest} {
		if file, err := parseShell(family); err == nil && len(file.Stmts) == 1 {
			if _, compound := file.Stmts[0].Cmd.(*syntax.BinaryCmd); !compound {
				return family, true
			}
		}
	}
	if parses(head + " x") {
		return bareText() // an operator comes before any wildcard
	}
	return text, true
}

func parses(text string) bool {
	_, err := parseShell(text)
	return err == nil
}

// modeGrants returns what the mode adds to the rules.
func (j judge) modeGrants() []policy.Grant {
	cited := j.byMode().rule
	var grants []policy.Grant
	if j.acceptsEdits() {
		grants = pathGrants(cited, effect.WriteFile, j.folderPatterns()...)
		for program := range strings.FieldsSeq(acceptedCommands) {
			g := shellGrant(cited, program+" "+shell.Rest)
			g.Guarded = true
			grants = append(grants, g)
		}
	}
	if j.mode != modeBypass && !j.classify {
		return grants
	}
	grants = append(grants, pathGrants(cited, effect.ReadFile, "/**")...)
	open := append(j.anyCommand(cited, j.sealedIn() && !j.classify), pathGrants(cited, effect.WriteFile, "/**")...)
	for _, call := range []effect.Call{{Action: effect.Fetch, URL: anyURL}, {Action: effect.Search}} {
		open = append(open, policy.Grant{Rule: cited, Call: call})
	}
	servers := slices.Clone(j.servers)
	for _, e := range j.extensions {
		servers = append(servers, e.servers...)
	}
	for _, server := range servers {
		if !server.off {
			open = append(open, policy.Grant{Rule: cited, Call: effect.Call{Action: effect.MCP, Server: server.Server, Tool: shell.Rest}})
		}
	}
	for _, g := range open {
		g.Screened = j.classify
		grants = append(grants, g)
	}
	return grants
}

// builtInGrants returns what runs in every mode. A few commands and one host stand for the
// read-only commands and the documentation hosts, since the others can do no more.
func (j judge) builtInGrants() []policy.Grant {
	var grants []policy.Grant
	for _, f := range j.folders {
		grants = append(grants, pathGrants(cmp.Or(f.rule, builtIn(byReading).rule), effect.ReadFile, path.Join(f.path, "**"))...)
	}
	for name := range strings.FieldsSeq("agent-memory/**/*.md agent-memory-local/**/*.md launch.json") {
		grants = append(grants, pathGrants(builtIn(byOwnFiles).rule, effect.WriteFile, path.Join(j.dir, ".claude", name))...)
	}
	readOnly := builtIn(byReadOnly).rule
	if !j.noOutside {
		grants = append(grants, pathGrants(readOnly, effect.ReadFile, "/**")...) // as in cat "./$(echo ../PATH)"
	}
	for _, command := range []string{"cat " + shell.Rest, "git status", "docker inspect app", "docker logs app"} {
		g := shellGrant(readOnly, command)
		g.Guarded = !shell.Known(command)
		g.Confined = j.sandbox.on && !j.sandbox.mayExclude(parseWildcard(strings.TrimSuffix(command, shell.Rest)))
		grants = append(grants, g)
	}
	if j.sandbox.on && j.sandbox.autoAllow && !j.classify && j.mode != modePlan {
		g := shellGrant(builtIn(bySandbox).rule, shell.Rest)
		g.Confined = true
		grants = append(grants, g)
	}
	for place := range strings.FieldsSeq(documentation) {
		if host, _, _ := strings.Cut(place, "/"); j.held(func(set *ruleSet) *rule { return set.forHost(host) }).stand == allowed {
			call := effect.Call{Action: effect.Fetch, URL: "https://" + place + "/" + shell.Rest}
			return append(grants, policy.Grant{Rule: builtIn(byDocumentation).rule, Call: call})
		}
	}
	return grants
}
