package check

import (
	"iter"
	"slices"
	"strings"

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

// runsAsCode reports whether the labeller finds command inside code that one of calls runs.
func (s *search) runsAsCode(calls []effect.Call, command string) bool {
	return slices.ContainsFunc(calls, func(call effect.Call) bool {
		return slices.ContainsFunc(s.label(call).Effects, func(e effect.Effect) bool { return e.Kind == effect.RunCode && strings.Contains(e.Target, command) })
	})
}
