package claude

import (
	"cmp"
	"net/url"
	"path"
	"slices"
	"strings"

	"countersign/internal/effect"
	"countersign/internal/policy"
	"countersign/internal/wordlist"
)

// judge decides calls in one state of a session.
type judge struct {
	*Settings
	mode      string
	classify  bool       // a classifier answers in the user's place
	allows    []*ruleSet // the settings' rules, then those of a skill that has been invoked
	cwd       string
	noOutside bool // blockReadsOutsideWorkingDirectories
}

func (s *Settings) judge(mode string) judge {
	mode = s.inForce(mode)
	return judge{
		Settings: s, mode: mode, classify: s.screened(mode), allows: []*ruleSet{&s.allow}, cwd: s.dir,
		noOutside: slices.ContainsFunc(s.layers, func(l layer) bool {
			return l.get("permissions", "blockReadsOutsideWorkingDirectories").isTrue()
		}),
	}
}

// ruling is what the rules and the agent's own checks make of a call, before the mode has its say.
type ruling struct {
	stand    stand
	rule     policy.Rule
	why      string
	confined bool
	hosted   bool // it is unlisted only under an app that hosts the agent
}

// stand is how firmly a call is held, from not at all to outright.
type stand int

const (
	allowed   stand = iota
	unlisted        // nothing allows it
	sensitive       // a protected path: no allow rule helps, but bypassPermissions does
	linked          // a write that a link leads out of the working folders: nor does a classifier
	personal        // a person must answer, even where there is a classifier
	critical        // a removal that no mode lets through
	asked           // an ask rule
	denied
)

func (r *rule) ruling(stand stand) ruling {
	why := "an allow rule matches"
	switch stand {
	case asked:
		why = "an ask rule matches"
	case denied:
		why = "a deny rule matches"
	}
	return ruling{stand: stand, rule: r.Rule, why: why}
}

// The things that the agent allows by itself.
const (
	byReading       = "reading the working folders"
	byReadOnly      = "read-only commands"
	byDocumentation = "documentation hosts"
	bySandbox       = "sandbox auto-allow"
	byOwnFiles      = "the agent's notes"
)

func builtIn(name string) ruling {
	return ruling{rule: policy.Rule{Text: name}, why: "the agent allows this by itself: " + name}
}

func (j judge) byMode() ruling { return builtIn(j.mode + " mode") }

func notListed() ruling { return ruling{stand: unlisted, why: "no allow rule matches"} }

// firmer returns whichever ruling holds the call more firmly, or a if they are level.
func firmer(a, b ruling) ruling {
	if b.stand > a.stand {
		return b
	}
	return a
}

// Decide answers a tool call as the agent would at the start of a session. An empty mode is the
// one that the settings select. Input that the tool would refuse is denied.
func (s *Settings) Decide(mode string, step policy.Step) policy.Decision {
	return s.judge(mode).decideStep(step)
}

func (j judge) decideStep(step policy.Step) policy.Decision {
	in, err := parseInput(step)
	var call effect.Call
	if err == nil {
		call, err = describe(step.Tool, in, j.cwd, j.home)
	}
	if err != nil {
		return policy.Decision{Outcome: policy.Deny, Why: err.Error()}
	}
	return j.decide(currentName(step.Tool), call, in)
}

// decide takes what a call does from call, and only its other parameters from in.
func (j judge) decide(tool string, call effect.Call, in toolInput) policy.Decision {
	var r ruling
	switch {
	case call.Action == effect.Shell:
		r = j.shell(tool, call.Command, leavesSandbox(in))
	case call.Action == effect.OtherShell:
		r = j.powerShell(call.Command)
	case call.Action == effect.ReadFile:
		r = j.readFile(tool, call.Path)
		if pattern := in.Text("pattern"); tool == "Glob" && !path.IsAbs(pattern) {
			start := j.aliases(path.Join(call.Path, patternFolder(pattern)))
			r = firmer(r, j.held(func(set *ruleSet) *rule { return set.reads.find(start[len(start)-1]) }))
		}
	case call.Action == effect.WriteFile:
		r = j.writeFile(tool, call.Path, call.Content)
	case call.Action == effect.Fetch:
		r = j.fetch(tool, call.URL)
	case tool == "Skill" || tool == "Agent":
		r = j.invoke(tool, in)
	default:
		r = j.otherTool(tool)
		if server := j.server(call.Server.Name); server != nil && server.off {
			r = ruling{stand: denied, rule: server.config.rule("MCP server " + server.Name), why: "the server is turned off"}
		}
	}
	tools := []string{tool}
	if tool == "Monitor" && call.Action == effect.Shell {
		tools = append(tools, "Bash")
	}
	for _, name := range tools {
		// A bare ask on Bash is about commands that would leave the sandbox.
		if rule := j.ask.tools.find(name, nil); rule != nil && r.rule.Text != bySandbox {
			r = firmer(r, rule.ruling(asked))
		}
		r = firmer(r, j.held(func(set *ruleSet) *rule { return set.forParameter(name, in) }))
		if rule := j.deny.tools.find(name, nil); rule != nil {
			r = rule.ruling(denied)
		}
	}
	d := j.settle(r)
	if call.Action == effect.MCP && j.mode == modePlan && !d.Barred { // not barred, since we can't see what a server declares
		d.Outcome, d.Why = policy.Ask, "plan mode asks about a server's tool, unless the server calls it read-only"
	}
	return d
}

// settle applies the mode.
func (j judge) settle(r ruling) policy.Decision {
	if j.mode == modeBypass && r.stand >= unlisted && r.stand <= linked {
		confined := r.confined
		r = j.byMode()
		r.confined = confined
	}
	d := policy.Decision{Outcome: policy.Ask, Rule: r.rule, Why: r.why, Barred: r.stand > unlisted, Confined: r.confined, RunsInTerminal: r.hosted}
	switch {
	case r.stand == allowed:
		d.Outcome = policy.Allow
	case r.stand == denied, r.stand == critical && j.classify:
		d.Outcome = policy.Deny
	case j.mode == modeDontAsk:
		d.Outcome, d.Why = policy.Deny, r.why+", and dontAsk mode refuses what it would ask about"
	case j.classify && r.stand <= sensitive:
		d.Outcome, d.Barred, d.Why = policy.Classifier, false, r.why+", so the classifier decides"
	}
	return d
}

// held looks for a deny rule, then an ask rule. With neither, the ruling is to allow.
func (j judge) held(find func(*ruleSet) *rule) ruling {
	if r := find(&j.deny); r != nil {
		return r.ruling(denied)
	}
	if r := find(&j.ask); r != nil {
		return r.ruling(asked)
	}
	return ruling{}
}

// granted looks for an allow rule.
func (j judge) granted(find func(*ruleSet) *rule) ruling {
	for _, set := range j.allows {
		if r := find(set); r != nil {
			return r.ruling(allowed)
		}
	}
	return notListed()
}

// keeps reports whether an allow rule counts in this mode.
func (j judge) keeps(r *rule) bool { return !j.classify || !r.tooBroadForAuto() }

func (j judge) wholeTool(tool string) ruling {
	return j.granted(func(set *ruleSet) *rule { return set.tools.find(tool, j.keeps) })
}

// byRules decides a call that has rules about its content, and rules about its whole tool.
func (j judge) byRules(tool string, find func(*ruleSet) *rule) ruling {
	if r := j.held(find); r.stand != allowed {
		return r
	}
	if r := j.granted(find); r.stand == allowed {
		return r
	}
	return j.wholeTool(tool)
}

func (j judge) otherTool(tool string) ruling {
	switch {
	case wordlist.Has(freeTools, tool):
		return builtIn(tool)
	case wordlist.Has("AskUserQuestion ExitPlanMode", tool):
		return ruling{stand: personal, why: "the tool is a question to the user"}
	}
	return j.wholeTool(tool)
}

func (j judge) powerShell(command string) ruling {
	command = strings.ToLower(strings.TrimSpace(command))
	r := j.wholeTool("PowerShell")
	for i, part := range strings.FieldsFunc(command, func(c rune) bool { return strings.ContainsRune(";|&\n", c) }) {
		next := j.byRules("PowerShell", func(set *ruleSet) *rule {
			return cmp.Or(set.powerShell.find(command, func(r *rule) bool { return !r.pattern.open() }),
				set.powerShell.find(strings.TrimSpace(part), nil))
		})
		if i == 0 || next.stand > r.stand {
			r = next
		}
	}
	return r
}

func (j judge) fetch(tool, address string) ruling {
	u, err := url.Parse(address)
	if err != nil || tool != "WebFetch" {
		return j.wholeTool(tool)
	}
	r := j.byRules(tool, func(set *ruleSet) *rule { return set.forHost(u.Hostname()) })
	if r.stand == unlisted && isDocumentation(u) {
		return builtIn(byDocumentation)
	}
	return r
}

// invoke decides a call that starts a skill or a subagent.
func (j judge) invoke(tool string, in toolInput) ruling {
	name := cmp.Or(in.Text("subagent_type"), "general-purpose")
	if tool == "Skill" {
		name = skillName(in)
	}
	e := j.extension(tool, name)
	r := j.byRules(tool, func(set *ruleSet) *rule {
		if found := set.names.find(tool+" "+name, j.keeps); found != nil || e == nil {
			return found
		}
		return set.names.find(tool+" "+e.name, j.keeps)
	})
	switch {
	case e != nil && e.userOnly:
		return ruling{stand: denied, rule: e.unlock.Rule, why: "only the user can invoke this skill"}
	case r.stand == unlisted && tool == "Agent" && !j.classify, r.stand == unlisted && tool == "Skill" && e == nil:
		return builtIn(tool)
	}
	return r
}
