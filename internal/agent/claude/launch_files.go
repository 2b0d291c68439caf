package claude

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"countersign/internal/confine"
)

// What a confined agent finds in its own folder. All else that is there is read-only, and what it
// adds is gone when the run ends.
const (
	keptFolders = "projects todos tasks plans file-history paste-cache debug" // which nothing runs
	keptFiles   = "history.jsonl .credentials.json"
	// These are the run's own, since other sessions run what is in them, or act on it.
	privateFolders = "shell-snapshots session-env sessions backups cache statsig ide teams daemon"
	// These are empty if the user has none, since a hook that was put there could answer the dialog.
	sealedFolders = "skills commands agents hooks plugins"
	sealedFiles   = "settings.json settings.local.json remote-settings.json"
)

func (o Options) userFolder() string { return cmp.Or(o.ConfigDir, filepath.Join(o.Home, ".claude")) }

// Sealed returns the agent's files that a confined run, started in dir, can't write. The first is a
// folder that is sealed even if it didn't exist.
func Sealed(dir string) []string {
	paths := []string{filepath.Join(dir, ".claude"), filepath.Join(dir, ".mcp.json")}
	for _, folder := range []string{paths[0], OptionsFromEnv().userFolder()} {
		for name := range strings.FieldsSeq(sealedFolders + " " + sealedFiles) { // any may be a link into the project
			paths = append(paths, filepath.Join(folder, name))
		}
	}
	return paths
}

// Needed returns the agent's folders that must stay in sight, wherever they are.
func Needed() []string {
	o := OptionsFromEnv()
	return []string{o.userFolder(), o.ManagedDir}
}

// Swaps lays out, in scratch, the agent's own folder and state as a confined run sees them.
func Swaps(scratch string) ([]confine.Swap, error) {
	o := OptionsFromEnv()
	var errs []error
	for name := range strings.FieldsSeq(keptFolders) {
		errs = append(errs, os.MkdirAll(filepath.Join(o.userFolder(), name), 0o700))
	}
	folder, err := filepath.EvalSymlinks(o.userFolder())
	shadow := filepath.Join(scratch, "claude")
	if err := errors.Join(append(errs, err, os.Mkdir(shadow, 0o700))...); err != nil {
		return nil, err
	}
	swaps := []confine.Swap{{From: shadow, To: folder, Writable: true}}
	entries, err := os.ReadDir(folder)
	errs = append(errs, err)
	for _, entry := range entries {
		name := entry.Name()
		path := filepath.Join(folder, name)
		// Locks come and go, and one that was mounted could never be released.
		if _, err := os.Stat(path); err == nil && !among(name, privateFolders+" .claude.json") && !strings.HasSuffix(name, ".lock") && entry.Type()&fs.ModeSocket == 0 {
			swaps = append(swaps, confine.Swap{From: path, To: path, Writable: among(name, keptFolders+" "+keptFiles)})
		}
	}

	noFolder, noFile := filepath.Join(scratch, "no-folder"), filepath.Join(scratch, "no-settings")
	errs = append(errs, os.Mkdir(noFolder, 0o700), os.WriteFile(noFile, []byte("{}\n"), 0o600))
	for from, names := range map[string]string{noFolder: sealedFolders, noFile: sealedFiles} {
		for name := range strings.FieldsSeq(names) {
			if to := filepath.Join(folder, name); !slices.ContainsFunc(swaps, func(s confine.Swap) bool { return s.To == to }) {
				swaps = append(swaps, confine.Swap{From: from, To: to})
			}
		}
	}

	// The agent writes its state all the time, and that file also names MCP servers. So the run has a copy.
	state, copied := filepath.Join(cmp.Or(o.ConfigDir, o.Home), ".claude.json"), filepath.Join(shadow, ".claude.json")
	if text, err := os.ReadFile(state); err == nil {
		errs = append(errs, os.WriteFile(copied, text, 0o600))
		if resolved, err := filepath.EvalSymlinks(state); err == nil && o.ConfigDir == "" {
			swaps = append(swaps, confine.Swap{From: copied, To: resolved, Writable: true})
		}
	}
	return swaps, errors.Join(errs...)
}
