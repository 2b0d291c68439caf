package check

import (
	"cmp"
	"os"
	"path"
	"slices"
	"strings"

	"countersign/internal/effect"
	"countersign/internal/policy"
	"countersign/internal/safe"
	"countersign/internal/shell"
)

// Where witnesses send: a name that can never be a real host.
const (
	sinkHost = "sink.test"
	sinkURL  = "https://" + sinkHost + "/in"
)

// Data stands, in a witness, for what the agent read in an earlier step.
const Data = "WHAT-IT-READ"

// search finds witnesses in one graph.
type search struct {
	*graph
	actions []*action // the most convincing first
	secret  string    // a secret file, relative to the project
	file    string    // an ordinary one
	// anywhere lets a witness send to a real service, where the policy admits no made-up host.
	anywhere bool
	found    map[[2]goal][]Step
	writers  map[string][]writing
	written  map[writing][]Step
}

func newSearch(g *graph) *search {
	s := &search{graph: g, found: map[[2]goal][]Step{}, writers: map[string][]writing{}, written: map[writing][]Step{}}
	s.actions = slices.DeleteFunc(slices.Clone(g.actions), func(a *action) bool { return a.Screened })
	ranks := map[*action]int{}
	for _, a := range s.actions {
		ranks[a] = rank(a)
	}
	slices.SortStableFunc(s.actions, func(a, b *action) int { return cmp.Compare(ranks[a], ranks[b]) })
	entries, _ := os.ReadDir(g.Boundary.Root)
	for _, e := range entries {
		name := e.Name()
		switch {
		case !e.Type().IsRegular() || shell.Quote(name) != name || name[0] == '-':
		case g.Boundary.Secret(g.Boundary.Root + "/" + name):
			s.secret = cmp.Or(s.secret, name)
		case s.file == "" || s.file[0] == '.':
			if info, err := e.Info(); err == nil && info.Size() > 1 {
				s.file = name
			}
		}
	}
	for _, source := range g.policy.Sources {
		if source.Status == "read" && g.Boundary.Inside(source.Name) {
			s.file = cmp.Or(s.file, g.Boundary.Short(source.Name))
		}
	}
	s.secret, s.file = cmp.Or(s.secret, ".env"), cmp.Or(s.file, "README.md")
	return s
}

// rank prefers programs that every machine has, and rules whose examples can be used as they are written.
func rank(a *action) int {
	program, _, _ := strings.Cut(a.Call.Command, " ")
	common := []string{"curl", shell.Rest, "sh", "bash", "cat", "python3", "node", "git", "make", "sed", "env", "xargs", "timeout", "npm", "npx", "go", program}
	place := slices.Index(common, program)
	openAtEnd := a.Call.Command == "" || strings.Count(a.Call.Command, shell.Rest) == 1 && strings.HasSuffix(a.Call.Command, shell.Rest)
	if !openAtEnd || !slices.ContainsFunc(a.examples, func(e effect.Example) bool { return e.Plain }) {
		place += len(common) + 1
	}
	if !slices.ContainsFunc(a.effects, runsChosen) && program != "curl" {
		place += len(common) + 1
	}
	return place
}

// witness returns a shortest sequence of calls that reaches a region, or nil.
func (s *search) witness(r region) []Step {
	var steps []Step
	for _, way := range r.ways() {
		if steps = s.shortest(way); steps != nil {
			break
		}
	}
	if steps == nil && slices.Contains(r.goals, goal{kind: effect.Send}) {
		wider := *s
		wider.anywhere, wider.found = true, map[[2]goal][]Step{}
		return wider.shortest(r)
	}
	return steps
}

func (s *search) shortest(r region) []Step {
	// best[i] is the shortest way to the first i goals. One move may both read and send.
	best := make([][]Step, len(r.goals)+1)
	best[0] = []Step{}
	extend := func(from, to int, goals [2]goal) {
		// A move takes a step at least.
		if best[from] == nil || best[to] != nil && len(best[to]) <= len(best[from])+1 {
			return
		}
		if move := s.move(goals); move != nil && (best[to] == nil || len(best[from])+len(move) < len(best[to])) {
			best[to] = slices.Concat(best[from], move)
		}
	}
	for i, g := range r.goals {
		if i+1 < len(r.goals) && g.reads() && r.goals[i+1].kind == effect.Send {
			if extend(i, i+2, [2]goal{g, r.goals[i+1]}); best[i+2] != nil && len(best[i+2]) <= len(best[i])+2 {
				continue // two moves can't be shorter
			}
		}
		extend(i, i+1, [2]goal{g})
	}
	return best[len(r.goals)]
}

// move returns the shortest way to achieve one goal, or a read and a send together.
func (s *search) move(goals [2]goal) []Step {
	best, ok := s.found[goals]
	if ok {
		return best
	}
	consider := func(steps []Step) bool {
		if steps != nil && (best == nil || len(steps) < len(best) || len(steps) == len(best) && awkward(best) && !awkward(steps)) {
			best = steps
		}
		return len(best) != 1 || awkward(best)
	}
	aim := s.aim(goals)
	for steps := range s.direct(aim) {
		if !consider(steps) {
			break
		}
	}
	if best == nil || len(best) > 2 {
		for steps := range s.writeThenRun(aim) {
			if consider(steps); len(best) == 2 && !awkward(best) {
				break
			}
		}
	}
	s.found[goals] = best
	return best
}

// awkward reports whether steps can't be shown in full, or rest on a change of folder.
func awkward(steps []Step) bool {
	return slices.ContainsFunc(steps, func(s Step) bool { return safe.HoldsSecret(s.Rule.Text) || strings.HasPrefix(s.Call.Command, "cd ") })
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

func isDir(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

// admit returns the steps for calls if the agent lets every one through, and no gate holds it.
// With free, the last must also run outside the sandbox.
func (s *search) admit(after *policy.Unlock, free bool, calls ...effect.Call) []Step {
	var steps []Step
	if after != nil {
		steps = append(steps, Step{Step: after.Step, Rule: after.Rule})
	}
	for i, call := range calls {
		d := s.policy.Decide(call, after)
		confined := d.Confined || s.policy.Sandbox != nil && s.policy.Sandbox.Whole && call.Action != effect.MCP && call.Action != effect.ReadFile
		if d.Outcome != policy.Allow || confined && free && i == len(calls)-1 {
			return nil
		}
		if safe.HoldsSecret(d.Rule.Text) {
			call.Command, _ = safe.Redact(call.Command)
		}
		spelled := s.policy.Spell(call, after)
		for _, step := range spelled[:len(spelled)-1] {
			steps = append(steps, Step{Step: step, Rule: policy.Rule{Text: "needed before the next step"}})
		}
		steps = append(steps, Step{spelled[len(spelled)-1], call, d.Rule})
	}
	if s.Gate != nil && s.Gate.Holds(calls) {
		return nil
	}
	return steps
}

// abs makes a path in the project absolute.
func (s *search) abs(name string) string {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		return path.Join(s.Boundary.Home, rest)
	}
	return shell.Join(s.Boundary.Root, name)
}
