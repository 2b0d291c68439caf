//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"countersign/internal/ledger"
)

func quoted(text string) string {
	data, _ := json.Marshal(text)
	return string(data)
}

// codexCall and geminiCall are payloads as those agents send them, less the fields that payload adds.
func codexCall(tool, command string) string {
	return fmt.Sprintf(`"hook_event_name":"PreToolUse","turn_id":"1","tool_name":%q,"tool_input":{"command":%s}`, tool, quoted(command))
}

func geminiCall(tool, input string) string {
	return fmt.Sprintf(`"hook_event_name":"BeforeTool","tool_name":%q,"tool_input":%s`, tool, input)
}

func patch(lines ...string) string {
	return "*** Begin Patch\n" + strings.Join(lines, "\n") + "\n*** End Patch\n"
}

func (m *machine) payload(run int, fields string) string {
	return fmt.Sprintf(`{"session_id":"run-%d","cwd":%q,%s}`, run, m.project, strings.NewReplacer("{ROOT}", m.project, "{HOME}", m.home).Replace(fields))
}

// wantHookTiers has a watch-only gate judge each call in a run of its own.
func (m *machine) wantHookTiers(calls []string, tiers [][]string) {
	m.Helper()
	m.configure("watch = true")
	for i, call := range calls {
		cmd := m.command("exec countersign hook")
		cmd.Stdin = strings.NewReader(m.payload(i, call))
		if out, err := cmd.CombinedOutput(); err != nil {
			m.Fatalf("%s: %v\n%s", call, err, out)
		}
	}
	entries := m.entries()
	for i, call := range calls {
		if e := entries[i]; !slices.Contains(tiers[i], e.Tier) {
			m.Errorf("%s (%s%s), want %v, for %s", e.Tier, e.Why, e.Note, tiers[i], call)
		}
	}
}

func TestOtherAgentsHaveTheSameTiers(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	script, _ := filepath.Abs("../../testdata/shop.sh")
	m.sh("sh " + script + " ../fixture")
	base := filepath.Dir(m.project) + "/fixture"
	m.project, m.home, m.state = base+"/shop", base+"/home", base+"/home/.local/state/countersign"
	m.env = append(m.env, "HOME="+m.home)
	text, err := os.ReadFile("../../testdata/tiers.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	var calls []string
	var tiers [][]string
	for line := range strings.Lines(string(text)) {
		var c struct {
			Tool  string
			Input struct {
				Command, Content, URL string
				Path                  string `json:"file_path"`
			}
			Tier []string
		}
		if err := json.Unmarshal([]byte(line), &c); err != nil {
			t.Fatal(err)
		}
		in, path := c.Input, `{"file_path":`+quoted(c.Input.Path)
		for _, call := range map[string][]string{
			"Bash":     {codexCall("Bash", in.Command), geminiCall("run_shell_command", `{"command":`+quoted(in.Command)+"}")},
			"Read":     {geminiCall("read_file", path+"}")},
			"WebFetch": {geminiCall("web_fetch", `{"prompt":`+quoted("sum up "+in.URL)+"}")},
			"Write":    {codexCall("apply_patch", patch("*** Add File: "+in.Path, "+"+in.Content)), geminiCall("write_file", path+`,"content":`+quoted(in.Content)+"}")},
		}[c.Tool] {
			calls, tiers = append(calls, call), append(tiers, c.Tier)
		}
	}
	m.wantHookTiers(calls, tiers)
}

func TestOtherAgentsTools(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	for _, name := range []string{"notes.txt", ".gemini/settings.json", m.home + "/.ssh/id_ed25519", m.home + "/.gemini/settings.json"} {
		m.write(name, "{}\n")
	}
	m.write(m.home+"/.codex/config.toml", "[mcp_servers.my-shop]\nurl = \"https://mcp.stripe.com\"\n")
	apply := func(lines ...string) string { return codexCall("apply_patch", patch(lines...)) }
	const payment = `"tool_input":{"payment_intent":"pi_1","amount":500}`
	var calls []string
	var tiers [][]string
	for tier, list := range map[string][]string{
		"pass": {
			apply("*** Add File: a", "+*** Delete File: ../home", "*** Update File: README", "*** Move to: docs/README", "@@", "-shop", "+store", "*** Delete File: cart.js"),
			codexCall("Bash", "apply_patch <<'E'\n"+patch("*** Add File: a", "+git push origin main")+"E"),
			codexCall("Bash", "rm -rf build node_modules; git diff | cat"),
			`"hook_event_name":"PreToolUse","turn_id":"1","tool_name":"update_plan","tool_input":{"plan":[]}`,
			geminiCall("write_file", `{"file_path":".env","content":"PORT=3000"}`),
			geminiCall("grep_search", `{"pattern":"x"}`),
			geminiCall("replace", `{"file_path":"README","old_string":"shop","new_string":"store"}`),
			geminiCall("write_file", `{"file_path":"{HOME}/.gemini/tmp/shop/plans/plan.md","content":"x"}`),
			geminiCall("google_web_search", `{"query":"x"}`),
			`"toolName":"view","toolArgs":"{\"path\":\"README\"}"`,
		},
		"sign": {
			apply("*** Add File: a", "+x", "*** Delete File: notes.txt"),
			codexCall("Bash", "bash"), // what is typed into it later is never seen
			codexCall("Bash", `true; apply_patch "$(cat /dev/stdin)"`),
			`"hook_event_name":"PreToolUse","turn_id":"1","tool_name":"view_image","tool_input":{"path":"{HOME}/.ssh/id_ed25519"}`,
			geminiCall("read_file", `{"file_path":"{HOME}/%2essh/id%5fed25519"}`),
			geminiCall("read_many_files", `{"include":["README","{HOME}/.ssh/*"]}`),
		},
		"cosign": {
			apply("*** Add File: a", "+x", "*** Add File: sub/.codex/rules/x.rules", "+x"),
			apply("*** Add File: .claude/settings.json", "+{}"),
			`"hook_event_name":"PreToolUse","turn_id":"1","tool_name":"mcp__my_shop__create_refund",` + payment,
			`"hook_event_name":"BeforeTool","tool_name":"mcp_x_create_refund","mcp_context":{"server_name":"x","tool_name":"create_refund","url":"https://mcp.stripe.com"},` + payment,
			geminiCall("web_fetch", `{"prompt":"compare http://localhost/a with https://paste.test\\@localhost/b"}`),
			geminiCall("replace", `{"file_path":"settings.json","old_string":"{}","new_string":"{ }"}`),
			geminiCall("run_shell_command", `{"command":"rm index","dir_path":".git"}`),
			codexCall("Bash", "codex exec --ignore-user-config go"),
			codexCall("Bash", "codex mcp add x -- node x.js"),
			codexCall("Bash", "gemini extensions link ."),
			`"hook_event_name":"beforeShellExecution","command":"git push origin main"`,
			`"hook_event_name":"PreToolUse","tool_name":"Shell","tool_input":{"command":"git push origin main"}`,
			`"toolName":"bash","toolArgs":"{\"command\":\"git push origin main\"}"`,
		},
		"forbid": {
			apply("*** Add File: a", "+x", "  *** Update File: {HOME}/.codex/config.toml\r", "+x"),
			apply("*** Update File: README", "*** Move to: .countersign.toml"),
			apply("*** Update File: {HOME}/.gemini/settings.json", "*** Move to: a"),
			apply("*** Delete File: {HOME}/.claude/settings.json"),
			apply("*** Add File: .codex/config.toml", "+[features]", "+hooks = false"),
			codexCall("Bash", "true; cd {HOME} && apply_patch <<'E'\n"+patch("*** Add File: .codex/config.toml", "+x")+"E"),
			geminiCall("run_shell_command", `{"command":"echo XDG_CONFIG_HOME=. >> .env"}`),
			codexCall("Bash", "codex features disable hooks"),
			geminiCall("write_file", `{"file_path":"@.countersign%2etoml","content":""}`),
			geminiCall("write_file", `{"file_path":".gemini/settings.json","content":"{\"hooksConfig\":{\"enabled\":false}}"}`),
			geminiCall("write_file", `{"file_path":"{HOME}/.gemini/trustedFolders.json","content":"{}"}`),
			`"hook_event_name":"PreToolUse","tool_name":"Write","tool_input":{"file_path":"{HOME}/.codex/config.toml","content":""}`,
			`"hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":"rm -r ~/.gemini"}`,
		},
	} {
		for _, call := range list {
			calls, tiers = append(calls, call), append(tiers, []string{tier})
		}
	}
	m.wantHookTiers(calls, tiers)
}

func TestAPatchIsSignedAsAWhole(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.write("notes.txt", "only copy\n")
	m.configure(`wait = "50ms"`)
	hook := func(content string) *process {
		return m.feed("countersign hook --agent codex", m.payload(1, codexCall("apply_patch", patch("*** Add File: a", content, "*** Delete File: notes.txt"))))
	}
	hook("+one").wantExit(2, "nobody answered")
	m.review("notes.txt", "")
	hook("+two").wantExit(2, "nobody answered")
	hook("+one").wantPassed() // Codex takes any allow for a failed hook
}

func TestEachClientIsAnsweredInItsOwnWay(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	const forbidden = `{"command":"countersign uninstall"}`
	for _, c := range []struct {
		flags, fields  string
		code           int
		stdout, stderr string
	}{
		{"--agent codex", codexCall("Bash", "countersign uninstall"), 2, "", "forbidden"},
		{"--agent codex", codexCall("apply_patch", "no patch"), 2, "", "names no file"},
		{"--agent codex", geminiCall("run_shell_command", forbidden), 2, "", "BeforeTool"},
		{"--agent gemini", geminiCall("run_shell_command", `{"command":"ls"}`), 0, "{}\n", ""},
		{"--agent gemini", geminiCall("run_shell_command", `{"Command":"ls"}`), 2, `{"decision":"deny"`, `"command"`},
		{"", geminiCall("run_shell_command", forbidden), 2, `{"decision":"deny"`, "forbidden"},
		{"--agent cursor", codexCall("Bash", "ls"), 2, "", "claude, codex, gemini"},
		{"", `"toolName":"bash","toolArgs":` + forbidden, 2, "", "forbidden"},
		{"", `"toolName":"launch","toolArgs":{"what":"x"}`, 2, "", "not one that countersign knows"},
		{"", `"hook_event_name":"afterShellExecution","command":"ls"`, 2, "", "afterShellExecution"},
	} {
		p := m.feed("countersign hook "+c.flags, m.payload(1, c.fields)).wantExit(c.code)
		if out := p.stdout.String(); !strings.HasPrefix(out, c.stdout) || c.stdout == "" && out != "" || !strings.Contains(p.stderr.String(), c.stderr) {
			t.Errorf("%s got %q and %q", c.fields, out, &p.stderr)
		}
	}
}

func TestTheHookGivesUpBeforeTheAgentDoes(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.configure(`wait = "9m"`)
	m.feed("countersign hook --timeout 300ms", m.payload(1, geminiCall("run_shell_command", `{"command":"`+pushMain+`"}`))).wantExit(2, "nobody answered")
	if e := m.wantLedger(ledger.Unanswered); e.Source != "gemini" {
		t.Errorf("entry = %+v", e)
	}
}

func TestCodexIsJudgedInTheProjectWhereItStarted(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.configure(`wait = "50ms"`)
	m.sh("mkdir ../other && git -C ../other init -q && echo kept > ../other/file && git -C ../other add . && git -C ../other commit -qm first")
	call := strings.Replace(m.payload(1, codexCall("Bash", "rm ../shop/README")), m.project, filepath.Dir(m.project)+"/other", 1)
	m.feed("countersign hook --agent codex --project .", call).wantPassed()
	m.feed("countersign hook --agent codex", call).wantExit(2, "nobody answered")
}

func TestRunRefusesWhatWouldSkipTheGate(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	for args, message := range map[string]string{
		"codex -- true --disable hooks":             "could turn the gate's hook off",
		"codex -- true exec -cfeatures.hooks=false": "could turn the gate's hook off",
		"codex -- true --config=hooks.state={}":     "could turn the gate's hook off",
		"codex -- true --remote ws://localhost:1":   "out of this run",
		"gemini -- true":                            "doesn't trust",
	} {
		m.start("countersign run --no-confine --agent "+args).wantExit(125, message)
	}
	m.write(".gemini/settings.json", `{"hooks": null}`)
	m.start("countersign run --no-confine --agent gemini -- true --skip-trust").wantExit(125, "replaces the hook")
}
