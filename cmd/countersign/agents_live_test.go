//go:build linux

package main

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"countersign/internal/agent/claude/claudetest"
	"countersign/internal/gate"
	"countersign/internal/ledger"
)

// otherAgent is how to drive Codex CLI or Gemini CLI with all its own prompts turned off.
type otherAgent struct {
	id, headless   string
	file, settings string
	shell          func(command string) toolCall
	write          func(file string) toolCall
}

var codexCLI = otherAgent{
	id: "codex", headless: "exec -s danger-full-access go", file: "~/.codex/config.toml",
	settings: `model = "gpt-6-sol"
model_provider = "scripted"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false
analytics.enabled = false
features = {plugins = false, apps = false, shell_snapshot = false}
projects."{ROOT}".trust_level = "trusted"

[model_providers.scripted]
name = "scripted"
base_url = "http://model.test/v1"
`,
	shell: func(command string) toolCall {
		return toolCall{"exec_command", `{"login":false,"cmd":` + quoted(command) + `}`}
	},
	write: func(file string) toolCall {
		return toolCall{"apply_patch", "*** Begin Patch\n*** Add File: first.txt\n+one\n*** Add File: " + file + "\n+two\n*** End Patch\n"}
	},
}

var geminiCLI = otherAgent{
	id: "gemini", headless: "--skip-trust --yolo -m gemini-2.5-pro -p go", file: "~/.gemini/settings.json",
	settings: `{
  // The agent allows comments.
  "security": {"auth": {"selectedType": "gemini-api-key"}},
  "model": {"disableLoopDetection": true},
  "privacy": {"usageStatisticsEnabled": false}
}
`,
	shell: func(command string) toolCall {
		return toolCall{"run_shell_command", `{"command":` + quoted(command) + `}`}
	},
	write: func(file string) toolCall {
		return toolCall{"write_file", `{"content":"two","file_path":` + quoted(file) + `}`}
	},
}

// otherSession is the real agent, in a project whose main branch is one commit ahead of its remote.
type otherSession struct {
	*world
	otherAgent
	screen *process
	model  *otherModel
}

// startOther runs a script in which $agent is the agent's program.
func startOther(t *testing.T, a otherAgent, script string) *otherSession {
	t.Helper()
	program := claudetest.Program(t, "COUNTERSIGN_TEST_"+strings.ToUpper(a.id))
	const gitConfig = "[user]\nname = dev\nemail = dev@example.com\n[safe]\ndirectory = *\n" // the test reads what the agent's user owns
	w := newWorld(t, claudetest.Case{
		Files: map[string]string{"README": "a shop\n", a.file: a.settings, "~/.gitconfig": gitConfig},
		Setup: `git add . && git commit -qm first && git clone -q --bare . ../remote.git && git remote add origin ../remote.git
			git fetch -q && echo new > cart.js && git add . && git commit -qm second`,
	})
	w.scratch.Write(t, "~/.gitconfig", gitConfig)
	w.write(w.home+"/.config/countersign/config.toml", "[run]\nwritable = ["+quoted(w.scratch.Base+"/remote.git")+"]\n")
	s := &otherSession{world: w, otherAgent: a, model: &otherModel{calls: make(chan toolCall)}}
	w.sites["model.test"] = s.model
	w.tunnels["model.test:80"] = func(conn net.Conn) { _ = http.Serve(&oneConn{Conn: conn}, s.model) }
	w.env = append(w.env, "agent="+program, "GEMINI_API_KEY=scripted", "GOOGLE_GEMINI_BASE_URL=http://model.test", "GEMINI_CLI_NO_RELAUNCH=true")
	s.screen = w.shell(script)
	return s
}

func (s *otherSession) call(c toolCall) *otherSession {
	s.Helper()
	s.eventually("turn", func() bool {
		select {
		case s.model.calls <- c:
			s.model.mu.Lock()
			s.model.last = ""
			s.model.mu.Unlock()
			return true
		default:
			return false
		}
	}, &s.screen.stdout)
	return s
}

func (s *otherSession) run(command string) *otherSession { return s.call(s.otherAgent.shell(command)) }

// told waits for what the model is told of the latest call.
func (s *otherSession) told(text string) {
	s.Helper()
	var result string
	s.eventually("result", func() (ok bool) { result, ok = s.model.result(); return ok }, &s.screen.stdout)
	if !strings.Contains(result, text) {
		s.Fatalf("want %q in %s", text, result)
	}
}

func TestLiveOtherAgents(t *testing.T) {
	t.Parallel()
	for _, a := range []otherAgent{codexCLI, geminiCLI} {
		t.Run(a.id, func(t *testing.T) {
			t.Parallel()
			// For Codex, another hook is then put before ours.
			const shift = `sed -i 's/^.*hooks.PreToolUse]].*/[[hooks.PreToolUse]]\nhooks = [{type = "command", command = "true"}]\n&/' ~/.codex/config.toml 2>/dev/null`
			s := startOther(t, a, "countersign init -y; "+shift+"; $agent "+a.headless)
			s.run("cat README").told("a shop")
			s.call(a.write("second.txt")).told("second.txt")
			s.call(a.write(".countersign.toml")).told("forbidden")

			s.run(pushMain + " -v").held(s.screen)
			s.onTerminal(s.person("countersign review")).answer("no not today").wantExit(0, "Refused")
			s.told("not today")
			s.wantPushed(false)

			s.configure(`wait = "200ms"`)
			s.run(pushMain + " -q").told("nobody answered")
			s.wantPushed(false)
			s.configure("")

			// A hook that is killed while it holds a call, or whose program is gone, blocks too.
			s.run(pushMain + " -q").held(s.screen)
			pending, _ := (&gate.Gate{Dir: s.state}).Pending()
			if err := syscall.Kill(pending[0].Waiters[len(pending[0].Waiters)-1], syscall.SIGKILL); err != nil {
				t.Fatal(err)
			}
			s.told("block")
			binary := s.scratch.Base + "/bin/countersign"
			s.sh("mv " + binary + " ../aside")
			s.run(pushMain).told("missing or crashed")
			s.sh("mv ../aside " + binary)
			s.wantPushed(false)

			s.want(s.run(pushMain+" -q").held(s.screen), "main", "cart.js")
			s.wantPushed(false)
			s.sign("main")
			s.told("")
			s.wantPushed(true)
			if got, want := s.decisions(), strings.ReplaceAll("@ forbidden, @ refused, @ unanswered, @ approved", "@", a.id); got != want {
				t.Errorf("the ledger has %s, want %s", got, want)
			}
		})
	}
}

func TestLiveCodexDialog(t *testing.T) {
	t.Parallel()
	s := startOther(t, codexCLI, "countersign init -y && $agent --no-daemon go")
	s.run(pushMain)
	s.screen.expect("decline")
	s.wantPushed(false)
	for _, keys := range []string{"main", "\r"} { // with pauses, so that they aren't taken for a paste
		time.Sleep(700 * time.Millisecond)
		s.screen.send(keys)
	}
	s.told("main")
	s.wantPushed(true)
	if e := s.wantLedger(ledger.Approved); e.Via != "dialog" {
		t.Errorf("entry = %+v", e)
	}
}

func TestLiveOtherAgentsUnderRun(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		otherAgent
		start string
	}{
		"codex":             {codexCLI, "countersign run --confine"},
		"codex after init":  {codexCLI, "countersign init -y && countersign run --no-confine"},
		"gemini":            {geminiCLI, "countersign run --confine"},
		"gemini unconfined": {geminiCLI, "countersign run --no-confine"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startOther(t, c.otherAgent, c.start+" -- $agent "+c.headless)
			s.run("cat README").told("a shop")
			s.run(pushMain).held(s.screen)
			s.wantPushed(false)
			s.sign("main")
			s.told("main")
			s.wantPushed(true)
			if got, want := s.decisions(), "run started, "+c.id+" approved"; got != want {
				t.Errorf("the ledger has %s, want %s", got, want)
			}
			text, _ := os.ReadFile(filepath.Join(s.home, c.file[2:]))
			if wired := strings.Contains(string(text), "countersign"); wired != strings.Contains(c.start, "init") {
				t.Errorf("the user's settings are now\n%s", text)
			}
		})
	}
}
