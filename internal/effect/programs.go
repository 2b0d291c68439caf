package effect

import (
	"slices"
	"strings"
)

// refinement returns the code for a program that data can't fully describe, or nil.
// The code reports whether it has dealt with the operands.
func refinement(program string) func(site) bool {
	switch program {
	case "cp", "mv", "ln", "install":
		return refineCopy
	case "sed", "gsed":
		return refineSed
	case "awk", "gawk", "mawk", "nawk":
		return refineAwk
	case "grep", "egrep", "fgrep", "rg":
		return refineGrep
	case "curl", "wget":
		return refineDownload
	case "xargs":
		return refineXargs
	case "fd", "fdfind":
		return refineFd
	case "tar", "gtar", "bsdtar":
		return refineTar
	case "patch", "git apply":
		return refinePatch
	case "tee":
		return refineTee
	case "npm pkg set":
		return refineSetScript
	case "dd":
		return refineDD
	case "rsync":
		return refineRsync
	case "make", "gmake":
		return refineMake
	case "env", "set", "export", "declare", "typeset":
		return refineEnv
	case "chmod":
		return refineChmod
	case "ssh", "scp", "sftp":
		return refineSSH
	case "just":
		return refineJust
	case "concurrently":
		return refineConcurrently
	case "go run", "pipx run":
		return refineFetched
	case "tmux send-keys", "tmux send":
		return refineKeys
	case "kill", "pkill", "killall":
		return refineKill
	case "let":
		return refineLet
	case "eval":
		return func(s site) bool { s.add(Unresolved, "eval", ""); return true }
	case "gh api", "glab api":
		return refineAPI
	}
	switch name, subcommand, _ := strings.Cut(program, " "); name {
	case "git":
		return gitRefinement(subcommand)
	case "docker":
		return refineDocker
	}
	return nil
}

// refineGrep knows that the first operand is a file too when an option gives the pattern,
// and that a recursive search with no file is of the current folder.
func refineGrep(s site) bool {
	operands := s.inv.operands
	if len(operands) > 0 && s.inv.has("-e", "--regexp", "-f", "--file") && exists(s.resolve(operands[0])) {
		s.read(operands[0])
	}
	if len(operands) == 1 && s.cmd.Piped == nil && (s.program == "rg" || s.inv.has("-r", "-R", "--recursive")) {
		s.read(".")
	}
	return false
}

// refineEnv knows that these list the environment when they are given nothing to set or run.
func refineEnv(s site) bool {
	if len(s.inv.operands)+len(s.inv.tail) == 0 && (len(s.inv.options) == 0 || s.inv.has("-p", "-0")) {
		s.apply("secret", string(Environment), nil)
	}
	return false
}

// refineChmod sees that after a mode such as -x, which looks like an option, the first operand is a file.
func refineChmod(s site) bool {
	if len(s.inv.operands) > 0 && slices.ContainsFunc(s.cmd.Args, func(arg string) bool {
		return len(arg) > 1 && arg[0] == '-' && strings.ContainsAny(arg[1:2], "rwxXst") || strings.HasPrefix(arg, "--reference")
	}) {
		s.write(s.inv.operands[0], Touch)
	}
	return false
}

// refineKill keeps the agent from killing a waiting hook, which the agent would take for a pass.
func refineKill(s site) bool {
	if args := s.cmd.Args; s.namesGate() {
		s.add(ChangeGate, "its processes", "")
	} else if s.program == "kill" && len(args) > 2 && args[len(args)-1] == "-1" {
		s.add(Change, "every process", "")
	}
	return false
}

func (s site) namesGate() bool {
	return slices.ContainsFunc(s.inv.operands, func(o string) bool { return strings.Contains(strings.ToLower(o), "countersi") })
}

// refineFetched judges a program that is fetched and run as it would be if it were installed.
func refineFetched(s site) bool {
	if operands := s.inv.operands; len(operands) > 0 && !strings.HasPrefix(operands[0], ".") {
		if program, names := builtin().find(operands[0]); names != nil {
			s.run(append([]string{program}, operands[1:]...))
		}
	}
	return false
}
