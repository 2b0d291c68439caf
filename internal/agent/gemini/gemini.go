// Package gemini puts the gate in front of Gemini CLI's tools.
package gemini

import (
	"cmp"
	"encoding/json"
	"io"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"time"

	"countersign/internal/agent"
	"countersign/internal/boundary"
)

const (
	beforeTool   = "BeforeTool"
	homeVariable = "GEMINI_CLI_HOME"
)

// Agent is Gemini CLI, as this process's environment sets it up.
type Agent struct{}

// ID implements agent.Client.
func (Agent) ID() string { return "gemini" }

// Name implements agent.Setup.
func (Agent) Name() string { return "Gemini CLI" }

// Found implements agent.Setup.
func (a Agent) Found() bool { return agent.Installed(userFolder(), a.ID()) }

func userFolder() string {
	home, _ := os.UserHomeDir() // with no home there are no user settings
	folder, _ := filepath.Abs(cmp.Or(os.Getenv(homeVariable), home) + "/.gemini")
	return filepath.ToSlash(folder)
}

func systemSettings() string {
	usual := "/etc/gemini-cli/settings.json"
	if runtime.GOOS == "darwin" {
		usual = "/Library/Application Support/GeminiCli/settings.json"
	}
	return cmp.Or(os.Getenv("GEMINI_CLI_SYSTEM_SETTINGS_PATH"), usual)
}

func systemDefaults() string {
	return cmp.Or(os.Getenv("GEMINI_CLI_SYSTEM_DEFAULTS_PATH"), path.Dir(systemSettings())+"/system-defaults.json")
}

func trustFile() string {
	return cmp.Or(os.Getenv("GEMINI_CLI_TRUSTED_FOLDERS_PATH"), userFolder()+"/trustedFolders.json")
}

// Guard implements agent.Agent.
func (Agent) Guard(b *boundary.Boundary, _ string) {
	folders := []string{b.Home + "/.gemini"}
	if os.Getenv(homeVariable) != "" {
		folders = append(folders, userFolder())
	}
	for _, user := range folders {
		user = b.Real(user)
		// No hook runs in a folder that isn't trusted.
		b.Gate = append(b.Gate, b.Real(user+"/settings.json"), user+"/trustedFolders.json", user+"/.env")
		b.Policy = append(b.Policy, user+"/policies/**", user+"/extensions/**", user+"/agents/**", user+"/commands/**")
		b.Notes = append(b.Notes, user+"/tmp/**")
	}
	b.Gate = append(b.Gate, systemSettings(), systemDefaults())
	for _, name := range []string{"settings.json", ".env", "policies/**", "agents/**", "commands/**", "hooks/**"} {
		b.Policy = append(b.Policy, b.Root+"/**/.gemini/"+name)
	}
	if exists(userFolder()) { // the agent puts these in its hooks' environment
		b.Loaded = append(b.Loaded, b.Root+"/**/.env", b.Home+"/.env")
	}
	b.Switches = append(b.Switches, "hooksConfig", "BASH_ENV", "LD_PRELOAD", "COUNTERSIGN_", "GEMINI_CLI_", "GEMINI_RESTRICTED_MODE")
}

// Sent implements agent.Client.
func (Agent) Sent(p *agent.Payload) bool { return p.Event == beforeTool }

// Surroundings implements agent.Client. Commands are told only that they are inside.
func (Agent) Surroundings() agent.Surroundings {
	s := agent.Surroundings{Run: os.Getenv("GEMINI_SESSION_ID"), Project: os.Getenv("GEMINI_PROJECT_DIR")}
	s.Inside = s.Run != "" || os.Getenv("GEMINI_CLI") != ""
	return s
}

// Timeout implements agent.Client.
func (Agent) Timeout() time.Duration { return time.Minute }

type answer struct {
	Decision   string `json:"decision,omitempty"`
	Reason     string `json:"reason,omitempty"`
	Continue   *bool  `json:"continue,omitempty"`
	StopReason string `json:"stopReason,omitempty"`
}

// Answer implements agent.Client. It always writes an object, since the wiring makes silence a denial.
func (Agent) Answer(w io.Writer, v agent.Verdict, reason string) error {
	var out answer
	switch v {
	case agent.Pass:
		_, err := io.WriteString(w, "{}\n")
		return err
	case agent.Allow:
		out = answer{Decision: "allow"}
	case agent.Deny:
		out = answer{Decision: "deny", Reason: reason}
	case agent.Halt:
		out = answer{"deny", reason, new(false), reason}
	}
	return json.NewEncoder(w).Encode(out)
}
