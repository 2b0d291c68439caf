package effect

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"

	"countersign/internal/git"
	"countersign/internal/glob"
	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// tempName stands for whatever name mktemp makes up.
const tempName = "/tmp/tmp.XXXXXXXXXX"

// prints returns what a program prints, for the few whose output commands are built from, or else Any.
func (s site) prints() string {
	args, operands := s.cmd.Args[1:], s.inv.operands
	one := len(operands) == 1 && shell.Known(operands[0])
	switch program := s.program; {
	case program == "echo":
		for len(args) > 0 && wordlist.Has("-n -e -E -ne", args[0]) {
			args = args[1:]
		}
		if text := strings.Join(args, " "); !s.inv.has("-e") {
			return text + "\n"
		}
		return format("%b\n", []string{strings.Join(args, " ")})
	case program == "printf" && len(args) > 0:
		return format(args[0], args[1:])
	case program == "cat" && len(args) == 0 && s.cmd.Input != "":
		return s.cmd.Input
	case program == "pwd":
		return s.dir
	case program == "dirname" && one:
		return path.Dir(operands[0])
	case program == "basename" && one:
		return path.Base(operands[0])
	case wordlist.Has("realpath readlink", program) && one:
		return s.resolve(operands[0])
	case (program == "which" || program == "command -v") && one:
		return operands[0]
	case program == "mktemp" && s.inTempFolder():
		return tempName
	case wordlist.Has("date seq nproc id uname whoami", program) && !strings.Contains(strings.Join(args, ""), "/"):
		return "0" // some word that is neither a path nor an option
	case program == "wc" && len(operands) == 0 && !s.Live:
		return "0"
	case program == "git rev-parse" && s.inv.has("--show-toplevel") && shell.Known(s.dir):
		return git.Root(s.dir)
	case program == "git branch" && s.inv.has("--show-current"), program == "git rev-parse" && s.inv.has("--abbrev-ref") && one && operands[0] == "HEAD":
		return "HEAD"
	case program == "git ls-files", program == "git diff" && s.inv.has("--name-only"), s.listsMatches():
		if s.Live {
			return "./" + shell.Any + "\n" // some files in this folder
		}
	case wordlist.Has("pgrep pidof", program) && s.namesGate():
		return "countersign"
	case s.Live && s.picksNames():
		return s.cmd.Input // some of those files
	case program == "ls" && len(operands) > 0 && !slices.ContainsFunc(operands, func(o string) bool { return !strings.Contains(o, "*") }):
		return strings.Join(operands, "\n") + "\n"
	case wordlist.Has("true : cd mkdir set", program), s.setsUpShell():
		return ""
	}
	return shell.Any
}

// inTempFolder reports whether mktemp makes its file in the system's folder for those.
func (s site) inTempFolder() bool {
	elsewhere := slices.ContainsFunc(s.inv.operands, func(template string) bool { return !strings.HasPrefix(template, "/tmp/") })
	return !s.inv.has("-p") && (s.inv.has("-t") || !elsewhere)
}

// picksNames reports whether the command passes on some lines of an input that stands for many files.
func (s site) picksNames() bool {
	picks := wordlist.Has("sort uniq head tail", s.program) && len(s.inv.operands) == 0 && !s.inv.has("-c")
	return picks && (!shell.Known(s.cmd.Input) || strings.Contains(s.cmd.Input, "*"))
}

// listsMatches reports whether the command prints the names of files in or below the current folder.
func (s site) listsMatches() bool {
	searches := wordlist.Has("grep rg", s.program) || s.program == "git grep"
	return searches && s.inv.has("-l", "--files-with-matches") && len(s.inv.operands) > 0 &&
		!slices.ContainsFunc(s.inv.operands[1:], func(name string) bool { return !glob.Under(s.dir, shell.Join(s.dir, name)) })
}

// setsUpShell reports whether the command is one that people hand to eval, to set a tool's variables.
func (s site) setsUpShell() bool {
	words := append(slices.Clip(s.cmd.Args), "")
	return s.inv.program == "ssh-agent" || wordlist.Has("pyenv rbenv nodenv fnm mise brew conda direnv opam minikube", s.inv.program) &&
		(wordlist.Has("init env activate shellenv hook export docker-env", words[1]) || strings.HasPrefix(words[1], "shell."))
}

func format(template string, args []string) string {
	// A width such as %999999s would make far more than is there.
	digits := 0
	for _, c := range template {
		if digits++; c < '0' || c > '9' {
			digits = 0
		}
		if digits > 3 && strings.Contains(template, "%") {
			return shell.Any
		}
	}
	var out strings.Builder
	for strings.Count(template, "%") <= maxFollowed {
		text, used, err := expand.Format(nil, template, args)
		if err != nil || out.Len() > shell.MaxText {
			return shell.Any
		}
		out.WriteString(text)
		if args = args[used:]; used == 0 || len(args) == 0 {
			return out.String()
		}
	}
	return shell.Any
}
