package check

import (
	"errors"
	"iter"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"countersign/internal/effect"
	"countersign/internal/glob"
	"countersign/internal/policy"
	"countersign/internal/shell"
)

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
			if !strings.Contains(text, "{text}") || strings.Contains(text, "{new}") && !s.isNew(file) {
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

// isNew reports whether file is one that an example's {new} may stand for.
func (s *search) isNew(file string) bool {
	return !exists(file) && !strings.Contains(file, "/.git/") && s.Boundary.Inside(file)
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
