package claude

import (
	"encoding/json"
	"io"
	"os"
	"strconv"
	"time"

	"countersign/internal/agent"
	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/policy"
	"countersign/internal/wordlist"
)

const preToolUse = "PreToolUse"

// Agent is Claude Code. The gate is wired into the user's own settings, where it serves every project.
type Agent struct{ Options }

// ID implements agent.Client.
func (Agent) ID() string { return "claude" }

// Guard implements agent.Agent.
func (a Agent) Guard(b *boundary.Boundary, dir string) { Guard(b, dir, a.Options) }

// Sent implements agent.Client. Input that says nothing of its sender is taken for this agent's.
func (Agent) Sent(p *agent.Payload) bool {
	return p.Event == preToolUse || p.Event == "" && (p.Tool != "" || len(p.All) == 0)
}

// Surroundings implements agent.Client. Servers aren't told the agent's process, commands aren't told
// the project, and only hooks are told the width.
func (Agent) Surroundings() agent.Surroundings {
	s := agent.Surroundings{Run: os.Getenv("CLAUDE_CODE_SESSION_ID"), Project: os.Getenv("CLAUDE_PROJECT_DIR")}
	s.Inside = s.Run != "" || os.Getenv("CLAUDECODE") != ""
	s.Agent, _ = strconv.Atoi(os.Getenv("CLAUDE_PID"))
	s.Width, _ = strconv.Atoi(os.Getenv("COLUMNS"))
	return s
}

// Timeout implements agent.Client.
func (Agent) Timeout() time.Duration { return 10 * time.Minute }

// Call implements agent.Client. Other clients load this agent's hooks, and send their own tools in its form.
func (a Agent) Call(p *agent.Payload, dir, root string) (effect.Call, error) {
	params, err := p.Params(preToolUse)
	if err != nil {
		return effect.Call{}, err
	}
	step := policy.Step{Tool: p.Tool, Input: p.Input}
	call, err := toCall(step, params, dir, func(name string) effect.Server { return FindServer(root, a.Options, name) })
	if call.Action == effect.Foreign && !wordlist.Has(foreignTools, p.Tool) {
		call = agent.Guess(p.Tool, params, dir)
	}
	if err == nil && loadsSkills(p.Tool) {
		s, err := load(root, a.Options)
		if err != nil {
			return call, err
		}
		s.readPlugins()
		s.readExtensions(p.Tool == "Skill")
		call = s.withInlineCommands(step, call)
	}
	call.Unsandboxed = leavesSandbox(params)
	return call, err
}

// Answer implements agent.Client. An allow skips the agent's own prompt.
func (Agent) Answer(w io.Writer, v agent.Verdict, reason string) error {
	var out struct {
		Continue   *bool  `json:"continue,omitempty"`
		StopReason string `json:"stopReason,omitempty"`
		Hook       struct {
			Event    string `json:"hookEventName"`
			Decision string `json:"permissionDecision"`
			Reason   string `json:"permissionDecisionReason"`
		} `json:"hookSpecificOutput"`
	}
	out.Hook.Event, out.Hook.Decision, out.Hook.Reason = preToolUse, "deny", reason
	switch v {
	case agent.Pass:
		return nil
	case agent.Allow:
		out.Hook.Decision = "allow"
	case agent.Halt:
		out.Continue, out.StopReason = new(false), reason
	}
	return json.NewEncoder(w).Encode(out)
}
