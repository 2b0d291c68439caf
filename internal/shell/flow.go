package shell

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

func (w *walker) binary(c *syntax.BinaryCmd, in stdin) (out string) {
	if c.Op == syntax.Pipe || c.Op == syntax.PipeAll {
		w.subshell(func() { out = w.stmt(c.X, in) })
		w.subshell(func() { out = w.stmt(c.Y, stdin{out, w.last}) })
		return out
	}
	w.last = nil
	out = w.stmt(c.X, in)
	holds, known := w.truth(c.X)
	switch {
	case known && holds != (c.Op == syntax.AndStmt):
		return out
	case known || c.Op == syntax.AndStmt && !isTest(c.X):
		if cd := w.last; cd != nil && len(cd.Args) == 2 && cd.Args[0] == "cd" && cd.Args[1] != "-" && len(w.vars[folder]) == 1 && endsInCall(c.X) {
			w.set(folder, Join(cd.Dir, cd.Args[1])) // what follows runs only if that worked
		}
		return w.bounded(out + w.stmt(c.Y, in))
	}
	// Of programs that are looked for in turn, the first stands for them all.
	looks := w.scope.Exact && looksForProgram(w.last)
	w.maybe(func() {
		if w.stmt(c.Y, in) != "" && (!looks || c.Op == syntax.AndStmt) {
			out = Any
		}
	})
	return out
}

func looksForProgram(cmd *Command) bool {
	return cmd != nil && len(cmd.Args) > 1 && (cmd.Args[0] == "which" || cmd.Args[0] == "command" && cmd.Args[1] == "-v")
}

// endsInCall reports whether the last that a statement does is a simple command in the same shell.
func endsInCall(s *syntax.Stmt) bool {
	if c, ok := s.Cmd.(*syntax.BinaryCmd); ok && c.Op == syntax.AndStmt {
		return endsInCall(c.Y)
	}
	_, ok := s.Cmd.(*syntax.CallExpr)
	return ok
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

func (w *walker) ifClause(c *syntax.IfClause, in stdin) {
	if c == nil {
		return
	}
	w.stmts(c.Cond, in)
	then, otherwise := func() { w.stmts(c.Then, in) }, func() { w.ifClause(c.Else, in) }
	switch holds, known := w.truth(c.Cond...); {
	case len(c.Cond) == 0 || known && holds:
		then()
	case known || !w.spend(1):
		otherwise()
	default:
		w.either(then, otherwise)
	}
}

func (w *walker) caseClause(c *syntax.CaseClause, in stdin) {
	w.value(c.Word)
	word, exact := w.exact(c.Word)
	var branches []func()
	sure := false
	for _, item := range c.Items {
		possible := false
		for _, pattern := range item.Patterns {
			w.value(pattern)
			// Quotes or variables in a pattern aren't worked out, so it may or may not fit.
			fits, err := path.Match(pattern.Lit(), word)
			exact := exact && err == nil && pattern.Lit() != "" && !strings.ContainsAny(pattern.Lit(), `[\`)
			possible, sure = possible || !exact || fits, sure || exact && fits
		}
		if possible {
			branches = append(branches, func() { w.stmts(item.Stmts, in) })
		}
		if possible && item.Op != syntax.Break {
			exact, sure = false, false // it goes on to the items below
		}
		if sure {
			w.either(branches...)
			return
		}
	}
	w.either(append(branches, func() {})...)
}

func (w *walker) while(c *syntax.WhileClause, in stdin) {
	// A loop over a script's arguments is followed turn by turn.
	for range maxTurns {
		holds, known := w.truth(c.Cond...)
		if known && holds == c.Until {
			return
		}
		before := w.vars[arguments]
		if !known {
			break
		}
		if w.stmts(c.Do, in); before.equal(w.vars[arguments]) {
			break
		}
	}
	w.repeat(func() { w.stmts(c.Cond, in) }, func() { w.stmts(c.Do, in) })
}

// repeat follows a loop of any number of turns. A second turn shows what the first one's changes lead
// to. What is still changing after that, other than a counter, is unknown in a third.
func (w *walker) repeat(condition, body func()) {
	for turn := range 3 {
		condition()
		before := maps.Clone(w.vars)
		w.maybe(body)
		changed := false
		for name, old := range before {
			if now := w.vars[name]; !now.equal(old) && slices.ContainsFunc(now, func(v []string) bool { return len(v) != 1 || !isNumber(v[0]) }) {
				if changed = true; turn > 0 {
					w.set(name, now.blurred())
				}
			}
		}
		if !changed {
			return
		}
	}
}

func (w *walker) loop(c *syntax.ForClause, in stdin) {
	body := func() { w.stmts(c.Do, in) }
	each, ok := c.Loop.(*syntax.WordIter)
	if !ok {
		w.substitutions(c.Loop)
		if counter, ok := c.Loop.(*syntax.CStyleLoop).Init.(*syntax.BinaryArithm); ok && w.doubt(counter) != Rest {
			if name, ok := counter.X.(*syntax.Word); ok && syntax.ValidName(name.Lit()) {
				w.set(name.Lit(), "0")
			}
		}
		w.repeat(func() {}, body)
		return
	}
	w.eachValue(each, func() string {
		items := w.fields(each.Items)
		if params := w.params(); !each.InPos.IsValid() {
			items = params[min(1, len(params)):]
		}
		if len(items) > maxTurns && !slices.ContainsFunc(items, func(item string) bool { return !isNumber(item) }) {
			items = items[:maxTurns]
		}
		if len(items) == 0 {
			items = []string{Any}
		}
		outer := slices.Clip(w.patterns)
		for _, item := range items {
			if w.patterns = outer; strings.ContainsAny(item, "*?") {
				w.patterns = append(w.patterns, item)
			}
			if w.set(each.Name.Value, item); w.spend(1) {
				body()
			}
		}
		w.patterns = outer
		return Any
	})
}

// truth works out a condition that compares a script's arguments with words, as a script that
// chooses what to do by them has. Any other isn't known.
func (w *walker) truth(conditions ...*syntax.Stmt) (holds, known bool) {
	if !w.scope.Exact || len(conditions) != 1 {
		return false, false
	}
	var left, right *syntax.Word
	var op string
	switch c := conditions[0].Cmd.(type) {
	case *syntax.CallExpr:
		if len(c.Args) == 5 && c.Args[0].Lit() == "[" {
			left, op, right = c.Args[1], c.Args[2].Lit(), c.Args[3]
		}
	case *syntax.TestClause:
		if test, ok := c.X.(*syntax.BinaryTest); ok {
			left, _ = test.X.(*syntax.Word)
			right, _ = test.Y.(*syntax.Word)
			op = test.Op.String()
		}
	}
	a, exactA := w.exact(left)
	b, exactB := w.exact(right)
	if n, counts := w.count(left); counts && right != nil && right.Lit() == "0" {
		a, b, exactA, exactB = strconv.Itoa(n), "0", true, true
	}
	switch op {
	case "=", "==", "-eq":
		holds = a == b
	case "!=", "-ne", "-gt":
		holds = a != b
	default:
		return false, false
	}
	return holds != conditions[0].Negated, exactA && exactB && (op[0] != '-' || b == "0")
}

// exact returns the value of a word that is certain to be a plain name, such as deploy or --force.
// Numbers, paths and capitals may be stand-ins for what a command prints, so they aren't certain.
func (w *walker) exact(word *syntax.Word) (string, bool) {
	if !w.scope.Exact || word == nil {
		return "", false
	}
	plain := true
	syntax.Walk(word, func(n syntax.Node) bool {
		switch n.(type) {
		case *syntax.CmdSubst, *syntax.ProcSubst, *syntax.ArithmExp:
			plain = false
		}
		return plain
	})
	if !plain {
		return "", false
	}
	value := w.value(word)
	return value, value != "" && strings.Trim(value, "abcdefghijklmnopqrstuvwxyz-_:") == ""
}

// count returns the number of arguments, if word is $# and that is certain.
func (w *walker) count(word *syntax.Word) (int, bool) {
	if word == nil || len(word.Parts) != 1 {
		return 0, false
	}
	part := word.Parts[0]
	if quoted, ok := part.(*syntax.DblQuoted); ok && len(quoted.Parts) == 1 {
		part = quoted.Parts[0]
	}
	p, ok := part.(*syntax.ParamExp)
	params := w.params()
	return len(params) - 1, ok && p.Short && p.Param != nil && p.Param.Value == "#" && len(params) > 0 && Known(strings.Join(params[1:], ""))
}
