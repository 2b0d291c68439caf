// Package dialog shows held calls inside an agent, as the forms of an MCP server with no tools.
package dialog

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

	"countersign/internal/gate"
	"countersign/internal/ledger"
)

const (
	// quickestPerson is less than anyone needs to read a form.
	quickestPerson = time.Second
	inboxPoll      = 200 * time.Millisecond
)

// Server puts its own agent's held calls to the person, one form at a time.
type Server struct {
	// Desk's Agent is the process that started the server, which outlasts a run: clearing the conversation starts another.
	Desk       gate.Desk
	Run        string // the agent's first run, for an agent that starts the server through a wrapper
	Signer     string
	MayDecline bool // the client may decline a form without showing it
	// Reveal returns what a person is told once they have answered, or "" if that was no drill.
	Reveal func(ledger.Outcome) string
}

// Serve returns when the client closes its end.
func (s Server) Serve(in io.Reader, out io.Writer) error {
	return (&dialog{Server: s, out: json.NewEncoder(out), taken: map[string][]int{}}).serve(in)
}

// dialog is one client's session.
type dialog struct {
	Server
	out *json.Encoder

	canElicit bool
	ready     bool
	taken     map[string][]int // requests that it has shown, with the waiters that they had then
	forms     int              // how many it has sent, which is the id of the latest
	open      *gate.Request    // what that form is about, until it is closed
	shown     time.Time
}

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
			if !ok && errors.Is(scanner.Err(), bufio.ErrTooLong) {
				return errors.New("the agent sent a message of over 1 MB; held calls now wait for `countersign review`")
			} else if !ok {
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

// owns reports whether a request is from this server's agent.
func (s Server) owns(r *gate.Request) bool {
	return r.Agent == s.Desk.Agent || s.Run != "" && r.Run == s.Run
}

// look closes a form that is no longer needed, and opens the next.
func (d *dialog) look() error {
	if !d.ready {
		return nil
	}
	pending, err := d.Desk.Pending()
	if err != nil {
		return err
	}
	pending = slices.DeleteFunc(pending, func(r *gate.Request) bool { return !d.owns(r) || !r.Waiting() })
	gone := func(id string) bool {
		return !slices.ContainsFunc(pending, func(r *gate.Request) bool { return r.Request == id })
	}
	// One process may wait again for what it waited for before.
	maps.DeleteFunc(d.taken, func(id string, _ []int) bool { return gone(id) })
	if d.open != nil && gone(d.open.Request) {
		d.open = nil
		return d.send(rpcOut{Method: "notifications/cancelled", Params: cancelParams{d.forms}})
	}
	for _, r := range pending {
		if slices.Equal(d.taken[r.Request], r.Waiters) { // it is open or was dismissed, and wasn't retried since
			continue
		}
		if !r.Attended {
			if err := d.Desk.Attend(r.Request, true); err != nil {
				return err
			}
		}
		if d.open == nil {
			d.open, d.taken[r.Request], d.shown = r, r.Waiters, time.Now()
			return d.show(formFor(r))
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
	reply := gate.Reply{By: d.Signer, Via: "dialog", Took: time.Since(d.shown), Saw: formMessage(r)}
	switch m.Result.Action {
	case "accept":
		for i := range r.Challenge.Questions {
			reply.Typed = append(reply.Typed, m.Result.Content[fieldName(i)])
		}
	case "decline":
		if d.MayDecline && reply.Took < quickestPerson {
			return d.Desk.Attend(r.Request, false)
		}
	default:
		return d.Desk.Attend(r.Request, false)
	}
	outcome, err := d.Desk.Answer(r.Request, reply)
	return errors.Join(err, d.revealDrill(outcome))
}

// revealDrill follows a drill with a form that asks nothing, and whose reply is ignored.
func (d *dialog) revealDrill(outcome ledger.Outcome) error {
	f := form{Message: d.Reveal(outcome)}
	if f.Message == "" {
		return nil
	}
	f.Schema.Type, f.Schema.Properties, f.Schema.Required = "object", map[string]formField{}, []string{}
	return d.show(f)
}

func (d *dialog) show(f form) error {
	d.forms++
	return d.send(rpcOut{ID: json.RawMessage(strconv.Itoa(d.forms)), Method: "elicitation/create", Params: f})
}
