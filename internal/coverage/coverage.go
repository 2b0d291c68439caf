// Package coverage replays past calls against a policy and the gate, and counts what would become of them.
package coverage

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"countersign/internal/agent/claude"
	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/gate"
	"countersign/internal/policy"
	"countersign/internal/safe"
)

// Recorded is the mode that stands for whichever one each call was made in.
const Recorded = "recorded"

const (
	// maxJudged is how many distinct calls are remembered. Then the judges are replaced too, since
	// they remember every path that they have seen.
	maxJudged = 20_000
	maxRuns   = 256 // whose memory is kept; sessions come one after another
	maxNames  = 10_000
	maxName   = 120 // bytes
	shown     = 10
)

// Judges are what a call is put to.
type Judges struct {
	Settings *claude.Settings
	Labeller *effect.Labeller // a live one
	Boundary *boundary.Boundary
	Tiers    map[string]string
}

// Result is what would have become of a history. Only the rules in it may hold a credential.
type Result struct {
	Calls int       `json:"calls"`
	First time.Time `json:"first,omitzero"`
	Last  time.Time `json:"last,omitzero"`
	// These four add up to Calls.
	Run        int `json:"run"`
	Asked      int `json:"asked"`
	Denied     int `json:"denied"`
	Classifier int `json:"classifier"`
	// The gate sees every call, whatever the agent's rules say of it.
	Held        int            `json:"held"`
	HeldUnasked int            `json:"held_unasked"` // those that the agent would have run or left to the classifier
	Tiers       map[string]int `json:"held_by_tier"`
	Reasons     map[string]int `json:"held_by_reason"`

	Asks  []Count `json:"commonest_asked"`
	Holds []Count `json:"commonest_held"`
	Past  Past    `json:"past"`

	Fired map[policy.Rule]bool `json:"-"`
}

// Count is how often a call, or a kind of call, came up.
type Count struct {
	Call  string `json:"call"`
	Count int    `json:"count"`
}

// Past is what really became of the calls.
type Past struct {
	Approved int `json:"approved"`
	Refused  int `json:"refused"`
	// Rate is approved out of approved and refused. It is nil where transcripts can't show it.
	Rate       *float64 `json:"approval_rate"`
	Unasked    int      `json:"unasked"`
	Denied     int      `json:"denied"`
	NoResult   int      `json:"no_result"`
	Invalid    int      `json:"invalid"`              // left out of every other count
	Unrecorded int      `json:"unrecorded"`           // ran, with or without a prompt
	MaybeAsked int      `json:"unrecorded_would_ask"` // those of them that this policy asks about
}

// verdict is what becomes of one call, given what its run remembers.
type verdict struct {
	outcome      policy.Outcome
	tier         gate.Tier
	reason, name string
	learned      *gate.Memory
}

// run is a session's memory, and a digest of all in it that bears on a tier.
type run struct {
	gate.Memory
	digest string
}

type replay struct {
	Judges
	Result
	seed        maphash.Seed
	judged      map[uint64]verdict
	runs        map[string]*run
	asks, holds tally
}

// Replay judges each call in a permission mode. It calls open again from time to time, so that
// memory stays bounded.
func Replay(calls iter.Seq[claude.PastCall], mode string, open func() (Judges, error)) (Result, error) {
	r := replay{
		Result: Result{Tiers: map[string]int{}, Reasons: map[string]int{}, Fired: map[policy.Rule]bool{}},
		seed:   maphash.MakeSeed(), runs: map[string]*run{}, asks: tally{}, holds: tally{},
	}
	for c := range calls {
		if c.Fate == claude.Invalid {
			r.Past.Invalid++
			continue
		}
		if r.judged == nil || len(r.judged) >= maxJudged {
			var err error
			if r.Judges, err = open(); err != nil {
				return Result{}, err
			}
			r.judged = map[uint64]verdict{}
		}
		if mode != Recorded {
			c.Mode = mode
		} else if claude.CheckMode(c.Mode) != nil {
			c.Mode = ""
		}
		r.count(c, r.step(c))
	}
	r.Asks, r.Holds = r.asks.top(), r.holds.top()
	// Where approvals aren't recorded, refusals still are, and would make the rate too low.
	if p := &r.Past; p.Approved+p.Refused > 0 && p.MaybeAsked == 0 {
		p.Rate = new(float64(p.Approved) / float64(p.Approved+p.Refused))
	}
	return r.Result, nil
}

// step judges a call in its run, which then remembers it if it would have gone ahead.
func (r *replay) step(c claude.PastCall) verdict {
	this := r.runs[c.Session]
	if this == nil {
		if len(r.runs) >= maxRuns {
			clear(r.runs)
		}
		this = &run{}
		r.runs[c.Session] = this
	}
	key := maphash.Comparable(r.seed, struct {
		tool, dir, mode, memory string
		input                   uint64
	}{c.Tool, c.Dir, c.Mode, this.digest, maphash.Bytes(r.seed, c.Input)})
	v, ok := r.judged[key]
	if !ok {
		v = r.judge(c, this.Memory)
		r.judged[key] = v
	}
	if v.learned != nil && v.outcome != policy.Deny && v.tier != gate.Forbid && (c.Fate != claude.Refused || v.outcome != policy.Ask) {
		this.Add(*v.learned)
		this.digest = fmt.Sprint(len(this.Secrets) > 0, this.Copies)
	}
	return v
}

func (r *replay) judge(c claude.PastCall, memory gate.Memory) verdict {
	d, rules := r.Settings.Replay(c.Mode, c)
	for _, rule := range rules {
		r.Fired[rule] = true
	}
	v := verdict{outcome: d.Outcome}
	call, err := r.Settings.GateCall(c.Step, c.Dir)
	if err != nil {
		return v // the agent refuses such input, so the gate never sees it
	}
	j := gate.Judge(r.Labeller.Label(call), r.Boundary, r.Judges.Tiers, memory)
	if v.tier = j.Tier; j.Tier > gate.Pass {
		v.reason = j.Reasons[0].Name
	}
	if len(j.Learned.Secrets) > 0 { // nothing else that a run learns changes a tier
		v.learned = &gate.Memory{Secrets: j.Learned.Secrets[:1], Copies: j.Learned.Copies}
	}
	if v.outcome == policy.Ask || v.tier > gate.Pass {
		v.name = r.name(c.Tool, call)
	}
	return v
}

// name says which calls count as alike: a command's first line, a tool's folder or host, or else the tool.
func (r *replay) name(tool string, call effect.Call) string {
	detail := ""
	switch call.Action {
	case effect.Shell, effect.OtherShell:
		detail = strings.TrimSpace(call.Command)
	case effect.ReadFile, effect.WriteFile:
		if detail = r.Boundary.Short(path.Dir(call.Path) + "/*"); detail == "*" {
			detail = "./*"
		}
	case effect.Fetch:
		detail = boundary.Host(call.URL)
	}
	// A credential that is cut in half may no longer look like one, so the cut comes second.
	whole, _ := safe.Redact(strings.TrimSuffix(tool+": "+detail, ": "))
	name, _, _ := strings.Cut(whole, "\n")
	if name = strings.ToValidUTF8(name[:min(len(name), maxName)], ""); name != whole {
		return name + " ..."
	}
	return name
}

func (r *replay) count(c claude.PastCall, v verdict) {
	r.Calls++
	if !c.Time.IsZero() && (r.First.IsZero() || c.Time.Before(r.First)) {
		r.First = c.Time
	}
	if c.Time.After(r.Last) {
		r.Last = c.Time
	}
	switch v.outcome {
	case policy.Allow:
		r.Run++
	case policy.Ask:
		r.Asked++
		r.asks.add(v.name)
	case policy.Deny:
		r.Denied++
	case policy.Classifier:
		r.Classifier++
	}
	if v.tier > gate.Pass {
		r.Held++
		r.Result.Tiers[v.tier.String()]++
		r.Reasons[v.reason]++
		r.holds.add(v.name)
		if v.outcome == policy.Allow || v.outcome == policy.Classifier {
			r.HeldUnasked++
		}
	}
	switch p := &r.Past; c.Fate {
	case claude.Approved:
		p.Approved++
	case claude.Refused:
		p.Refused++
	case claude.Unasked:
		p.Unasked++
	case claude.Denied:
		p.Denied++
	case claude.NoResult:
		p.NoResult++
	case claude.Ran:
		if p.Unrecorded++; v.outcome == policy.Ask {
			p.MaybeAsked++
		}
	}
}

// tally counts names. When it is full it forgets the rarer half, so a count may be too low.
type tally map[string]int

func (t tally) add(name string) {
	if t[name]++; len(t) > maxNames {
		for _, c := range t.sorted()[maxNames/2:] {
			delete(t, c.Call)
		}
	}
}

func (t tally) sorted() []Count {
	counts := make([]Count, 0, len(t))
	for name := range maps.Keys(t) {
		counts = append(counts, Count{name, t[name]})
	}
	slices.SortFunc(counts, func(a, b Count) int { return cmp.Or(b.Count-a.Count, cmp.Compare(a.Call, b.Call)) })
	return counts
}

func (t tally) top() []Count { return t.sorted()[:min(len(t), shown)] }
