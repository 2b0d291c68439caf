package shell

import (
	"io"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// fields expands words into arguments. File patterns are left as they are.
func (w *walker) fields(words []*syntax.Word) []string {
	var args []string
	for _, word := range words {
		if text := word.Lit(); text != "" && !strings.ContainsAny(text, `\{~`) {
			args = append(args, text)
			continue
		}
		env := w.substitutions(word)
		fields, err := expand.Fields(env.config(), word)
		if text := strings.Join(fields, " "); err != nil || env.cut != "" && Known(text) {
			fields = []string{text + blur(env.cut)}
		}
		for _, field := range fields {
			args = append(args, bounded(field))
		}
	}
	return args
}

// value expands a word that isn't split, as in an assignment.
func (w *walker) value(word *syntax.Word) string {
	if word == nil {
		return ""
	}
	// expand.Literal leaves backslashes in, so what they escape is quoted instead.
	plain := &syntax.Word{}
	for _, part := range word.Parts {
		lit, ok := part.(*syntax.Lit)
		if !ok {
			plain.Parts = append(plain.Parts, part)
			continue
		}
		for text := lit.Value; text != ""; {
			before, after, _ := strings.Cut(text, `\`)
			if plain.Parts, text = append(plain.Parts, &syntax.Lit{Value: before}), after; after != "" {
				plain.Parts, text = append(plain.Parts, &syntax.SglQuoted{Value: after[:1]}), after[1:]
			}
		}
	}
	env := w.substitutions(word)
	return env.orAny(expand.Literal(env.config(), plain))
}

func (w *walker) document(r *syntax.Redirect) string {
	if r.Hdoc == nil {
		return ""
	}
	if delimiter := r.Word.Lit(); delimiter == "" || strings.Contains(delimiter, `\`) {
		return r.Hdoc.Lit() // a quoted delimiter turns expansion off
	}
	env := w.substitutions(r.Hdoc)
	return env.orAny(expand.Document(env.config(), r.Hdoc))
}

func (e *environ) orAny(value string, err error) string {
	if err != nil {
		return Any
	}
	if Known(value) {
		value += e.cut
	}
	return bounded(value)
}

func (e *environ) config() *expand.Config {
	return &expand.Config{
		Env: e,
		CmdSubst: func(out io.Writer, c *syntax.CmdSubst) error {
			_, err := io.WriteString(out, e.printed[c])
			return err
		},
		ProcSubst: func(*syntax.ProcSubst) (string, error) { return Pipe, nil },
	}
}

// substitutions follows every command inside node, even one that expansion would skip.
func (w *walker) substitutions(node syntax.Node) *environ {
	env := &environ{w: w, printed: map[*syntax.CmdSubst]string{}, optional: map[string]bool{}}
	syntax.Walk(node, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.CmdSubst:
			w.subshell(func() { env.printed[n] = w.stmts(n.Stmts, stdin{}) })
			if len(n.Stmts) == 1 && n.Stmts[0].Cmd == nil {
				env.printed[n] = Any // $(<file)
			}
			return false
		case *syntax.ProcSubst:
			w.subshell(func() { w.stmts(n.Stmts, stdin{text: Any}) })
			return false
		case *syntax.ParamExp:
			if n.Param != nil && n.Exp != nil && n.Exp.Word != nil && strings.ContainsAny(n.Exp.Op.String(), "-=") {
				env.optional[n.Param.Value] = true
			}
			if n.Param != nil && !n.Length && (n.Slice != nil || n.Index != nil) && !Known(w.peek(n.Param.Value)) {
				env.cut = blur(env.cut + w.peek(n.Param.Value))
			}
		}
		if isArithmetic(n) && w.chosen(n) {
			w.visit(&Command{Args: []string{Rest}}) // bash runs the command in a "number" such as a[$(command)]
		}
		return true
	})
	return env
}

func isArithmetic(node syntax.Node) bool {
	switch n := node.(type) {
	case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop:
		return true
	case *syntax.BinaryTest:
		return slices.Contains([]string{"-eq", "-ne", "-lt", "-le", "-gt", "-ge"}, n.Op.String())
	}
	return false
}

// chosen reports whether node names a variable that the caller has a say in.
func (w *walker) chosen(node syntax.Node) (found bool) {
	syntax.Walk(node, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.ParamExp:
			found = found || n.Param != nil && !n.Length && Open(w.peek(n.Param.Value))
			return !n.Length
		case *syntax.Lit:
			found = found || Open(w.vars[n.Value])
		}
		return true
	})
	return found
}

// peek returns what the text or its caller has put in a variable, without counting that as a use.
func (w *walker) peek(name string) string {
	if name == "@" || name == "*" {
		return strings.Join(w.params, " ")
	}
	if n, err := strconv.Atoi(name); err == nil {
		return w.param(n)
	}
	return w.vars[name]
}

// environ gives package expand the variables of one word.
type environ struct {
	w        *walker
	printed  map[*syntax.CmdSubst]string
	optional map[string]bool // variables that the word has a default for
	cut      string          // Any or Rest, if the word takes a part of such a value, which expansion would lose
}

func (e *environ) Get(name string) expand.Variable {
	w := e.w
	switch _, set := w.vars[name]; {
	case name == "@" || name == "*":
		return expand.Variable{Set: true, Kind: expand.Indexed, List: w.params[min(1, len(w.params)):]}
	case name == "IFS" && !set:
		return expand.Variable{}
	case e.optional[name] && !set && w.lookup(name) == Any:
		return expand.Variable{}
	}
	return expand.Variable{Set: true, Kind: expand.String, Str: w.lookup(name)}
}

func (e *environ) Set(name string, v expand.Variable) error {
	e.w.vars[name] = v.String()
	return nil
}

func (e *environ) Each(func(string, expand.Variable) bool) {}

func (w *walker) lookup(name string) string {
	if value, ok := w.vars[name]; ok {
		return value
	}
	if n, err := strconv.Atoi(name); err == nil {
		return w.param(n)
	}
	switch name {
	case "PWD":
		return w.dir
	case "BASH_SOURCE":
		return w.param(0)
	case "$", "!", "?", "#", "RANDOM":
		return "1" // some number, which can't change what kind of word it is in
	}
	w.outer = append(w.outer, name)
	if value, ok := w.scope.Lookup(name); ok {
		return value
	}
	return Any
}

func (w *walker) param(n int) string {
	for i, p := range w.params {
		if i == n {
			return p
		}
		if Open(p) {
			return Rest
		}
	}
	return Any
}

// Quote writes a word so that a shell reads it back whole. What isn't known stays unknown.
func Quote(word string) string {
	if word != "" && strings.TrimFunc(word, isPlain) == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
