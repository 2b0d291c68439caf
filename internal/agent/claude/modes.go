package claude

import (
	"fmt"
	"slices"
	"strings"

	"countersign/internal/wordlist"
)

const (
	modeDefault     = "default"
	modeAcceptEdits = "acceptEdits"
	modePlan        = "plan"
	modeAuto        = "auto"
	modeDontAsk     = "dontAsk"
	modeBypass      = "bypassPermissions"
)

// Modes are the agent's permission modes.
var Modes = []string{modeDefault, modeAcceptEdits, modePlan, modeAuto, modeDontAsk, modeBypass}

// CheckMode returns an error unless mode is one of Modes, or "manual", the agent's other name for "default".
func CheckMode(mode string) error {
	if mode == "manual" || slices.Contains(Modes, mode) {
		return nil
	}
	return fmt.Errorf("%q is not a permission mode; use one of %s", mode, strings.Join(Modes, ", "))
}

// Modes returns the modes that a session may start in: the one that the settings select or, if they
// select none, default and then auto, unless that is disabled.
func (s *Settings) Modes() []string {
	for _, l := range slices.Backward(s.layers) {
		mode := l.get("permissions", "defaultMode").text()
		if (mode == modeAuto || mode == modeBypass) && (l.scope == projectScope || l.scope == localScope) {
			continue // a repository can't choose these
		}
		if mode != "" {
			return []string{s.inForce(mode)}
		}
	}
	if s.autoDisabled() {
		return []string{modeDefault}
	}
	return []string{modeDefault, modeAuto}
}

// inForce returns the mode that the agent runs in when it is asked for mode, which may be empty.
func (s *Settings) inForce(mode string) string {
	switch {
	case mode == "":
		return s.Modes()[0]
	case mode == "manual",
		mode == modeAuto && s.autoDisabled(),
		mode == modeBypass && s.setting(userScope, "permissions", "disableBypassPermissionsMode").present():
		return modeDefault
	}
	return mode
}

func (s *Settings) autoDisabled() bool {
	return s.setting(userScope, "disableAutoMode").present() || s.setting(userScope, "permissions", "disableAutoMode").present()
}

// screened reports whether a classifier answers in the user's place in a mode.
func (s *Settings) screened(mode string) bool {
	if mode != modePlan || s.autoDisabled() {
		return mode == modeAuto
	}
	return !slices.ContainsFunc(s.layers, func(l layer) bool {
		return l.scope != projectScope && l.get("useAutoModeDuringPlan").isFalse()
	})
}

// Auto mode sets aside the allow rules that would run any code through one of these.
const (
	interpreters = "python node deno tsx ruby perl php lua npx bunx bun bash sh zsh fish dash ksh ssh eval exec env " +
		"xargs sudo doas su pwsh powershell cmd osascript " + plainWrappers
	scriptRunners = "npm_run yarn_run pnpm_run bun_run npm_exec pnpm_exec pnpm_dlx yarn_dlx"
)

// tooBroadForAuto reports whether auto mode hands the calls of an allow rule to its classifier.
func (r *rule) tooBroadForAuto() bool {
	if r.tool != "Bash" || r.content == "" {
		return wordlist.Has("Bash PowerShell Agent Monitor", r.tool)
	}
	head := r.pattern.parts[0]
	words := strings.Fields(strings.ToLower(head))
	if len(words) == 0 || r.pattern.open() && len(words) == 1 && strings.Count(head, `"`) == 1 {
		return true // it leaves the program's name open
	}
	open := r.pattern.open()
	const spaced = " " + interpreters
	if open && len(words) == 1 && !strings.HasSuffix(head, " ") && strings.Contains(spaced, " "+words[0]) {
		return true // such as py*
	}
	program := strings.TrimRight(baseName(words[0]), "0123456789.")
	switch {
	case program == "cmd" && len(words) > 1 && words[1] == "/c":
		return true
	case len(words) > 1 && wordlist.Has(scriptRunners, program+"_"+words[1]):
		words = words[2:]
	case wordlist.Has(interpreters, program):
		words = words[1:]
	default:
		return false
	}
	if program == "python" && len(words) == 2 && words[0] == "-m" && strings.Contains(words[1], ".") {
		return false // a module of the project's own
	}
	// A wildcard in the script's name is as broad, unless it is kept to a folder.
	anyScript := len(words) == 1 && !strings.HasSuffix(head, " ") && !strings.Contains(words[0], "/")
	return len(words) == 0 || open && (words[0][0] == '-' || anyScript)
}
