package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

func (w *walker) call(call *syntax.CallExpr, files []Redirect, in stdin) string {
	args := w.fields(call.Args)
	cmd := &Command{Args: args, Redirects: files, Input: in.text, Piped: in.from}
	if len(args) == 0 {
		w.assign(call.Assigns)
		w.visit(cmd)
		return ""
	}
	if len(call.Assigns) > 0 {
		w.subshell(func() {
			w.assign(call.Assigns)
			cmd.Env = w.environ()
		})
	}
	return w.command(cmd, in)
}

// command follows a simple command: a function, a builtin that changes the shell, or a program.
func (w *walker) command(cmd *Command, in stdin) string {
	args, files := cmd.Args, cmd.Redirects
	for len(args) > 1 && (args[0] == "builtin" || args[0] == "command" && args[1] == "cd") {
		args = args[1:]
	}
	if body, ok := w.funcs[args[0]]; ok {
		w.visit(&Command{Redirects: files})
		return w.function(args, body, in)
	}
	switch rest := args[1:]; args[0] {
	case "cd", "pushd", "popd":
		w.visit(cmd)
		w.chdir(args)
		return ""
	case "eval":
		if text := strings.Join(rest, " "); !Open(text) {
			w.visit(&Command{Redirects: files})
			return w.text(text, in)
		}
	case "trap":
		if len(rest) > 1 && !Open(rest[0]) {
			w.subshell(func() { w.text(rest[0], stdin{}) })
			return ""
		}
	case "getopts":
		w.forget(rest, stdin{})
		w.vars["OPTARG"] = blur(w.peek("@"))
	case "read", "mapfile", "readarray", "unset":
		w.forget(rest, in)
	case "printf":
		if len(rest) > 1 && rest[0] == "-v" {
			w.forget(rest[1:2], stdin{})
		}
	case "shift":
		if len(w.params) > 1 && !Open(w.params[1]) {
			w.params = slices.Delete(slices.Clone(w.params), 1, 2)
		}
	case "set":
		if i := slices.Index(rest, "--"); i >= 0 {
			w.params = append([]string{w.param(0)}, rest[i+1:]...)
		}
	}
	out := w.visit(cmd)
	if slices.ContainsFunc(files, func(r Redirect) bool { return r.Stdout }) {
		return ""
	}
	return out
}

func (w *walker) visit(cmd *Command) string {
	if len(cmd.Args)+len(cmd.Redirects)+len(cmd.Env) == 0 && len(w.outer) == 0 {
		return ""
	}
	if cmd.Env == nil {
		cmd.Env = w.environ()
	}
	cmd.Dir, cmd.Uses = w.dir, w.outer
	w.last, w.outer = cmd, nil
	return w.scope.Visit(cmd)
}

// environ treats every variable as exported, since it may have been before the text began.
func (w *walker) environ() []string {
	env := make([]string, 0, len(w.vars))
	for name, value := range w.vars {
		env = append(env, name+"="+value)
	}
	slices.Sort(env)
	return env
}

func (w *walker) function(args []string, body *syntax.Stmt, in stdin) string {
	// One pass through a recursive function shows all that it does.
	delete(w.funcs, args[0])
	params := w.params
	w.params = append([]string{w.param(0)}, args[1:]...)
	out := w.stmt(body, in)
	w.params, w.funcs[args[0]] = params, body
	return out
}

func (w *walker) chdir(args []string) {
	operands := slices.DeleteFunc(slices.Clone(args[1:]), func(a string) bool { return len(a) > 1 && a[0] == '-' })
	var dir string
	switch {
	case args[0] == "popd" || slices.Equal(operands, []string{"-"}):
		dir = w.lookup("OLDPWD")
	case len(operands) == 0:
		dir = w.lookup("HOME")
	default:
		dir = Join(w.dir, operands[0])
	}
	// After a cd that fails, the next command runs where the shell already was.
	if !Known(dir) || w.scope.IsDir(dir) {
		w.vars["OLDPWD"], w.dir = w.dir, dir
	}
}

// forget marks the variables that a builtin such as read fills. A single line of input is known.
func (w *walker) forget(names []string, in stdin) {
	names = slices.DeleteFunc(slices.Clone(names), func(n string) bool { return !syntax.ValidName(n) })
	line := strings.TrimSuffix(in.text, "\n")
	if len(names) > 1 || line == "" || strings.Contains(line, "\n") {
		line = blur(line)
	}
	for _, name := range names {
		w.vars[name] = line
	}
}

func (w *walker) assign(assigns []*syntax.Assign) {
	for _, a := range assigns {
		switch {
		case a.Name == nil || a.Naked:
		case a.Array != nil || a.Index != nil:
			w.substitutions(a)
			if w.vars[a.Name.Value] = blur(w.vars[a.Name.Value]); w.chosen(a) {
				w.vars[a.Name.Value] = Rest
			}
		case a.Append:
			w.vars[a.Name.Value] = bounded(w.lookup(a.Name.Value) + w.value(a.Value))
		default:
			w.vars[a.Name.Value] = w.value(a.Value)
		}
	}
}

// declare follows export, local and their like.
func (w *walker) declare(c *syntax.DeclClause) {
	args := []string{c.Variant.Value}
	for _, a := range c.Args {
		if a.Name == nil {
			args = append(args, w.value(a.Value))
		} else {
			args = append(args, a.Name.Value)
		}
	}
	w.assign(c.Args)
	for _, a := range c.Args {
		// Unlike a plain assignment, these expand braces, and the last value stays.
		if a.Name != nil && a.Value != nil && strings.Contains(a.Value.Lit(), "{") {
			values := w.fields([]*syntax.Word{a.Value})
			w.vars[a.Name.Value] = strings.Join(values[max(len(values)-1, 0):], "")
		}
	}
	w.visit(&Command{Args: args})
}

func (w *walker) redirects(redirs []*syntax.Redirect, in stdin) ([]Redirect, stdin) {
	var files []Redirect
	for _, r := range redirs {
		switch r.Op {
		case syntax.Hdoc, syntax.DashHdoc:
			in = stdin{text: w.document(r)}
			continue
		case syntax.WordHdoc:
			in = stdin{text: w.value(r.Word) + "\n"}
			continue
		}
		name := w.value(r.Word)
		if (r.Op == syntax.DplIn || r.Op == syntax.DplOut) && strings.Trim(name, "0123456789-") == "" {
			continue
		}
		file := Redirect{Path: name, Write: r.Op != syntax.RdrIn, Append: r.Op == syntax.AppOut || r.Op == syntax.AppAll}
		file.Stdout = file.Write && (r.N == nil || r.N.Value == "1")
		if !file.Write {
			in = stdin{text: Any}
		}
		files = append(files, file)
	}
	return files, in
}
