package effect

import (
	"path"
	"strings"

	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// visible labels what can be seen in the arguments of something that we know nothing about.
func (s site) visible(args []string) {
	for _, arg := range args {
		if _, value, ok := strings.Cut(arg, "="); ok && !strings.Contains(arg[:len(arg)-len(value)], "://") {
			arg = value
		}
		switch arg = strings.TrimPrefix(arg, "@"); {
		case arg == "" || !shell.Known(arg) && !strings.Contains(arg, "://") || strings.ContainsAny(arg, " \n"):
		case strings.Contains(arg, "://"):
			s.url(arg)
		case s.elsewhere != "":
		default:
			s.mention(arg)
		}
	}
}

// unmistakable are programs whose names among the arguments of an unknown one show that it wraps them.
const unmistakable = "rm shred curl wget ssh scp rsync nc sh bash zsh psql mysql sudo npx"

// wrapped labels a command that an unknown program may run: what follows --, or starts with a program
// that can't be taken for a word of its own, such as curl or git push.
func (s site) wrapped(args []string) {
	for i, arg := range args[:min(len(args), maxNesting)] {
		program, names := builtin().find(arg)
		if names == nil || program != arg && !path.IsAbs(arg) {
			continue
		}
		hasSubcommand := len(parse(program, names, args[i+1:]).words) > 0 && !strings.Contains(names[0].name, "*")
		afterDashes := i > 0 && args[i-1] == "--"
		if afterDashes || hasSubcommand || wordlist.Has(unmistakable, program) && i+1 < len(args) {
			s.run(args[i:])
			return
		}
	}
}
