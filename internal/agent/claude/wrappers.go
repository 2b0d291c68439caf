package claude

import (
	"strings"

	"countersign/internal/wordlist"
)

// An allow rule sees through the plain wrappers. A deny or ask rule sees through the others too, and
// behind a text wrapper it also sees the command's quotes.
const (
	plainWrappers = "timeout time nice nohup stdbuf command builtin noglob"
	textWrappers  = "exec xargs watch setsid flock ionice chrt taskset strace ltrace unshare nsenter script"
	otherWrappers = "nocorrect env sudo doas pkexec " + textWrappers
)

// maxWrappers is how many are taken off one command.
const maxWrappers = 16

// harmlessVariables may be set in front of an allowed command.
const harmlessVariables = "NODE_ENV CI LANGUAGE LC_TIME CHARSET TZ TERM COLORTERM NO_COLOR FORCE_COLOR CLICOLOR " +
	"CLICOLOR_FORCE GOOS GOARCH CGO_ENABLED GO111MODULE GOEXPERIMENT RUST_LOG RUST_BACKTRACE PYTHONUNBUFFERED " +
	"PYTHONDONTWRITEBYTECODE PYTEST_DEBUG PYTEST_DISABLE_PLUGIN_AUTOLOAD ANTHROPIC_API_KEY LS_COLORS LSCOLORS " +
	"GREP_COLOR GREP_COLORS GCC_COLORS TIME_STYLE BLOCK_SIZE BLOCKSIZE GIT_TERMINAL_PROMPT DEBIAN_FRONTEND"

const (
	digits    = "0123456789"
	letters   = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	wordChars = letters + digits + "_./:-"
)

func harmlessAssignment(written string) bool {
	name, value, _ := strings.Cut(written, "=")
	switch {
	case value == "" || strings.Trim(value, wordChars) != "":
		return false
	case wordlist.Has("LANG LC_ALL LC_CTYPE", name):
		return wordlist.Has("C POSIX", value) || strings.HasSuffix(strings.ReplaceAll(strings.ToLower(value), "-", ""), ".utf8")
	case wordlist.Has("COLUMNS LINES", name):
		return isNumber(value)
	}
	return wordlist.Has(harmlessVariables, name)
}

func isNumber(text string) bool { return text != "" && strings.Trim(text, digits) == "" }

// wrapperSyntax returns a wrapper's options that take a value, and how many operands precede its command.
func wrapperSyntax(name string) (valued string, operands int) {
	switch name {
	case "timeout":
		return "-k -s --kill-after --signal", 1
	case "nice":
		return "-n --adjustment", 0
	case "exec":
		return "-a", 0
	case "env":
		return "-u -C --unset --chdir", 0
	case "sudo", "doas", "pkexec":
		return "-u -g -h -p -C -D -R -T -U -r -t --user --group", 0
	case "xargs":
		return "-n -I -L -P -d -a -E -s", 0
	case "watch":
		return "-n --interval", 0
	case "flock":
		return "-w -E --timeout", 1
	case "ionice":
		return "-c -n", 0
	case "chrt", "taskset":
		return "", 1
	case "strace", "ltrace":
		return "-e -o -p -s", 0
	case "nsenter":
		return "-t --target", 0
	}
	return "", 0
}

// unwrap returns the command that a wrapper runs, or nil if there is none.
func unwrap(name string, args []shellWord) []shellWord {
	valued, operands := wrapperSyntax(name)
	for len(args) > 0 {
		arg := args[0].value
		switch {
		case name == "command" && (arg == "-v" || arg == "-V"):
			return nil
		case wordlist.Has(valued, arg) && len(args) > 1:
			args = args[1:]
		case strings.HasPrefix(arg, "-"):
		case operands > 0:
			if name == "timeout" && !isNumber(strings.ReplaceAll(strings.TrimRight(arg, "smhd"), ".", "")) {
				return nil
			}
			operands--
		default:
			return args
		}
		args = args[1:]
	}
	return nil
}

// unwrapped returns the words that remain once the wrappers in list are taken off.
func unwrapped(words []shellWord, list string) []shellWord {
	for wordlist.Has(list, words[0].value) {
		wrapper := baseName(words[0].value)
		inner := unwrap(wrapper, words[1:])
		for wrapper == "env" && len(inner) > 0 && strings.Contains(inner[0].value, "=") {
			inner = inner[1:]
		}
		if len(inner) == 0 {
			break
		}
		words = inner
	}
	return words
}

// spellings returns the texts that an allow rule is tried on.
func (c simpleCommand) spellings() []string {
	var texts []string
	for i, assignment := range c.env {
		texts = append(texts, strings.Join(c.env[i:], " ")+" "+c.text)
		if !harmlessAssignment(assignment) {
			return texts
		}
	}
	texts = append(texts, c.text)
	words := unwrapped(c.words, plainWrappers)
	if first := words[0]; len(words) < len(c.words) || first.written != first.value && !strings.Contains(first.value, " ") {
		texts = append(texts, joinWritten(words), strings.TrimSpace(first.value+" "+joinWritten(words[1:])))
	}
	return texts
}
