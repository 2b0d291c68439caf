package record

import (
	"path/filepath"
	"slices"
	"strings"

	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// gitValues are git's own options that take a value.
const gitValues = "-C -c --git-dir --work-tree --namespace"

// gitCall is one git command of the call.
type gitCall struct {
	dir, verb string
	flags     string // each option, with spaces between them, and short ones apart
	operands  []string
}

func (g gitCall) has(names string) bool {
	return slices.ContainsFunc(strings.Fields(g.flags), func(flag string) bool { return wordlist.Has(names, flag) })
}

// parseGit reads the arguments of git add, rm, mv, reset or commit.
func parseGit(cmd *shell.Command) (g gitCall, ok bool) {
	if cmd == nil || len(cmd.Args) == 0 || filepath.Base(cmd.Args[0]) != "git" {
		return g, false
	}
	args := cmd.Args[1:]
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		args = args[min(len(args), 1+rank(wordlist.Has(gitValues, args[0]))):]
	}
	if len(args) == 0 {
		return g, false
	}
	g = gitCall{dir: resolve(cmd.Dir), verb: args[0]}
	for i := 1; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "--":
			g.flags, g.operands = g.flags+" --", append(g.operands, args[i+1:]...)
			return g, true
		case strings.HasPrefix(arg, "--"):
			name, _, _ := strings.Cut(arg, "=")
			g.flags += " " + name
			i += rank(wordlist.Has("--message --file --author --date --reuse-message --reedit-message --fixup --squash --template --cleanup --trailer --pathspec-from-file --chmod", arg))
		case strings.HasPrefix(arg, "-"):
			for j := 1; j < len(arg); j++ {
				g.flags += " -" + arg[j:j+1]
				if g.verb == "commit" && wordlist.Has("m F C c t S u", arg[j:j+1]) { // the rest is its value
					i += rank(j == len(arg)-1 && arg[j] != 'S' && arg[j] != 'u')
					break
				}
			}
		default:
			g.operands = append(g.operands, arg)
		}
	}
	return g, true
}

// readsOnly are the git commands that change neither the index, the working tree nor the current branch.
const readsOnly = "status diff log show branch rev-parse config remote ls-files tag push fetch"

// switches returns the branch that the command changes to, and whether it creates it.
func (g gitCall) switches() (branch string, creates bool) {
	creates = g.has("-b -B -c -C --create")
	if !wordlist.Has("checkout switch", g.verb) || len(g.operands) == 0 {
		return "", false
	}
	namesFiles := g.has("--") || g.verb == "checkout" && exists(absolute(g.dir, g.operands[0]))
	if namesFiles && !creates {
		return "", false
	}
	return g.operands[0], creates
}
