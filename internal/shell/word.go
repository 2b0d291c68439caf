package shell

import (
	"io"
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
		fields, err := expand.Fields(w.expander(word), word)
		if err != nil {
			fields = []string{Any}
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
	return orAny(expand.Literal(w.expander(word), plain))
}

func (w *walker) document(r *syntax.Redirect) string {
	if r.Hdoc == nil {
		return ""
	}
	if delimiter := r.Word.Lit(); delimiter == "" || strings.Contains(delimiter, `\`) {
		return r.Hdoc.Lit() // a quoted delimiter turns expansion off
	}
	return orAny(expand.Document(w.expander(r.Hdoc), r.Hdoc))
}

func orAny(value string, err error) string {
	if err != nil {
		return Any
	}
	return bounded(value)
}

func (w *walker) expander(word *syntax.Word) *expand.Config {
	env := w.substitutions(word)
	return &expand.Config{
		Env: env,
		CmdSubst: func(out io.Writer, c *syntax.CmdSubst) error {
			_, err := io.WriteString(out, env.printed[c])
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
		}
		return true
	})
	return env
}

// environ gives package expand the variables of one word.
type environ struct {
	w        *walker
	printed  map[*syntax.CmdSubst]string
	optional map[string]bool // variables that the word has a default for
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
