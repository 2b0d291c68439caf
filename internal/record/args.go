package record

import (
	"cmp"
	"strings"

	"countersign/internal/effect"
	"countersign/internal/wordlist"
)

// words returns the arguments of the command that causes e.
func words(e effect.Effect) []string {
	if e.Command == nil || len(e.Command.Args) == 0 {
		return nil
	}
	return e.Command.Args[1:]
}

// options returns each value given to one of names, as in "-h x", "-hx", "--host x" or "--host=x".
func options(args []string, names string) (values []string) {
	for i, arg := range args {
		if arg == "--" {
			break
		}
		name, value, joined := strings.Cut(arg, "=")
		switch {
		case wordlist.Has(names, arg) && i+1 < len(args):
			values = append(values, args[i+1])
		case joined && wordlist.Has(names, name):
			values = append(values, value)
		case len(arg) > 2 && wordlist.Has(names, arg[:2]):
			values = append(values, arg[2:])
		}
	}
	return values
}

// option returns the last of options, which is the one that programs go by.
func option(args []string, names string) string {
	values := options(args, names)
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

// operands returns the arguments that are neither options nor the values of those in valued.
func operands(args []string, valued string) (rest []string) {
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "--":
			return append(rest, args[i+1:]...)
		case wordlist.Has(valued, arg):
			i++
		case !strings.HasPrefix(arg, "-"):
			rest = append(rest, arg)
		}
	}
	return rest
}

// workDir returns the folder that e's command works in.
func workDir(e effect.Effect, fallback string) string {
	if e.Command == nil {
		return fallback
	}
	return cmp.Or(e.Command.Dir, fallback)
}
