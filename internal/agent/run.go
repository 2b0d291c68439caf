package agent

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"countersign/internal/boundary"
	"countersign/internal/confine"
)

// Runner starts an agent under run, with the gate wired in for that run alone.
type Runner interface {
	// Launch returns the agent's arguments with the gate's added, and makes its changes to env.
	Launch(l Launch, args []string, env map[string]string) ([]string, error)
	// ModelHosts returns the hosts at which the agent reaches its model and renews its login, given
	// the environment and the user's own settings. A project's settings have no say.
	ModelHosts() boundary.Hosts
	// Sealed returns the agent's files that a confined run, started in dir, can't write. The first is
	// its folder in the project.
	Sealed(dir string) []string
	// Needed returns the agent's folders that must stay in sight, wherever they are.
	Needed() []string
	// Swaps lays out, in scratch, the agent's own folder as a confined run sees it.
	Swaps(self, scratch string) ([]confine.Swap, error)
}

// Sandboxer is an agent whose own sandbox may be able to send all traffic to Launch.ProxyPort.
type Sandboxer interface{ CanSandbox() bool }

// Launch is one start of an agent.
type Launch struct {
	Binary   string            // countersign's
	Dir      string            // where the agent starts
	Scratch  string            // for files that last as long as the run; it may not exist yet
	Env      map[string]string // what no settings file may change
	Confined bool
	// ProxyPort, if not 0, turns on the agent's own sandbox and sends its traffic to that port.
	ProxyPort int
}

// Shadow is an agent's own folder as a confined run sees it. What it doesn't list is read-only, and what
// the run adds is gone when it ends. Lists are names with spaces between them.
type Shadow struct {
	Folder      string
	KeptFolders string // writable, since nothing runs what is in them
	KeptFiles   string
	// Private are patterns for what the run has its own of, since other sessions run it or act on it.
	Private string
	// Sealed is what the run finds where the user has nothing: an empty folder, or a file with the text Blank.
	SealedFolders, SealedFiles, Blank string
}

// LayOut makes the folder that takes the real one's place, at shadow.
func (s Shadow) LayOut(shadow string) ([]confine.Swap, error) {
	var errs []error
	for name := range strings.FieldsSeq(s.KeptFolders) {
		errs = append(errs, os.MkdirAll(filepath.Join(s.Folder, name), 0o700))
	}
	folder, err := filepath.EvalSymlinks(s.Folder)
	if err := errors.Join(append(errs, err, os.Mkdir(shadow, 0o700))...); err != nil {
		return nil, err
	}
	swaps := []confine.Swap{{From: shadow, To: folder, Writable: true}}
	entries, err := os.ReadDir(folder)
	errs = append(errs, err)
	for _, entry := range entries {
		listed := func(patterns string) bool {
			return slices.ContainsFunc(strings.Fields(patterns), func(pattern string) bool {
				matches, _ := filepath.Match(pattern, entry.Name())
				return matches
			})
		}
		path := filepath.Join(folder, entry.Name())
		// Locks come and go, and one that was mounted could never be released.
		if _, err := os.Stat(path); err == nil && !listed(s.Private+" *.lock") && entry.Type()&fs.ModeSocket == 0 {
			swaps = append(swaps, confine.Swap{From: path, To: path, Writable: listed(s.KeptFolders + " " + s.KeptFiles)})
		}
	}

	noFolder, noFile := shadow+"-no-folder", shadow+"-no-file"
	errs = append(errs, os.Mkdir(noFolder, 0o700), os.WriteFile(noFile, []byte(s.Blank), 0o600))
	for from, names := range map[string]string{noFolder: s.SealedFolders, noFile: s.SealedFiles} {
		for name := range strings.FieldsSeq(names) {
			if to := filepath.Join(folder, name); !slices.ContainsFunc(swaps, func(s confine.Swap) bool { return s.To == to }) {
				swaps = append(swaps, confine.Swap{From: from, To: to})
			}
		}
	}
	return swaps, errors.Join(errs...)
}

// Sealed returns project, which is the agent's folder there, and what is sealed in it and in the user's
// folder: any of those may be a link into the project.
func (s Shadow) Sealed(project string) []string {
	paths := []string{project}
	for _, folder := range []string{project, s.Folder} {
		for name := range strings.FieldsSeq(s.SealedFolders + " " + s.SealedFiles) {
			paths = append(paths, filepath.Join(folder, name))
		}
	}
	return paths
}
