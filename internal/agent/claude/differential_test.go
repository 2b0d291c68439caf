package claude_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"countersign/internal/agent/claude/claudetest"
	"countersign/internal/policy"
)

var (
	callCount = flag.Int("calls", 240, "how many generated calls to put to the agent")
	seed      = flag.Uint64("seed", 1, "which policies and calls to generate")
	casesFile = flag.String("cases", "", "a file of cases to put to the agent, in place of generated ones")
	keepFile  = flag.String("keep", "", "a file to write the cases to, with the agent's decisions")
	offline   = flag.Bool("offline", false, "take the agent's decisions from -cases, without running it")
)

// TestMatcherAgreesWithAgent puts the same generated policies and calls to the matcher and to the agent.
// It logs each disagreement. A few are known, so only a rate below 99% fails.
func TestMatcherAgreesWithAgent(t *testing.T) {
	if !*offline {
		claudetest.Binary(t)
	}
	cases := generate(*seed, *callCount)
	if *casesFile != "" {
		cases = claudetest.Load(t, *casesFile)
	}
	var mu sync.Mutex
	counts := tally{}
	t.Cleanup(func() {
		t.Log(counts)
		if agreed, total := counts.sum(func(p pair) bool { return p.agent == p.matcher }), counts.sum(func(pair) bool { return true }); agreed*100 < total*99 {
			t.Error("fewer than 99% agree")
		}
		if *keepFile != "" {
			keep(t, cases)
		}
	})
	for _, c := range cases {
		t.Run(c.ID, func(t *testing.T) {
			t.Parallel()
			s := c.LayOut(t)
			settings := scan(t, s)
			ours := make([]policy.Decision, len(s.Calls))
			for i, call := range s.Calls { // before the agent's file tools change anything
				ours[i] = decide(settings, s, call.Step)
			}
			if !*offline {
				record(t, s, c.Calls)
			}
			mu.Lock()
			defer mu.Unlock()
			for i, call := range c.Calls {
				got := ours[i]
				counts[pair{call.Decision, got.Outcome}]++
				if decided(call.Decision) && got.Outcome != call.Decision {
					t.Logf("%s %s\n\tin %q mode%s, the agent: %s (%s)\n\tthe matcher: %s (%s) %s",
						call.Tool, call.Input, c.Mode, map[bool]string{true: " in a terminal"}[c.Terminal], call.Decision, call.Said, got.Outcome, got.Why, got.Rule.Text)
				}
			}
		})
	}
}

// record fills in the agent's decisions. The agent ends its turn after too many calls for a
// classifier that isn't there, so it is started again on the rest.
func record(t *testing.T, s *claudetest.Scratch, calls []claudetest.Call) {
	// Until its shell has run something, the agent asks about any command that sets a variable.
	first := bashStep("sleep 0")
	for steps := s.Steps(); len(steps) > 0; {
		outcome := s.Run(t, append([]policy.Step{first}, steps...))
		done := 0
		for ; done < len(steps) && (done == 0 || outcome.Decisions[done+1] != claudetest.NotReached); done++ {
			calls[done].Decision, calls[done].Said = outcome.Decisions[done+1], fmt.Sprintf("%.200s", outcome.Results[done+1])
		}
		steps, calls = steps[done:], calls[done:]
	}
}

func keep(t *testing.T, cases []claudetest.Case) {
	var text strings.Builder
	lines := json.NewEncoder(&text)
	lines.SetEscapeHTML(false)
	for _, c := range cases {
		if err := lines.Encode(c); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.WriteFile(*keepFile, []byte(text.String()), 0o644); err != nil {
		t.Fatal(err)
	}
}

// decided is false where a tool refused its input, so that no permission was needed.
func decided(o policy.Outcome) bool { return o != claudetest.Refused && o != claudetest.NotReached }

type pair struct{ agent, matcher policy.Outcome }

type tally map[pair]int

// sum counts the decided calls that pass a test.
func (counts tally) sum(test func(pair) bool) (n int) {
	for p, count := range counts {
		if decided(p.agent) && test(p) {
			n += count
		}
	}
	return n
}

func (counts tally) String() string {
	agreed, total := counts.sum(func(p pair) bool { return p.agent == p.matcher }), counts.sum(func(pair) bool { return true })
	text := fmt.Sprintf("%d of %d decisions agree (%.2f%%); the agent ran %d that the matcher holds, and held %d that it allows",
		agreed, total, 100*float64(agreed)/float64(total),
		counts.sum(func(p pair) bool { return p.agent == policy.Allow && p.matcher != policy.Allow }),
		counts.sum(func(p pair) bool { return p.agent != policy.Allow && p.matcher == policy.Allow }))
	for _, p := range slices.SortedFunc(maps.Keys(counts), func(a, b pair) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) }) {
		text += fmt.Sprintf("\nagent %-10s  matcher %-10s  %5d", p.agent, p.matcher, counts[p])
	}
	return text
}
