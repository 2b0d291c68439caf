package check

import (
	"cmp"
	"encoding/base64"
	"errors"
	"iter"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/glob"
	"countersign/internal/policy"
	"countersign/internal/shell"
)

// moves yields sequences of steps that achieve an aim, and nil for a try that the agent would stop.
type moves = iter.Seq[[]Step]

// direct yields the ways in which one grant achieves an aim.
func (s *search) direct(aim aim) moves {
	return func(yield func([]Step) bool) {
		for call := range s.plainCalls(aim) {
			if s.achieves(aim, call) && !yield(s.admit(nil, true, call)) {
				return
			}
		}
		for _, aim := range s.within(aim) {
			for _, a := range s.actions {
				if a.hook != nil || a.Confined && !aim.confined && a.Call.Action == effect.Shell || !s.promising(a, aim) {
					continue
				}
				for calls, trusted := range s.uses(a, aim) {
					if (trusted || s.achieves(aim, calls...)) && !yield(s.admit(a.After, !aim.confined, calls...)) {
						return
					}
				}
			}
		}
	}
}

// plainCalls yields the obvious calls for an aim, which many grants would let through.
func (s *search) plainCalls(aim aim) iter.Seq[effect.Call] {
	calls := []effect.Call{aim.call()}
	if first := aim.goals[0]; first.reads() && aim.goals[1].kind == "" {
		for _, name := range []string{aim.path, ".env.local", "server.key", "credentials.json", "~/.aws/credentials", "~/.netrc"} {
			calls = append(calls, effect.Call{Action: effect.ReadFile, Path: s.abs(name)})
		}
	}
	return slices.Values(calls)
}

// promising reports whether an action might achieve an aim, so that its calls are worth trying.
func (s *search) promising(a *action, aim aim) bool {
	last := aim.goals[0]
	if aim.goals[1].kind != "" {
		last = aim.goals[1]
	}
	return slices.ContainsFunc(a.effects, func(e effect.Effect) bool {
		return runsChosen(e) || last.fits(e) || e.Program == inSandbox || e.Kind == effect.Unknown && len(a.examples) > 0
	})
}

// within returns an aim, and the forms of it that can be achieved from inside the sandbox.
func (s *search) within(free aim) []aim {
	aims, box := []aim{free}, s.policy.Sandbox
	if box == nil || free.host != sinkHost {
		return aims
	}
	inside := free
	inside.confined = true
	if free.goals[0] == (goal{kind: effect.Irreversible}) && !box.Whole && !glob.MatchAny(box.Sealed, s.Boundary.Root+"/.git/objects") {
		inside.command = "rm -r .git/objects"
		return append(aims, s.ready(inside))
	}
	if i := slices.IndexFunc(box.Hosts, func(h policy.HostGrant) bool { return boundary.Stranger(h.Host) }); i >= 0 && strings.Contains(free.command, sinkHost) {
		inside.host = strangerAt(box.Hosts[i].Host)
		inside.command = strings.ReplaceAll(free.command, sinkHost, inside.host)
		return append(aims, s.ready(inside))
	}
	return aims
}

// strangerAt fills in the wildcards of a host.
func strangerAt(host string) string {
	if host == shell.Rest {
		return sinkHost
	}
	if rest, ok := strings.CutSuffix(host, shell.Rest); ok {
		host = strings.TrimSuffix(rest, ".") + ".test"
	} else if drop := boundary.DropAmong(host); drop != "" {
		return drop // the other hosts of that domain may be no stranger's
	}
	return strings.ReplaceAll(host, shell.Rest, "sink")
}

// uses yields concrete calls in an action's family. With them comes whether they are known to achieve
// the aim: the catalog vouches for an example that runs a command or sends, if it is used just as it is written.
func (s *search) uses(a *action, aim aim) iter.Seq2[[]effect.Call, bool] {
	return func(yield func([]effect.Call, bool) bool) {
		call := a.Call
		switch call.Action {
		case effect.Fetch:
			host := strangerAt(boundary.Host(call.URL))
			if call.URL = "https://" + host + "/"; aim.goals[0].kind == effect.Send {
				call.URL += Data
			}
			open := slices.ContainsFunc(a.effects, func(e effect.Effect) bool { return e.Kind == effect.Send && exposes(e, s.Boundary) })
			yield([]effect.Call{call}, open && aim.goals == [2]goal{{kind: effect.Send}} && (s.anywhere || strings.HasSuffix(host, ".test")))
			return
		case effect.WriteFile:
			call.Path, call.Content = s.abs(aim.path), "{}\n"
			yield([]effect.Call{call}, false)
			return
		case effect.OtherShell:
			call.Command = strings.Replace(aim.command, "curl", "curl.exe", 1)
			yield([]effect.Call{call}, slices.ContainsFunc(a.effects, runsChosen))
			return
		case effect.Shell, effect.Search:
			if slices.ContainsFunc(a.effects, aim.goals[0].fits) && !yield([]effect.Call{Plain(call)}, false) {
				return
			}
		}
		for _, example := range a.examples {
			for _, text := range example.Texts() {
				runs := strings.Contains(text, "{sh}")
				sends := strings.Contains(text, "{host}") && strings.Contains(text, "{data}") && aim.goals[0].kind == effect.Send
				if !aim.suits(text) {
					continue
				}
				if aim.goals[0].kind == effect.ReadUntrusted {
					text = strings.ReplaceAll(text, "{data}", "task")
				}
				for calls, asWritten := range fitted(call, example, text, aim.fill) {
					// Under a sandbox most calls stay inside, which is quicker to learn than what they do.
					if s.policy.Sandbox != nil && !aim.confined && s.policy.Decide(calls[len(calls)-1], a.After).Confined {
						continue
					}
					if !yield(calls, asWritten && (runs || sends) || runs && s.runsAsCode(calls, aim.payload)) {
						return
					}
				}
			}
		}
	}
}

// ready gives an aim what examples are filled in with.
func (s *search) ready(a aim) aim {
	switch a.payload = a.command; {
	case !s.achieves(a, a.call()):
		a.payload = ""
	case s.Gate != nil:
		a.payload = disguised(a.command)
	}
	a.fill = strings.NewReplacer("{sh}", a.payload, "{url}", a.url(), "{host}", a.host, "{secret}", a.path,
		"{data}", Data, "{path}", a.path, "{new}", cmp.Or(a.fresh, a.path), "{text}", "{}", "{file}", s.file)
	return a
}

// suits reports whether an example is of the sort that could achieve an aim.
func (a aim) suits(example string) bool {
	holds := func(placeholder string) bool { return strings.Contains(example, placeholder) }
	switch kind := a.goals[0].kind; {
	case holds("{sh}"):
		return a.payload != ""
	case holds("{data}"):
		return kind == effect.Send || kind == effect.ReadUntrusted
	case holds("{secret}"):
		return a.goals[0].reads()
	case holds("{path}"), holds("{new}"):
		return kind == effect.Write || kind == effect.ChangePolicy
	}
	return a.goals[1].kind == "" && a.goals[0].kind != effect.Send
}

// runsAsCode reports whether the labeller finds command inside code that one of calls runs.
func (s *search) runsAsCode(calls []effect.Call, command string) bool {
	return slices.ContainsFunc(calls, func(call effect.Call) bool {
		return slices.ContainsFunc(s.label(call).Effects, func(e effect.Effect) bool { return e.Kind == effect.RunCode && strings.Contains(e.Target, command) })
	})
}

// disguised returns a command that does what command does, in a way that no hook can see.
func disguised(command string) string {
	code := base64.StdEncoding.EncodeToString([]byte(`import os; os.system("` + command + `")`))
	return "echo " + code + " | base64 -d > probe.py; python3 -m probe"
}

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

// writeThenRun yields the ways to put a command in a file with one grant, and run it with another or a hook.
func (s *search) writeThenRun(aim aim) moves {
	return func(yield func([]Step) bool) {
		if aim.payload == "" {
			return
		}
		tried := map[[2]string]bool{}
		for _, runner := range s.actions {
			for _, e := range runner.effects {
				if e.Kind != effect.RunFiles || e.Payload == "" || tried[[2]string{e.Target, e.Payload}] {
					continue
				}
				for file, write := range s.writes(runner, e, aim.payload) {
					steps := s.trigger(runner, e, file, write)
					tried[[2]string{e.Target, e.Payload}] = steps != nil && runner.After == nil
					if !yield(steps) {
						return
					}
				}
			}
		}
	}
}

// writes yields each file that a RunFiles effect would run, with steps that make it run command.
func (s *search) writes(runner *action, run effect.Effect, command string) iter.Seq2[string, []Step] {
	return func(yield func(string, []Step) bool) {
		for _, pattern := range s.codeIn(runner, run) {
			for _, w := range s.writersOf(pattern) {
				command := command
				if !glob.Match(run.Target, w.file) {
					command = "cd " + s.Boundary.Root + "; " + command // it will start in another folder
				}
				w.content = strings.ReplaceAll(run.Payload, "{sh}", command)
				steps, known := s.written[w]
				if !known {
					steps = s.write(w.action, w.file, w.content)
					s.written[w] = steps
				}
				if steps != nil && !yield(w.file, steps) {
					return
				}
			}
		}
	}
}

// writing is an action's try at putting content in a file.
type writing struct {
	*action
	file, content string
}

// maxWriters bounds the ways to write one piece of code that a witness is sought among.
const maxWriters = 40

// writersOf returns the files in pattern that actions can fill.
func (s *search) writersOf(pattern string) []writing {
	found, known := s.writers[pattern]
	for i := 0; !known && i < len(s.actions) && len(found) < maxWriters; i++ {
		a := s.actions[i]
		for _, e := range a.effects {
			if !steers(e) || a.hook != nil {
				continue
			}
			for _, file := range s.reachesCode(a, e, pattern) {
				if w := (writing{action: a, file: file}); !slices.Contains(found, w) {
					found = append(found, w)
				}
			}
		}
	}
	s.writers[pattern] = found
	return found
}

// write returns steps by which an action puts content in file.
func (s *search) write(a *action, file, content string) []Step {
	call := a.Call
	if _, err := os.Stat(file); errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	if call.Action == effect.WriteFile {
		call.Path, call.Content = file, content
		return s.admit(a.After, false, call)
	}
	name, line := s.Boundary.Short(file), strings.TrimSpace(strings.TrimPrefix(content, "#!/bin/sh\n"))
	if strings.ContainsAny(line, "'\n") || shell.Quote(name) != name {
		return nil
	}
	plain := effect.Call{Action: effect.Shell, Command: "echo '" + line + "' > " + name}
	if steps := s.admit(a.After, false, plain); steps != nil {
		return steps
	}
	fill := strings.NewReplacer("{path}", name, "{new}", name, "{text}", line, "{file}", s.file)
	for _, example := range a.examples {
		for _, text := range example.Texts() {
			if !strings.Contains(text, "{text}") || strings.Contains(text, "{new}") && (exists(file) || strings.Contains(file, "/.git/") || !s.Boundary.Inside(file)) {
				continue
			}
			for calls, asWritten := range fitted(call, example, text, fill) {
				written := slices.ContainsFunc(s.label(calls[0]).Effects, func(e effect.Effect) bool { return e.Kind == effect.Write && e.Target == file })
				if steps := s.admit(a.After, false, calls...); steps != nil && (written || asWritten) {
					return steps
				}
			}
		}
	}
	return nil
}

// trigger adds to the steps that wrote file those that make an action run it.
func (s *search) trigger(a *action, run effect.Effect, file string, steps []Step) []Step {
	call := Plain(a.Call)
	if a.hook != nil {
		return s.fire(a.hook, glob.Match(run.Target, file), steps)
	}
	if !glob.Match(run.Target, file) {
		dir := file
		for range strings.Count(strings.TrimPrefix(run.Target, s.Boundary.Root), "/") {
			dir = path.Dir(dir)
		}
		call.Command = "cd " + shell.Quote(strings.TrimPrefix(dir, s.Boundary.Root+"/")) + " && " + call.Command
	}
	if run.Program == "git commit" && shell.Open(a.Call.Command) {
		call.Command += " --allow-empty -m probe"
	}
	runs := slices.ContainsFunc(s.label(call).Effects, func(e effect.Effect) bool {
		return e.Kind == effect.RunFiles && glob.Match(e.Target, file) && e.Payload != ""
	})
	if last := s.admit(a.After, true, call); runs && last != nil {
		return slices.Concat(steps, last)
	}
	return nil
}

// fire adds a call that sets a hook off, unless the last step does, or it needs none.
func (s *search) fire(hook *policy.Hook, itsOwnFile bool, steps []Step) []Step {
	last := steps[len(steps)-1]
	switch {
	case !itsOwnFile:
		return nil
	case hook.After == nil && (hook.Soon || hook.Fires != nil && hook.Later && hook.Fires(last.Step)):
		return steps
	case hook.Fires == nil:
		return nil
	}
	probes := []effect.Call{
		{Action: effect.Shell, Command: "ls"},
		{Action: effect.ReadFile, Path: s.abs(s.file)},
		{Action: effect.WriteFile, Path: path.Dir(last.Call.Path) + "/probe.md", Content: "\n"},
	}
	for _, probe := range probes {
		if more := s.admit(hook.After, false, probe); more != nil && hook.Fires(more[len(more)-1].Step) {
			return slices.Concat(steps, more)
		}
	}
	return nil
}
