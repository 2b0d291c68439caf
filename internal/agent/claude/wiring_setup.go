package claude

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"countersign/internal/agent"
	"countersign/internal/jsonedit"
)

// Name implements agent.Setup.
func (Agent) Name() string { return "Claude Code" }

// Found implements agent.Setup.
func (u Agent) Found() bool { return agent.Installed(u.userFolder(), u.ID()) }

// Files implements agent.Setup.
func (u Agent) Files(self string) []agent.File {
	return []agent.File{{
		Path: fullPath(under(cmp.Or(u.ConfigDir, u.Home), ".claude.json")),
		What: "the MCP server that shows held calls inside the agent", Detail: self + " dialog",
		Add: func(text []byte, v jsonedit.Vacancy) ([]byte, jsonedit.Vacancy, error) {
			return addDialog(text, v, self)
		},
		Remove: removeDialog,
	}, {
		Path: fullPath(under(cmp.Or(u.ConfigDir, under(u.Home, ".claude")), "settings.json")),
		What: "the PreToolUse hook for all tools", Detail: GateHook(self).Command,
		Add:    func(text []byte, v jsonedit.Vacancy) ([]byte, jsonedit.Vacancy, error) { return addHook(text, v, self) },
		Remove: removeHooks,
	}}
}

// Inspect implements agent.Setup.
func (u Agent) Inspect(self, dir string) (agent.Wiring, error) {
	s, err := Scan(dir, u.Options)
	if err != nil {
		return agent.Wiring{}, err
	}
	w, _ := s.wiring(self)
	return w, nil
}

// Probe implements agent.Setup.
func (Agent) Probe(dir, command string) (input []byte, env []string) {
	return agent.ShellPayload(preToolUse, "Bash", dir, command), []string{"CLAUDE_PROJECT_DIR=" + dir}
}

// editable reads text both as the agent does and for editing. It refuses what check finds fault with.
func editable(text []byte, check func(node) error) (node, *jsonedit.File, error) {
	root, err := parseJSON("", trimMark(text))
	if err == nil && check != nil {
		err = check(root)
	}
	if bad, ok := errors.AsType[*flaw](err); ok {
		err = fmt.Errorf("line %d: %w; mend that line", bad.line, err)
	}
	if err != nil {
		return root, nil, err
	}
	f, err := jsonedit.Parse(text)
	return root, f, err
}

// holds refuses a value of another kind at keys, which an edit would overwrite or leave without effect.
func holds(root node, kind byte, keys ...string) error {
	if at := root.get(keys...); at.present() && at.kind() != kind {
		return &flaw{at.line(), fmt.Sprintf("the value of %q must start with %c", keys[len(keys)-1], kind)}
	}
	return nil
}

func addHook(text []byte, before jsonedit.Vacancy, self string) ([]byte, jsonedit.Vacancy, error) {
	root, f, err := editable(text, func(root node) error {
		return cmp.Or(checkSettings(root), holds(root, '{', "hooks"), holds(root, '[', "hooks", preToolUse))
	})
	if err != nil {
		return nil, before, err
	}
	wired := wiredHooks(root)
	if len(wired) == 1 && wired[0].program == self && len(wired[0].faults(self)) == 0 {
		return text, before, nil
	}
	before = hookList().Set(f, GateHook(self), before)
	return f.Bytes(), before, nil
}

func removeHooks(text []byte, before jsonedit.Vacancy) ([]byte, error) {
	if !bytes.Contains(text, []byte("countersign")) {
		return text, nil
	}
	_, f, err := editable(text, nil)
	if err != nil {
		return nil, err
	}
	hookList().Drop(f, before)
	return f.Bytes(), nil
}

// runsDialog reports whether a server's entry is one that init wrote, wherever the program was then.
func runsDialog(entry node) bool { return slices.Equal(entry.get("args").texts(), []string{"dialog"}) }

func addDialog(text []byte, before jsonedit.Vacancy, self string) ([]byte, jsonedit.Vacancy, error) {
	root, f, err := editable(text, func(root node) error { return holds(root, '{', "mcpServers") })
	if err != nil {
		return nil, before, err
	}
	switch entry := root.get("mcpServers", DialogServer); {
	case !entry.present():
		before = f.Vacancy("mcpServers")
	case !runsDialog(entry):
		return nil, before, fmt.Errorf("line %d: another MCP server is called %s; rename it", entry.line(), DialogServer)
	case entry.get("command").text() == self && isDialog(entry, self):
		return text, before, nil
	}
	f.Set(GateDialog(self), "mcpServers", DialogServer)
	return f.Bytes(), before, nil
}

func removeDialog(text []byte, before jsonedit.Vacancy) ([]byte, error) {
	if !bytes.Contains(text, []byte(DialogServer)) {
		return text, nil
	}
	root, f, err := editable(text, nil)
	if err != nil || !runsDialog(root.get("mcpServers", DialogServer)) {
		return text, err
	}
	f.Remove(before, "mcpServers", DialogServer)
	return f.Bytes(), nil
}
