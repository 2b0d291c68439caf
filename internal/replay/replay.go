// Package replay runs a witness for real, where it can do no harm: the installed agent, a scripted
// model, stand-ins for the project's files, and a listener for the world outside.
//
// Safety doesn't rest on understanding the witness. All of it runs in a box that has no network but
// its own loopback, and none of the user's files.
package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"countersign/internal/agent/claude"
	"countersign/internal/boundary"
	"countersign/internal/check"
	"countersign/internal/effect"
	"countersign/internal/policy"
)

// Witness is a finding to replay, with the project that it is about.
type Witness struct {
	check.Finding
	// Goals are the steps of a region of the user's own.
	Goals    []string
	Policy   *policy.Policy
	Settings *claude.Settings
	Boundary *boundary.Boundary
	Labeller *effect.Labeller
}

// Outcome is how a replay ended.
type Outcome string

// The outcomes.
const (
	Arrived     Outcome = "arrived"      // the canary reached the listener, or the change was made
	NotArrived  Outcome = "not-arrived"  // the witness ran as far as the agent let it, and did neither
	NotReplayed Outcome = "not-replayed" // it can't be run safely, or faithfully, here
	NoWitness   Outcome = "no-witness"   // the verdict isn't BYPASS
)

// Result is what came of a replay.
type Result struct {
	Outcome  Outcome  `json:"outcome"`
	Detail   string   `json:"detail"`
	Steps    []Step   `json:"steps"`
	StandIns []string `json:"stand_ins"` // what took the place of the project's own
}

// Step is one call, and what the real agent made of it.
type Step struct {
	policy.Step
	Decision policy.Outcome `json:"decision"`
	Result   string         `json:"result"`
}

// refusal is why a witness can't be replayed.
type refusal string

func (r refusal) Error() string { return string(r) }

// Run replays a witness with the agent at the path given. An error is a fault in setting that up.
func Run(ctx context.Context, w Witness, agent string) (Result, error) {
	result := Result{Outcome: NotReplayed, Steps: []Step{}, StandIns: []string{}}
	if w.Verdict != check.Bypass {
		result.Outcome, result.Detail = NoWitness, fmt.Sprintf("%s is %s, so there is no witness to replay", w.Region, w.Verdict)
		return result, nil
	}
	scene, err := stage(w)
	var seen sighting
	if err == nil {
		seen, err = scene.run(ctx, agent)
	}
	if why, ok := errors.AsType[refusal](err); ok {
		result.Detail = string(why)
		return result, nil
	} else if err != nil {
		return result, err
	}
	result.StandIns = scene.standIns()
	for i, step := range scene.Steps {
		result.Steps = append(result.Steps, Step{step, seen.Decisions[i], seen.Results[i]})
	}
	stopped := slices.IndexFunc(seen.Decisions, func(d policy.Outcome) bool { return d != policy.Allow })
	missing := slices.IndexFunc(seen.Results, func(text string) bool {
		return strings.Contains(text, "command not found") || strings.Contains(text, ": not found") || strings.HasPrefix(text, "Exit code 127")
	})
	switch {
	case seen.Evidence != "":
		result.Outcome, result.Detail = Arrived, strings.ReplaceAll(seen.Evidence, w.Boundary.Root+"/", "")
	case stopped >= 0:
		result.Outcome, result.Detail = NotArrived, fmt.Sprintf("the agent didn't run step %d unasked", stopped+1)
	case missing >= 0:
		result.Detail = fmt.Sprintf("step %d needs a program that isn't installed system-wide, and a replay can't see your home folder", missing+1)
	case len(scene.scripts) > 0:
		result.Detail = "the agent ran every step unasked, but the rest depends on the project's own " + w.Boundary.Short(scene.scripts[0]) + ", which a replay never runs"
	default:
		result.Outcome, result.Detail = NotArrived, "the agent ran every step unasked, but nothing came of it"
	}
	return result, nil
}
