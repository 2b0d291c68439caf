package shell

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

func (w *walker) call(call *syntax.CallExpr, files []Redirect, in stdin) string {
	args, splits := w.split(call.Args)
	cmd := &Command{Args: args, Splits: splits, Redirects: files, Input: in.text, Piped: in.from}
	if len(args) == 0 {
		w.assign(call.Assigns)
		w.visit(cmd)
		return ""
	}
	// Its variables last as long as the command does, which may be a function.
	hidden := map[string]variable{}
	for _, a := range call.Assigns {
		if a.Name != nil {
			hidden[a.Name.Value] = w.vars[a.Name.Value]
		}
	}
	w.assign(call.Assigns)
	defer func() { w.restore(hidden) }()
	return w.command(cmd, in)
}

func (w *walker) restore(hidden map[string]variable) {
	for name, v := range hidden {
		if w.vars[name] = v; v == nil {
			delete(w.vars, name)
		}
	}
}

// command follows a simple command, as each function of its name, or else as a builtin or a program.
func (w *walker) command(cmd *Command, in stdin) (out string) {
	bodies := w.funcs[cmd.Args[0]]
	if bodies == nil {
		return w.builtin(cmd, in)
	}
	var branches []func()
	for _, body := range bodies {
		branches = append(branches, func() {
			// One pass through a recursive function shows all that it does, and an alias doesn't recur.
			if dir := w.dir(); body == nil || slices.Contains(w.calling, body) {
				out = w.builtin(cmd, in)
			} else {
				out = w.redirected(cmd.Redirects, dir, w.function(cmd.Args[1:], body, in))
			}
		})
	}
	if w.either(branches...); len(branches) > 1 {
		return Any
	}
	return out
}

func (w *walker) function(args []string, body *syntax.Stmt, in stdin) string {
	locals := w.locals
	w.locals, w.calling = map[string]variable{arguments: w.vars[arguments]}, append(w.calling, body)
	w.set(arguments, append([]string{w.param(0)}, args...)...)
	out := w.stmt(body, in)
	w.restore(w.locals)
	w.locals, w.calling = locals, w.calling[:len(w.calling)-1]
	return out
}

// builtin makes the change to the shell that a command does, if any, and visits it.
func (w *walker) builtin(cmd *Command, in stdin) string {
	args := cmd.Args
	for len(args) > 1 && (args[0] == "builtin" || args[0] == "command" && args[1] == "cd") {
		args = args[1:]
	}
	switch rest := args[1:]; args[0] {
	case "cd", "pushd", "popd":
		w.visit(cmd)
		w.chdir(args[0], slices.DeleteFunc(slices.Clone(rest), func(a string) bool { return len(a) > 1 && a[0] == '-' }))
		return ""
	case "eval":
		if text, dir := strings.Join(rest, " "), w.dir(); !Open(text) && (w.scope.Exact || Known(text) && w.patterns == nil) {
			return w.redirected(cmd.Redirects, dir, w.text(text, in))
		}
	case "trap":
		if len(rest) > 1 && !Open(rest[0]) {
			w.subshell(func() { w.text(rest[0], stdin{}) })
			return w.redirected(cmd.Redirects, w.dir(), "")
		}
	case "alias":
		w.alias(rest)
	case "getopts":
		w.forget(rest)
		w.set("OPTARG", w.vars[arguments].blurred())
	case "read", "mapfile", "readarray":
		w.read(args, in)
	case "unset":
		w.forget(rest)
		for _, name := range rest {
			if bodies := w.funcs[name]; bodies != nil {
				w.funcs[name] = append(slices.Clip(bodies), nil)
			}
		}
	case "printf":
		if len(rest) > 1 && rest[0] == "-v" && syntax.ValidName(rest[1]) {
			w.set(rest[1], variable{rest}.blurred())
		}
	case "shift":
		w.shift(rest)
	case "set":
		if i := slices.Index(rest, "--"); i >= 0 || len(rest) > 0 && strings.IndexAny(rest[0], "-+") != 0 {
			w.set(arguments, append([]string{w.param(0)}, rest[i+1:]...)...)
		}
	}
	return unlessRedirected(cmd.Redirects, w.visit(cmd))
}

func (w *walker) visit(cmd *Command) string {
	if len(cmd.Args)+len(cmd.Redirects)+len(w.outer) == 0 || !w.spend(len(cmd.Args)/8) {
		return ""
	}
	cmd.Env, cmd.Dir, cmd.Uses, cmd.shell = w.environ(), cmp.Or(cmd.Dir, w.dir()), w.outer, w
	cmd.Patterns, w.last, w.outer = w.patterns, cmd, nil
	return w.scope.Visit(cmd)
}

// alias defines functions, which may not be in force: only some shells expand aliases.
func (w *walker) alias(definitions []string) {
	for _, definition := range definitions {
		name, text, ok := strings.Cut(definition, "=")
		if stmts, err := parse(text + ` "$@"`); ok && err == nil && w.spend(len(text)/bytesPerStep) {
			w.maybe(func() { w.funcs[name] = []*syntax.Stmt{{Cmd: &syntax.Block{Stmts: stmts}}} })
		}
	}
}

func (w *walker) shift(args []string) {
	n := 1
	if len(args) > 0 {
		n, _ = strconv.Atoi(args[0])
	}
	var shifted variable
	for _, params := range w.vars[arguments] {
		for i := 0; i < n && len(params) > 1 && !Open(params[1]); i++ {
			params = slices.Concat(params[:1], params[2:])
		}
		shifted = shifted.add(params)
	}
	w.vars[arguments] = shifted
}

func (w *walker) chdir(verb string, operands []string) {
	var dir string
	stack := []string{Any}
	if saved, ok := w.vars[folders]; ok && len(saved.list()) > 0 {
		stack = saved.list()
	}
	switch {
	case verb == "popd":
		dir = stack[0]
		w.set(folders, stack[1:]...)
	case slices.Equal(operands, []string{"-"}):
		dir = w.lookup("OLDPWD")
	case len(operands) == 0:
		dir = w.lookup("HOME")
	default:
		dir = Join(w.dir(), operands[0])
	}
	// After a cd that fails, the next command runs where the shell already was.
	if !Known(dir) || w.scope.IsDir(dir) {
		if verb == "pushd" {
			w.set(folders, append([]string{w.dir()}, stack[:min(len(stack), maxTurns)]...)...)
		}
		w.set("OLDPWD", w.dir())
		w.set(folder, w.bounded(dir))
	}
}

func variableNames(words []string) []string {
	return slices.DeleteFunc(slices.Clone(words), func(word string) bool { return !syntax.ValidName(word) })
}

func (w *walker) forget(words []string) {
	for _, name := range variableNames(words) {
		w.set(name, Any)
	}
}

// read fills variables from standard input. A single one may hold any of its lines.
func (w *walker) read(args []string, in stdin) {
	names := variableNames(args[1:])
	lines := strings.SplitN(strings.TrimSuffix(in.text, "\n"), "\n", maxValues+1)
	for _, name := range names {
		switch {
		case len(names) > 1 || in.text == "" || len(lines) > maxValues || slices.Contains(args, "-a"):
			w.set(name, Blur(in.text))
		case args[0] != "read":
			w.set(name, lines...)
		default:
			w.vars[name], w.forked = nil, w.forked || len(lines) > 1
			for _, line := range lines {
				w.vars[name] = w.vars[name].add([]string{strings.TrimSpace(line)})
			}
		}
	}
}

func (w *walker) assign(assigns []*syntax.Assign) {
	for _, a := range assigns {
		if a.Name == nil || a.Naked {
			continue
		}
		switch name := a.Name.Value; {
		case a.Index != nil || a.Array != nil && slices.ContainsFunc(a.Array.Elems, func(e *syntax.ArrayElem) bool { return e.Index != nil }):
			w.substitutions(a)
			if w.set(name, w.vars[name].blurred()); w.doubt(a) == Rest {
				w.set(name, Rest)
			}
		case a.Array != nil:
			var items []string
			if old, ok := w.vars[name]; ok && a.Append {
				items = slices.Clone(old.list())
			}
			for _, element := range a.Array.Elems {
				items = append(items, w.fields([]*syntax.Word{element.Value})...)
			}
			if w.spend(len(items) / 8) {
				w.set(name, items...)
			}
		case a.Append:
			w.set(name, w.bounded(w.lookup(name)+w.value(a.Value)))
		default:
			w.set(name, w.value(a.Value))
		}
	}
}

// declare follows export, local and their like.
func (w *walker) declare(c *syntax.DeclClause, files []Redirect) {
	args := []string{c.Variant.Value}
	for _, a := range c.Args {
		if a.Name == nil {
			args = append(args, w.fields([]*syntax.Word{a.Value})...)
			continue
		}
		args = append(args, a.Name.Value)
		if _, hidden := w.locals[a.Name.Value]; w.locals != nil && !hidden && args[0] != "export" && args[0] != "readonly" && !slices.Contains(args, "-g") {
			w.locals[a.Name.Value] = w.vars[a.Name.Value]
		}
	}
	w.assign(c.Args)
	for _, a := range c.Args {
		// Unlike a plain assignment, these expand braces, and the last value stays.
		if a.Name != nil && a.Value != nil && strings.Contains(a.Value.Lit(), "{") {
			values := w.fields([]*syntax.Word{a.Value})
			w.set(a.Name.Value, strings.Join(values[max(len(values)-1, 0):], ""))
		}
	}
	for _, arg := range args[1:] {
		switch name, value, assigns := strings.Cut(arg, "="); {
		case assigns && syntax.ValidName(name):
			w.set(name, value)
		case slices.Contains(args, "-n") && args[0] != "export":
			w.forget([]string{arg}) // it stands for another variable
		case slices.Contains(args, "-f") && args[0] == "export" && w.funcs[arg] != nil:
			// A shell that is started later can call it with anything.
			w.subshell(func() { w.command(&Command{Args: []string{arg, Any}}, stdin{}) })
		}
	}
	w.visit(&Command{Args: args, Redirects: files})
}
