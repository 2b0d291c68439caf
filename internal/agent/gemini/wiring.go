package gemini

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path"
	"slices"
	"strings"

	"countersign/internal/agent"
	"countersign/internal/boundary"
	"countersign/internal/glob"
	"countersign/internal/jsonedit"
	"countersign/internal/textfile"
)

const (
	hookName = "countersign"
	// neverMS is the longest time-out that the agent can keep, some 24 days. It runs a call whose hook
	// has timed out, as one that was suspended would, so only the hook itself may give up.
	neverMS = math.MaxInt32
)

// hookCommand fails closed, although the agent has no setting for that. The agent reads a hook's
// standard error only if its output is empty, so a denial that is left there beforehand is the
// answer of a gate that is missing, crashes or is killed.
func hookCommand(program string) string {
	return fmt.Sprintf(`echo '{"decision":"deny","reason":"%ssettings.json, usually in ~/.gemini."}' >&2; exec %s hook --agent gemini --timeout %s 2>/dev/null`,
		agent.Recovery, agent.Quote(program), agent.HookTimeout)
}

type handler struct {
	Name    string `json:"name"`
	Type    string `json:"type"`
	Command string `json:"command"`
	Timeout int64  `json:"timeout"`
}

// parseSettings reads JSON that may have comments. No text is an empty object.
func parseSettings(text []byte) (settings agent.Object, err error) {
	if text, err = agent.UTF8(text); err != nil {
		return nil, err
	}
	f, err := jsonedit.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%w; mend that", err)
	}
	err = json.Unmarshal(f.Plain(), &settings)
	return settings, err
}

func readSettings(file string) (agent.Object, error) {
	text, err := textfile.ReadBytes(file, agent.MaxSettings)
	if err != nil && !agent.Absent(err) {
		return nil, err
	}
	return parseSettings(text)
}

// misshapen reports whether hooks is of a type that replaces other files' hooks, rather than adding to them.
func misshapen(settings agent.Object) bool {
	hooks, list := settings["hooks"], settings.Object("hooks")[beforeTool]
	return hooks != nil && hooks[0] != '{' || list != nil && list[0] != '['
}

func hookList() agent.HookList { return agent.HookList{Event: beforeTool, Command: hookCommand} }

// intact reports whether a hook is for all tools, and has just the keys that init writes.
func intact(h agent.WiredHook) bool {
	keys := h.Handler
	return cmp.Or(h.Group.Text("matcher"), "*") == "*" && len(keys) == 4 &&
		keys.Text("name") == hookName && keys.Text("type") == "command" && agent.Get[int64](keys, "timeout") == neverMS
}

// Files implements agent.Setup. There is no dialog, since the agent shows no forms for an MCP server.
func (Agent) Files(self string) []agent.File {
	return []agent.File{{
		Path: userFolder() + "/settings.json", What: "the BeforeTool hook for all tools", Detail: hookCommand(self),
		Add:    func(text []byte, v jsonedit.Vacancy) ([]byte, jsonedit.Vacancy, error) { return addHook(text, v, self) },
		Remove: removeHooks,
	}}
}

func addHook(text []byte, before jsonedit.Vacancy, self string) ([]byte, jsonedit.Vacancy, error) {
	settings, err := parseSettings(text)
	if err != nil {
		return nil, before, err
	}
	if misshapen(settings) {
		return nil, before, errors.New(`"hooks" must be an object, and "BeforeTool" in it a list; mend that`)
	}
	if wired := hookList().Wired(settings); len(wired) == 1 && wired[0].Program == self && intact(wired[0]) {
		return text, before, nil
	}
	f, err := jsonedit.Parse(text)
	if err != nil {
		return nil, before, err
	}
	before = hookList().Set(f, handler{hookName, "command", hookCommand(self), neverMS}, before)
	return f.Bytes(), before, nil
}

func removeHooks(text []byte, before jsonedit.Vacancy) ([]byte, error) {
	if !bytes.Contains(text, []byte(hookName)) {
		return text, nil
	}
	f, err := jsonedit.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%w; mend that", err)
	}
	hookList().Drop(f, before)
	return f.Bytes(), nil
}

// Probe implements agent.Setup.
func (Agent) Probe(dir, command string) (input []byte, env []string) {
	return agent.ShellPayload(beforeTool, "run_shell_command", dir, command), []string{"GEMINI_PROJECT_DIR=" + dir}
}

// Inspect implements agent.Setup.
func (Agent) Inspect(self, dir string) (w agent.Wiring, _ error) {
	file := userFolder() + "/settings.json"
	settings, _ := readSettings(file) // hindrances reports it
	for _, h := range hookList().Wired(settings) {
		if w.CheckHook(file, h.Program, self, intact(h)) {
			w.Hook = hookCommand(h.Program)
			w.Add(agent.Fine, "wiring", file, "the hook is wired for all tools, and held calls wait for `countersign review`", "")
		}
	}
	if len(w.Findings) == 0 {
		w.Add(agent.Broken, agent.Unwired, file, "the user's settings.json doesn't have the gate's hook", agent.RunInit)
	}
	w.Findings = append(w.Findings, hindrances(dir)...)
	return w, nil
}

// hindrances returns what would keep a sound hook from running in dir.
func hindrances(dir string) []agent.Finding {
	var w agent.Wiring
	var switchedOff string
	project, asksTrust := dir+"/.gemini/settings.json", true
	for _, file := range slices.Compact([]string{systemDefaults(), userFolder() + "/settings.json", project, systemSettings()}) { // a later one wins
		settings, err := readSettings(file)
		if err != nil {
			w.Add(agent.Broken, "settings", file, "this file can't be read: "+err.Error(), "mend it")
		}
		if misshapen(settings) {
			w.Add(agent.Broken, "settings", file, `"hooks" or "BeforeTool" is of the wrong type, and replaces the hook`, "remove it")
		}
		config := settings.Object("hooksConfig")
		if enabled := string(config["enabled"]); enabled == "true" {
			switchedOff = ""
		} else if enabled != "" {
			switchedOff = file
		}
		if bytes.Contains(config["disabled"], []byte(`"`+hookName+`"`)) || slices.Contains(agent.Get[[]string](config, "disabled"), hookName) {
			w.Add(agent.Broken, "hooksConfig.disabled", file, "hooksConfig.disabled turns the hook off", "take countersign off that list")
		}
		if enabled := agent.Get[*bool](settings.Object("security").Object("folderTrust"), "enabled"); enabled != nil && file != project {
			asksTrust = *enabled
		}
	}
	if switchedOff != "" {
		w.Add(agent.Broken, "hooksConfig.enabled", switchedOff, "hooksConfig.enabled turns all hooks off", "remove it")
	}
	switch trust := folderTrust(dir, asksTrust); trust {
	case "":
		w.Add(agent.Warning, "trust", trustFile(), "the agent will ask whether to trust this folder, and runs no hook unless it is", "answer that you trust it")
	case distrusted:
		w.Add(agent.Broken, "trust", trustFile(), "the agent doesn't trust this folder, and so runs no hook in it", "trust it, with /permissions in the agent")
	}
	for _, file := range envFiles(dir) {
		if exists(file) { // the agent loads only the first
			w.CheckEnvFile(file, func(name string) bool {
				return name == "GEMINI_RESTRICTED_MODE" || name == "GEMINI_CLI_TRUST_WORKSPACE" || strings.HasPrefix(name, "GEMINI_CLI_SYSTEM_")
			})
			break
		}
	}
	return w.Findings
}

const trusted, distrusted = "TRUST_FOLDER", "DO_NOT_TRUST"

// folderTrust returns the level of the longest rule that covers dir, or nothing if the agent would ask.
func folderTrust(dir string, asks bool) (level string) {
	switch given := os.Getenv("GEMINI_CLI_TRUST_WORKSPACE"); {
	case given == "false" || os.Getenv("GEMINI_RESTRICTED_MODE") == "true":
		return distrusted
	case given == "true" || !asks:
		return trusted
	}
	rules, _ := readSettings(trustFile()) // the agent doesn't start with a bad one
	longest := 0
	for rule := range rules {
		folder := rule
		if rules.Text(rule) == "TRUST_PARENT" {
			folder = path.Dir(rule)
		}
		if len(rule) > longest && glob.Under(boundary.RealPath(folder), dir) {
			longest, level = len(rule), rules.Text(rule)
		}
	}
	return level
}

func envFiles(dir string) (files []string) {
	for ; ; dir = path.Dir(dir) {
		files = append(files, path.Join(dir, ".gemini/.env"), path.Join(dir, ".env"))
		if dir == path.Dir(dir) {
			return append(files, userFolder()+"/.env", path.Dir(userFolder())+"/.env")
		}
	}
}
