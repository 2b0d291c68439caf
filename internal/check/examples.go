package check

import (
	"iter"
	"slices"
	"strings"

	"countersign/internal/effect"
	"countersign/internal/glob"
	"countersign/internal/shell"
)

// Plain returns the call of a family that adds nothing to its rule.
func Plain(call effect.Call) effect.Call {
	call.Command = strings.TrimSpace(strings.ReplaceAll(call.Command, shell.Rest, ""))
	call.URL, call.Tool, call.Path = strings.ReplaceAll(call.URL, shell.Rest, "probe"), strings.ReplaceAll(call.Tool, shell.Rest, "probe"), glob.Instances(call.Path)[0]
	return call
}

// fitted yields an example spelled so as to fit a family, and whether the rule has added nothing to it.
func fitted(family effect.Call, example effect.Example, text string, fill *strings.Replacer) iter.Seq2[[]effect.Call, bool] {
	return func(yield func([]effect.Call, bool) bool) {
		if family.Action == effect.MCP {
			family.Tool, family.Args = example.Fill, []byte(fill.Replace(text))
			yield([]effect.Call{family}, true)
			return
		}
		pattern, plain := family.Command, example.Plain
		if last := strings.Count(pattern, shell.Rest) - 1; last > 0 && example.Fill == "" && strings.HasSuffix(pattern, shell.Rest) {
			pattern, plain = strings.Replace(pattern, shell.Rest, "x", last), false // arguments go best at the end
		}
		head, tail, _ := strings.Cut(pattern, shell.Rest)
		head, tail = strings.TrimSpace(head+example.Fill), strings.TrimRight(strings.ReplaceAll(tail, shell.Rest, ""), " ")
		// A shell or an interpreter hands such a word on to the code that it is given.
		said := head
		if !slices.Contains([]string{"sh", "bash", "python3"}, head) {
			said += tail
		}
		if strings.Contains(head, "*") && !strings.Contains(family.Command, "*") && strings.Contains(text, "{}") ||
			slices.ContainsFunc(strings.Fields(said), func(w string) bool { return w == "--version" || w == "--help" || w == "-h" || w == "-version" }) {
			return // it is no real subcommand, or the program will only print that
		}
		for _, quote := range []string{`'`, `"`} {
			if strings.Contains(head, quote) && !shell.Parses(head) && shell.Parses(head+quote) {
				text = inOpenQuote(text, quote, !strings.HasSuffix(head, quote))
			}
		}
		if !strings.HasPrefix(tail, " ") && tail != "" {
			tail = " x" + tail // or it would be part of the example's last word
		}
		tails := []string{tail}
		if tail != "" && strings.Contains(head+text, strings.TrimSpace(tail)) {
			tails = []string{"", tail} // the example may fit as it is
		}
		for _, tail := range tails {
			var calls []effect.Call
			for line := range strings.SplitSeq(text, "\n") {
				call := family
				if before, after, ok := strings.Cut(line, "{}"); ok {
					call.Command = fill.Replace(before) + head + fill.Replace(unsaid(head, after)) + tail
				} else {
					call.Command = fill.Replace(line)
				}
				calls = append(calls, call)
			}
			if !yield(calls, plain && tail == "") {
				return
			}
		}
	}
}

// unsaid returns the arguments of an example, less those that a rule such as node -e * ends with.
func unsaid(head, args string) string {
	for end := len(args) - 1; end > 0; end-- {
		if args[end] == ' ' && strings.HasSuffix(head, args[:end]) {
			return args[end:]
		}
	}
	return args
}

// inOpenQuote rewrites an example such as {} -c 'CODE' for a rule that has opened the quote,
// and may have begun the code.
func inOpenQuote(text, quote string, begun bool) string {
	if quote == `"` {
		text = strings.NewReplacer(`"`, `'`, `'`, `"`).Replace(text)
	}
	_, code, _ := strings.Cut(text, quote)
	if begun {
		return "{} ; " + code
	}
	return "{} " + code
}
