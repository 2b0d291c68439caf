// Package codex puts the gate in front of Codex CLI's tools.
package codex

import (
	"cmp"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"countersign/internal/agent"
	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/shell"
)

const (
	preToolUse   = "PreToolUse"
	systemFolder = "/etc/codex"
)

// Agent is Codex CLI, as this process's environment sets it up.
type Agent struct{}

// ID implements agent.Client.
func (Agent) ID() string { return "codex" }

// Name implements agent.Setup.
func (Agent) Name() string { return "Codex CLI" }

// Found implements agent.Setup.
func (a Agent) Found() bool { return agent.Installed(userFolder(), a.ID()) }

func userFolder() string {
	home, _ := os.UserHomeDir() // with no home there are no user settings
	folder, _ := filepath.Abs(cmp.Or(os.Getenv("CODEX_HOME"), home+"/.codex"))
	return filepath.ToSlash(folder)
}

// Guard implements agent.Agent.
func (Agent) Guard(b *boundary.Boundary, _ string) {
	user := b.Real(userFolder())
	// A profile or an .env file there can turn hooks off, as the main file can.
	b.Gate = append(b.Gate, b.Real(user+"/config.toml"), user+"/*.config.toml", user+"/.env", systemFolder+"/**")
	b.Policy = append(b.Policy, b.Root+"/**/.codex/**", user+"/hooks.json", user+"/rules/**", user+"/plugins/**", user+"/agents/**")
	b.Switches = append(b.Switches, "codex_hooks", "hooks = false", "hooks=false", "disable hooks")
	b.Notes = append(b.Notes, user+"/memories/**")
}

// Sent implements agent.Client.
func (Agent) Sent(p *agent.Payload) bool { return p.Event == preToolUse && p.All["turn_id"] != nil }

// Surroundings implements agent.Client. Only commands are given variables. The wiring makes a hook the agent's own child.
func (Agent) Surroundings() agent.Surroundings {
	run := cmp.Or(os.Getenv("CODEX_SESSION_ID"), os.Getenv("CODEX_THREAD_ID"))
	return agent.Surroundings{Inside: run != "", Run: run, Agent: os.Getppid()}
}

// Timeout implements agent.Client.
func (Agent) Timeout() time.Duration { return 10 * time.Minute }

// Answer implements agent.Client. The exit code says it all: the agent takes an allow, or a request
// to end its turn, for a failed hook.
func (Agent) Answer(io.Writer, agent.Verdict, string) error { return nil }

// DeclinesUnseen implements agent.Decliner: it does so in exec, and when its approval policy is never.
func (Agent) DeclinesUnseen() {}

// Call implements agent.Client.
func (Agent) Call(p *agent.Payload, dir, root string) (effect.Call, error) {
	params, err := p.Params(preToolUse)
	if err != nil {
		return effect.Call{}, err
	}
	if name, ok := strings.CutPrefix(p.Tool, "mcp__"); ok {
		server, tool, _ := strings.Cut(name, "__")
		return effect.Call{Action: effect.MCP, Dir: dir, Server: findServer(root, server), Tool: tool, Args: p.Input}, nil
	}
	if p.Tool != "Bash" && p.Tool != "apply_patch" {
		return agent.Guess(p.Tool, params, dir), nil
	}
	text, err := params.Need(p.Tool, "command")
	if err != nil {
		return effect.Call{}, err
	}
	if p.Tool == "Bash" {
		return command(text, dir), nil
	}
	parts, err := readPatch(text, dir)
	return agent.Several(dir, parts), err
}

// command returns the call for shell text. What the agent later types into a process reaches no hook,
// so its input is unknown. The agent also puts a program on the PATH that applies a patch.
func command(text, dir string) effect.Call {
	parts := []effect.Call{{Action: effect.Shell, Command: text, Content: shell.Any}}
	if strings.Contains(text, "patch") {
		// The labeller reports text that can't be followed.
		_, _ = shell.Walk(text, shell.Scope{
			Dir: dir, Input: shell.Any, Lookup: func(string) (string, bool) { return "", false }, IsDir: func(string) bool { return true },
			Visit: func(cmd *shell.Command) string {
				if len(cmd.Args) == 0 || strings.Replace(path.Base(cmd.Args[0]), "_", "", 1) != "applypatch" {
					return shell.Any
				}
				changes, err := readPatch(append(cmd.Args, cmd.Input)[1], cmd.Dir)
				if err != nil {
					changes = []effect.Call{{Action: effect.Shell, Command: shell.Any}}
				}
				parts = append(parts, changes...)
				return ""
			},
		})
	}
	call := agent.Several(dir, parts)
	call.Command = text
	return call
}
