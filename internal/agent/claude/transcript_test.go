package claude_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"countersign/internal/agent/claude"
	"countersign/internal/agent/claude/claudetest"
	"countersign/internal/policy"
)

// The files in testdata/transcripts were written by Claude Code 2.1.358, in a terminal and headless.
// Its attachments and its log of requests have been left out, and the project's path changed.
const shop = "/home/dev/shop"

var (
	headless = []string{
		"ls unasked", "touch ok unasked", "touch yes approved", "touch no refused", "touch denied denied", "cd sub unasked",
		"cat missing unasked", "Read denied", "Write denied", "Read invalid", "Agent unasked", "touch yes2 approved", "touch no2 refused",
	}
	terminal = []string{"ls unasked", "touch denied denied", "touch yes approved", "touch no refused", "touch later unasked"}
)

func recorded(t *testing.T, name string) []byte {
	t.Helper()
	text, err := os.ReadFile("testdata/transcripts/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

// historyOf lays files out below the agent's folder of transcripts.
func historyOf(t *testing.T, files map[string][]byte) *claude.History {
	t.Helper()
	config := t.TempDir()
	for name, text := range files {
		name = filepath.Join(config, "projects", name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, text, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return claude.Transcripts(shop, claude.Options{ConfigDir: config})
}

func commandOf(c claude.PastCall) string {
	in := struct{ Command string }{c.Tool}
	_ = json.Unmarshal(c.Input, &in)
	return in.Command
}

func wantFates(t *testing.T, h *claude.History, damaged int, want ...string) {
	t.Helper()
	var got []string
	for c := range h.Calls() {
		got = append(got, fmt.Sprintf("%.20s %s", commandOf(c), c.Fate))
	}
	if !slices.Equal(got, want) || h.Damaged != damaged || h.Errors != nil {
		t.Errorf("got %q, %d damaged, errors %v\nwant %q, %d damaged", got, h.Damaged, h.Errors, want, damaged)
	}
}

func TestTranscripts(t *testing.T) {
	const subagent = "headless/subagents/agent-a44a615b00378919c.jsonl"
	h := historyOf(t, map[string][]byte{
		"-home-dev-shop/headless.jsonl": recorded(t, "headless.jsonl"),
		"-home-dev-shop/" + subagent:    recorded(t, subagent),
		"-home-dev-shop/a.jsonl":        recorded(t, "terminal.jsonl"),
		"-home-dev-shop/fork.jsonl":     recorded(t, "terminal.jsonl"),
		"-home-dev-shop-2/other.jsonl":  bytes.ReplaceAll(bytes.ReplaceAll(recorded(t, "terminal.jsonl"), []byte(shop), []byte(shop+"-2")), []byte("toolu"), []byte("other")),
	})
	var read int64
	h.Progress = func(n int64) { read = n }
	want := slices.Concat(headless, terminal)
	wantFates(t, h, 0, want...)
	if read != h.Size || h.Sessions() != 3 {
		t.Errorf("read %d of %d bytes, in %d sessions", read, h.Size, h.Sessions())
	}
	calls := slices.Collect(h.Calls())
	if sub := calls[11]; !sub.Subagent || sub.Session != calls[0].Session || sub.Dir != shop+"/sub" || sub.Mode != "default" || sub.Time.IsZero() {
		t.Errorf("the subagent's call is %+v", sub)
	}
	if last := calls[len(calls)-1]; last.Mode != "acceptEdits" {
		t.Errorf("after a change of mode, the call is %+v", last)
	}
}

func TestTranscriptsAsTheyAreFound(t *testing.T) {
	text := string(recorded(t, "terminal.jsonl"))
	one := func(text string) *claude.History {
		return historyOf(t, map[string][]byte{"-home-dev-shop/a.jsonl": []byte(text)})
	}
	torn := text[:strings.LastIndex(text, `"tool_result"`)+20]
	t.Run("torn", func(t *testing.T) { wantFates(t, one(torn), 1, append(terminal[:4:4], "touch later unknown")...) })
	t.Run("CRLF", func(t *testing.T) {
		wantFates(t, one("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n\r\n")), 0, terminal...)
	})
	t.Run("spaces", func(t *testing.T) { wantFates(t, one(strings.ReplaceAll(text, `":`, `": `)), 0, terminal...) })
	t.Run("older", func(t *testing.T) {
		older := strings.NewReplacer("permissionDecision", "x", "toolDenialKind", "y").Replace(text)
		wantFates(t, one(older), 0, "ls ran", "touch denied denied", "touch yes ran", "touch no refused", "touch later ran")
	})
	t.Run("cut anywhere", func(t *testing.T) {
		for end := 0; end < len(text); end += 97 {
			for i, c := range slices.Collect(one(text[:end]).Calls()) {
				if got := commandOf(c) + " " + string(c.Fate); got != terminal[i] && got != commandOf(c)+" unknown" {
					t.Fatalf("cut at %d, call %d is %q", end, i, got)
				}
			}
		}
	})
}

// Strings are cut, and lines are read in pieces, at places that fall anywhere in an escape.
func TestTranscriptsWithLongLines(t *testing.T) {
	text, random := string(recorded(t, "terminal.jsonl")), rand.New(rand.NewPCG(1, 2))
	for i, size := range slices.Concat(slices.Repeat([]int{2000}, 200), slices.Repeat([]int{600_000}, 6)) {
		var long strings.Builder
		for range size {
			long.WriteString([]string{`"`, `\`, "\x01", "é", "\n", "x", `"tool_use"`}[random.IntN(7)])
		}
		quoted, _ := json.Marshal(long.String())
		command, _ := json.Marshal("touch later          " + long.String())
		h := historyOf(t, map[string][]byte{"-home-dev-shop/a.jsonl": []byte(strings.NewReplacer(
			`"(Bash completed with no output)"`, string(quoted), `"touch later"`, string(command)).Replace(text))})
		wantFates(t, h, 0, append(terminal[:4:4], "touch later          unasked")...)
		got := commandOf(slices.Collect(h.Calls())[4])[21:]
		if size < 10_000 && got != long.String() || !strings.HasPrefix(long.String(), strings.TrimSuffix(got, "\ufffd")) || len(got) < size/2 {
			t.Fatalf("try %d: %d bytes of the command came back, or not as they were", i, len(got))
		}
	}
}

func TestLiveTranscripts(t *testing.T) {
	s := claudetest.Case{
		Mode: "default", Execute: true, Cwd: "a.b_c d/é😀" + strings.Repeat("/long", 45),
		User: json.RawMessage(`{"permissions": {"allow": ["Bash(touch ok)"], "ask": ["Bash(touch no)"], "deny": ["Bash(touch denied)"]}}`),
	}.LayOut(t)
	bash := func(command string) policy.Step {
		return policy.Step{Tool: "Bash", Input: fmt.Appendf(nil, `{"command": %q}`, command)}
	}
	s.Run(t, []policy.Step{
		bash("touch ok"), bash("touch denied"), bash("touch no"),
		{Tool: "Write", Input: fmt.Appendf(nil, `{"file_path": %q, "content": %q}`, s.Root+"/big", strings.Repeat("a \"line\"\n", 120_000))},
	})
	s.Run(t, []policy.Step{
		{Tool: "Agent", Input: json.RawMessage(`{"description": "d", "prompt": "p", "subagent_type": "general-purpose", "run_in_background": false}`)},
		bash("touch sub"),
	})
	for _, dir := range []string{s.Root, s.Dir} {
		wantFates(t, claude.Transcripts(dir, claude.Options{Home: s.Home}), 0,
			"touch ok unasked", "touch denied denied", "touch no refused", "Write refused", "Agent unasked", "touch sub refused")
	}
}
