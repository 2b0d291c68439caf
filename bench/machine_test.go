//go:build unix

package bench

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// bin holds countersign, empty and peak, once built has been called.
var bin string

var built = sync.OnceValue(func() error {
	build := exec.Command("go", "build", "-trimpath", "-o", bin, "../cmd/countersign", "./testdata/empty", "./testdata/peak")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
})

func TestMain(m *testing.M) {
	var err error
	if bin, err = os.MkdirTemp("", "bench"); err == nil {
		err = os.Chmod(bin, 0o755) // an agent runs without privileges
	}
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(bin)
	m.Run()
}

// machine is a scratch home, and a project whose main branch is one commit ahead of its remote.
type machine struct {
	*testing.B
	base, home, project, state string
	env                        []string
}

func newMachine(b *testing.B) *machine {
	b.Helper()
	m := &machine{B: b}
	m.must(built())
	base, err := filepath.EvalSymlinks(b.TempDir())
	m.must(err)
	m.base, m.home, m.project, m.state = base, base+"/home", base+"/shop", base+"/home/.local/state/countersign"
	m.env = []string{"HOME=" + m.home, "PATH=" + bin + ":" + os.Getenv("PATH"), "USER=dev", "GIT_CONFIG_NOSYSTEM=1", "COUNTERSIGN_MANAGED_DIR=" + base + "/managed"}
	m.write(m.home+"/.gitconfig", "[user]\nname = dev\nemail = dev@example.com\n[gc]\nauto = 0\n")
	m.write("README", "shop\n")
	m.write(".gitignore", "dist/\nnode_modules/\n.env\n")
	m.write("package.json", `{"scripts": {"test": "node --test", "build": "tsc -p . && ./scripts/bundle.sh"}}`)
	m.write("scripts/bundle.sh", "#!/bin/sh\nset -e\nmkdir -p dist\ncat src/*.js > dist/all.js\n")
	m.write("Makefile", "build:\n\tgo build ./...\ntest: build\n\tgo test ./...\n")
	m.write("src/app.js", "export const app = 1\n")
	m.sh(`git init -q -b main && git add . && git commit -qm First && git clone -q --bare . ../remote.git && git remote add origin ../remote.git &&
		git fetch -q && echo cart > src/cart.js && git add . && git commit -qm 'Add a cart'`)
	return m
}

func (m *machine) must(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

// fill makes a file, by a name that is absolute or in the project, without holding it in memory.
func (m *machine) fill(name string, write func(io.Writer)) {
	m.Helper()
	if !filepath.IsAbs(name) {
		name = filepath.Join(m.project, name)
	}
	m.must(os.MkdirAll(filepath.Dir(name), 0o755))
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	m.must(err)
	w := bufio.NewWriter(file)
	write(w)
	m.must(w.Flush())
	m.must(file.Close())
}

func (m *machine) write(name, text string) {
	m.Helper()
	m.fill(name, func(w io.Writer) { fmt.Fprint(w, text) })
}

func (m *machine) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = m.project, m.env
	return cmd
}

// sh runs a script in the project, and returns its output.
func (m *machine) sh(script string) string {
	m.Helper()
	out, err := m.command("sh", "-c", script).CombinedOutput()
	if err != nil {
		m.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}
