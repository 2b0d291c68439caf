package shell

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// The parts of a shell's state that are kept as variables, under names that no text can assign to.
const (
	folder    = "."
	folders   = ".." // what pushd has saved
	arguments = "@"  // $0, $1 and so on
)

// unnamed is the $0 of a shell that was given none.
const unnamed = Any + "sh"

// variable is each value that a name may have by now. A value is a list, as an array is.
type variable [][]string

func (v variable) add(value []string) variable {
	if slices.ContainsFunc(v, func(known []string) bool { return slices.Equal(known, value) }) {
		return v
	}
	return append(slices.Clip(v), value)
}

// list returns the variable's value, which is unknown if it may have several.
func (v variable) list() []string {
	if len(v) == 1 {
		return v[0]
	}
	return []string{v.blurred()}
}

func (v variable) blurred() string {
	if slices.ContainsFunc(v, func(value []string) bool { return slices.ContainsFunc(value, Open) }) {
		return Rest
	}
	return Any
}

func (v variable) String() string {
	if list := v.list(); len(list) > 0 {
		return list[0]
	}
	return ""
}

func (v variable) equal(other variable) bool { return slices.EqualFunc(v, other, slices.Equal) }

// state is what a subshell can't change for its parent.
type state struct {
	vars map[string]variable
	// funcs holds each body that a function or alias may have. A nil one means that it may have none.
	funcs map[string][]*syntax.Stmt
}

func (s state) set(name string, value ...string) { s.vars[name] = variable{value} }

func (s state) dir() string { return s.vars[folder].String() }

// params returns $0, $1 and so on.
func (s state) params() []string {
	v := s.vars[arguments]
	if len(v) > 1 || len(v[0]) == 1 && !Known(v[0][0]) && v[0][0] != unnamed {
		return []string{unnamed, v.blurred()}
	}
	return v[0]
}

func (s state) param(n int) string {
	for i, p := range s.params() {
		if i == n {
			return p
		}
		if Open(p) {
			return Rest
		}
	}
	if n == 0 {
		return unnamed
	}
	return Any
}

// environ treats every variable as exported, since it may have been before the text began.
func (w *walker) environ() []string {
	w.spend(len(w.vars) / 8)
	var env []string
	for name, v := range w.vars {
		if syntax.ValidName(name) {
			env = append(env, name+"="+v.String())
			w.spend(len(v.String()) / bytesPerStep)
		}
	}
	slices.Sort(env)
	return env
}

// subshell runs f, and returns the state that it left, which is otherwise forgotten.
func (w *walker) subshell(f func()) state {
	w.spend((len(w.vars) + len(w.funcs)) / 8)
	before := w.state
	w.state = state{maps.Clone(w.vars), maps.Clone(w.funcs)}
	f()
	after := w.state
	w.state = before
	return after
}

// maybe runs a branch that may not be taken.
func (w *walker) maybe(f func()) { w.either(f, func() {}) }

// either runs branches of which just one is taken. Afterwards a name may have what any of them gave it.
func (w *walker) either(branches ...func()) {
	if len(branches) == 1 {
		branches[0]()
		return
	}
	all := w.subshell(branches[0])
	for _, branch := range branches[1:] {
		next := w.subshell(branch)
		for name, v := range next.vars {
			merged := all.vars[name]
			for _, value := range v {
				merged = merged.add(value)
			}
			if len(merged) > maxValues {
				merged = variable{{merged.blurred()}}
			}
			all.vars[name], w.forked = merged, w.forked || len(merged) > 1
		}
		for name, bodies := range all.funcs {
			if next.funcs[name] == nil && !slices.Contains(bodies, nil) {
				all.funcs[name] = append(slices.Clip(bodies), nil)
			}
		}
		for name, bodies := range next.funcs {
			if all.funcs[name] == nil {
				all.funcs[name] = []*syntax.Stmt{nil}
			}
			for _, body := range bodies {
				if !slices.Contains(all.funcs[name], body) {
					all.funcs[name] = append(slices.Clip(all.funcs[name]), body)
				}
			}
		}
	}
	w.state = all
}

// eachValue runs follow once for each combination of the values that the variables in node may have,
// and returns what it prints. Past maxForks of them, the others are unknown.
func (w *walker) eachValue(node syntax.Node, follow func() string) string {
	name := ""
	if w.forked && w.forks < maxForks {
		name = w.undecided(node)
	}
	if name == "" {
		return follow()
	}
	var outs variable
	var branches []func()
	for _, value := range w.vars[name] {
		branches = append(branches, func() {
			w.set(name, value...)
			outs = outs.add([]string{w.eachValue(node, follow)})
		})
	}
	w.forks++
	w.either(branches...)
	w.forks--
	return outs.String()
}

// undecided returns a variable that node depends on and that may have several values, or "".
func (w *walker) undecided(node syntax.Node) (name string) {
	note := func(used string) {
		if name == "" && len(w.vars[used]) > 1 {
			name = used
		}
	}
	note(folder)
	syntax.Walk(node, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.ParamExp:
			if n.Param != nil && isParam(n.Param.Value) {
				note(arguments)
			} else if n.Param != nil {
				note(n.Param.Value)
			}
		case *syntax.Assign:
			if n.Append && n.Name != nil {
				note(n.Name.Value)
			}
		}
		return name == ""
	})
	return name
}

func isParam(name string) bool {
	_, err := strconv.Atoi(name)
	return err == nil || name == "@" || name == "*"
}

func isNumber(word string) bool { return word != "" && strings.Trim(word, "-0123456789") == "" }
