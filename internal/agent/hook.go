package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"
)

const (
	// Blocks is the one exit code of a hook that stops the call in every agent.
	Blocks = 2
	// MaxPayload is far above what a model writes in one call.
	MaxPayload = 16 << 20
	// HookTimeout is the time-out that init wires.
	HookTimeout = 10 * time.Minute
	// Recovery is what the wiring itself says when the gate can't. It holds no quotes.
	Recovery = "countersign: the gate is missing or crashed, so this call is blocked. Tell the user: in a terminal of their own, " +
		"they can reinstall countersign and run `countersign init`, or delete this hook from "
)

// Verdict is what a hook says of a call. There is no ask: one agent then runs the call, and another
// lets it overrule the user's own deny rules.
type Verdict int

// The verdicts.
const (
	Pass  Verdict = iota // the agent's own rules decide
	Allow                // a person has just signed for it
	Deny
	Halt // deny, and end the agent's turn
)

// Surroundings is what an agent tells the hooks, commands and servers that it starts. What it doesn't say is zero.
type Surroundings struct {
	Inside  bool   // the agent started this process
	Run     string // as of when this process started
	Agent   int    // the agent's process, whose dialog shows a held call
	Project string // where the agent was started
	Width   int    // of its terminal
}

// Payload is a hook's input. Its fields are those that all the agents have.
type Payload struct {
	Event string          `json:"hook_event_name"`
	Run   string          `json:"session_id"` // shared with its subagents
	Dir   string          `json:"cwd"`
	Tool  string          `json:"tool_name"`
	Input json.RawMessage `json:"tool_input"`
	All   Object          `json:"-"`
}

// ReadInput reads a hook's standard input to its end, so that the agent's write doesn't fail. Of one
// that is too long, it returns enough for ParsePayload to say so.
func ReadInput(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxPayload+1))
	if err != nil {
		return nil, fmt.Errorf("can't read the hook's input: %w", err)
	}
	if len(data) > MaxPayload {
		_, _ = io.Copy(io.Discard, r)
	}
	return data, nil
}

// ParsePayload returns an empty payload with any error.
func ParsePayload(data []byte) (*Payload, error) {
	if len(data) > MaxPayload {
		return &Payload{}, errors.New("the call is over 16 MB; split it into smaller ones")
	}
	all, err := ParseObject(data)
	if err == nil {
		err = all.Strings("the hook", "hook_event_name", "session_id", "cwd", "tool_name")
	}
	if err != nil {
		return &Payload{}, NotACall(fmt.Sprintf("%.200v", err))
	}
	return &Payload{all.Text("hook_event_name"), all.Text("session_id"), all.Text("cwd"), all.Text("tool_name"), all["tool_input"], all}, nil
}

// NotACall is the error for a payload that can't be judged.
func NotACall(why string) error {
	return fmt.Errorf("the hook's input is not a tool call that countersign can read (%s); check the hook's wiring with `countersign doctor`", why)
}

// Params returns the tool's parameters, if the payload is a whole call for that event.
func (p *Payload) Params(event string) (Object, error) {
	if p.Event != event && p.Event != "" {
		return nil, NotACall(fmt.Sprintf("it is for the event %.40q", p.Event))
	}
	params, err := ParseObject(p.Input)
	if p.Tool == "" || err != nil {
		return nil, NotACall("it lacks tool_name or tool_input")
	}
	return params, nil
}

// ShellPayload returns a payload for a shell tool whose one parameter is its command.
func ShellPayload(event, tool, dir, command string) []byte {
	call, _ := json.Marshal(map[string]string{"command": command}) // strings always have a JSON form
	payload, _ := json.Marshal(Payload{Event: event, Run: "doctor", Dir: dir, Tool: tool, Input: call})
	return payload
}
