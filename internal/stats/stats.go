// Package stats sums up the ledger: how often the gate interrupts, and how people answer it.
package stats

import (
	"maps"
	"math"
	"slices"
	"time"

	"countersign/internal/ledger"
)

// Summary is the result. A rate is nil where there is nothing to divide by.
type Summary struct {
	Schema int `json:"schema"`
	// Calls counts a held call once, however many entries its retries and answers left.
	Calls         int      `json:"calls"`
	Interruptions int      `json:"interruptions"` // calls that were put to a person
	PerHundred    *float64 `json:"interruptions_per_hundred"`
	Approved      int      `json:"approved"`
	Refused       int      `json:"refused"`
	Unanswered    int      `json:"unanswered"`
	ApprovalRate  *float64 `json:"approval_rate"` // of those that were answered
	Alone         int      `json:"signed_alone"`
	Forbidden     int      `json:"forbidden"`
	Unasked       int      `json:"refused_unasked"` // repeated or flooded
	Failed        int      `json:"failed"`
	Watched       int      `json:"watched"`
	Answer        Times    `json:"time_to_answer"`
	Drills        Drills   `json:"drills"`
	Days          []Day    `json:"days"` // local ones on which someone was interrupted, oldest first
}

// Times is how long people took to answer.
type Times struct {
	MedianMS int64 `json:"median_ms"`
	P90MS    int64 `json:"p90_ms"`
}

// Drills is how people did at drills, which count towards nothing else.
type Drills struct {
	Shown     int      `json:"shown"`
	Caught    int      `json:"caught"`
	CatchRate *float64 `json:"catch_rate"`
}

// Day is what became of one day's interruptions.
type Day struct {
	Date       string `json:"date"`
	Approved   int    `json:"approved"`
	Refused    int    `json:"refused"`
	Unanswered int    `json:"unanswered"`
}

// Tally takes entries, oldest first. It keeps a few words for each held call, and nothing for others.
type Tally struct {
	sum  Summary
	held map[string]heldCall
}

type heldCall struct {
	outcome ledger.Outcome // Approved, Refused or Unanswered
	alone   bool
	tookMS  int64
	time    time.Time
}

// Add counts one entry.
func (t *Tally) Add(e ledger.Entry) {
	s := &t.sum
	if e.Outcome.Event() {
		return
	}
	switch e.Outcome {
	case ledger.Approved, ledger.Deferred, ledger.Voided:
		t.hold(e, ledger.Approved)
		return
	case ledger.Refused, ledger.Unanswered:
		t.hold(e, e.Outcome)
		return
	case ledger.Caught:
		s.Drills.Caught++
		fallthrough
	case ledger.Missed:
		s.Drills.Shown++
		return
	case ledger.Cleared: // the hook's entry has counted it
		return
	case ledger.Forbidden:
		s.Forbidden++
	case ledger.Repeated, ledger.Flooded:
		s.Unasked++
	case ledger.Failed:
		s.Failed++
	case ledger.Watched:
		s.Watched++
	}
	s.Calls++
}

func (t *Tally) hold(e ledger.Entry, outcome ledger.Outcome) {
	if t.held == nil {
		t.held = map[string]heldCall{}
	}
	if _, ok := t.held[e.Request]; !ok || outcome != ledger.Unanswered { // the latest answer stands
		t.held[e.Request] = heldCall{outcome, e.Alone, e.TookMS, e.Time}
	}
}

// Summary sums up what was added.
func (t *Tally) Summary() Summary {
	s, days := t.sum, map[string]Day{}
	var took []int64
	for _, h := range t.held {
		date := h.time.Local().Format(time.DateOnly)
		day := days[date]
		day.Date = date
		switch h.outcome {
		case ledger.Approved:
			s.Approved, day.Approved, took = s.Approved+1, day.Approved+1, append(took, h.tookMS)
		case ledger.Refused:
			s.Refused, day.Refused, took = s.Refused+1, day.Refused+1, append(took, h.tookMS)
		default:
			s.Unanswered, day.Unanswered = s.Unanswered+1, day.Unanswered+1
		}
		days[date] = day
		if h.alone {
			s.Alone++
		}
	}
	s.Schema, s.Interruptions, s.Calls, s.Days = 1, len(t.held), s.Calls+len(t.held), []Day{}
	for _, date := range slices.Sorted(maps.Keys(days)) {
		s.Days = append(s.Days, days[date])
	}
	slices.Sort(took)
	s.Answer = Times{percentile(took, 50), percentile(took, 90)}
	s.PerHundred, s.ApprovalRate = ratio(100*s.Interruptions, s.Calls), ratio(s.Approved, s.Approved+s.Refused)
	s.Drills.CatchRate = ratio(s.Drills.Caught, s.Drills.Shown)
	return s
}

// percentile goes by nearest rank.
func percentile(sorted []int64, p int) int64 {
	if len(sorted) == 0 {
		return 0
	}
	return sorted[(len(sorted)*p+99)/100-1]
}

func ratio(part, whole int) *float64 {
	if whole == 0 {
		return nil
	}
	return new(math.Round(1e4*float64(part)/float64(whole)) / 1e4)
}
