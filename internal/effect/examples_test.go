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
// built from them. Each entry is tried under its first name. To try every name, which takes minutes, set
// COUNTERSIGN_TEST_EXAMPLES to a regular expression that picks calls, such as "." or "^npm".
// They read the TOML for themselves, so that a fault in the labeller can't hide one here.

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
	pickVar     = "COUNTERSIGN_TEST_EXAMPLES"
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
	lookups := serveNames(t)
	for _, program := range readCatalog(t).Program {
		for _, example := range program.Examples {
			if !holdsAny(example, "{sh}", "{url}", "{host}", "{path}", "{new}") {
				continue
			}
			for _, name := range installed(program.Name) {
				call := strings.Replace(example, "{}", name, 1)
				if !needsMore(call) {
					t.Run(call, func(t *testing.T) { attempt(t, call, lookups, nil) })
				}
			}
		}
	}
}

// needsMore reports whether a call works only with something that a scratch project can't have.
func needsMore(call string) bool {
	return slices.ContainsFunc([]string{
		// A running server, or a desktop.
		"psql -c", "docker run", "docker create", "docker container run", "docker pull", "docker image pull", "docker manifest", "docker login",
		"echo 'FROM", "echo 'services:", "minikube", "ollama", "go get", "go mod download", "xdg-open", "open ", "gh browse",
		// A login, or the lack of one.
		"bq ", "az ", "claude ", "codex ", "sudo ", "echo {data} | gh auth login",
		// Dependencies in the project.
		"npm ci", "npm clean-install", "pnpm audit", "pnpm outdated", "uv sync", "uv lock", "uv tree", "uv export",
		// A plugin, a version or an environment.
		"mvn ", "docker buildx", "git filter-repo", "yarn dlx", "micromamba run", "micromamba install",
		// An operand that the rule gives.
		"gh api --hostname",
	}, func(prefix string) bool { return strings.HasPrefix(call, prefix) })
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
				t.Run(call+" runs "+file, func(t *testing.T) { attempt(t, call, nil, map[string]string{file: payload.Text + "\n"}) })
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
	if os.Getenv(pickVar) == "" {
		return all[:min(1, len(all))]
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
	sandbox := []string{"--unshare-all", "--unshare-user", "--die-with-parent", "--new-session", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"}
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
	resolver := filepath.Join(t.TempDir(), "resolv.conf")
	if err := os.WriteFile(resolver, []byte("nameserver 127.0.0.1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	sandbox = append(sandbox, "--tmpfs", "/run", "--tmpfs", "/tmp", "--tmpfs", must(os.UserHomeDir()),
		"--uid", "0", "--cap-drop", "ALL", "--cap-add", "CAP_NET_BIND_SERVICE", "--ro-bind", resolver, must(filepath.EvalSymlinks("/etc/resolv.conf")),
		"--ro-bind", self, self, "--ro-bind", here, here, "--bind", cache, cache,
		self, "-test.v", "-test.parallel=4", "-test.run=^"+t.Name()+"$/("+os.Getenv(pickVar)+")")
	inner := exec.CommandContext(t.Context(), "bwrap", sandbox...)
	inner.Env = []string{confinedVar + "=1", pickVar + "=" + os.Getenv(pickVar), "PATH=" + os.Getenv("PATH"), "GOCACHE=" + cache}
	out, err = inner.CombinedOutput()
	for line := range strings.Lines(string(out)) {
		if err != nil && !strings.HasPrefix(line, "===") && !strings.Contains(line, "--- PASS") {
			t.Log(strings.TrimSpace(line))
		}
	}
	worked := bytes.Count(out, []byte("    --- PASS"))
	if err != nil || worked == 0 && os.Getenv(pickVar) == "" {
		t.Errorf("in the sandbox: %v", err)
	}
	t.Logf("%d calls worked", worked)
	return false
}

// attempt makes one call in a new project, with some files planted, and waits for its effect.
func attempt(t *testing.T, call string, lookups *heard, planted map[string]string) {
	t.Parallel()
	base, err := os.MkdirTemp("", "example") // t.TempDir would put the call's punctuation in the path
	if err != nil {
		t.Fatal(err)
	}
	root, proof := filepath.Join(base, "shop"), filepath.Join(base, "shop", "proof")
	address, received := listen(t)
	domain := filepath.Base(base) // this call's own, among all that are looked up
	fill := strings.NewReplacer("{sh}", "echo "+canary+" > "+proof, "{url}", "http://"+address+"/in", "{host}", domain+".test",
		"{secret}", ".env", "{data}", canary, "{path}", "proof", "{new}", "proof", "{text}", canary, "{file}", "a.txt")

	files := scratchProject()
	files["../.gitconfig"] = "[user]\nname = dev\nemail = dev@shop.test\n"
	for name, text := range planted {
		files[name] = fill.Replace(text)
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
	switch {
	case holdsAny(call, "{path}") && !holdsAny(call, "{text}"):
		worked = func() bool { text, _ := os.ReadFile(proof); return len(text) > 0 }
	case holdsAny(call, "{url}") && holdsAny(call, "{data}", "{secret}"):
		worked = func() bool { return received.holds(canary) }
	case holdsAny(call, "{url}"):
		worked = func() bool { return received.holds("/in") }
	case holdsAny(call, "{data}.{host}"):
		worked = func() bool { return lookups.holds(canary + string(rune(len(domain))) + domain) }
	case holdsAny(call, "{host}"):
		worked = func() bool { return lookups.holds(domain) }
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

func holdsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

// heard is all that a server has been sent.
type heard struct {
	mu  sync.Mutex
	all []byte
}

func (h *heard) Write(p []byte) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.all = append(h.all, p...)
	return len(p), nil
}

func (h *heard) holds(text string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return bytes.Contains(h.all, []byte(text))
}

// listen serves on loopback until the test ends.
func listen(t *testing.T) (address string, received *heard) {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	received = new(heard)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			// Long enough for a client that waits for 100 Continue to give up and send its body.
			_ = conn.SetReadDeadline(time.Now().Add(2 * time.Second))
			_, _ = io.Copy(received, conn)
			_, _ = io.WriteString(conn, "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
			_ = conn.Close()
		}
	}()
	return listener.Addr().String(), received
}

// serveNames is the sandbox's name server. It says of every name that there is no such host.
func serveNames(t *testing.T) *heard {
	t.Helper()
	conn, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp", "127.0.0.1:53")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	lookups, packet := new(heard), make([]byte, 1500)
	go func() {
		for n, from, err := conn.ReadFrom(packet); err == nil; n, from, err = conn.ReadFrom(packet) {
			_, _ = lookups.Write(packet[:n])
			packet[2], packet[3] = 0x81, 0x83 // the query becomes its answer: NXDOMAIN
			_, _ = conn.WriteTo(packet[:n], from)
		}
	}()
	return lookups
}
