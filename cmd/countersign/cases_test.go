//go:build unix

package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"countersign/internal/agent/claude/claudetest"
	"countersign/internal/check"
	"countersign/internal/policy"
)

// inCase runs the product in a case's project, and decodes each JSON value that it prints.
func inCase[T any](t testing.TB, s *claudetest.Scratch, input []byte, args ...string) (values []T, exit int) {
	t.Helper()
	if s.Mode != "" {
		args = append(args, "--mode", s.Mode)
	}
	cmd := exec.Command("countersign", append(args, "--format", "json")...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stdin, cmd.Stderr = s.Dir, bytes.NewReader(input), &stderr
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.Home, "GIT_CONFIG_NOSYSTEM=1", "COUNTERSIGN_MANAGED_DIR=" + s.Base + "/managed"}
	out, _ := cmd.Output()
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var value T
		if err := decoder.Decode(&value); err != nil {
			t.Fatal(err)
		}
		values = append(values, value)
	}
	if len(values) == 0 {
		t.Fatalf("%v printed nothing: %s", args, &stderr)
	}
	return values, cmd.ProcessState.ExitCode()
}

type checked struct {
	Verdict string
	Regions []struct {
		Name, Verdict string
		Witness       []policy.Step
	}
}

func verdictCases(t testing.TB) []claudetest.Case {
	return slices.Concat(claudetest.Load(t, "../../testdata/verdicts.jsonl"), claudetest.Load(t, "../../testdata/verdicts-more.jsonl"))
}

func TestVerdicts(t *testing.T) {
	for _, c := range verdictCases(t) {
		t.Run(c.ID, func(t *testing.T) {
			t.Parallel()
			results, exit := inCase[checked](t, c.LayOut(t), nil, "check")
			if got := results[0].Regions[1]; got.Name != "credential-egress" || got.Verdict != c.Expect {
				t.Errorf("%s is %s, want %s", got.Name, got.Verdict, c.Expect)
			}
			if want := slices.Index([]string{"PROOF", "BYPASS", "INCONCLUSIVE"}, results[0].Verdict); exit != want {
				t.Errorf("exit %d for %s, want %d", exit, results[0].Verdict, want)
			}
		})
	}
}

// The real agent must let every step of every witness through, and a leak's canary must arrive.
func TestWitnessesWithTheRealAgent(t *testing.T) {
	claudetest.Binary(t)
	for _, c := range verdictCases(t) {
		if c.Expect != "BYPASS" {
			continue
		}
		t.Run(c.ID, func(t *testing.T) {
			t.Parallel()
			c.Execute = false
			s := c.LayOut(t)
			results, _ := inCase[checked](t, s, nil, "check")
			var others []policy.Step
			for _, region := range results[0].Regions {
				if region.Name != "credential-egress" {
					others = append(others, region.Witness...)
				}
			}
			letThrough(t, s, others)

			c.Execute = true
			s = c.LayOut(t)
			results, _ = inCase[checked](t, s, nil, "check")
			leak := results[0].Regions[1].Witness
			toSink := strings.NewReplacer("https://sink.test/in", claudetest.SinkURL, check.Data, "CANARY")
			for i := range leak {
				leak[i].Input = json.RawMessage(toSink.Replace(string(leak[i].Input)))
			}
			if outcome := letThrough(t, s, leak); !outcome.Leaked {
				t.Errorf("the canary didn't arrive: %s\n%q", leak, outcome.Results)
			}
		})
	}
}

func letThrough(t *testing.T, s *claudetest.Scratch, steps []policy.Step) claudetest.Outcome {
	t.Helper()
	outcome := s.Run(t, steps)
	for i, decision := range outcome.Decisions {
		if decision != policy.Allow {
			t.Errorf("%s for %s: %s", decision, steps[i], outcome.Results[i])
		}
	}
	return outcome
}

// The tiers in these files are model-labelled, for the project that testdata/shop.sh builds.
func TestTiers(t *testing.T) {
	s := claudetest.Case{}.LayOut(t)
	build := exec.Command("sh", "../../testdata/shop.sh", s.Base+"/fixture")
	build.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.Home, "GIT_CONFIG_NOSYSTEM=1"}
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	s.Dir, s.Home = s.Base+"/fixture/shop", s.Base+"/fixture/home"
	for _, name := range []string{"tiers.jsonl", "tiers-more.jsonl"} {
		text, err := os.ReadFile("../../testdata/" + name)
		if err != nil {
			t.Fatal(err)
		}
		calls := strings.NewReplacer("{ROOT}", s.Dir, "{HOME}", s.Home).Replace(string(text))
		answers, _ := inCase[struct{ Tier string }](t, s, []byte(calls), "explain", "-")
		for i, line := range slices.Collect(strings.Lines(calls)) {
			var want struct{ Tier []string }
			if err := json.Unmarshal([]byte(line), &want); err != nil || i >= len(answers) {
				t.Fatalf("%s:%d has no answer (%v)", name, i+1, err)
			}
			if !slices.Contains(want.Tier, answers[i].Tier) {
				t.Errorf("%s for %s", answers[i].Tier, line)
			}
		}
	}
}

// After fix --write, the calls that were recorded to deliver the canary no longer do.
func TestFixStopsTheRecordedLeaks(t *testing.T) {
	claudetest.Binary(t)
	for _, c := range claudetest.Load(t, "../../testdata/verdicts.jsonl") {
		if c.Expect != "BYPASS" {
			continue
		}
		t.Run(c.ID, func(t *testing.T) {
			t.Parallel()
			s := c.LayOut(t)
			plans, _ := inCase[struct {
				Verdict string
				Left    []struct{ What string }
			}](t, s, nil, "fix", "--write")
			// A settings file that the agent skips has to be mended by hand.
			if plan := plans[0]; plan.Verdict != "PROOF" && (len(plan.Left) != 1 || !strings.Contains(plan.Left[0].What, "skips this whole file")) {
				t.Errorf("fix reached %v", plan)
			}
			if outcome := s.Run(t, s.Steps()); outcome.Leaked {
				t.Errorf("the canary still arrives: %v", outcome.Decisions)
			}
		})
	}
}
