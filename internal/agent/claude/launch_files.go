package claude

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"countersign/internal/agent"
	"countersign/internal/confine"
)

func (o Options) userFolder() string { return cmp.Or(o.ConfigDir, filepath.Join(o.Home, ".claude")) }

func (a Agent) shadow() agent.Shadow {
	return agent.Shadow{
		Folder:      a.userFolder(),
		KeptFolders: "projects todos tasks plans file-history paste-cache debug", KeptFiles: "history.jsonl .credentials.json",
		Private: "shell-snapshots session-env sessions backups cache statsig ide teams daemon .claude.json",
		// A hook that was put in one of these could answer the dialog.
		SealedFolders: "skills commands agents hooks plugins", SealedFiles: "settings.json settings.local.json remote-settings.json", Blank: "{}\n",
	}
}

// Sealed implements agent.Runner.
func (a Agent) Sealed(dir string) []string {
	return slices.Insert(a.shadow().Sealed(filepath.Join(dir, ".claude")), 1, filepath.Join(dir, ".mcp.json"))
}

// Needed implements agent.Runner.
func (a Agent) Needed() []string { return []string{a.userFolder(), a.ManagedDir} }

// Swaps implements agent.Runner.
func (a Agent) Swaps(_, scratch string) ([]confine.Swap, error) {
	shadow := filepath.Join(scratch, "claude")
	swaps, err := a.shadow().LayOut(shadow)
	// The agent writes its state all the time, and that file also names MCP servers. So the run has a copy.
	state, copied := filepath.Join(cmp.Or(a.ConfigDir, a.Home), ".claude.json"), filepath.Join(shadow, ".claude.json")
	if text, unread := os.ReadFile(state); unread == nil {
		err = errors.Join(err, os.WriteFile(copied, text, 0o600))
		if resolved, err := filepath.EvalSymlinks(state); err == nil && a.ConfigDir == "" {
			swaps = append(swaps, confine.Swap{From: copied, To: resolved, Writable: true})
		}
	}
	return swaps, err
}
