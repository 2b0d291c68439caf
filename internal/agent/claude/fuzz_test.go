package claude_test

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"

	"countersign/internal/agent"
	"countersign/internal/agent/claude"
	"countersign/internal/agent/claude/claudetest"
	"countersign/internal/effect"
	"countersign/internal/policy"
)

// scanText scans a project whose settings are text, without writing them.
func scanText(t *testing.T, s *claudetest.Scratch, text string) *claude.Settings {
	t.Helper()
	opt := options(s)
	opt.Overlay = map[string][]byte{s.Root + "/" + projectFile: []byte(text)}
	settings, err := claude.Scan(s.Root, opt)
	if err != nil {
		t.Fatal(err)
	}
	return settings
}

// FuzzRules checks what a proof rests on: a rule that allows a command has a grant, and a deny or
// ask rule never lets more run.
func FuzzRules(f *testing.F) {
	for _, seed := range []string{"", "a 'b", "X=", "time", "env X=1", "watch ' '", "find", "cd; cd ~ >&", "export", "a <<", "xargs", "sed -n", "[[ a ]]", "a|b >c"} {
		f.Add("Bash("+seed+"*)", seed)
		f.Add("Read("+seed+")", seed)
	}
	g := newGenerator(1)
	for range 40 {
		g.simples = []string{g.expand("‹simple›")}
		f.Add(g.bashRule(g.simples[0]), g.expand("‹command›"))
	}
	s := layOut(f, nil)
	f.Fuzz(func(t *testing.T, rule, command string) {
		step, allow := bashStep(command), ruleList("allow", "Bash(one *)")
		without := scanText(t, s, permissions(allow))
		allowing := scanText(t, s, permissions(ruleList("allow", "Bash(one *)", rule), ruleList("deny", "Bash(two *)")))
		denying := scanText(t, s, permissions(allow, ruleList("deny", rule)))
		allowing.Tidy()
		for _, mode := range []string{"default", "auto"} {
			runs := func(settings *claude.Settings) bool { return settings.Decide(mode, step).Outcome == policy.Allow }
			if runs(denying) && !runs(without) {
				t.Errorf("in %s mode, a deny rule let it run", mode)
			}
			d := allowing.Decide(mode, step)
			granted := slices.ContainsFunc(allowing.Policy(mode).Grants, func(g policy.Grant) bool { return g.Rule == d.Rule })
			if d.Outcome == policy.Allow && d.Rule.Text == rule && !granted && bashParses(command) {
				t.Errorf("in %s mode, the rule allows the command but grants nothing", mode)
			}
			if d := allowing.Decide(mode, bashStep("two a\n"+command)); d.Outcome != policy.Deny {
				t.Errorf("a denied first line got %+v", d)
			}
		}
	})
}

func bashParses(command string) bool {
	_, err := syntax.NewParser().Parse(strings.NewReader(command), "")
	return err == nil
}

// FuzzSettings checks that a file is either read or doubted, and read alike however Windows saves it.
func FuzzSettings(f *testing.F) {
	for _, c := range generate(1, 3*callsPerCase) {
		f.Add(string(c.Project))
	}
	for _, seed := range []string{"", "\f", "{", "[]", "{\n// a\n}", `{"permissions":{"allow":["Bash"],"allow":[1]}}`, `{"env":{"PATH":"a"},"enabledPlugins":{"a@b":true}}`,
		`{"hooks":{"PreToolUse":[{"matcher":"(","hooks":[{"type":"command","command":"a","if":"Bash(a)"}]}]}}`,
		`{"sandbox":{"enabled":true,"excludedCommands":["a:*"],"network":{"allowedDomains":["*"]},"filesystem":{"allowWrite":["~"]}}}`} {
		f.Add(seed)
	}
	s := layOut(f, nil)
	f.Fuzz(func(t *testing.T, text string) {
		summary := func(text string) string {
			settings := scanText(t, s, text)
			p := settings.Policy("default")
			settings.Gated("/bin/gate")
			settings.StandIn(nil, nil, "")
			if p.Sources[0].Status != "read" && len(p.Doubts) == 0 {
				t.Errorf("the file was skipped without a doubt")
			}
			return p.Sources[0].Status + string(encode(p.Grants))
		}
		clean := summary(text)
		if !utf8.ValidString(text) || strings.HasPrefix(text, "\ufeff") {
			return
		}
		if strings.HasPrefix(clean, "read") && !json.Valid([]byte(text)) && strings.TrimSpace(text) != "" {
			t.Errorf("text that isn't JSON was read")
		}
		wide := []byte("\xff\xfe")
		for _, unit := range utf16.Encode([]rune(text)) {
			wide = append(wide, byte(unit), byte(unit>>8))
		}
		for _, saved := range []string{"\ufeff" + text, strings.ReplaceAll(text, "\n", "\r\n"), string(wide)} {
			if got := summary(saved); got != clean {
				t.Errorf("%q gave\n%s\nnot\n%s", saved, got, clean)
			}
		}
	})
}

// FuzzHookInput checks that the gate judges the command or file that the agent will use, or refuses the call.
func FuzzHookInput(f *testing.F) {
	for _, input := range []string{`{"command":"a","Command":"b"}`, `{"command":"a","command":"b"}`, `{"comman\u0064":"\ud800"}`, `{"command":["a"]}`,
		`{"file_path":"/a/../b","content":"c"}`, `{"file_path":"/a","content":1}`, `{"skill":"/a","args":"'"}`, `{"ws":{"url":"a"}}`, `{"pattern":"/{a"}`, `null`} {
		for _, tool := range []string{"Bash", "Write", "Skill", "Monitor", "Glob", "mcp__a__b"} {
			f.Add(tool, input)
		}
	}
	s := layOut(f, files{".claude/commands/a.md": "!`echo $0 $ARGUMENTS`"})
	f.Fuzz(func(t *testing.T, tool, input string) {
		call, err := claude.Agent{Options: options(s)}.Call(&agent.Payload{Tool: tool, Input: []byte(input)}, s.Root, s.Root)
		if err != nil {
			return
		}
		var theirs map[string]json.RawMessage
		if err := json.Unmarshal([]byte(input), &theirs); err != nil || call.Action == "" {
			t.Fatalf("got %+v for input with the fault %v", call, err)
		}
		text := func(key string) (value string) {
			if theirs[key] != nil && json.Unmarshal(theirs[key], &value) != nil {
				t.Errorf("%s isn't a string, but got %+v", key, call)
			}
			return value
		}
		if tool == "Bash" && (call.Action != effect.Shell || call.Command != text("command")) ||
			tool == "Write" && (call.Action != effect.WriteFile || call.Content != text("content") || strings.Contains(call.Path, "/../")) {
			t.Errorf("got %+v", call)
		}
	})
}

// FuzzTranscript checks that damage to a transcript costs no call but those on the damaged lines.
func FuzzTranscript(f *testing.F) {
	for _, seed := range []string{"", "{", `{"type":"assistant","message":{"content":[{"type":"tool_use"`, `{"message":{"content":"a"},"permissionMode":1}`,
		`{"type":"user","message":{"content":[{"type":"tool_result","content":"` + strings.Repeat(`\\\u00e9`, 600) + `"}]}}`} {
		f.Add([]byte(seed))
	}
	s := layOut(f, nil)
	name := "~/.claude/projects/" + strings.ReplaceAll(s.Root, "/", "-") + "/a.jsonl"
	call := func(id string) string {
		return `{"type":"assistant","cwd":"` + s.Root + `","message":{"content":[{"type":"tool_use","id":"` + id + `","name":"` + id + `","input":{}}]}}` + "\n"
	}
	f.Fuzz(func(t *testing.T, damage []byte) {
		s.Write(t, name, call("Before")+string(damage)+"\n"+call("After"))
		history, found := claude.Transcripts(s.Root, options(s)), 0
		for c := range history.Calls() {
			if c.Tool == "Before" || c.Tool == "After" {
				found++
			}
		}
		if found < 2 || len(history.Errors) > 0 || history.Damaged > bytes.Count(damage, []byte("\n"))+1 {
			t.Errorf("got %d of the 2 calls, %d damaged lines and %v", found, history.Damaged, history.Errors)
		}
	})
}
