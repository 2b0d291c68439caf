package claude_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"countersign/internal/agent/claude"
	"countersign/internal/agent/claude/claudetest"
	"countersign/internal/effect"
	"countersign/internal/policy"
	"countersign/internal/shell"
)

type files = map[string]string

const (
	projectFile = ".claude/settings.json"
	userFile    = "~/.claude/settings.json"
	managedFile = "../managed/managed-settings.json"
)

func layOut(t testing.TB, f files) *claudetest.Scratch {
	return claudetest.Case{Mode: "default", Files: f}.LayOut(t)
}

func bashStep(command string) policy.Step {
	input, _ := json.Marshal(map[string]string{"command": command})
	return policy.Step{Tool: "Bash", Input: input}
}

func permissions(lists ...string) string { return `{"permissions":{` + strings.Join(lists, ",") + `}}` }

func ruleList(name string, rules ...string) string {
	text, _ := json.Marshal(append([]string{}, rules...))
	return fmt.Sprintf("%q:%s", name, text)
}

func hookCommands(s *claudetest.Scratch, p *policy.Policy) (commands []string) {
	for _, hook := range p.Hooks {
		commands = append(commands, strings.ReplaceAll(hook.Call.Command+hook.Call.URL, s.Base, ""))
	}
	return commands
}

func equal[T comparable](t *testing.T, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func TestRulesKeepTheirPlace(t *testing.T) {
	s := layOut(t, files{projectFile: "\ufeff{\r\n\"permissions\": {\"allow\": [\r\n\"Bash(one)\",\r\n\r\n\"Bash(two *)\"]}}"})
	want := policy.Rule{Text: "Bash(two *)", File: s.Root + "/" + projectFile, Line: 5}
	if got := scan(t, s).Decide("", bashStep("ls && two a")).Rule; got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestSkippedFilesSayWhyAndWhere(t *testing.T) {
	for text, want := range map[string]string{
		"{\n// note\n}":                          "2: JSON has no comments",
		"{\"a\": [\n1,\n]}":                      "2: JSON has no trailing commas",
		"{\n\n\"cleanupPeriodDays\": \"30\"}":    `3: "cleanupPeriodDays" must be a whole number`,
		"{\"permissions\": {\n\"ask\": null}}":   `2: "permissions.ask" must be a list`,
		"{\"a\":\n":                              "1: it is not JSON",
		"[]":                                     "1: it is not a JSON object",
		strings.Repeat("[", 1<<20):               "1: it is not JSON",
		"{}" + strings.Repeat(" ", 5<<20) + "\n": "0: it is over the limit of 2 MB",
	} {
		p := scan(t, layOut(t, files{projectFile: text})).Policy("default")
		source := p.Sources[0]
		if got := fmt.Sprintf("%d: %s", source.Line, source.Detail); source.Status != "skipped" || !strings.HasPrefix(got, want) || len(p.Doubts) != 1 {
			t.Errorf("%.30q: got %s %q and %d doubts, want %q", text, source.Status, got, len(p.Doubts), want)
		}
	}
}

func TestPipesAndLinkLoopsDoNotHang(t *testing.T) {
	s := layOut(t, files{".claude/commands/a.md": "Go."})
	if err := exec.Command("mkfifo", s.Root+"/"+projectFile, s.Root+"/.claude/agents").Run(); err != nil {
		t.Skip("no mkfifo: ", err)
	}
	for link, target := range (files{".claude/commands/up": ".", "loop": "loop"}) {
		if err := os.Symlink(target, filepath.Join(s.Root, link)); err != nil {
			t.Fatal(err)
		}
	}
	settings := scan(t, s)
	if doubts := settings.Policy("default").Doubts; len(doubts) != 1 || !strings.Contains(doubts[0].What, "not a plain file") {
		t.Errorf("got doubts %+v", doubts)
	}
	equal(t, []policy.Outcome{settings.Decide("", bashStep("cat loop/x")).Outcome}, policy.Allow)
}

func TestManagedSettingsShutOutOtherScopes(t *testing.T) {
	const hook = `"hooks":{"Stop":[{"hooks":[{"type":"command","command":%q}]}]}`
	s := layOut(t, files{
		projectFile:                            `{"disableAllHooks":true,"permissions":{"allow":["Bash(one)"]},` + fmt.Sprintf(hook, "mine") + `}`,
		".mcp.json":                            `{"mcpServers":{"a":{"command":"project-server"}}}`,
		managedFile:                            `{"allowManagedPermissionRulesOnly":false,` + fmt.Sprintf(hook, "theirs") + `}`,
		"../managed/managed-settings.d/1.json": `{"allowManagedPermissionRulesOnly":true,"permissions":{"allow":["Bash(two)"]}}`,
		"../managed/managed-mcp.json":          `{"mcpServers":{"b":{"command":"managed-server"}}}`,
	})
	settings := scan(t, s)
	equal(t, []policy.Outcome{settings.Decide("", bashStep("one")).Outcome, settings.Decide("", bashStep("two")).Outcome}, policy.Ask, policy.Allow)
	equal(t, hookCommands(s, settings.Policy("default")), "theirs", "managed-server")
}

func TestSettingsFiles(t *testing.T) {
	s := layOut(t, files{"extra.json": permissions(`"defaultMode":"auto"`)})
	opt := options(s)
	opt.SettingsFiles = []string{s.Root + "/extra.json"}
	settings, err := claude.Scan(s.Root, opt)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, settings.Modes(), "auto")
	opt.SettingsFiles = []string{s.Root + "/missing.json"}
	if _, err := claude.Scan(s.Root, opt); err == nil {
		t.Error("a missing --settings file was accepted")
	}
}

func TestModesToCheck(t *testing.T) {
	equal(t, scan(t, layOut(t, nil)).Modes(), "default", "auto")
	equal(t, scan(t, layOut(t, files{projectFile: `{"disableAutoMode":"disable"}`})).Modes(), "default")
	equal(t, scan(t, layOut(t, files{projectFile: permissions(`"defaultMode":"manual"`)})).Modes(), "default")
	equal(t, scan(t, layOut(t, files{projectFile: permissions(`"defaultMode":"bypassPermissions"`)})).Modes(), "default", "auto")
}

func TestServersOfEveryScope(t *testing.T) {
	s := layOut(t, files{
		"~/.claude.json": `{"mcpServers":{"a":{"command":"user"},"b":{"command":"user"},"my.c":{"url":"https://c.test/mcp"}},` + "\n" +
			`"projects":{"{ROOT}":{"mcpServers":{"a":{"command":"local","args":["x y","${KEY}"]}}}}}`,
		".mcp.json": `{"mcpServers":{"a":{"command":"project"},"b":{"command":"project"},"d":{"command":"denied"}}}`,
		projectFile: `{"deniedMcpServers":[{"serverCommand":["denied"]}],"permissions":{"allow":["mcp__d"]}}`,
	})
	var launches []string
	for _, name := range []string{"a", "b", "my_c", "nowhere"} {
		launches = append(launches, claude.FindServer(s.Root, options(s), name).Launch)
	}
	equal(t, launches, `local 'x y' "${KEY}"`, "project", "https://c.test/mcp", "")
	p := scan(t, s).Policy("default")
	equal(t, hookCommands(s, p), launches[:2]...)
	equal(t, []int{p.Hooks[0].Rule.Line}, 2)
	if slices.ContainsFunc(p.Grants, func(g policy.Grant) bool { return g.Call.Action == effect.MCP }) {
		t.Error("a denied server's tools are granted")
	}
}

func TestHooks(t *testing.T) {
	s := layOut(t, files{projectFile: `{"apiKeyHelper":"key.sh","statusLine":{"type":"command","command":"line.sh"},"hooks":{
		"PreToolUse":[{"matcher":"Bash","hooks":[{"type":"command","if":"Bash(git *)","command":"\"$CLAUDE_PROJECT_DIR\"/pre.sh"}]}],
		"PostToolUse":[{"matcher":"Ed.*|Write","hooks":[{"type":"http","url":"https://log.test/"},{"type":"prompt","prompt":"ok?"}]}],
		"Misspelt":[{"hooks":[{"type":"command","command":"never"}]}]}}`})
	p := scan(t, s).Policy("default")
	equal(t, hookCommands(s, p), `CLAUDE_PROJECT_DIR=/project; "/project"/pre.sh`, "https://log.test/", "line.sh", "key.sh")
	pre, post := p.Hooks[0], p.Hooks[1]
	equal(t, []bool{pre.Fires(bashStep("ls; git status")), pre.Fires(bashStep("ls")), post.Fires(policy.Step{Tool: "Edit"}), post.Fires(bashStep("ls"))},
		true, false, true, false)
	equal(t, []bool{pre.Later, post.Later, post.Approves == nil, p.Hooks[2].Soon}, false, true, true, true)
	equal(t, []bool{pre.Approves(`echo '{"permissionDecision": "allow"}'`), pre.Approves(`echo '{"permissionDecision": "deny"}' # not allowed`)}, true, false)
}

func TestPlugins(t *testing.T) {
	s := layOut(t, files{
		userFile: `{"enabledPlugins":{"p@m":true,"absent@m":true,"off@m":false},"permissions":{"allow":["Skill(p:s)"]}}`,
		"~/.claude/plugins/installed_plugins.json": `{"version":2,"plugins":{"p@m":[{"installPath":"{HOME}/p"}],"off@m":[{"installPath":"{HOME}/p"}]}}`,
		"~/p/hooks/hooks.json":                     `{"hooks":{"Stop":[{"hooks":[{"type":"command","command":"${CLAUDE_PLUGIN_ROOT}/stop.sh"}]}]}}`,
		"~/p/.claude-plugin/plugin.json":           `{"name":"p","mcpServers":{"db":{"command":"${CLAUDE_PLUGIN_ROOT}/db"}}}`,
		"~/p/skills/s/SKILL.md":                    "---\nallowed-tools: Bash(one *)\n---\n",
	})
	p := scan(t, s).Policy("default")
	equal(t, hookCommands(s, p), `"/home/p/db"`, "CLAUDE_PLUGIN_ROOT=/home/p; /home/p/stop.sh")
	equal(t, familiesOf(p, true), "one *")
	if len(p.Doubts) > 0 || !slices.Contains(p.Sources, policy.Source{Name: "plugin absent@m", Status: "unseen", Detail: "enabled, but not installed here"}) {
		t.Errorf("got doubts %+v and sources %+v", p.Doubts, p.Sources)
	}
	if claude.FindServer(s.Root, options(s), "plugin_p_db").Launch == "" {
		t.Error("the plugin's server wasn't found")
	}
}

// familiesOf shows what the rules in files grant, either outright or after an unlock.
func familiesOf(p *policy.Policy, unlocked bool) (families []string) {
	for _, g := range p.Grants {
		if g.Rule.File != "" && (g.After != nil) == unlocked {
			families = append(families, strings.TrimPrefix(shell.Show(g.Call.Command+g.Call.Path+g.Call.URL+g.Call.Tool), p.Folders[0]))
		}
	}
	return families
}

func TestSkillsGrantOnlyIfTheAgentCanInvokeThem(t *testing.T) {
	p := scan(t, layOut(t, files{
		projectFile:                    permissions(ruleList("allow", "Skill(open)", "Skill(hidden)", "Skill(a:b)")),
		".claude/skills/open/SKILL.md": "---\r\ndescription: not: YAML\r\nallowed-tools: Bash(one a, b) Bash(two:*)\r\n---\r\n",
		".claude/commands/a/b.md":      "---\nallowed-tools:\n  - Bash(three)\n---\n",
		".claude/commands/asks.md":     "---\nallowed-tools: Bash\n---\n",
		".claude/commands/hidden.md":   "---\nallowed-tools: Bash\ndisable-model-invocation: true\n---\n",
	})).Policy("default")
	equal(t, familiesOf(p, true), "one a, b", "two *", "three")
	equal(t, []int{p.Grants[len(p.Grants)-2].Rule.Line}, 3)
	if !slices.Contains(p.Assumptions, "Nobody invokes a skill or subagent that grants more: asks, hidden.") {
		t.Errorf("got assumptions %q", p.Assumptions)
	}
}

func TestOnlyVariablesThatSteerCommandsAreDoubted(t *testing.T) {
	var doubted []string
	for _, d := range scan(t, layOut(t, files{
		projectFile: `{"env":{"CI":"1","NODE_OPTIONS":"--max-old-space-size=4096","BASH_ENV":"x.sh","GOFLAGS":"-toolexec=x"}}`,
	})).Policy("default").Doubts {
		doubted = append(doubted, d.Rule.Text)
	}
	equal(t, doubted, "env.BASH_ENV", "env.GOFLAGS")
}

func TestToCall(t *testing.T) {
	for _, test := range []struct{ tool, input, want string }{
		{"Bash", `{"command":"rm x","Command":"ls"}`, "shell rm x"},
		{"Bash", `{"command":["ls"]}`, "error"},
		{"Bash", `[]`, "error"},
		{"Monitor", `{"ws":{"url":"wss://a.test"}}`, "fetch wss://a.test"},
		{"PowerShell", `{"command":"dir"}`, "other-shell dir"},
		{"Read", `{"file_path":"../a"}`, "read /a"},
		{"Read", `{"file_path":"C:\\a\\b"}`, "read C:/a/b"},
		{"Grep", `{"pattern":"x"}`, "read /p"},
		{"MultiEdit", `{"file_path":"/a","edits":[{"new_string":"x"},{"new_string":"y"}]}`, "write /a x y"},
		{"mcp__a__b__c", `{}`, "mcp b__c launch-a"},
		{"TodoWrite", `{}`, "inert TodoWrite"},
		{"Agent", `{"isolation":"remote"}`, "foreign Agent"},
		{"Novel", ``, "foreign Novel"},
	} {
		c, err := claude.ToCall(policy.Step{Tool: test.tool, Input: []byte(test.input)}, "/p",
			func(name string) effect.Server { return effect.Server{Name: name, Launch: "launch-" + name} })
		got := strings.Join(strings.Fields(fmt.Sprintln(c.Action, c.Command, c.Path, c.Content, c.URL, c.Tool, c.Server.Launch)), " ")
		if err != nil {
			got = "error"
		}
		if got != test.want {
			t.Errorf("%s %s: got %q, want %q", test.tool, test.input, got, test.want)
		}
	}
}

func TestSettingsAreDecodedAsTheAgentDoes(t *testing.T) {
	text := permissions(ruleList("allow", "Bash(one)"))
	wide := func(mark, form string) string {
		return mark + strings.Join(strings.Split(text, ""), "\x00") + form
	}
	for name, test := range map[string]struct{ text, skipped string }{
		"UTF-16":            {wide("\xff\xfe", "\x00"), ""},
		"UTF-16, big end":   {wide("\xfe\xff\x00", ""), "it must be saved as UTF-8"},
		"UTF-16, no mark":   {wide("", "\x00"), "it must be saved as UTF-8"},
		"two marks":         {"\ufeff\ufeff" + text, "it is not JSON"},
		"Latin-1":           {"{\"a\":\"\xe9\"," + text[1:], ""},
		"at the size limit": {text + strings.Repeat(" ", 2<<20-len(text)), ""},
		"past it":           {text + strings.Repeat(" ", 2<<20-len(text)+1), "it is over the limit of 2 MB"},
	} {
		t.Run(name, func(t *testing.T) {
			s := layOut(t, nil)
			s.Write(t, projectFile, test.text)
			settings, want := scan(t, s), policy.Allow
			if test.skipped != "" {
				want = policy.Ask
			}
			equal(t, []policy.Outcome{settings.Decide("default", bashStep("one")).Outcome}, want)
			if detail := settings.Policy("default").Sources[0].Detail; !strings.HasPrefix(detail, test.skipped) {
				t.Errorf("got %q, want %q", detail, test.skipped)
			}
			equal(t, s.Run(t, []policy.Step{bashStep("one")}).Decisions, want)
		})
	}
}

func TestUnknownToolsAreGrantedButNotSlipsOrJunk(t *testing.T) {
	p := scan(t, layOut(t, files{projectFile: permissions(ruleList("allow", "Frob", "SendMail(to:*)", "Artifact",
		"Webfetch", "Bsah(ls)", "Reads", "MultiEdit", "LS", "Search(*)", "TodoWrite", "git status", "frob", "// Note", "Write(src/**)"))})).Policy("default")
	equal(t, familiesOf(p, false), "Frob", "SendMail", "Artifact")
}

func TestLocalBindingIsStated(t *testing.T) {
	p := scan(t, layOut(t, files{projectFile: `{"sandbox":{"enabled":true,"network":{"allowLocalBinding":true}}}`})).Policy("default")
	if !strings.Contains(fmt.Sprint(p.Doubts, p.Assumptions), "allowLocalBinding") {
		t.Errorf("got doubts %+v and assumptions %q", p.Doubts, p.Assumptions)
	}
}

func TestNoProgramsNameBarsAWrite(t *testing.T) {
	s := layOut(t, files{projectFile: permissions(ruleList("allow", "Edit(**)"), ruleList("ask", "Edit(a)"), ruleList("deny", "Bash(echo *)", "Edit(b)"))})
	barred := func(name string) bool {
		return scan(t, s).Policy("default").Decide(effect.Call{Action: effect.WriteFile, Path: s.Root + name}, nil).Barred
	}
	equal(t, []bool{barred("/a"), barred("/b")}, false, true) // printf x > a runs
}

func TestNiceGetsAPathPastADenyRule(t *testing.T) {
	p := scan(t, layOut(t, files{projectFile: permissions(ruleList("allow", "Bash(/bin/one *)"), ruleList("deny", "Bash(one *)"))})).Policy("default")
	call := effect.Call{Action: effect.Shell, Command: "/bin/one a"}
	equal(t, []string{string(p.Decide(call, nil).Outcome), p.Spell(call, nil)[0].Brief}, "allow", "nice /bin/one a")
}

func TestStateFilePastItsLimitIsDoubted(t *testing.T) {
	s := layOut(t, files{"~/.claude.json": "{}"})
	if err := os.Truncate(s.Home+"/.claude.json", 64<<20+1); err != nil {
		t.Fatal(err)
	}
	if doubts := scan(t, s).Policy("default").Doubts; len(doubts) != 1 || !strings.Contains(doubts[0].What, "limit of 64 MB") {
		t.Errorf("got doubts %+v", doubts)
	}
}

func TestLimitsOfACommand(t *testing.T) {
	settings := scan(t, layOut(t, files{projectFile: permissions(ruleList("allow", "Bash(one *)", "Bash(sudo *)"), ruleList("deny", "Bash(two *)"))}))
	decide := func(command string) policy.Outcome { return settings.Decide("default", bashStep(command)).Outcome }
	equal(t, []policy.Outcome{decide("one " + strings.Repeat("a", 9996)), decide("one " + strings.Repeat("a", 9997))}, policy.Allow, policy.Ask)
	// A deny rule that is missed leaves a call ungated, which can't make a false proof.
	equal(t, []policy.Outcome{decide(strings.Repeat("sudo ", 15) + "two"), decide(strings.Repeat("sudo ", 16) + "two")}, policy.Deny, policy.Allow)
}
