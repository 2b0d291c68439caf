package shell

import (
	"slices"

	"mvdan.cc/sh/v3/syntax"
)

// arithmetic follows what bash evaluates in node, since it runs the command in a "number" such as a[$(command)].
func (w *walker) arithmetic(node syntax.Node) {
	for _, part := range evaluated(node) {
		switch doubt := w.doubt(part); {
		case doubt == Rest:
			w.visit(&Command{Args: []string{Rest}})
		case doubt == Any && !w.scope.Exact:
			w.visit(&Command{Args: []string{"let", Any}})
		}
	}
}

// evaluated returns the parts of node that bash takes for a number, or for the name of a variable.
func evaluated(node syntax.Node) (parts []syntax.Node) {
	switch n := node.(type) {
	case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop:
		return []syntax.Node{n}
	case *syntax.BinaryTest:
		if slices.Contains([]string{"-eq", "-ne", "-lt", "-le", "-gt", "-ge"}, n.Op.String()) {
			return []syntax.Node{n}
		}
	case *syntax.ParamExp:
		if n.Excl && n.Index == nil && n.Names == 0 { // as in ${!name}
			return []syntax.Node{n}
		}
		numbers := []syntax.ArithmExpr{n.Index}
		if n.Slice != nil {
			numbers = append(numbers, n.Slice.Offset, n.Slice.Length)
		}
		for _, number := range numbers {
			if number != nil {
				parts = append(parts, number)
			}
		}
	}
	return parts
}

// doubt returns Rest if node names a variable that the caller has a say in, Any if it names another
// that the text has given an unknown value, and otherwise "".
func (w *walker) doubt(node syntax.Node) (doubt string) {
	note := func(name string) {
		if value := w.peekOwn(name); !Known(value) {
			doubt = Blur(doubt + value)
		}
	}
	syntax.Walk(node, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.ParamExp:
			if n.Param != nil && !n.Length {
				note(n.Param.Value)
			}
			return !n.Length
		case *syntax.Lit:
			if syntax.ValidName(n.Value) {
				note(n.Value)
			}
		}
		return true
	})
	return doubt
}
