package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"countersign/internal/agent"
	"countersign/internal/config"
	"countersign/internal/effect"
	"countersign/internal/gate"
	"countersign/internal/ledger"
	"countersign/internal/run"
	"countersign/internal/supervise"
)

// An agent may run the call if its hook times out. All but the wait come to less than hookSpare, and
// to less than two thirds of the shortest time-out.
const (
	hookStart = 10 * time.Second // to read the call, and again for the config
	hookWait  = 9 * time.Minute  // for an answer: the default, and the most
	hookGrace = 10 * time.Second // past the wait, to finish a record or check an approval
	hookLast  = 5 * time.Second  // to log that one of those ran out
	hookSpare = time.Minute
)

// hooking is one run of the hook.
type hooking struct {
	client    agent.Client
	around    agent.Surroundings
	timeout   time.Duration // 0 for the client's default
	payload   *agent.Payload
	malformed error
}

func hookCommand() *cobra.Command {
	var named agentFlag
	var k hooking
	var project string
	cmd := &cobra.Command{
		Use:     "hook",
		Short:   "Decide one tool call (the agent runs this before each)",
		Example: examples(`echo '{"hook_event_name": "PreToolUse", "cwd": "/src/shop", "tool_name": "Bash", "tool_input": {"command": "ls"}}' | countersign hook`),
		Args:    func(cmd *cobra.Command, args []string) error { return blockOn(cobra.NoArgs(cmd, args)) },
	}
	named.addTo(cmd, "whichever the call is from")
	cmd.Flags().DurationVar(&k.timeout, "timeout", 0, "the time-out that the wiring gives the hook, if not the agent's default")
	cmd.Flags().StringVar(&project, "project", "", "the `folder` that the agent started in, if it doesn't say")
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return exitError{agent.Blocks, err} })
	cmd.RunE = func(*cobra.Command, []string) error {
		input, unread := guarded(hookStart, func() ([]byte, error) { return agent.ReadInput(os.Stdin) })
		k.read(input, named.one())
		k.malformed, k.around = cmp.Or(unread, k.malformed), k.client.Surroundings()
		k.around.Project = cmp.Or(project, k.around.Project)
		if supervise.Confined() {
			return k.answer(askOutside(run.Question{Hook: input, Agent: named.String(), Timeout: k.timeout, Width: k.around.Width}))
		}
		return k.answer(k.decide(context.Background(), openGate()))
	}
	return cmd
}

// read parses the input. Without a named agent, its form says whose it is.
func (k *hooking) read(input []byte, named agent.Agent) {
	k.payload, k.malformed = agent.ParsePayload(input)
	k.client = named
	if named == nil {
		k.client = sender(k.payload)
	}
}

func (k *hooking) answer(d gate.Decision) error {
	verdict := agent.Deny
	switch {
	case d.Outcome == ledger.Approved:
		return blockOn(k.client.Answer(os.Stdout, agent.Allow, "countersigned"))
	case d.Outcome.Ran():
		return blockOn(k.client.Answer(os.Stdout, agent.Pass, ""))
	case d.Outcome == ledger.Stopped:
		verdict = agent.Halt
	}
	_ = k.client.Answer(os.Stdout, verdict, "countersign: "+d.ForAgent()) // the exit code blocks by itself
	return blockOn(errors.New(d.ForAgent()))
}

func blockOn(err error) error {
	if err == nil {
		return nil
	}
	return exitError{agent.Blocks, err}
}

func (k *hooking) decide(ctx context.Context, g *gate.Gate) gate.Decision {
	h, err := guarded(hookStart, k.open)
	if h == nil {
		h = &hooked{call: gate.Call{Source: k.client.ID()}}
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
	call         gate.Call
	conversation string
	project      *project
	wait         time.Duration
}

// open returns as much as it found out even with an error, since a watch-only gate lets a bad call go.
func (k *hooking) open() (*hooked, error) {
	in := k.payload
	h := &hooked{call: gate.Call{Source: k.client.ID(), Name: in.Tool, Run: cmp.Or(supervise.Current(), in.Run), Agent: k.around.Agent, Width: k.around.Width}}
	// The project is where the agent was started, so that cd doesn't move the boundary.
	root := cmp.Or(k.around.Project, in.Dir, ".")
	dir := realPath(cmp.Or(in.Dir, root))
	h.call.Dir, h.conversation = dir, in.Run
	p, err := openProject(root)
	if err != nil {
		return h, cmp.Or(k.malformed, err)
	}
	h.project, h.call.Watch = p, p.config.Gate.Watch
	h.wait = answerWait(p.config.Gate, cmp.Or(k.timeout, k.client.Timeout()))
	if k.malformed != nil {
		return h, k.malformed
	}
	call, err := k.client.Call(in, dir, p.dir)
	if err != nil {
		return h, err
	}
	// An edit is more than its new text: where that goes, and how often, is part of what is signed.
	if slices.ContainsFunc(append([]effect.Call{call}, call.Parts...), func(c effect.Call) bool { return c.Action == effect.WriteFile }) {
		call.Args = in.Input
	}
	h.call.Call = call
	h.call.Again = func() (gate.Scene, error) {
		p, err := openProject(root)
		if err != nil {
			return gate.Scene{}, err
		}
		return p.scene(h.call.Call, time.Time{}), nil
	}
	return h, nil
}

// answerWait returns how long the hook waits for a person, if the agent waits timeout for the hook.
func answerWait(c config.Gate, timeout time.Duration) time.Duration {
	if c.Watch {
		return 0
	}
	return min(cmp.Or(c.Wait.Duration, hookWait), hookWait, max(timeout-hookSpare, timeout/3))
}

func (h *hooked) decide(ctx context.Context, g *gate.Gate) gate.Decision {
	began := time.Now()
	h.call.Scene = h.project.scene(h.call.Call, time.Time{})
	if err := g.Continue(h.conversation, h.call.Run); err != nil {
		return g.Fail(&h.call, err)
	}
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
