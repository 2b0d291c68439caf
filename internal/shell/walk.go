package shell

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Limits on what is followed. Each is far above what people and agents write.
const (
	MaxText      = 1 << 20 // bytes of text, and of one value
	maxDepth     = 500     // nested statements and function calls
	maxFrames    = 5000    // of the parser's stack, which is several for each level
	maxSteps     = 200_000 // statements followed, counting each turn of a loop
	bytesPerStep = 64      // text that takes about as long to parse or expand as a step does
	maxTurns     = 64      // turns of one loop that are followed one by one
	maxValues    = 16      // values that one variable may have; with more it is unknown
	maxForks     = 3       // such variables in one command
)

var (
	errTooDeep = errors.New("nested too deeply")
	errTooLong = errors.New("too many steps to follow")
)

// Budget counts the work done on one job, in steps that each take about as long as a statement does.
type Budget struct{ spent int }

// Spend counts some work, and reports whether the job may go on.
func (b *Budget) Spend(steps int) bool {
	b.spent += steps
	return b.spent <= maxSteps
}

// Scope is where shell text runs.
type Scope struct {
	Dir    string
	Env    []string // NAME=value, set by whatever started this shell
	Params []string // $0, $1 and so on
	Input  string
	// Sourced is the command that reads the text into its own shell, if one does. It stands for Dir and Env.
	Sourced *Command
	// Exact means that Lookup and Params are just what the text will get, so that a branch which they
	// rule out can be skipped.
	Exact bool
	// Budget is shared by the walks that are part of one job. With none, this walk has its own.
	Budget *Budget
	// Lookup returns a variable that the text didn't set. One that it lacks is Any.
	Lookup func(name string) (string, bool)
	// IsDir reports whether cd would find dir.
	IsDir func(dir string) bool
	// Visit is given each simple command, and returns what it prints, or Any.
	Visit func(*Command) string
}

// Walk follows text as a shell would, down every branch, and returns what it prints. It runs nothing.
// After an error, only some of the commands have been visited.
func Walk(text string, scope Scope) (string, error) {
	w := &walker{scope: scope, state: state{map[string]variable{}, map[string][]*syntax.Stmt{}}}
	w.scope.Budget = cmp.Or(scope.Budget, new(Budget))
	if scope.Sourced != nil && scope.Sourced.shell != nil {
		parent := scope.Sourced.shell
		w.state, w.forked = parent.state, parent.forked
		params := parent.vars[arguments]
		defer func() { parent.state, parent.forked, w.vars[arguments] = w.state, w.forked, params }()
		if len(scope.Params) == 1 && len(w.params()) > 0 {
			scope.Params = slices.Concat(scope.Params, w.params()[1:])
		}
	} else {
		w.set(folder, scope.Dir)
		for _, pair := range scope.Env {
			name, value, _ := strings.Cut(pair, "=")
			if syntax.ValidName(name) {
				w.set(name, value)
			}
		}
	}
	w.set(arguments, scope.Params...)
	out := w.text(text, stdin{text: scope.Input})
	if w.err != nil {
		return Any, w.err
	}
	return out, nil
}

// stdin is what a statement reads.
type stdin struct {
	text string
	from *Command
}

type walker struct {
	state
	scope        Scope
	locals       map[string]variable // what the current function's own variables hide
	calling      []*syntax.Stmt      // the functions that are under way
	last         *Command            // the latest command visited
	outer        []string            // variables from outside that words have used since then
	patterns     []string            // what the loops that are under way have for the names of files
	forked       bool                // some variable has had several values
	depth, forks int
	err          error
}

// spend counts work against the limit, and reports whether the walk may go on.
func (w *walker) spend(steps int) bool {
	if !w.scope.Budget.Spend(steps) {
		w.err = cmp.Or(w.err, errTooLong)
		return false
	}
	return true
}

func (w *walker) text(text string, in stdin) string {
	if !w.spend(1 + min(len(text), MaxText)/bytesPerStep) {
		return Any
	}
	if words, ok := PlainWords(text); ok && !w.forked && w.depth < maxDepth {
		w.depth++
		defer func() { w.depth-- }()
		return w.command(&Command{Args: words, Input: in.text, Piped: in.from}, in)
	}
	stmts, err := parse(text)
	out := w.stmts(stmts, in)
	w.err = cmp.Or(w.err, err)
	return out
}

func (w *walker) stmts(stmts []*syntax.Stmt, in stdin) string {
	var out strings.Builder
	for _, s := range stmts {
		if printed := w.stmt(s, in); out.Len() <= MaxText {
			out.WriteString(printed)
		}
	}
	return w.bounded(out.String())
}

func (w *walker) stmt(s *syntax.Stmt, in stdin) (out string) {
	w.depth++
	defer func() { w.depth-- }()
	if w.depth > maxDepth {
		w.err = cmp.Or(w.err, errTooDeep)
	}
	if !w.spend(1) || w.depth > maxDepth {
		return Any
	}
	follow := func() { out = w.compound(s, in) }
	switch s.Cmd.(type) {
	case *syntax.CallExpr, *syntax.DeclClause, nil:
		follow = func() { out = w.eachValue(s, func() string { return w.simple(s, in) }) }
	}
	if s.Background {
		w.subshell(follow)
	} else {
		follow()
	}
	return out
}

func (w *walker) simple(s *syntax.Stmt, in stdin) string {
	files, in := w.redirects(s.Redirs, in)
	switch c := s.Cmd.(type) {
	case *syntax.CallExpr:
		return w.call(c, files, in)
	case *syntax.DeclClause:
		w.declare(c, files)
		return ""
	}
	w.visit(&Command{Args: []string{":"}, Redirects: files})
	return Any // as in $(<file)
}

func (w *walker) compound(s *syntax.Stmt, in stdin) string {
	files, in := w.redirects(s.Redirs, in)
	out, dir := Any, w.dir()
	switch c := s.Cmd.(type) {
	case *syntax.BinaryCmd:
		out = w.binary(c, in)
	case *syntax.Block:
		out = w.stmts(c.Stmts, in)
	case *syntax.Subshell:
		w.subshell(func() { out = w.stmts(c.Stmts, in) })
	case *syntax.IfClause:
		w.ifClause(c, in)
	case *syntax.WhileClause:
		w.while(c, in)
	case *syntax.ForClause:
		w.loop(c, in)
	case *syntax.CaseClause:
		w.caseClause(c, in)
	case *syntax.FuncDecl:
		if out = ""; c.Name != nil {
			w.funcs[c.Name.Value] = []*syntax.Stmt{c.Body}
		}
	case *syntax.TimeClause:
		if c.Stmt != nil {
			out = w.stmt(c.Stmt, in)
		}
	case *syntax.CoprocClause:
		w.subshell(func() { w.stmt(c.Stmt, in) })
	case *syntax.TestClause, *syntax.ArithmCmd, *syntax.LetClause:
		w.substitutions(c)
		out = ""
	default:
		w.err = fmt.Errorf("can't follow a %T", c)
	}
	return w.redirected(files, dir, out)
}

// redirected visits the files that a compound command, begun in dir, has had open.
func (w *walker) redirected(files []Redirect, dir, out string) string {
	if len(files) > 0 {
		w.visit(&Command{Redirects: files, Dir: dir, Printed: out})
	}
	return unlessRedirected(files, out)
}

func unlessRedirected(files []Redirect, out string) string {
	if slices.ContainsFunc(files, func(r Redirect) bool { return r.Stdout && !strings.HasPrefix(r.Path, "/dev/std") }) {
		return ""
	}
	return out
}

func (w *walker) redirects(redirs []*syntax.Redirect, in stdin) ([]Redirect, stdin) {
	var files []Redirect
	for _, r := range redirs {
		switch process, _ := r.Word.Parts[0].(*syntax.ProcSubst); {
		case r.Op == syntax.Hdoc || r.Op == syntax.DashHdoc:
			in = stdin{text: w.document(r)}
		case r.Op == syntax.WordHdoc:
			in = stdin{text: w.value(r.Word) + "\n"}
		case r.Op == syntax.RdrIn && process != nil && len(r.Word.Parts) == 1:
			w.subshell(func() { in = stdin{text: w.stmts(process.Stmts, stdin{})} })
		default:
			name := w.value(r.Word)
			if (r.Op == syntax.DplIn || r.Op == syntax.DplOut) && isNumber(name) {
				continue
			}
			file := Redirect{Path: name, Write: r.Op != syntax.RdrIn, Append: r.Op == syntax.AppOut || r.Op == syntax.AppAll}
			file.Stdout = file.Write && r.Op != syntax.RdrInOut && (r.N == nil || r.N.Value == "1")
			if !file.Write || r.Op == syntax.RdrInOut {
				in = stdin{text: Any}
			}
			if r.Op == syntax.RdrInOut {
				files = append(files, Redirect{Path: name})
			}
			files = append(files, file)
		}
	}
	return files, in
}

// bounded charges for a value, and forgets one that is too long.
func (w *walker) bounded(value string) string {
	if len(value) > MaxText || !w.spend(len(value)/bytesPerStep/8) {
		return Blur(value)
	}
	return value
}
