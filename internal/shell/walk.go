package shell

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Limits on what is followed. Each is far above what people and agents write.
const (
	MaxText  = 1 << 20 // bytes of text, and of one value
	maxDepth = 500     // nested brackets, statements and function calls
	maxSteps = 50_000  // statements followed, counting each turn of a loop
	maxTurns = 64      // turns of one for loop; a longer list is one unknown value
)

// Scope is where shell text runs.
type Scope struct {
	Dir    string
	Env    []string // NAME=value, set by whatever started this shell
	Params []string // $0, $1 and so on
	Input  string
	// Lookup returns a variable that the text didn't set. One that it lacks is Any.
	Lookup func(name string) (string, bool)
	// IsDir reports whether cd would find dir.
	IsDir func(dir string) bool
	// Visit is given each simple command, and returns what it prints, or Any.
	Visit func(*Command) string
}

// Walk follows text as a shell would, down every branch. It runs nothing.
// After an error, only some of the commands have been visited.
func Walk(text string, scope Scope) error {
	w := &walker{scope: scope, funcs: map[string]*syntax.Stmt{}}
	w.state = state{dir: scope.Dir, params: scope.Params, vars: map[string]string{}}
	for _, pair := range scope.Env {
		name, value, _ := strings.Cut(pair, "=")
		w.vars[name] = value
	}
	w.text(text, stdin{text: scope.Input})
	return w.err
}

// state is what a subshell can't change for its parent.
type state struct {
	dir    string
	vars   map[string]string
	params []string
}

// stdin is what a statement reads.
type stdin struct {
	text string
	from *Command
}

type walker struct {
	state
	scope        Scope
	funcs        map[string]*syntax.Stmt
	last         *Command // the latest command visited
	outer        []string // variables from outside that words have used since then
	depth, steps int
	err          error
}

func (w *walker) text(text string, in stdin) string {
	if len(text) > MaxText || nesting(text) > maxDepth {
		w.err = fmt.Errorf("over %d bytes long or %d levels deep", MaxText, maxDepth)
		return Any
	}
	if words, ok := PlainWords(text); ok && w.steps < maxSteps && w.depth < maxDepth {
		w.steps++
		return w.command(&Command{Args: words, Input: in.text, Piped: in.from}, in)
	}
	// A shell runs the lines before a syntax error, so they are followed too.
	var stmts []*syntax.Stmt
	var failed error
	for stmt, err := range syntax.NewParser().StmtsSeq(strings.NewReader(text)) {
		// The parser panics if the loop is left early.
		if failed = cmp.Or(failed, err); failed == nil {
			stmts = append(stmts, stmt)
		}
	}
	out := w.stmts(stmts, in)
	w.err = errors.Join(w.err, failed)
	return out
}

// PlainWords splits text that is one command of plain words, as most rules and calls are.
// That takes a twentieth of the time that setting up the parser does.
func PlainWords(text string) ([]string, bool) {
	if strings.IndexFunc(text, func(r rune) bool { return r != ' ' && !isPlain(r) }) >= 0 {
		return nil, false
	}
	words := strings.Fields(text)
	return words, len(words) > 0 && !strings.Contains(words[0], "=") && !syntax.IsKeyword(words[0]) &&
		!slices.Contains([]string{"export", "declare", "typeset", "local", "readonly", "nameref", "let", "elif"}, words[0])
}

func isPlain(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune("_-./=:@%+,"+Any+Rest, r)
}

// nesting is checked first because the parser recurses without a limit.
func nesting(text string) (deepest int) {
	depth := 0
	for i := range len(text) {
		switch text[i] {
		case '(', '{':
			depth++
			deepest = max(deepest, depth)
		case ')', '}':
			depth = max(depth-1, 0)
		}
	}
	return deepest
}

func (w *walker) stmts(stmts []*syntax.Stmt, in stdin) string {
	var out strings.Builder
	for _, s := range stmts {
		if printed := w.stmt(s, in); out.Len() <= MaxText {
			out.WriteString(printed)
		}
	}
	return bounded(out.String())
}

func (w *walker) stmt(s *syntax.Stmt, in stdin) string {
	w.depth++
	defer func() { w.depth-- }()
	if w.steps++; w.steps > maxSteps || w.depth > maxDepth {
		if w.err == nil {
			w.err = errors.New("too many steps to follow")
		}
		return Any
	}
	files, in := w.redirects(s.Redirs, in)
	if call, ok := s.Cmd.(*syntax.CallExpr); ok {
		return w.call(call, files, in)
	}
	out := Any
	switch c := s.Cmd.(type) {
	case nil:
	case *syntax.BinaryCmd:
		out = w.binary(c, in)
	case *syntax.Block:
		out = w.stmts(c.Stmts, in)
	case *syntax.Subshell:
		w.subshell(func() { out = w.stmts(c.Stmts, in) })
	case *syntax.IfClause:
		for ; c != nil; c = c.Else {
			w.stmts(c.Cond, in)
			w.maybe(func() { w.stmts(c.Then, in) })
		}
	case *syntax.WhileClause:
		w.stmts(c.Cond, in)
		w.maybe(func() { w.stmts(c.Do, in) })
	case *syntax.ForClause:
		w.loop(c, in)
	case *syntax.CaseClause:
		w.value(c.Word)
		for _, item := range c.Items {
			w.fields(item.Patterns)
			w.maybe(func() { w.stmts(item.Stmts, in) })
		}
	case *syntax.FuncDecl:
		if c.Name != nil {
			w.funcs[c.Name.Value] = c.Body
		}
		out = ""
	case *syntax.DeclClause:
		w.declare(c)
		out = ""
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
	if len(files) > 0 {
		w.visit(&Command{Redirects: files})
	}
	return out
}

func (w *walker) binary(c *syntax.BinaryCmd, in stdin) (out string) {
	switch {
	case c.Op == syntax.Pipe || c.Op == syntax.PipeAll:
		w.subshell(func() { out = w.stmt(c.X, in) })
		w.subshell(func() { out = w.stmt(c.Y, stdin{out, w.last}) })
		return out
	case c.Op == syntax.AndStmt && !isTest(c.X):
		w.last = nil
		out = w.stmt(c.X, in)
		if cd := w.last; cd != nil && len(cd.Args) == 2 && cd.Args[0] == "cd" && cd.Args[1] != "-" {
			w.dir = Join(cd.Dir, cd.Args[1]) // what follows runs only if that worked
		}
		return bounded(out + w.stmt(c.Y, in))
	}
	out = w.stmt(c.X, in)
	w.maybe(func() {
		if w.stmt(c.Y, in) != "" {
			out = Any
		}
	})
	return out
}

// isTest reports whether a statement exists to succeed or fail, unlike one that is expected to work.
func isTest(s *syntax.Stmt) bool {
	switch c := s.Cmd.(type) {
	case *syntax.CallExpr:
		return s.Negated || len(c.Args) > 0 && slices.Contains([]string{"test", "[", "false", "grep"}, c.Args[0].Lit())
	case *syntax.BinaryCmd:
		return isTest(c.Y)
	}
	return true
}

func (w *walker) loop(c *syntax.ForClause, in stdin) {
	each, ok := c.Loop.(*syntax.WordIter)
	if !ok {
		w.substitutions(c.Loop)
		w.maybe(func() { w.stmts(c.Do, in) })
		return
	}
	items := w.fields(each.Items)
	if !each.InPos.IsValid() && len(w.params) > 0 {
		items = w.params[1:]
	}
	if len(items) == 0 || len(items) > maxTurns {
		items = []string{Any}
	}
	for _, item := range items {
		w.vars[each.Name.Value] = item
		w.stmts(c.Do, in)
	}
}

// subshell runs f, and forgets what it changed.
func (w *walker) subshell(f func()) {
	before := w.state
	w.vars = maps.Clone(w.vars)
	f()
	w.state = before
}

// maybe runs a branch that may not be taken. What it changed is unknown afterwards.
func (w *walker) maybe(f func()) {
	before := w.state
	w.vars = maps.Clone(w.vars)
	f()
	if w.dir != before.dir {
		w.dir = Any
	}
	for name, value := range before.vars {
		if now := w.vars[name]; now != value {
			w.vars[name] = blur(value + now)
		}
	}
}

// blur forgets a value, but not that the caller has a say in it.
func blur(value string) string {
	if Open(value) {
		return Rest
	}
	return Any
}

func bounded(value string) string {
	if len(value) > MaxText {
		return blur(value)
	}
	return value
}

// Join resolves name against dir. What isn't known about either stays unknown.
func Join(dir, name string) string {
	if !path.IsAbs(name) && !strings.HasPrefix(name, Any) && !strings.HasPrefix(name, Rest) && !hasDrive(name) {
		name = dir + "/" + name
	}
	if !Known(name) && strings.Contains(name, "..") {
		return blur(name)
	}
	return path.Clean(name)
}

func hasDrive(name string) bool { return len(name) > 2 && name[1] == ':' && name[2] == '/' }

// Parses reports whether text is well-formed.
func Parses(text string) bool {
	if _, plain := PlainWords(text); plain || len(text) > MaxText || nesting(text) > maxDepth {
		return plain
	}
	_, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	return err == nil
}
