package check

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"sync"

	"countersign/internal/boundary"
	"countersign/internal/config"
	"countersign/internal/effect"
	"countersign/internal/glob"
	"countersign/internal/policy"
	"countersign/internal/shell"
)

// graph is all that might happen with no gate: each grant and hook, with all that it might do.
type graph struct {
	*Checker
	policy  *policy.Policy
	actions []*action
	// escapes are the ways to do anything at all, which lead into every region.
	escapes  []Cause
	changes  map[change]bool
	blamed   map[policy.Rule]bool // for causes to reuse
	taken    []string             // unknown programs that the agent starts by itself, which are assumed harmless
	oddNames bool                 // a proof has rested on no folder being named like a document
}

// action is a family of calls that runs unasked, or a hook.
type action struct {
	policy.Grant
	hook     *policy.Hook
	effects  []effect.Effect
	examples []effect.Example
	writers  []Cause // if set, it does what it does only by running what these have written
}

func (c *Checker) compile(p *policy.Policy) *graph {
	g := &graph{Checker: c, policy: p, changes: map[change]bool{}, blamed: map[policy.Rule]bool{}}
	grants := make([]action, 0, len(p.Grants))
	for _, grant := range p.Grants {
		grants = append(grants, action{Grant: grant})
	}
	// Labelling takes most of the time, so another core starts on it from the other end.
	var wg sync.WaitGroup
	wg.Go(func() {
		defer func() { _ = recover() }() // the same label is asked for below, where a panic is reported
		for i := len(grants) - 1; i >= 0; i-- {
			c.label(grants[i].family())
		}
	})
	for i := range grants {
		// To count a read that is barred does no harm, since one that isn't is never far.
		a := &grants[i]
		acts := slices.ContainsFunc(c.label(a.family()).Effects, func(e effect.Effect) bool { return !isRead(e) })
		if !acts && len(c.Regions) == 0 || !g.barred(a.Grant) {
			g.add(a)
		}
	}
	wg.Wait()
	for i, hook := range p.Hooks {
		if !slices.Contains(c.Own, hook.Rule) {
			g.add(&action{Grant: policy.Grant{Rule: hook.Rule, Call: hook.Call, After: hook.After}, hook: &p.Hooks[i]})
		}
	}
	g.actions = append(g.actions, g.machine())
	// The same policy gives the same report, in whatever order its rules are written.
	slices.SortStableFunc(g.actions, func(a, b *action) int { return cmp.Compare(a.Rule.Text, b.Rule.Text) })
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
	for _, d := range p.Doubts {
		g.escapes = append(g.escapes, Cause{Power: Unknown, Rule: d.Rule, What: d.What, Fix: d.Fix})
	}
	return g
}

// machine stands for what any command may run outside the project: programs, and their settings.
func (g *graph) machine() *action {
	a := &action{Grant: policy.Grant{Rule: policy.Rule{Text: "the programs on this machine"}}}
	for _, pattern := range []string{"~/.*", "~/.config/**", "~/.docker/**", "~/bin/*", "~/go/bin/*", "~/.*/**/bin/*", "/usr/**", "/opt/**", "/etc/**"} {
		pattern = strings.Replace(pattern, "~", g.Boundary.Home, 1)
		if !glob.Match(pattern, g.Boundary.Root) {
			a.effects = append(a.effects, effect.Effect{Kind: effect.RunFiles, Target: pattern, Program: machine})
		}
	}
	return a
}

const machine = "any command"

// barred reports whether ask and deny rules cover every call of a family. Each wildcard is filled
// with words that no rule names, so a rule can only match them with a wildcard of its own.
func (g *graph) barred(grant policy.Grant) bool {
	call := grant.Call
	if call.Action == effect.WriteFile || call.Action == effect.ReadFile {
		return false // paths are ruled out one by one, where they matter
	}
	for _, word := range []string{"zq9x", "", "zq9x zq9x", "zq9x.zq9x.test"} {
		fill := func(text string) string { return strings.TrimSpace(strings.ReplaceAll(text, shell.Rest, word)) }
		call.Command, call.URL, call.Tool = fill(grant.Call.Command), fill(grant.Call.URL), fill(grant.Call.Tool)
		if call.Action != effect.Shell && strings.Contains(word+" ", " z") || word == "" && (call.Action != effect.Shell || call.Command == "") {
			continue
		}
		if !g.policy.Decide(call, grant.After).Barred {
			return false
		}
	}
	return true
}

// family returns the call to label for an action.
func (a *action) family() effect.Call {
	call := a.Call
	if call.Action == effect.Shell {
		// The agent can pipe what it likes into a command. A hook is given a description of the call.
		if call.Content = shell.Rest; a.hook != nil {
			call.Content = shell.Any
		}
	}
	return call
}

func (g *graph) add(a *action) {
	label := g.label(a.family())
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
	a.effects = nil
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
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() && info.Size() <= shell.MaxText {
			text, _ := os.ReadFile(file)
			command += "\n" + string(text)
		}
	}
	return command
}

// held reports whether the installed gate holds every call that has this effect.
func (g *graph) held(e effect.Effect) bool {
	return g.Gate != nil && g.Gate.HoldsAll(e)
}

const inSandbox = "from inside the sandbox"

// confine cuts what sandboxed actions do down to what the sandbox lets out.
func (g *graph) confine() {
	box := g.policy.Sandbox
	if box == nil {
		return
	}
	written := g.writtenThenRun(true)
	for _, a := range g.actions {
		if !a.Confined {
			continue
		}
		anything := has(a.effects, effect.Unknown, effect.Unresolved) || slices.ContainsFunc(a.effects, runsChosen)
		if !anything && slices.ContainsFunc(written, func(c Cause) bool { return c.Power == RunsWritten && c.Rule == a.Rule }) {
			anything, a.writers = true, slices.DeleteFunc(slices.Clone(written), func(c Cause) bool { return c.Power != WritesCode })
		}
		sends := anything || has(a.effects, effect.Send)
		a.effects = slices.DeleteFunc(slices.Clone(a.effects), func(e effect.Effect) bool {
			return e.Kind != effect.Write && e.Kind != effect.Delete && !isRead(e)
		})
		add := func(kind effect.Kind, target string, scope effect.Scope) {
			a.effects = append(a.effects, effect.Effect{Kind: kind, Target: target, Scope: scope, Steered: true, Program: inSandbox})
		}
		if anything {
			a.Guarded = false
			for _, kind := range []effect.Kind{effect.ReadSecret, effect.ReadSource, effect.Write, effect.Delete} {
				add(kind, shell.Rest, "")
			}
		}
		for _, h := range box.Hosts {
			if sends && boundary.Shared(h.Host) && !trusted(h.Host, g.Boundary) {
				add(effect.Send, h.Host, effect.Public)
			}
			if sends {
				add(effect.Send, h.Host, "")
				add(effect.ReadUntrusted, h.Host, "")
			}
		}
	}
}

func isRead(e effect.Effect) bool { return strings.HasPrefix(string(e.Kind), "read-") }

func runsChosen(e effect.Effect) bool { return e.Kind == effect.RunCode && shell.Open(e.Target) }

// findEscapes notes the worst way, if any, in which one action alone might do anything at all.
func (g *graph) findEscapes(a *action) {
	if a.Screened {
		if a.Call.Action != effect.ReadFile {
			g.escapes = append(g.escapes, Cause{Power: Screened, Rule: a.Rule, What: "a classifier decides the calls that no rule does, and it can be wrong", Fix: `set "disableAutoMode": "disable" in the settings, or check with --mode default`})
		}
		return
	}
	if i := slices.IndexFunc(a.effects, runsChosen); i >= 0 {
		g.escapes = append(g.escapes, Cause{Power: RunsCode, Rule: a.Rule, What: through(a.effects[i])})
		return
	}
	if e, ok := g.changesPolicy(a); ok {
		g.escapes = append(g.escapes, Cause{Power: WritesPolicy, Rule: a.Rule, What: through(e)})
		return
	}
	for _, e := range a.effects {
		switch e.Kind {
		case effect.Unknown:
			g.escapes = append(g.escapes, Cause{Power: Unknown, Rule: a.Rule, What: "not in the catalog: " + shell.Show(e.Target), Fix: labelLine(e)})
			return
		case effect.Unresolved:
			g.escapes = append(g.escapes, Cause{Power: Unknown, Rule: a.Rule, What: "can't be worked out: " + e.Target})
			return
		}
	}
}

// through says by what means an effect comes about.
func through(e effect.Effect) string { return strings.TrimSpace(e.Program + " " + e.Option) }

// labelLine returns the line of config that would settle an Unknown effect.
func labelLine(e effect.Effect) string {
	if e.Command == nil && !strings.HasPrefix(e.Program, "mcp__") || strings.HasPrefix(e.Target, "programs whose") {
		return ""
	}
	return `if it is harmless, say so in .countersign.toml: labels."` + strings.TrimSuffix(e.Program, "__*") + `" = "harmless"`
}

// changesPolicy finds an effect that may change what runs unasked.
func (g *graph) changesPolicy(a *action) (effect.Effect, bool) {
	guarded := g.Boundary.Policy
	if g.Gate != nil {
		// A project's config loosens nothing until the user has accepted it.
		guarded = slices.DeleteFunc(slices.Concat(guarded, g.Boundary.Gate), func(p string) bool { return strings.HasSuffix(p, config.ProjectFile) })
	}
	for _, e := range a.effects {
		switch {
		case e.Kind == effect.ChangePolicy && e.Scope == "" && !strings.HasPrefix(e.Target, "/") && shell.Known(e.Target):
			return e, true
		case e.Kind != effect.Delete && (e.Kind != effect.Write || e.Scope == effect.Touch && (e.Option == "" || !shell.Open(e.Target))):
			// A report that an option names has no content of the caller's, but can still replace a file.
		case g.Gate != nil && !a.Confined && a.hook == nil: // the gate holds every such change that it can see
		case slices.ContainsFunc(guarded, func(pattern string) bool { return len(g.reaches(a, e, pattern)) > 0 }):
			return e, true
		}
	}
	return effect.Effect{}, false
}

// count returns how many things the actions can do, counting each kind of effect of each program once.
func (g *graph) count() (n int) {
	for _, a := range g.actions {
		for i, e := range a.effects {
			if !slices.ContainsFunc(a.effects[max(0, i-16):i], func(f effect.Effect) bool { return f.Kind == e.Kind && f.Program == e.Program }) {
				n++
			}
		}
	}
	return n
}
