package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"countersign/internal/agent/claude"
	"countersign/internal/effect"
	"countersign/internal/gate"
	"countersign/internal/ledger"
	"countersign/internal/policy"
	"countersign/internal/supervise"
)

// hookSource is the ledger's name for the agent.
const hookSource = "claude"

// An agent runs the call if its hook times out, which is after ten minutes. Together, these are less.
const (
	hookStart = 20 * time.Second // to read the call and the config
	hookWait  = 9 * time.Minute  // for an answer: the default, and the most
	hookGrace = 10 * time.Second // past the wait, to finish a record or check an approval
	hookLast  = 5 * time.Second  // to log that one of those ran out
)

func hookCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "hook",
		Short: "Decide one tool call (the agent runs this before each)",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return runHook() },
	}
}

// runHook says nothing of a call that passes, so that the agent's own rules decide it.
func runHook() error {
	var d gate.Decision
	if supervise.Confined() {
		d = hookFromInside()
	} else {
		d = decideHook(context.Background(), openGate(), os.Stdin, surroundings())
	}
	switch {
	case d.Outcome == ledger.Stopped:
		_ = claude.WriteHalt(os.Stdout, "countersign: "+d.ForAgent())
		return exitError{claude.HookBlocks, errors.New(d.ForAgent())}
	case d.Outcome == ledger.Approved:
		if err := claude.WriteDecision(os.Stdout, true, "countersigned"); err != nil {
			return exitError{claude.HookBlocks, err}
		}
	case !d.Outcome.Ran():
		_ = claude.WriteDecision(os.Stdout, false, "countersign: "+d.ForAgent()) // the exit code blocks by itself
		return exitError{claude.HookBlocks, errors.New(d.ForAgent())}
	}
	return nil
}

func decideHook(ctx context.Context, g *gate.Gate, input io.Reader, agent claude.Surroundings) gate.Decision {
	h, err := guarded(hookStart, func() (*hooked, error) { return readHook(input, agent) })
	if h == nil {
		h = &hooked{call: gate.Call{Source: hookSource}}
	}
	var d gate.Decision
	if err == nil {
		d, err = guarded(h.wait+hookGrace, func() (gate.Decision, error) { return h.decide(ctx, g), nil })
	}
	if err == nil {
		return d
	}
	d, stuck := guarded(hookLast, func() (gate.Decision, error) { return g.Fail(&h.call, err), nil })
	if stuck != nil {
		d.Outcome, d.Note = ledger.Failed, "the ledger is locked by a stopped process, or its disk doesn't answer"
		if h.call.Watch {
			d.Outcome = ledger.Watched
		}
	}
	return d
}

// hooked is the call that a hook was started for.
type hooked struct {
	call    gate.Call
	project *project
	wait    time.Duration
}

// readHook returns as much as it found out even with an error, since a watch-only gate lets a bad call go.
func readHook(input io.Reader, agent claude.Surroundings) (*hooked, error) {
	in, malformed := claude.ReadHook(input)
	h := &hooked{call: gate.Call{Source: hookSource, Name: in.Tool, Run: cmp.Or(supervise.Current(), in.Run), Agent: agent.Agent, Width: agent.Width}}
	// The project is where the agent was started, so that cd doesn't move the boundary.
	root := cmp.Or(agent.Project, in.Dir, ".")
	dir := realPath(cmp.Or(in.Dir, root))
	h.call.Dir = dir
	p, err := openProject(root)
	if err != nil {
		return h, cmp.Or(malformed, err)
	}
	h.project, h.call.Watch, h.wait = p, p.config.Gate.Watch, min(cmp.Or(p.config.Gate.Wait.Duration, hookWait), hookWait)
	if h.call.Watch {
		h.wait = 0
	}
	if malformed != nil {
		return h, malformed
	}
	server := func(name string) effect.Server { return claude.FindServer(root, claude.OptionsFromEnv(), name) }
	if h.call.Call, err = claude.ToCall(policy.Step{Tool: in.Tool, Input: in.Input}, dir, server); err != nil {
		return h, err
	}
	h.call.Again = func() (gate.Scene, error) {
		p, err := openProject(root)
		if err != nil {
			return gate.Scene{}, err
		}
		return p.scene(h.call.Call, time.Time{}), nil
	}
	return h, nil
}

func (h *hooked) decide(ctx context.Context, g *gate.Gate) gate.Decision {
	began := time.Now()
	h.call.Scene = h.project.scene(h.call.Call, time.Time{})
	d, held := g.Examine(&h.call)
	if held == nil {
		return d
	}
	ctx, stop := interruptible(ctx)
	defer stop()
	return held.Wait(ctx, h.wait-time.Since(began), nil)
}

// guarded turns a panic or a hang in f into an error. After a hang, f may go on.
func guarded[T any](limit time.Duration, f func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		var r result
		defer func() {
			if fault := recover(); fault != nil {
				r.err = fmt.Errorf("a bug in countersign (%v); report it with this call, which can be run by hand meanwhile", fault)
			}
			done <- r
		}()
		r.value, r.err = f()
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-time.After(limit):
		var zero T
		return zero, fmt.Errorf("it was stuck for %s; see whether `git status` and the disk answer here, then retry", limit)
	}
}
