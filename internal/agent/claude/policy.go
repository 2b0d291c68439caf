package claude

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"countersign/internal/policy"
)

// Policy returns what the agent may do in one mode. An empty mode is the one that the settings select.
func (s *Settings) Policy(mode string) *policy.Policy {
	j := s.judge(mode)
	p := &policy.Policy{
		Matcher: matcher{j}, Mode: cmp.Or(mode, j.mode), Rules: s.allow.count + s.ask.count + s.deny.count,
		Sources: slices.Clone(s.sources), Doubts: slices.Clone(s.doubts), Assumptions: slices.Clone(s.assumptions),
	}
	for _, f := range s.folders {
		p.Folders = append(p.Folders, f.path)
	}
	for _, r := range slices.Concat(s.deny.rules, s.ask.rules, s.deny.repeated, s.ask.repeated) {
		if r.path.negated {
			p.Exceptions = append(p.Exceptions, r.path.globs()...)
		}
	}
	if s.sandbox.on {
		var doubts []policy.Doubt
		p.Sandbox, doubts = j.reach()
		p.Doubts = append(p.Doubts, doubts...)
	}
	p.Grants = append(append(j.ruleGrants(&s.allow), j.modeGrants()...), j.builtInGrants()...)
	reachable := j.addExtensions(p)
	for _, hook := range s.hooks {
		if hook.After == nil || reachable[hook.After] {
			p.Hooks = append(p.Hooks, hook)
		}
	}
	if mode != "" && mode != "manual" && mode != j.mode {
		p.Assumptions = append(p.Assumptions, "The settings disable "+mode+" mode, so the agent runs in default mode.")
	}
	if !j.classify && j.mode != modeBypass && s.screened(modePlan) && !j.removed("EnterPlanMode") {
		p.Assumptions = append(p.Assumptions,
			"The agent doesn't switch itself to plan mode, where a classifier answers prompts. disableAutoMode rules that out.")
	}
	return p
}

// removed reports whether a deny or ask rule holds every call of a tool.
func (j judge) removed(tool string) bool {
	return j.held(func(set *ruleSet) *rule { return set.tools.find(tool, nil) }).stand != allowed
}

// addExtensions adds the grants of the skills and subagents that the agent can invoke unasked, and
// returns those. One skill's allowed-tools can open another.
func (j judge) addExtensions(p *policy.Policy) map[*policy.Unlock]bool {
	reachable := map[*policy.Unlock]bool{}
	var closed []*extension
	for _, e := range j.extensions {
		d := j.decideStep(e.unlock.Step)
		if d.Outcome != policy.Allow && d.Outcome != policy.Classifier {
			closed = append(closed, e)
			continue
		}
		reachable[e.unlock] = true
		var grants []policy.Grant
		next := j.after(e)
		if len(next.allows) > 1 {
			grants = next.ruleGrants(&e.allow)
		}
		if next.mode != j.mode {
			for _, g := range next.modeGrants() {
				g.Rule = e.modeRule
				grants = append(grants, g)
			}
		}
		for _, g := range grants {
			g.After, g.Screened = e.unlock, g.Screened || d.Outcome == policy.Classifier
			p.Grants = append(p.Grants, g)
		}
	}
	var names []string
	for _, e := range closed {
		names = append(names, e.name)
		for _, opener := range j.extensions {
			if reachable[opener.unlock] && len(opener.allow.rules) > 0 && j.after(opener).decideStep(e.unlock.Step).Outcome == policy.Allow {
				p.Doubts = append(p.Doubts, policy.Doubt{
					Rule: opener.unlock.Rule, What: "this skill lets the agent invoke " + e.name + ", which grants more",
					Fix: "remove Skill from its allowed-tools",
				})
				break
			}
		}
	}
	if len(names) > 3 {
		names = append(names[:3], fmt.Sprintf("%d more", len(names)-3))
	}
	if len(names) > 0 {
		p.Assumptions = append(p.Assumptions, "Nobody invokes a skill or subagent that grants more: "+strings.Join(names, ", ")+".")
	}
	return reachable
}
