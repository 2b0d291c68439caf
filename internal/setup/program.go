package setup

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"countersign/internal/agent"
	"countersign/internal/boundary"
	"countersign/internal/config"
	"countersign/internal/glob"
	"countersign/internal/jsonedit"
	"countersign/internal/safe"
)

// Lasting returns a path for the program self that should outlast a restart and an upgrade, since a hook
// whose program is gone blocks every call. That is self, or else a link to it on the PATH, as package
// managers keep, or else a copy. Ready is false if that copy has yet to be made.
func Lasting(self string) (path string, ready bool) {
	if !fleeting(self) {
		return self, true
	}
	if link, err := exec.LookPath("countersign"); err == nil && boundary.RealPath(link) == self && !fleeting(link) {
		return link, true
	}
	return copyPath(), agent.SameProgram(copyPath(), self)
}

// fleeting reports whether a file is in a temporary folder, a cache, or the folder of one version.
func fleeting(file string) bool {
	home, dir := boundary.RealPath(config.Home()), filepath.Dir(file)
	for _, temp := range []string{os.TempDir(), "/tmp", "/run/user"} {
		temp = boundary.RealPath(temp)
		if glob.Under(temp, dir) && !glob.Under(temp, home) {
			return true
		}
	}
	return regexp.MustCompile(`/go-build\d*/|/\.cache/|/Caches/|^/nix/store/|\d\.\d+\.\d`).MatchString(strings.TrimPrefix(dir, home) + "/")
}

func copyPath() string { return filepath.Join(boundary.RealPath(config.DataDir()), "countersign") }

// copying makes the program's copy or, with nothing to copy from, deletes it.
type copying struct{ from, to string }

func (c copying) String() string {
	if c.from == "" {
		return safe.Line(c.to) + "\n  delete it: it is init's copy of the program\n"
	}
	return fmt.Sprintf("%s\n  copy the program here, since %s may not last; run init again after an upgrade\n", safe.Line(c.to), safe.Line(c.from))
}

func (c copying) Apply() error {
	if c.from == "" {
		defer os.Remove(filepath.Dir(c.to)) // only if it is empty
		return os.Remove(c.to)
	}
	program, err := os.ReadFile(c.from)
	if err == nil {
		err = cmp.Or(jsonedit.WriteFile(c.to, program), os.Chmod(c.to, 0o755))
	}
	if err != nil {
		return fmt.Errorf("can't copy the program: %w; install it in a folder on your PATH, and run that", err)
	}
	return nil
}
