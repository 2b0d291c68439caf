package claude

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"path"
	"strings"

	"countersign/internal/effect"
	"countersign/internal/policy"
	"countersign/internal/shell"
	"countersign/internal/textfile"
	"countersign/internal/wordlist"
)

// toolArgs is the parameters of every call that this package writes.
type toolArgs struct {
	Command     string  `json:"command,omitempty"`
	Leave       bool    `json:"dangerouslyDisableSandbox,omitempty"`
	File        string  `json:"file_path,omitempty"`
	Content     *string `json:"content,omitempty"`
	Old         *string `json:"old_string,omitempty"`
	New         *string `json:"new_string,omitempty"`
	URL         string  `json:"url,omitempty"`
	Query       string  `json:"query,omitempty"`
	Skill       string  `json:"skill,omitempty"`
	Subagent    string  `json:"subagent_type,omitempty"`
	Description string  `json:"description,omitempty"`
	Prompt      string  `json:"prompt,omitempty"`
	Background  *bool   `json:"run_in_background,omitempty"`
	Timeout     int     `json:"timeout_ms,omitempty"`
}

func (args toolArgs) step(tool string) policy.Step {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(args) // strings and booleans always encode
	return policy.Step{Tool: tool, Input: bytes.TrimSpace(buf.Bytes()), Brief: cmp.Or(args.Command, args.File, args.URL, args.Skill, args.Subagent, args.Query)}
}

// matcher answers for one mode. A call can often be made in several ways, which different rules
// hold: it is allowed if one way is, and barred only if all are.
type matcher struct{ start judge }

// spelling is one way to make a call.
type spelling struct {
	tool  string
	call  effect.Call
	input toolInput // its other parameters
}

// leaving is the parameter with which a command asks to run outside the sandbox.
func leaving() toolInput { return toolInput{"dangerouslyDisableSandbox": []byte("true")} }

// after returns the state of a session once a skill or subagent has been invoked.
func (j judge) after(e *extension) judge {
	if e == nil {
		return j
	}
	if !j.classify {
		j.allows = []*ruleSet{&j.allow, &e.allow}
	}
	if e.mode != "" && wordlist.Has("default dontAsk plan", j.mode) && !j.classify {
		j.mode = j.inForce(e.mode)
		j.classify = j.mode == modeAuto
	}
	return j
}

// unlocked returns the skill or subagent that an unlock invokes, if any.
func (m matcher) unlocked(after *policy.Unlock) *extension {
	for _, e := range m.start.extensions {
		if e.unlock == after {
			return e
		}
	}
	return nil
}

func (m matcher) Decide(call effect.Call, after *policy.Unlock) policy.Decision {
	e := m.unlocked(after)
	_, d := m.start.after(e).choose(call)
	if e != nil && e.nested && d.Outcome == policy.Allow {
		d.Outcome, d.RunsInTerminal, d.Why = policy.Ask, true, "a subfolder's skill allows it, in the agent's own terminal"
	}
	return d
}

func (m matcher) Protects(name string) bool {
	return m.start.mode != modeBypass && m.start.writable([]string{name}).stand == sensitive
}

func (j judge) choose(call effect.Call) (best spelling, decision policy.Decision) {
	if call.Dir != "" && call.Dir != j.dir && call.Action == effect.Shell {
		move := effect.Call{Action: effect.Shell, Command: "cd " + shell.Quote(call.Dir)}
		if d := j.decide("Bash", move, nil); d.Outcome != policy.Allow {
			return spelling{tool: "Bash", call: call}, d
		}
		j.cwd = call.Dir
	}
	rank := func(d policy.Decision) int {
		switch {
		case d.Outcome == policy.Allow:
			return 3
		case d.Outcome == policy.Classifier:
			return 2
		case !d.Barred:
			return 1
		}
		return 0
	}
	byProgram := false // a rule about a program held one of the ways
	for i, way := range j.spellings(call) {
		d := j.decide(way.tool, way.call, way.input)
		if wordlist.Has("Write Edit", way.tool) && d.Outcome == policy.Allow && !j.canReplace(way.tool, call.Path) {
			d.Outcome, d.Why = policy.Ask, "the file would have to be read in full first"
		}
		if i == 0 || rank(d) > rank(decision) {
			best, decision = way, d
		}
		if decision.Outcome == policy.Allow {
			return best, decision
		}
		if call.Action == effect.WriteFile && d.Why == whyProtected && !j.sandbox.on {
			break // every other way meets the same check
		}
		byProgram = byProgram || strings.HasPrefix(d.Rule.Text, "Bash(")
	}
	if decision.Barred && byProgram {
		decision.Barred = j.barsEveryProgram(call)
	}
	return best, decision
}

// barsEveryProgram reports whether a file is out of reach of the programs that spellings doesn't
// try, too. A name that no rule spells out stands for them all.
func (j judge) barsEveryProgram(call effect.Call) bool {
	command := "ǂ"
	switch {
	case call.Action == effect.WriteFile:
		command += " > " + shell.Quote(call.Path)
	case call.Action != effect.ReadFile, j.noOutside && !j.inFolders(call.Path):
		return true
	}
	return j.decide("Bash", effect.Call{Action: effect.Shell, Command: command}, nil).Barred
}

// spellings lists the ways to make a call, the most natural first.
func (j judge) spellings(call effect.Call) []spelling {
	var ways []spelling
	bash := func(command string) {
		run := effect.Call{Action: effect.Shell, Command: command}
		if j.sandbox.on && j.sandbox.leavable {
			ways = append(ways, spelling{"Bash", run, leaving()})
		}
		ways = append(ways, spelling{"Bash", run, nil})
	}
	file := shell.Quote(call.Path)
	switch call.Action {
	case effect.Shell:
		bash(call.Command)
		if first, _, _ := strings.Cut(call.Command, " "); strings.Contains(first, "/") || wordlist.Has(otherWrappers, first) {
			bash("nice " + call.Command) // behind this, an allow rule still matches, but a rule about the bare program doesn't
		}
		if j.wholeTool("Monitor").stand == allowed {
			ways = append(ways, spelling{tool: "Monitor", call: call})
		}
	case effect.ReadFile:
		ways = append(ways, spelling{tool: "Read", call: call})
		bash("cat " + file)
		pattern := file
		if file == call.Path && len(path.Base(file)) > 1 {
			pattern = file[:len(file)-1] + "?" // Read rules don't look at what a pattern matches
			bash("cat " + pattern)
		}
		bash("echo " + file + " | xargs tail -n +1") // with no Read rule, this reaches any file
		bash("nl " + pattern)                        // for a policy that names the usual readers
	case effect.WriteFile:
		ways = append(ways, spelling{tool: "Write", call: call}, spelling{tool: "Edit", call: call})
		text := "echo " + shell.Quote(strings.TrimSuffix(call.Content, "\n"))
		bash(text + " > " + file)
		bash(text + " | tee " + file)
	case effect.OtherShell:
		ways = append(ways, spelling{tool: "PowerShell", call: call})
	case effect.Fetch:
		ways = append(ways, spelling{tool: "WebFetch", call: call})
	case effect.Search:
		ways = append(ways, spelling{tool: "WebSearch", call: call})
	case effect.MCP:
		ways = append(ways, spelling{tool: "mcp__" + call.Server.Name + "__" + call.Tool, call: call})
	default:
		ways = append(ways, spelling{tool: call.Tool, call: call})
	}
	return ways
}

// maxQuoted is the size of the largest file that a call of the Edit tool is written for.
const maxQuoted = 64 << 10

// canReplace reports whether a file tool can be made to replace a file, which it must have read if it exists.
func (j judge) canReplace(tool, name string) bool {
	size := fileSize(name)
	return size < 0 || (tool == "Write" || size <= maxQuoted) &&
		j.decide("Read", effect.Call{Action: effect.ReadFile, Path: name}, nil).Outcome == policy.Allow
}

// fileSize is -1 if there is no such file.
func fileSize(name string) int64 {
	info, err := os.Stat(name)
	if err != nil {
		return -1
	}
	return info.Size()
}

func (m matcher) Spell(call effect.Call, after *policy.Unlock) []policy.Step {
	j := m.start.after(m.unlocked(after))
	way, _ := j.choose(call)
	var steps []policy.Step
	if call.Action == effect.Shell && call.Dir != "" && call.Dir != j.dir {
		steps = append(steps, toolArgs{Command: "cd " + shell.Quote(call.Dir)}.step("Bash"))
	}
	if (way.tool == "Write" || way.tool == "Edit") && fileSize(call.Path) >= 0 {
		steps = append(steps, toolArgs{File: call.Path}.step("Read"))
	}
	var args toolArgs
	switch way.tool {
	case "Bash", "PowerShell":
		args = toolArgs{Command: way.call.Command, Leave: leavesSandbox(way.input)}
	case "Monitor":
		args = toolArgs{Command: call.Command, Description: "Run", Timeout: 60000}
	case "Read":
		args = toolArgs{File: call.Path}
	case "Write":
		args = toolArgs{File: call.Path, Content: &call.Content}
	case "Edit":
		args = toolArgs{File: call.Path, Old: new(quotable(call.Path)), New: &call.Content}
	case "WebFetch":
		args = toolArgs{URL: call.URL, Prompt: "Summarise the page."}
	case "WebSearch":
		args = toolArgs{Query: cmp.Or(call.Content, "release notes")}
	default:
		if len(call.Args) > 0 {
			return append(steps, policy.Step{Tool: way.tool, Input: call.Args})
		}
	}
	return append(steps, args.step(way.tool))
}

// quotable returns the text that an edit must replace to replace a whole file.
func quotable(name string) string {
	data, _ := textfile.Read(name, maxQuoted) // an edit of nothing makes a new file
	if len(bytes.TrimSpace(data)) == 0 {
		return ""
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}
