package agent

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"syscall"

	"countersign/internal/textfile"
)

// MaxSettings is far above any file of settings that a person keeps.
const MaxSettings = 8 << 20

// UTF8 returns the text of an agent's file of settings. Codex CLI and Gemini CLI read no other encoding.
func UTF8(raw []byte) ([]byte, error) {
	if bytes.IndexByte(raw, 0) >= 0 {
		return nil, errors.New("it is UTF-16, or is not text; save it as UTF-8")
	}
	return textfile.Decode(raw), nil
}

// Absent reports whether an error only says that there is no such file.
func Absent(err error) bool {
	return errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// Quote always quotes, so that Program can find a path in a hook's command again.
func Quote(path string) string { return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'" }

// Program returns the program that a hook's command runs, if wire gives exactly that command for it.
func Program(command string, wire func(program string) string) (program string, ok bool) {
	before, after, _ := strings.Cut(wire("\x00"), "\x00")
	after, _, _ = strings.Cut(after, "\x00")
	quoted, _, _ := strings.Cut(strings.TrimPrefix(command, before), after)
	program = strings.ReplaceAll(quoted, `'\''`, "'")
	return program, strings.HasPrefix(program, "/") && wire(program) == command
}

// NotSelf says what is wrong with the program that a hook runs, or nothing if that is self.
func NotSelf(program, self string) string {
	if _, err := os.Stat(program); err != nil {
		return "the hook runs " + program + ", which is missing, so every call is blocked"
	} else if !SameProgram(program, self) {
		return "the hook runs " + program + ", which is different from this program, or can't be run"
	}
	return ""
}

// Steers reports whether a variable changes how any agent's hook runs, or where it finds its config and state.
func Steers(name string) bool {
	const names = " HOME XDG_CONFIG_HOME XDG_STATE_HOME BASH_ENV LD_PRELOAD LD_AUDIT DYLD_INSERT_LIBRARIES "
	return strings.Contains(names, " "+name+" ") || strings.HasPrefix(name, "COUNTERSIGN_") || strings.HasPrefix(name, "BASH_FUNC_")
}

// CheckEnvFile reports the variables in a .env file that steer a hook, or that more names.
func (w *Wiring) CheckEnvFile(file string, more func(name string) bool) {
	text, _ := textfile.Read(file, MaxSettings) // the agent can't load it either
	for line := range strings.Lines(string(text)) {
		name, _, ok := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "=")
		if name = strings.TrimSpace(name); ok && (Steers(name) || more(name)) {
			w.Add(Broken, "env", file, "the agent loads "+name+" from this file, which changes whether or how the hook runs", "remove that line")
		}
	}
}
