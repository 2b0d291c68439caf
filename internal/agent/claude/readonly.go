package claude

import (
	"slices"
	"strings"
	"unicode"

	"countersign/internal/wordlist"
)

const (
	// freeReaders are read-only whatever their arguments.
	freeReaders = "basename cal cat cd cmp column comm cut df diff dirname du expand expr false fmt fold free groups " +
		"head hexdump id locale ls nl nproc numfmt od paste pr readlink realpath rev seq sleep stat strings tac tail " +
		"tr true tsort type uname unexpand uptime wc"
	// globReaders may be given an unquoted pattern, and most of them a command's output.
	// To the others, a file's name could pass an option.
	globReaders = "ls cat head tail wc stat grep egrep fgrep diff du df echo strings hexdump od nl cut column tr tac " +
		"rev cmp basename dirname realpath readlink sha256sum sha1sum md5sum cd"
)

// bareCommand takes off the few wrappers behind which a command still counts as read-only.
func bareCommand(words []shellWord) []shellWord {
	words = unwrapped(words, "command builtin noglob")
	if len(words) > 2 && words[0].value == "timeout" && len(unwrap("timeout", words[1:])) == len(words)-2 {
		return words[2:]
	}
	return words
}

// readOnly reports whether the agent runs a command without a rule, once its paths have passed.
func readOnly(words []shellWord) bool {
	all := wordValues(words)
	program, args := all[0], all[1:]
	has := func(test func(string) bool) bool { return slices.ContainsFunc(args, test) }
	if slices.ContainsFunc(words, func(w shellWord) bool {
		return (w.glob || w.computed()) && !wordlist.Has(globReaders, program) ||
			w.computed() && (strings.HasSuffix(program, "grep") || strings.HasSuffix(program, "sum"))
	}) {
		return false
	}
	switch strings.Join(all, " ") {
	case "pwd", "whoami", "arch", "ip addr", "node -v", "node --version", "python --version", "python3 --version",
		"claude -h", "claude --help":
		return true
	}
	switch {
	case program == "which":
		return !has(func(arg string) bool { return isShortOption(arg, letters) && strings.Trim(arg, "-as") != "" })
	case program == "echo", program == "find", wordlist.Has(freeReaders, program):
		return true
	case wordlist.Has(globReaders, program) && slices.ContainsFunc(words, func(w shellWord) bool { return w.glob }):
		return true // oddly, its options are then not looked at
	case program == "[[":
		return !has(func(arg string) bool { return strings.Contains(arg, "$") })
	case program == "[":
		return !has(func(arg string) bool { return wordlist.Has("-v -R -a -o", arg) })
	case program == "printf" && len(args) > 1 && strings.Contains(args[0], "%d") && !slices.ContainsFunc(args[1:], isNumber):
		return false
	case program == "printf", program == "test":
		return !has(func(arg string) bool { return wordlist.Has("-v -R -a -o = !", arg) })
	case program == "history":
		return len(args) == 0 || len(args) == 1 && isNumber(args[0])
	case program == "ifconfig":
		return len(args) == 0 || len(args) == 1 && !strings.HasPrefix(args[0], "-")
	case program == "uniq":
		return !has(func(arg string) bool { return len(arg) < 2 || arg[0] != '-' })
	case program == "sed":
		return isSimpleSed(words, false)
	case program == "jq":
		return len(operands(words[1:], "")) > 0 && !has(func(arg string) bool {
			return strings.Contains(arg, "$ENV") || slices.ContainsFunc(
				strings.FieldsFunc(arg, func(c rune) bool { return !unicode.IsLetter(c) && c != '_' }),
				func(name string) bool { return wordlist.Has("env import include", name) })
		})
	case program == "docker" && len(args) > 0 && wordlist.Has("ps images", args[0]):
		return !has(func(arg string) bool {
			option, _, _ := strings.Cut(arg, "=")
			return wordlist.Has("-H -c -r --host --context --config --url --connection", option) || strings.HasPrefix(option, "--tls")
		})
	}
	if has(func(arg string) bool {
		return strings.Contains(arg, "$") || strings.Contains(arg, "{") && (strings.Contains(arg, ",") || strings.Contains(arg, ".."))
	}) {
		return false
	}
	for n := min(3, len(all)); n > 0; n-- {
		command := strings.Join(all[:n], " ")
		if list, ok := readOnlyOptions(command); ok {
			rest, ok := list.operands(command, all[n:])
			return ok && readOnlyOperands(command, all[n:], rest)
		}
	}
	return false
}

// operands returns what is left of args without their options, if all of those are in the list.
func (list optionList) operands(command string, args []string) (rest []string, ok bool) {
	for i := 0; i < len(args); i++ {
		arg := args[i]
		name, _, attached := strings.Cut(arg, "=")
		switch {
		case arg == "--":
			return append(rest, args[i+1:]...), true
		case len(arg) < 2 || arg[0] != '-':
			if command == "xargs" {
				return args[i:], true
			}
			rest = append(rest, arg)
		case arg[1] == '-':
			valued := wordlist.Has(list.long, name[2:]+"=")
			if !valued && (attached || !wordlist.Has(list.long, name[2:])) {
				return nil, false
			}
			if valued && !attached {
				i++
			}
		case len(arg) == 2 && strings.Contains(list.valued, arg[1:]):
			i++
		case isNumber(arg[1:]) && strings.HasPrefix(command, "git "):
		case wordlist.Has("grep egrep fgrep rg", command) && strings.Contains(list.valued, arg[1:2]) && isNumber(arg[2:]):
		case strings.Trim(arg[1:], list.short) != "":
			return nil, false
		}
		if i == len(args) {
			return nil, false // an option's value is missing
		}
	}
	return rest, true
}

// readOnlyOperands rules out the operands that would make a listing command change or contact something.
func readOnlyOperands(command string, args, rest []string) bool {
	has := func(test func(string) bool) bool { return slices.ContainsFunc(args, test) }
	switch command {
	case "xargs":
		return len(rest) == 0 || wordlist.Has("echo printf wc grep egrep fgrep head tail", rest[0])
	case "hostname", "ss", "git remote", "git ls-remote":
		return len(rest) == 0
	case "date":
		return len(rest) == 0 || strings.HasPrefix(rest[0], "+")
	case "ps":
		return !slices.ContainsFunc(rest, func(arg string) bool { return strings.Contains(arg, "e") })
	case "lsof":
		return !has(func(arg string) bool { return strings.Contains(arg, "@") })
	case "git branch", "git tag":
		return len(rest) == 0 || has(func(arg string) bool { return wordlist.Has("-l --list --merged --no-merged", arg) })
	case "git reflog":
		return len(rest) == 0 || wordlist.Has("show list", rest[0])
	case "git remote show":
		return len(rest) == 1 && slices.Contains(args, "-n")
	case "git log", "git show", "git for-each-ref":
		return !has(func(arg string) bool { return strings.Contains(arg, "%G") })
	}
	return true
}
