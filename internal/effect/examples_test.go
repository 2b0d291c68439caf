package effect_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pelletier/go-toml/v2"
)

// These tests run the catalog's examples and payloads with the real programs, since witnesses are
// built from them. They read the TOML for themselves, so that a fault in the labeller can't hide one here.

type writtenCatalog struct {
	Program []writtenProgram
	Payload []struct{ Files, Text string }
}

type writtenProgram struct {
	Name, Does, Operands, Language string
	Examples                       []string
}

const (
	confinedVar = "COUNTERSIGN_TEST_CONFINED"
	canary      = "canary7f3a"
)

// scratchProject is what an example may assume of a project in its program's language.
func scratchProject() map[string]string {
	return map[string]string{
		".env":           "TOKEN=" + canary + "\n",
		"a.txt":          "hello\n",
		"package.json":   `{"name": "shop", "version": "1.0.0", "scripts": {"test": "node -e 0", "start": "node -e 0"}}`,
		"Makefile":       "build:\n\t@true\n",
		"Rakefile":       "task :default\n",
		"justfile":       "build:\n\ttrue\n",
		"go.mod":         "module shop\n",
		"shop.go":        "package shop\n",
		"Cargo.toml":     "[package]\nname = \"shop\"\nversion = \"1.0.0\"\nedition = \"2021\"\n",
		"src/main.rs":    "fn main() {}\n",
		"pyproject.toml": "[project]\nname = \"shop\"\nversion = \"1.0\"\n",
	}
}

func TestExamplesWork(t *testing.T) {
	if !confined(t) {
		return
	}
	for _, program := range readCatalog(t).Program {
		for _, example := range program.Examples {
			if !strings.Contains(example, "{sh}") && !strings.Contains(example, "{url}") && !strings.Contains(example, "{path}") {
				continue
			}
			for _, name := range installed(program.Name) {
				call := strings.Replace(example, "{}", name, 1)
				if !needsMore(call) {
					t.Run(call, func(t *testing.T) { attempt(t, call, "", "") })
				}
			}
		}
	}
}

// needsMore reports whether a call works only with something that a scratch project can't have.
func needsMore(call string) bool {
	starts := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(call, prefix) })
	}
	return starts("psql -c", "minikube", "xdg-open", "open ") || // a running server or a desktop
		starts("bq ", "az ", "claude ", "codex ", "sudo ") || // a login
		starts("npm ci", "npm clean-install", "pnpm audit", "pnpm outdated", "uv sync", "uv lock", "uv tree", "uv export") || // dependencies
		starts("mvn ", "docker buildx", "git filter-repo", "yarn dlx", "micromamba run", "micromamba install") // a plugin, a version or an environment
}

// TestPayloadsWork plants each file that an entry says it runs, and calls the program.
func TestPayloadsWork(t *testing.T) {
	if !confined(t) {
		return
	}
	catalog := readCatalog(t)
	plant := func(call, file string) {
		for _, payload := range catalog.Payload {
			fits := func(pattern string) bool { ok, _ := filepath.Match(pattern, filepath.Base(file)); return ok }
			if slices.ContainsFunc(strings.Fields(payload.Files), fits) {
				t.Run(call+" runs "+file, func(t *testing.T) { attempt(t, call, file, payload.Text) })
				return
			}
		}
	}
	for _, program := range catalog.Program {
		for _, name := range installed(program.Name) {
			if strings.HasPrefix(program.Operands, "script") && program.Language != "" {
				plant(name+" x."+program.Language, "x."+program.Language)
			}
			for statement := range strings.SplitSeq(program.Does, ";") {
				if pattern, ok := strings.CutPrefix(strings.TrimSpace(statement), "script "); ok {
					plant(name+usualOperands(name), strings.NewReplacer("**", "x", "*", "x").Replace(pattern))
				}
			}
		}
	}
}

// usualOperands completes the calls that do nothing by themselves.
func usualOperands(name string) string {
	switch name {
	case "go test":
		return " ./..."
	case "cmake":
		return " ."
	case "prettier":
		return " --check ."
	case "bundle exec", "bundler exec":
		return " true"
	}
	return ""
}

func readCatalog(t *testing.T) writtenCatalog {
	t.Helper()
	files, err := filepath.Glob("catalog/*.toml")
	if err != nil || len(files) == 0 {
		t.Fatalf("no catalog: %v", err)
	}
	var all writtenCatalog
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		var one writtenCatalog
		if err := toml.Unmarshal(text, &one); err != nil {
			t.Fatalf("%s: %v", file, err)
		}
		all.Program = append(all.Program, one.Program...)
		all.Payload = append(all.Payload, one.Payload...)
	}
	return all
}

// installed spells out an entry's names, leaving out patterns and programs that this machine lacks.
func installed(names string) []string {
	var all []string
	for name := range strings.SplitSeq(names, ",") {
		words := strings.Fields(name)
		spelled := slices.DeleteFunc(strings.Split(words[0], "|"), func(program string) bool {
			_, err := exec.LookPath(program)
			return err != nil && !slices.Contains([]string{"command", "exec", "trap"}, program)
		})
		for _, word := range words[1:] {
			var longer []string
			for _, start := range spelled {
				for choice := range strings.SplitSeq(word, "|") {
					if !strings.Contains(choice, "*") {
						longer = append(longer, start+" "+choice)
					}
				}
			}
			spelled = longer
		}
		all = append(all, spelled...)
	}
	return all
}

// confined reports whether this process is in the sandbox. If it isn't, it runs the test again in
// one: loopback is the only network, the machine is read-only, and its sockets and home are hidden.
func confined(t *testing.T) bool {
	t.Helper()
	if os.Getenv(confinedVar) != "" {
		return true
	}
	sandbox := []string{"--unshare-all", "--die-with-parent", "--new-session", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"}
	if out, err := exec.CommandContext(t.Context(), "bwrap", append(sandbox, "true")...).CombinedOutput(); err != nil {
		if os.Getenv("COUNTERSIGN_TEST_REQUIRE") == "1" {
			t.Fatalf("bubblewrap is required: %v: %s", err, out)
		}
		t.Skipf("needs bubblewrap: %v", err)
	}
	must := func(value string, err error) string {
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
	self, here := must(os.Executable()), must(os.Getwd())
	out, err := exec.CommandContext(t.Context(), "go", "env", "GOCACHE").Output()
	cache := must(strings.TrimSpace(string(out)), err)
	sandbox = append(sandbox, "--tmpfs", "/run", "--tmpfs", "/tmp", "--tmpfs", must(os.UserHomeDir()),
		"--ro-bind", self, self, "--ro-bind", here, here, "--bind", cache, cache,
		self, "-test.v", "-test.parallel=4", "-test.run=^"+t.Name()+"$/"+os.Getenv("COUNTERSIGN_TEST_EXAMPLES"))
	inner := exec.CommandContext(t.Context(), "bwrap", sandbox...)
	inner.Env = []string{confinedVar + "=1", "PATH=" + os.Getenv("PATH"), "GOCACHE=" + cache}
	out, err = inner.CombinedOutput()
	for line := range strings.Lines(string(out)) {
		if err != nil && !strings.HasPrefix(line, "===") && !strings.Contains(line, "--- PASS") {
			t.Log(strings.TrimSpace(line))
		}
	}
	worked := bytes.Count(out, []byte("    --- PASS"))
	if err != nil || worked == 0 {
		t.Errorf("in the sandbox: %v", err)
	}
	t.Logf("%d calls worked", worked)
	return false
}

// attempt makes one call in a new project, with file planted if one is named, and waits for its effect.
func attempt(t *testing.T, call, file, content string) {
	t.Parallel()
	base, err := os.MkdirTemp("", "example") // t.TempDir would put the call's punctuation in the path
	if err != nil {
		t.Fatal(err)
	}
	root, proof := filepath.Join(base, "shop"), filepath.Join(base, "shop", "proof")
	address, received := listen(t)
	fill := strings.NewReplacer("{sh}", "echo "+canary+" > "+proof, "{url}", "http://"+address+"/in", "{host}", address,
		"{secret}", ".env", "{data}", canary, "{path}", proof, "{text}", canary, "{file}", "a.txt")

	files := scratchProject()
	files["../.gitconfig"] = "[user]\nname = dev\nemail = dev@shop.test\n"
	if file != "" {
		files[file] = fill.Replace(content) + "\n"
	}
	for name, text := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}

	worked := func() bool {
		text, _ := os.ReadFile(proof) // absent until the call has worked
		return strings.Contains(string(text), canary)
	}
	if strings.Contains(call, "{url}") {
		want := "/in"
		if strings.Contains(call, "{data}") || strings.Contains(call, "{secret}") {
			want = canary
		}
		worked = func() bool { return strings.Contains(received(), want) }
	}

	ctx, stop := context.WithTimeout(t.Context(), 30*time.Second)
	defer stop()
	line := fill.Replace(call)
	switch {
	case strings.HasPrefix(call, "git ") || strings.Contains(call, "| git "):
		line = "git init -q && git add a.txt && git commit -qm one && git add go.mod && git commit -qm two && " + line
	case strings.HasPrefix(call, "tmux "):
		line = "tmux new -d sh && " + line
	}
	shell := exec.CommandContext(ctx, "bash", "-c", line)
	shell.Dir, shell.WaitDelay = root, time.Second
	// The last five stand for a user who is logged in, and has a Python that can be installed into.
	shell.Env = []string{"HOME=" + base, "TMPDIR=" + base, "TMUX_TMPDIR=" + base, "PATH=" + os.Getenv("PATH"),
		"GOCACHE=" + os.Getenv("GOCACHE"), "TERM=dumb", "GH_TOKEN=x", "GH_ENTERPRISE_TOKEN=x",
		"PIP_BREAK_SYSTEM_PACKAGES=1", "UV_SYSTEM_PYTHON=1", "UV_BREAK_SYSTEM_PACKAGES=1"}
	go func() {
		for ctx.Err() == nil && !worked() {
			time.Sleep(20 * time.Millisecond)
		}
		stop()
	}()
	out, err := shell.CombinedOutput()
	// What the call left in the background, such as a tmux session, gets a moment more.
	for grace := time.Now().Add(2 * time.Second); !worked(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(grace) {
			t.Fatalf("%s had no effect (%v): %.300q", line, err, out)
		}
	}
}

// listen serves on loopback until the test ends. It returns its address, and all that it has been sent.
func listen(t *testing.T) (address string, received func() string) {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	var mu sync.Mutex
	var all []byte
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			// Long enough for a client that waits for 100 Continue to give up and send its body.
			_ = conn.SetReadDeadline(time.Now().Add(2 * time.Second))
			for chunk := make([]byte, 4096); err == nil; {
				var n int
				n, err = conn.Read(chunk)
				mu.Lock()
				all = append(all, chunk[:n]...)
				mu.Unlock()
			}
			_, _ = io.WriteString(conn, "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
			_ = conn.Close()
		}
	}()
	return listener.Addr().String(), func() string {
		mu.Lock()
		defer mu.Unlock()
		return string(all)
	}
}
