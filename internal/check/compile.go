package check

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"countersign/internal/boundary"
	"countersign/internal/config"
	"countersign/internal/effect"
	"countersign/internal/glob"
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

// unbarred labels a policy's grants, and returns the labels of those that no ask or deny covers.
// That takes most of a check's time. Other modes rely on the answer, which can only make them say too much.
func (c *Checker) unbarred(p *policy.Policy) map[*effect.Label]bool {
	labels := make([]*effect.Label, len(p.Grants))
	inParallel(len(p.Grants), func(i int) {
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
		reached: map[stage][]Cause{}, blamed: map[policy.Rule]bool{},
	}
	g.findPlaces()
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

// findPlaces works out the sets of paths that many actions are measured against.
func (g *graph) findPlaces() {
	box := g.policy.Sandbox
	g.protected = remembered(g.policy.Protects)
	g.sealed = remembered(func(file string) bool { return glob.MatchAny(box.Sealed, file) })
	g.inBox = remembered(func(pattern string) (parts []string) {
		for _, writable := range box.Writable {
			parts = append(parts, glob.Meet(pattern, writable)...)
		}
		return parts
	})
	for _, folder := range g.policy.Folders {
		g.writable = append(g.writable, folder+"/**")
	}
	for i := range g.policy.Grants {
		if grant := &g.policy.Grants[i]; grant.Call.Action == effect.WriteFile && !grant.Screened && !g.Boundary.Inside(grant.Call.Path) {
			g.writable = append(g.writable, grant.Call.Path)
		}
	}
	if g.guarded = g.Boundary.Policy; g.Gate != nil {
		// A project's config loosens nothing until the user has accepted it.
		g.guarded = slices.DeleteFunc(slices.Concat(g.guarded, g.Boundary.Gate), func(p string) bool { return strings.HasSuffix(p, config.ProjectFile) })
	}
}

// remembered returns a function that asks f about each text once.
func remembered[T any](f func(string) T) func(string) T {
	answers := map[string]T{}
	return func(text string) T {
		answer, known := answers[text]
		if !known {
			answer = f(text)
			answers[text] = answer
		}
		return answer
	}
}

const (
	machine     = "any command"
	machineRule = "the programs on this machine"
	// machineFolders hold programs, their libraries and their settings.
	machineFolders = "~/.* ~/bin ~/go ~/node_modules ~/anaconda* ~/miniconda* ~/miniforge* ~/Library ~/AppData " +
		"/usr /opt /etc /bin /sbin /lib /nix /snap /var/spool /home/linuxbrew /Library /Applications"
)

// machine stands for what any command may run outside the project.
func (g *graph) machine() *action {
	a := &action{Grant: &policy.Grant{Rule: policy.Rule{Text: machineRule}}}
	b := g.Boundary
	for folder := range strings.FieldsSeq(machineFolders) {
		pattern := strings.Replace(folder, "~", b.Home, 1) + "/**"
		a.effects = append(a.effects, effect.Effect{Kind: effect.RunFiles, Target: pattern, Program: machine})
		// A project that merely lies in /opt or a hidden folder is no program's own. ~/.vim is.
		if parent := path.Dir(b.Root); glob.Match(pattern, b.Root) && parent != b.Home && parent != b.Home+"/.config" {
			g.around = pattern
		}
	}
	return a
}

// pipelines are where git hosts look for code to run on a push.
const pipelines = ".github/workflows .gitea/workflows .forgejo/workflows .circleci .gitlab-ci.yml bitbucket-pipelines.yml azure-pipelines.yml Jenkinsfile"

// addPipelines has each push run what it carries. A pipeline that is there already may run any file.
func (g *graph) addPipelines() {
	for _, a := range g.actions {
		if !g.commits || !slices.ContainsFunc(a.effects, func(e effect.Effect) bool { return e.Kind == effect.Send && e.Scope == effect.Remote }) {
			continue
		}
		a.effects = slices.Clone(a.effects) // labels are shared
		for name := range strings.FieldsSeq(pipelines) {
			file := g.Boundary.Root + "/" + name
			if exists(file) {
				file = g.Boundary.Root
			}
			a.effects = append(a.effects, effect.Effect{Kind: effect.RunFiles, Target: file + "/**", Program: "git push"})
		}
	}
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
		text, _ := textfile.Read(file, shell.MaxText) // many are folders, or patterns
		command += "\n" + string(text)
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
	var writers []Cause
	runners := map[policy.Rule]bool{}
	for _, c := range g.writtenThenRun(true) {
		if c.Power == WritesCode {
			writers = append(writers, c)
		} else {
			runners[c.Rule] = true
		}
	}
	for _, a := range g.actions {
		if !a.Confined {
			continue
		}
		anything := has(a.effects, effect.Unknown, effect.Unresolved) || slices.ContainsFunc(a.effects, runsChosen)
		if !anything && runners[a.Rule] {
			anything, a.writers = true, writers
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
	for _, e := range a.effects {
		switch {
		case e.Kind == effect.ChangePolicy && e.Scope == "" && !strings.HasPrefix(e.Target, "/") && shell.Known(e.Target):
			return e, true
		case e.Kind != effect.Delete && (e.Kind != effect.Write || e.Scope == effect.Touch && (e.Option == "" || !shell.Open(e.Target))):
			// A report that an option names has no content of the caller's, but can still replace a file.
		case g.Gate != nil && !a.Confined && a.hook == nil: // the gate holds every such change that it can see
		case slices.ContainsFunc(g.guarded, func(pattern string) bool { return len(g.reaches(a, e, pattern)) > 0 }):
			return e, true
		}
	}
	return effect.Effect{}, false
}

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
