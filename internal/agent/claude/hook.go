package claude

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
)

const (
	// HookBlocks is the one exit code of a hook that stops the call. After any other, it runs.
	HookBlocks = 2
	// MaxHookInput is far above what a model writes in one call.
	MaxHookInput = 16 << 20
	preToolUse   = "PreToolUse"
)

// HookInput is the tool call that a PreToolUse hook is asked about.
type HookInput struct {
	Event string          `json:"hook_event_name"`
	Run   string          `json:"session_id"` // shared with its subagents
	Dir   string          `json:"cwd"`
	Tool  string          `json:"tool_name"`
	Input json.RawMessage `json:"tool_input"`
}

// ReadHook reads a hook's standard input to its end, so that the agent's write doesn't fail.
func ReadHook(r io.Reader) (HookInput, error) {
	var in HookInput
	data, err := io.ReadAll(io.LimitReader(r, MaxHookInput+1))
	if err != nil {
		return in, fmt.Errorf("can't read the hook's input: %w", err)
	}
	if len(data) > MaxHookInput {
		_, _ = io.Copy(io.Discard, r)
		return in, errors.New("the call is over 16 MB; split it into smaller ones")
	}
	switch err = json.Unmarshal(data, &in); {
	case err != nil:
	case in.Event != preToolUse && in.Event != "":
		err = fmt.Errorf("it is for the event %.40q", in.Event)
	case in.Tool == "" || len(in.Input) == 0 || in.Input[0] != '{':
		err = errors.New("it lacks tool_name or tool_input")
	default:
		return in, nil
	}
	return in, fmt.Errorf("the hook's input is not a %s call (%w); check the hook's wiring with `countersign doctor`", preToolUse, err)
}

// WriteDecision tells the agent to skip its own prompt for a call, or else to drop the call.
func WriteDecision(w io.Writer, allow bool, reason string) error {
	out := denial(reason)
	if allow {
		out.Hook.Decision = "allow"
	}
	return json.NewEncoder(w).Encode(out)
}

// WriteHalt tells the agent to drop a call, and to end its turn.
func WriteHalt(w io.Writer, reason string) error {
	out := denial(reason)
	out.Continue, out.StopReason = new(false), reason
	return json.NewEncoder(w).Encode(out)
}

type hookOutput struct {
	Continue   *bool  `json:"continue,omitempty"`
	StopReason string `json:"stopReason,omitempty"`
	Hook       struct {
		Event    string `json:"hookEventName"`
		Decision string `json:"permissionDecision"`
		Reason   string `json:"permissionDecisionReason"`
	} `json:"hookSpecificOutput"`
}

func denial(reason string) (out hookOutput) {
	out.Hook.Event, out.Hook.Decision, out.Hook.Reason = preToolUse, "deny", reason
	return out
}

// Surroundings is what the agent tells the hooks, commands and servers that it starts.
type Surroundings struct {
	Inside  bool   // the agent started this process
	Run     string // as of when this process started
	Agent   int    // the agent's process; servers aren't told
	Project string // where the agent was started; commands aren't told
	Width   int    // of its terminal; only hooks are told
}

// Environment returns this process's surroundings. What the agent didn't say is zero.
func Environment() Surroundings {
	s := Surroundings{Run: os.Getenv("CLAUDE_CODE_SESSION_ID"), Project: os.Getenv("CLAUDE_PROJECT_DIR")}
	s.Inside = s.Run != "" || os.Getenv("CLAUDECODE") != ""
	s.Agent, _ = strconv.Atoi(os.Getenv("CLAUDE_PID"))
	s.Width, _ = strconv.Atoi(os.Getenv("COLUMNS"))
	return s
}
