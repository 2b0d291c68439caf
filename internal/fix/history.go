package fix

import (
	"cmp"
	"iter"
	"slices"
	"sync"

	"countersign/internal/agent/claude"
	"countersign/internal/effect"
	"countersign/internal/policy"
	"countersign/internal/safe"
)

// maxPast bounds the distinct calls that a plan is costed on.
const maxPast = 20_000

// Past is a call that the agent has made, and how often.
type Past struct {
	Step  policy.Step
	Count int
}

// History returns the distinct calls among those made in dir, and how many more it had no room for.
// A file's content has no bearing on a decision, so calls that differ only in that are one.
func History(calls iter.Seq[claude.PastCall], settings *claude.Settings, dir string) (history []Past, left int) {
	index := map[string]int{}
	for past := range calls {
		call, err := settings.GateCall(past.Step, dir)
		if err != nil || past.Fate == claude.Invalid || call.Action == effect.Inert {
			continue
		}
		key := past.Tool + " " + call.Command + call.Path + call.URL
		switch i, seen := index[key]; {
		case seen:
			history[i].Count++
		case len(history) < maxPast:
			index[key], history = len(history), append(history, Past{Step: past.Step, Count: 1})
		default:
			left++
		}
	}
	return history, left
}

// unasked is a past call that runs with no prompt as things are, and so one that a plan may cost.
type unasked struct {
	Past
	before policy.Decision
	held   func() bool // by the gate that could be installed
	sends  func() bool
}

// readHistory works out what each rule has been used for.
func (f *Fixer) readHistory() {
	f.exact, f.uses = map[policy.Rule][]string{}, map[policy.Rule]int{}
	counts := map[string]int{}
	for _, past := range f.History {
		d := f.before.Decide(f.Mode, past.Step)
		if f.uses[d.Rule] += past.Count; d.Outcome == policy.Allow || d.Outcome == policy.Classifier {
			f.unasked = append(f.unasked, f.weigh(past, d))
		}
		for rule, texts := range f.before.Exactly(past.Step) {
			for _, text := range texts {
				if counts[text] == 0 {
					f.exact[rule] = append(f.exact[rule], text)
				}
				counts[text] += past.Count
			}
		}
	}
	for rule, texts := range f.exact {
		slices.SortFunc(texts, func(a, b string) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) })
		f.exact[rule] = nil
		for _, text := range texts {
			if len(f.exact[rule]) < maxExact && !safe.HoldsSecret(text) {
				f.exact[rule] = append(f.exact[rule], text)
			}
		}
	}
}

func (f *Fixer) weigh(past Past, d policy.Decision) unasked {
	call := func() effect.Call {
		call, _ := f.before.GateCall(past.Step, f.Dir) // the agent would have denied what isn't a call
		return call
	}
	return unasked{
		Past: past, before: d,
		held: sync.OnceValue(func() bool { return f.Offer.Gate.Holds([]effect.Call{call()}) }),
		sends: sync.OnceValue(func() bool {
			return slices.ContainsFunc(f.Checker.Labeller.Label(call()).Effects, func(e effect.Effect) bool { return e.Kind == effect.Send })
		}),
	}
}
