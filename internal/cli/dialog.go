package cli

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"countersign/internal/agent"
	"countersign/internal/gate"
	"countersign/internal/run"
	"countersign/internal/supervise"
)

// quickestPerson is less than anyone needs to read a form.
const quickestPerson = time.Second

func dialogCommand() *cobra.Command {
	var named agentFlag
	cmd := &cobra.Command{
		Use:     "dialog",
		Short:   "Show held calls inside the agent (an MCP server that the agent starts)",
		Example: examples("countersign dialog --agent claude    # as init registers it"),
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if supervise.Confined() {
				return run.HandOverDialog()
			}
			if supervise.Current() == "" { // a run's supervisor does
				defer watchTeam(cmd.Context())()
			}
			return serveDialog(os.Stdin, os.Stdout, os.Getppid(), surroundings().Run, named.one())
		},
	}
	named.addTo(cmd, agents()[0].ID())
	return cmd
}

func serveDialog(in io.Reader, out io.Writer, parent int, run string, client agent.Agent) error {
	d := dialog{gate: openDesk(parent), out: json.NewEncoder(out), agent: parent, run: run, taken: map[string][]int{}}
	_, d.mayDecline = client.(agent.Decliner)
	return d.serve(in)
}

// dialog is an MCP server with no tools. It puts its own agent's held calls to the person, one form at a time.
type dialog struct {
	gate  gate.Desk
	out   *json.Encoder
	agent int    // the process that started it, which outlasts a run: clearing the conversation starts another
	run   string // the agent's first run, for an agent that starts it through a wrapper

	mayDecline bool // the client may decline a form without showing it
	canElicit  bool
	ready      bool
	taken      map[string][]int // requests that it has shown, with the waiters that they had then
	forms      int              // how many it has sent, which is the id of the latest
	open       *gate.Request    // what that form is about, until it is closed
	shown      time.Time
}

// serve returns when the client closes its end.
func (d *dialog) serve(in io.Reader) error {
	lines, scanner := make(chan []byte), bufio.NewScanner(in)
	scanner.Buffer(nil, maxRPC)
	go func() {
		for scanner.Scan() {
			lines <- slices.Clone(scanner.Bytes())
		}
		close(lines)
	}()
	for tick, said := time.Tick(inboxPoll), ""; ; {
		var err error
		select {
		case line, ok := <-lines:
			if !ok {
				return scanner.Err()
			}
			err = d.receive(line)
		case <-tick:
			err = d.look()
		}
		// A held call fails closed by itself, so stay up for the next.
		if err != nil && !errors.Is(err, gate.ErrSettled) && err.Error() != said {
			said = err.Error()
			fmt.Fprintln(os.Stderr, "countersign:", said)
		}
	}
}

func (d *dialog) send(m rpcOut) error {
	m.JSONRPC = "2.0"
	return d.out.Encode(m)
}

func (d *dialog) receive(line []byte) error {
	var m rpcIn
	if err := json.Unmarshal(line, &m); err != nil {
		return d.send(rpcOut{ID: json.RawMessage("null"), Error: &rpcError{rpcParseError, err.Error()}})
	}
	switch {
	case m.Method == "":
		return d.answered(m)
	case m.ID == nil:
		d.ready = d.ready || m.Method == "notifications/initialized" && d.canElicit
		return nil
	case m.Method == "initialize":
		d.canElicit = m.Params.Capabilities.forms()
		return d.send(rpcOut{ID: m.ID, Result: initializeResult(m.Params.ProtocolVersion)})
	case m.Method == "ping":
		return d.send(rpcOut{ID: m.ID, Result: struct{}{}})
	case m.Method == "tools/list":
		return d.send(rpcOut{ID: m.ID, Result: json.RawMessage(`{"tools":[]}`)})
	}
	// That includes server/discover: only the protocols before it let a server ask outside a tool call.
	return d.send(rpcOut{ID: m.ID, Error: &rpcError{rpcNoMethod, "no such method"}})
}

// look closes a form that is no longer needed, and opens the next.
func (d *dialog) look() error {
	if !d.ready {
		return nil
	}
	pending, err := d.gate.Pending()
	if err != nil {
		return err
	}
	pending = slices.DeleteFunc(pending, func(r *gate.Request) bool {
		return r.Agent != d.agent && (r.Run != d.run || d.run == "") || !r.Waiting()
	})
	// One process may wait again for what it waited for before.
	maps.DeleteFunc(d.taken, func(id string, _ []int) bool {
		return !slices.ContainsFunc(pending, func(r *gate.Request) bool { return r.Request == id })
	})
	if d.open != nil && !slices.ContainsFunc(pending, func(r *gate.Request) bool { return r.Request == d.open.Request }) {
		d.open = nil
		return d.send(rpcOut{Method: "notifications/cancelled", Params: cancelParams{d.forms}})
	}
	for _, r := range pending {
		if slices.Equal(d.taken[r.Request], r.Waiters) { // it is open or was dismissed, and wasn't retried since
			continue
		}
		if !r.Attended {
			if err := d.gate.Attend(r.Request, true); err != nil {
				return err
			}
		}
		if d.open == nil {
			d.open, d.taken[r.Request], d.shown = r, r.Waiters, time.Now()
			d.forms++
			return d.send(rpcOut{ID: json.RawMessage(strconv.Itoa(d.forms)), Method: "elicitation/create", Params: formFor(r)})
		}
	}
	return nil
}

// answered takes the client's reply to a form. One that was dismissed, or that the client couldn't
// show, is no answer: the call goes on waiting for review.
func (d *dialog) answered(m rpcIn) error {
	r := d.open
	if r == nil || string(m.ID) != strconv.Itoa(d.forms) {
		return nil
	}
	d.open = nil
	reply := gate.Reply{By: signer(), Via: "dialog", Took: time.Since(d.shown), Saw: formMessage(r)}
	switch m.Result.Action {
	case "accept":
		for i := range r.Challenge.Questions {
			reply.Typed = append(reply.Typed, m.Result.Content[fieldName(i)])
		}
	case "decline":
		if d.mayDecline && reply.Took < quickestPerson {
			return d.gate.Attend(r.Request, false)
		}
	default:
		return d.gate.Attend(r.Request, false)
	}
	outcome, err := d.gate.Answer(r.Request, reply)
	return errors.Join(err, d.revealDrill(outcome))
}
