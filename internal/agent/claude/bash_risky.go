package claude

import (
	"slices"
	"strings"

	"countersign/internal/wordlist"
)

const (
	// evaluators are shell built-ins that no wildcard rule admits, and launchers are programs that none does.
	evaluators = "eval source . exec trap alias"
	launchers  = "watch setsid flock ionice strace"
	// findActions and awkOptions are asked about even under an allow rule for their program.
	findActions = "-exec -execdir -ok -okdir -delete -fprint -fprint0 -fprintf -fls -files0-from"
	awkOptions  = "-f -e -E -i -l --file --source --exec --include --load"
	awks        = "awk gawk mawk nawk"
)

// riskyForm says what in a command keeps a wildcard rule from admitting it, if anything does.
func riskyForm(words []shellWord) string {
	program, args := words[0].value, words[1:]
	has := func(test func(w shellWord) bool) bool { return slices.ContainsFunc(args, test) }
	switch {
	case wordlist.Has(evaluators, program), wordlist.Has(launchers, program),
		program == "xargs" && len(args) > 0 && wordlist.Has(evaluators+" "+launchers+" [", args[0].value),
		program == "env" && len(args) > 0 && isShortOption(args[0].value, letters) && strings.Trim(args[0].value, "-iu0v") != "",
		program == "env" && has(func(w shellWord) bool { return strings.HasPrefix(w.value, "-S") }):
		return "what " + program + " runs"
	case program == "find":
		for i := 0; i < len(args); i++ {
			if args[i].glob || args[i].computed() || wordlist.Has(findActions, args[i].value) {
				return "find with " + args[i].value
			}
			if wordlist.Has("-name -iname -path -ipath -regex -printf -newer", args[i].value) && i+1 < len(args) && !args[i+1].glob {
				i++
			}
		}
	case wordlist.Has(awks, program) && has(riskyAwk):
		return "this awk program"
	case program == "jq" && has(func(w shellWord) bool {
		return wordlist.Has("-f -L --from-file --rawfile --slurpfile --library-path", w.value) || strings.Contains(w.value, "system(")
	}):
		return "this jq program"
	case wordlist.Has("test [ printf", program) && has(func(w shellWord) bool { return strings.Contains(w.value, "[$") }):
		return "an array subscript"
	case wordlist.Has("test [ printf", program) && has(func(w shellWord) bool { return w.glob && w.written != "]" }):
		return "a pattern that could become an option"
	}
	return ""
}

func riskyAwk(w shellWord) bool {
	option, _, _ := strings.Cut(w.value, "=")
	packed := strings.ReplaceAll(w.value, " ", "")
	for _, sign := range []string{"system(", "@load", "@include", "/inet", `|"`, `"|`, "|getline", "|&"} {
		if strings.Contains(packed, sign) {
			return true
		}
	}
	_, printed, _ := strings.Cut(packed, "print")
	return w.glob || w.computed() || wordlist.Has(awkOptions, option) || strings.Contains(strings.ReplaceAll(printed, "||", ""), "|")
}
