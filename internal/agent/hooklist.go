package agent

import (
	"encoding/json"
	"slices"
	"strconv"

	"countersign/internal/jsonedit"
)

// HookList is the list of an event's hooks, in settings of the form
// {"hooks": {EVENT: [{"matcher": "*", "hooks": [{"command": ...}]}]}}.
type HookList struct {
	Event   string
	Command func(program string) string // the gate's
}

// WiredHook is a hook with exactly the gate's command line, whatever program that names.
type WiredHook struct {
	Program        string
	Group, Handler Object

	path []string // what to remove, to take it out
}

// Wired returns the gate's hooks in settings.
func (l HookList) Wired(settings Object) (found []WiredHook) {
	for i, group := range Get[[]Object](settings.Object("hooks"), l.Event) {
		handlers := Get[[]Object](group, "hooks")
		for j, handler := range handlers {
			program, ok := Program(handler.Text("command"), l.Command)
			if !ok {
				continue
			}
			path := []string{"hooks", l.Event, strconv.Itoa(i)}
			if len(handlers) > 1 {
				path = append(path, "hooks", strconv.Itoa(j))
			}
			found = append(found, WiredHook{program, group, handler, path})
		}
	}
	return found
}

// Drop takes the gate's hooks out of f. Before is what Set returned.
func (l HookList) Drop(f *jsonedit.File, before jsonedit.Vacancy) {
	var settings Object
	_ = json.Unmarshal(f.Plain(), &settings) // f was parsed as an object
	for _, h := range slices.Backward(l.Wired(settings)) {
		f.Remove(before, h.path...)
	}
}

// Set makes handler the gate's only hook in f, for all tools.
func (l HookList) Set(f *jsonedit.File, handler any, before jsonedit.Vacancy) jsonedit.Vacancy {
	l.Drop(f, before)
	before = f.Vacancy("hooks", l.Event)
	f.Append(struct {
		Matcher string `json:"matcher"`
		Hooks   []any  `json:"hooks"`
	}{"*", []any{handler}}, "hooks", l.Event)
	return before
}
