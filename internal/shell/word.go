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
	args, _ := w.split(words)
	return args
}

// split is fields, and also reports whether a value that isn't known may become several arguments.
func (w *walker) split(words []*syntax.Word) (args []string, splits bool) {
	for _, word := range words {
		if text := word.Lit(); text != "" && !strings.ContainsAny(text, `\{~`) {
			args = append(args, text)
			continue
		}
		env := w.substitutions(word)
		first := len(args)
		for field, err := range expand.FieldsSeq(env.config(), word) {
			if err != nil || !w.spend(1+len(field)/bytesPerStep) {
				args = append(args[:first], Blur(env.cut+strings.Join(args[first:], "")))
				break
			}
			args = append(args, w.bounded(field))
		}
		if env.cut != "" && !slices.ContainsFunc(args[first:], func(field string) bool { return !Known(field) }) {
			args = append(args[:first], strings.Join(args[first:], " ")+env.cut)
		}
		splits = splits || slices.ContainsFunc(word.Parts, env.unquotedUnknown)
	}
	return args, splits
}

func (e *environ) unquotedUnknown(part syntax.WordPart) bool {
	switch part := part.(type) {
	case *syntax.CmdSubst:
		return !Known(e.printed[part])
	case *syntax.ParamExp:
		return part.Param != nil && !part.Length && !Known(e.w.peekOwn(part.Param.Value))
	}
	return false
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
	return e.w.bounded(value)
}

func (e *environ) config() *expand.Config {
	return &expand.Config{
		Env: e,
		CmdSubst: func(out io.Writer, c *syntax.CmdSubst) error {
			if !e.w.spend(len(e.printed[c]) / bytesPerStep) {
				return errTooLong
			}
			_, err := io.WriteString(out, e.printed[c])
			return err
		},
		ProcSubst: func(*syntax.ProcSubst) (string, error) { return Pipe, nil },
	}
}

// substitutions follows every command inside node, even one that expansion would skip.
func (w *walker) substitutions(node syntax.Node) *environ {
	env := &environ{w: w, printed: map[*syntax.CmdSubst]string{}, optional: map[string]bool{}}
	var changes []*syntax.ParamExp
	syntax.Walk(node, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.CmdSubst:
			w.subshell(func() { env.printed[n] = w.stmts(n.Stmts, stdin{}) })
			return false
		case *syntax.ProcSubst:
			w.subshell(func() { w.stmts(n.Stmts, stdin{text: Any}) })
			return false
		case *syntax.ParamExp:
			if n.Param != nil && n.Exp != nil && n.Exp.Word != nil && strings.ContainsAny(n.Exp.Op.String(), "-=") {
				env.optional[n.Param.Value] = true
			}
			if n.Param != nil && takesPart(n) && w.spend(1) {
				if changes = append(changes, n); !Known(w.peek(n.Param.Value)) {
					env.cut = Blur(env.cut + w.peek(n.Param.Value))
				}
			}
		}
		w.arithmetic(n)
		return true
	})
	// A pattern is tried, and its replacement put in, at each character. That is paid for beforehand.
	for _, p := range changes {
		if size := len(w.peek(p.Param.Value)); w.spend(size / bytesPerStep) {
			w.spend(size * env.size(p) / bytesPerStep / 16)
		}
	}
	return env
}

// size returns a bound on the length of the words in an expansion, other than its variable.
func (e *environ) size(p *syntax.ParamExp) int {
	size := int(p.End().Offset() - p.Pos().Offset())
	syntax.Walk(p, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.CmdSubst:
			size += len(e.printed[n])
			return false
		case *syntax.ParamExp:
			if n != p && n.Repl != nil {
				size += maxSteps
			} else if n != p && n.Param != nil {
				size += len(e.w.peek(n.Param.Value))
			}
		}
		return e.w.spend(1)
	})
	return size
}

// takesPart reports whether an expansion may drop a part of its variable's value.
func takesPart(p *syntax.ParamExp) bool {
	return !p.Length && (p.Slice != nil || p.Index != nil || p.Repl != nil || p.Exp != nil && strings.ContainsAny(p.Exp.Op.String(), "#%"))
}

// peekOwn is peek, but gives "" for a variable that the text has from its environment.
func (w *walker) peekOwn(name string) string {
	if _, set := w.vars[name]; set || name == "@" || name == "*" || isNumber(name) {
		return w.peek(name)
	}
	return ""
}

// peek returns all of a variable's value, without counting that as a use.
func (w *walker) peek(name string) string {
	if name == "@" || name == "*" {
		params := w.params()
		return strings.Join(params[min(1, len(params)):], " ")
	}
	if n, err := strconv.Atoi(name); err == nil {
		return w.param(n)
	}
	if v, ok := w.vars[name]; ok {
		return strings.Join(v.list(), " ")
	}
	if name == "PWD" || name == "BASH_SOURCE" {
		return w.lookup(name)
	}
	if value, ok := w.scope.Lookup(name); ok {
		return value
	}
	return Any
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
	v, set := w.vars[name]
	if !w.spend(len(w.peek(name)) / bytesPerStep) {
		return expand.Variable{Set: true, Kind: expand.String, Str: Any}
	}
	switch {
	case name == "@" || name == "*":
		params := w.params()
		return expand.Variable{Set: true, Kind: expand.Indexed, List: params[min(1, len(params)):]}
	case set && len(v.list()) != 1:
		return expand.Variable{Set: true, Kind: expand.Indexed, List: v.list()}
	case name == "IFS" && !set, e.optional[name] && !set && !w.given(name) && w.lookup(name) == Any:
		return expand.Variable{}
	}
	return expand.Variable{Set: true, Kind: expand.String, Str: w.lookup(name)}
}

// given reports whether name is one of the arguments that the text has been given.
func (w *walker) given(name string) bool {
	n, err := strconv.Atoi(name)
	return err == nil && n < len(w.params())
}

func (e *environ) Set(name string, v expand.Variable) error {
	if syntax.ValidName(name) {
		e.w.set(name, v.String())
	}
	return nil
}

func (e *environ) Each(func(string, expand.Variable) bool) {}

func (w *walker) lookup(name string) string {
	if v, ok := w.vars[name]; ok {
		return v.String()
	}
	if n, err := strconv.Atoi(name); err == nil {
		return w.param(n)
	}
	switch name {
	case "PWD":
		return w.dir()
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
