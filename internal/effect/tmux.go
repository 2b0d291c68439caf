package effect

import (
	"slices"
	"strings"

	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// tmuxCommands labels each of the commands in a call that has ; between them, and is false for any other.
func (s site) tmuxCommands(args []string) bool {
	if !slices.ContainsFunc(args[1:], func(arg string) bool { return strings.HasSuffix(arg, ";") }) {
		return false
	}
	command := args[:1:1]
	for i, arg := range args[1:] {
		word := strings.TrimRight(arg, ";")
		if word != "" || arg == "" {
			command = append(command, word)
		}
		if word != arg || i == len(args)-2 {
			s.run(command)
			command = args[:1:1]
		}
	}
	return true
}

// refineKeys labels what is typed into a terminal. That may be the one where a challenge is open, so
// only two things pass: keys that enter nothing, and whole command lines, which are judged as such.
func refineKeys(s site) bool {
	line, plain := "", !s.inv.has("-l", "-H", "-X", "-K", "-F") && len(s.inv.unknown) == 0
	for _, key := range s.inv.operands {
		switch {
		case wordlist.Has("Enter C-m C-j", key):
			plain = plain && s.isCommandLine(line)
			s.shellIfParses(line)
			line = ""
		case line == "" && wordlist.Has("C-c C-d C-z C-l C-u ^C Escape q", key):
		default:
			plain = plain && line == "" && !strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r == 0x7f })
			line += key
		}
	}
	if s.shellIfParses(line); line != "" || !plain || !s.Live && len(s.inv.operands) > 0 {
		s.add(Unresolved, "keys typed into a terminal", "")
	}
	return true
}

// isCommandLine reports whether text is plainly a command, and so no branch, host, path or number.
func (s site) isCommandLine(text string) bool {
	words := strings.Fields(text)
	if len(words) == 0 || !shell.Known(text) || !shell.Parses(text) {
		return false
	}
	if len(words) == 1 {
		return wordlist.Has("clear exit ls pwd make pytest", text)
	}
	_, names := builtin().find(words[0])
	return names != nil || strings.HasPrefix(words[0], "./") || strings.Contains(words[0], "=")
}
