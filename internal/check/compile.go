package check

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"countersign/internal/effect"
	"countersign/internal/parallel"
	"countersign/internal/policy"
	"countersign/internal/shell"
	"countersign/internal/textfile"
)

// graph is all that might happen with no gate: each grant and hook, with all that it might do.
type graph struct {
	*Checker
	policy  *policy.Policy
	actions []*action
	// escapes are the ways to do anything at all, which lead into every region.
	escapes []Cause
	commits bool // some action makes commits
	nearby       // empty unless a proof was in sight

	writable          []string                      // what a Guarded command can change
	guarded           []string                      // what decides the policy
	around            string                        // the pattern of the machine's that the project lies in, if any
	readable          func() []string               // the folders, other than the working ones, that the agent can enter
	workplaces        func() []string               // the working folders, and those of the others that it can write in
	protected, sealed func(file string) bool        // from the agent's tools, and from confined commands
	inBox             func(pattern string) []string // the parts of it that a confined command can change
	meetings          map[[2]string][][]string
	changes           map[change]bool
	reached           map[stage][]Cause
	blamed            map[policy.Rule]bool // for worstOfEach to reuse

	// What a proof has rested on.
	taken    []string // unknown programs that the agent starts by itself
	prose    bool     // no build runs a document
	oddNames bool     // no folder is named like one
}

// action is a family of calls that runs unasked, or a hook.
type action struct {
	*policy.Grant
	Confined, Guarded, Screened bool // the Grant's, as a sandbox changes them

	hook     *policy.Hook
	effects  []effect.Effect
	examples []effect.Example
	writers  []Cause // if set, it does what it does only by running what these have written
}

// spells reports whether an action's command names a path in full, so that no cd moves it.
func (a *action) spells(path string) bool {
	return strings.Contains(strings.ReplaceAll(a.Call.Command, `"`, ""), path)
}

// unbarred labels a policy's grants, and returns the labels of those that no ask or deny covers.
// That takes most of a check's time. Other modes rely on the answer, which can only make them say too much.
func (c *Checker) unbarred(p *policy.Policy) map[*effect.Label]bool {
	labels := make([]*effect.Label, len(p.Grants))
	parallel.Each(len(p.Grants), func(i int) {
		grant := &p.Grants[i]
		if label := c.label(family(grant.Call, shell.Rest)); grant.After == nil && !c.barred(p, grant, label) {
			labels[i] = label
		}
	})
	free := make(map[*effect.Label]bool, len(labels))
	for _, label := range labels {
		free[label] = true
	}
	return free
}

// compile works out what a policy admits. A look at the project's files can only add to that and takes
// a run of git, so it is left out where a rule already runs any code.
func (c *Checker) compile(p *policy.Policy, free map[*effect.Label]bool) *graph {
	g := c.compileWith(p, free, nearby{})
	if slices.ContainsFunc(g.escapes, func(c Cause) bool { return c.Power == RunsCode }) {
		return g
	}
	if more, found := g.lookAround(); found {
		return c.compileWith(p, free, more)
	}
	return g
}

func (c *Checker) compileWith(p *policy.Policy, free map[*effect.Label]bool, more nearby) *graph {
	g := &graph{
		Checker: c, policy: p, nearby: more, meetings: map[[2]string][][]string{}, changes: map[change]bool{},
		reached: map[stage][]Cause{}, blamed: make(map[policy.Rule]bool, len(p.Grants)), actions: make([]*action, 0, len(p.Grants)+len(p.Hooks)+1),
	}
	g.findPlaces()
	g.readable, g.workplaces = sync.OnceValue(func() []string { return g.enterable([]string{"/**"}) }), sync.OnceValue(g.findWorkplaces)
	for _, grants := range [][]policy.Grant{p.Grants, more.grants} {
		for i := range grants {
			grant := &grants[i]
			if label := c.label(family(grant.Call, shell.Rest)); free[label] || !c.barred(p, grant, label) {
				g.add(&action{Grant: grant, Confined: grant.Confined, Guarded: grant.Guarded, Screened: grant.Screened}, label)
			}
		}
	}
	for _, hook := range slices.Concat(p.Hooks, more.hooks) {
		if !slices.Contains(c.Own, hook.Rule) {
			g.add(&action{Grant: &policy.Grant{Rule: hook.Rule, Call: hook.Call, After: hook.After}, hook: &hook}, c.label(family(hook.Call, shell.Any)))
		}
	}
	g.actions = append(g.actions, g.machine())
	// The same policy gives the same report, in whatever order its rules are written.
	slices.SortStableFunc(g.actions, func(a, b *action) int { return cmp.Compare(a.Rule.Text, b.Rule.Text) })
	g.commits = slices.ContainsFunc(g.actions, func(a *action) bool { return has(a.effects, effect.Commit) })
	g.addPipelines()
	g.addReleases()
	g.addEnvironments()
	g.resolveSplices()
	if box := p.Sandbox; box != nil && box.Whole {
		for _, a := range g.actions {
			// A search, and a server that isn't a process, act from somewhere else.
			remote := a.Call.Action == effect.MCP && (a.Call.Server.Launch == "" || strings.HasPrefix(a.Call.Server.Launch, "http"))
			a.Confined = !remote && a.Call.Action != effect.Search
			a.Screened = false // the proof is for a classifier that lets everything through
		}
	}
	g.passOn()
	g.confine()
	for _, a := range g.actions {
		g.findEscapes(a)
	}
	g.escapes = append(g.escapes, g.writtenThenRun(false)...)
	for _, d := range slices.Concat(p.Doubts, more.doubts) {
		g.escapes = append(g.escapes, Cause{Power: Unknown, Rule: d.Rule, What: d.What, Fix: d.Fix})
	}
	g.escapes = g.worstOfEach(g.escapes)
	return g
}

// strangeWords stand for all that a wildcard admits. Rules don't name them, and those without a dot
// share no letter, so a rule can only match them all with a wildcard of its own.
var strangeWords = []string{"zq9x", "kw7j", "zq9x.zq9x.test"}

// barred reports whether ask and deny rules cover every call of a family.
func (c *Checker) barred(p *policy.Policy, grant *policy.Grant, label *effect.Label) bool {
	// Paths are ruled out one by one, where they matter. To count a read that is barred does no
	// harm, since one that isn't is never far.
	if grant.Call.Action == effect.WriteFile || grant.Call.Action == effect.ReadFile ||
		len(c.Regions) == 0 && !slices.ContainsFunc(label.Effects, func(e effect.Effect) bool { return !isRead(e) }) {
		return false
	}
	passes := func(word string) bool {
		call := filled(grant.Call, word)
		return (call.Action != effect.Shell || call.Command != "") && !p.Decide(call, grant.After).Barred
	}
	return !slices.ContainsFunc(strangeWords, passes) &&
		(grant.Call.Action != effect.Shell || !slices.ContainsFunc([]string{"", "zq9x zq9x", "zq9x/../../kw7j"}, passes))
}

// filled returns the call of a family that has word for each wildcard.
func filled(call effect.Call, word string) effect.Call {
	for _, text := range []*string{&call.Command, &call.URL, &call.Tool} {
		*text = strings.TrimSpace(strings.ReplaceAll(*text, shell.Rest, word))
	}
	return call
}

// family returns the call to label. The agent can pipe what it likes into a command, and a hook is
// given a description of the call.
func family(call effect.Call, input string) effect.Call {
	if call.Action == effect.Shell {
		call.Content = input
	}
	return call
}

func (g *graph) add(a *action, label *effect.Label) {
	a.examples, a.effects = label.Examples, label.Effects
	if a.hook == nil && !a.Guarded && !a.Confined && a.Without == nil && g.Gate == nil {
		g.actions = append(g.actions, a)
		return
	}
	// A call is held whole. One with a wildcard, or a script, may do something else next time.
	if a.hook == nil && shell.Known(a.Call.Command) && a.Call.Command != "" && len(label.Scripts) == 0 &&
		slices.ContainsFunc(label.Effects, func(e effect.Effect) bool { return shell.Known(e.Target) && g.held(e) }) &&
		g.Gate.Holds([]effect.Call{a.Call}) {
		return
	}
	a.effects = make([]effect.Effect, 0, len(label.Effects))
	for _, e := range label.Effects {
		if e.Option != "" && slices.Contains(a.Without, e.Option) || a.hook == nil && g.held(e) {
			continue
		}
		if e.Kind == effect.Unknown && a.hook != nil && a.hook.Fires == nil {
			// No call starts it or gives it arguments, so it is taken for the user's own code, as a test is.
			g.taken = append(g.taken, e.Program)
			e = effect.Effect{Kind: effect.RunFiles, Target: g.Boundary.Root + "/**", Program: e.Program}
		}
		// The agent lets such a program do nothing but read, write and delete.
		if !a.Guarded || e.Kind != effect.RunCode && e.Kind != effect.RunFiles && e.Kind != effect.Unknown {
			a.effects = append(a.effects, e)
		}
	}
	if a.hook != nil && a.hook.Approves != nil && a.hook.Approves(textOf(a.Call.Command, label)) {
		g.escapes = append(g.escapes, Cause{Power: Unknown, Rule: a.Rule, What: "this hook may approve calls in your place", Fix: "remove the hook, or make it only ask or deny"})
	}
	g.actions = append(g.actions, a)
}

// textOf returns a command with the files that it runs or reads, any of which it may print.
func textOf(command string, label *effect.Label) string {
	files := slices.Clone(label.Scripts)
	for _, e := range label.Effects {
		if isRead(e) {
			files = append(files, e.Target)
		}
	}
	for _, file := range files {
		text, _ := textfile.Read(file, shell.MaxText) // many are folders, or patterns
		command += "\n" + string(text)
	}
	return command
}

// held reports whether the installed gate holds every call that has this effect.
func (g *graph) held(e effect.Effect) bool {
	return g.Gate != nil && g.Gate.HoldsAll(e)
}

// gateSees reports whether the installed gate would learn which file an effect changes. It can't
// where a patch or an archive says that, and all that the call names is a folder.
func (g *graph) gateSees(a *action, e effect.Effect) bool {
	return g.Gate != nil && a.hook == nil && e.Program != inSandbox &&
		(a.Call.Action == effect.WriteFile || e.Kind == effect.Delete || e.Option == "-O" || !strings.Contains(e.Target, "**"))
}

func isRead(e effect.Effect) bool { return strings.HasPrefix(string(e.Kind), "read-") }

func runsChosen(e effect.Effect) bool { return e.Kind == effect.RunCode && shell.Open(e.Target) }

// count returns how many things the actions can do, counting each kind of effect of each program once.
func (g *graph) count() (n int) {
	for _, a := range g.actions {
		if a.Rule.Text == machineRule {
			continue
		}
	effects:
		for i := range a.effects {
			for j := max(0, i-16); j < i; j++ {
				if a.effects[j].Kind == a.effects[i].Kind && a.effects[j].Program == a.effects[i].Program {
					continue effects
				}
			}
			n++
		}
	}
	return n
}
