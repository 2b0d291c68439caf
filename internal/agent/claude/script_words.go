package claude

import (
	"regexp"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"

	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

var (
	braceExpansion = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\{[^{}]*(,|\.\.)[^{}]*\}`) })
	hiddenComment  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\n[ \t]*#`) })
)

func (s *script) word(n *syntax.Word) shellWord {
	w := shellWord{written: s.source(n)}
	var value, unquoted strings.Builder
	for _, part := range n.Parts {
		switch part := part.(type) {
		case *syntax.Lit:
			for i := 0; i < len(part.Value); i++ {
				if part.Value[i] == '\\' && i+1 < len(part.Value) {
					i++
					if part.Value[i] == ' ' || part.Value[i] == '\t' {
						s.giveUp("an escaped space")
					}
				} else {
					unquoted.WriteByte(part.Value[i])
					s.plain = s.plain && part.Value[i] < 0x80 && !strings.ContainsRune("{}[]", rune(part.Value[i]))
				}
				value.WriteByte(part.Value[i])
			}
		case *syntax.SglQuoted:
			if part.Dollar {
				s.giveUp("$'...' quoting")
				value.WriteString(shell.Any)
			}
			value.WriteString(part.Value)
		case *syntax.DblQuoted:
			value.WriteString(s.doubleQuoted(part))
		default:
			value.WriteString(s.expansion(part, false))
		}
	}
	bare := unquoted.String()
	s.plain = s.plain && !strings.HasPrefix(w.written, "~") && w.written != "!"
	w.value, w.glob = value.String(), strings.ContainsAny(bare, "*?[") && bare != "["
	switch {
	case strings.Contains(w.written, "\\\n") && !strings.ContainsAny(w.written, `"'`) || strings.HasPrefix(s.text[n.End().Offset():], "\\\n"):
		s.doubt("a line that is continued within a word")
	case strings.Contains(bare, "{") && braceExpansion().MatchString(bare):
		s.giveUp("brace expansion")
	case strings.Contains(bare, "{") && (strings.Contains(w.written, `{"`) || strings.Contains(w.written, "{'")):
		s.giveUp("a quote after an opening brace")
	case strings.Contains(w.value, "\n") && hiddenComment().MatchString(w.value):
		s.doubt("a # after a quoted line break")
	case strings.HasPrefix(w.value, "/proc/") && strings.HasSuffix(w.value, "/environ"):
		s.doubt("a process's environment")
	case strings.HasPrefix(w.value, "-") && w.computed():
		s.doubt("an option that isn't known until it runs")
	case len(w.written) > 1 && w.written[0] == '=' && w.written[1] != '=':
		s.giveUp("a word that zsh would expand")
	}
	return w
}

// pasted returns the text of "$(cat <<'END' ... END)", which is how the agent writes a commit's message.
func (s *script) pasted(n *syntax.DblQuoted) (text string, ok bool) {
	if len(n.Parts) != 1 || !strings.HasPrefix(s.source(n), `"$(cat <<'`) {
		return "", false
	}
	inner, ok := n.Parts[0].(*syntax.CmdSubst)
	if !ok || len(inner.Stmts) != 1 || len(inner.Stmts[0].Redirs) != 1 {
		return "", false
	}
	if cat, simple := inner.Stmts[0].Cmd.(*syntax.CallExpr); !simple || len(cat.Args) != 1 {
		return "", false
	}
	if body := inner.Stmts[0].Redirs[0].Hdoc; body != nil {
		text = strings.TrimRight(body.Lit(), "\n")
	}
	return text, true
}

func (s *script) doubleQuoted(n *syntax.DblQuoted) string {
	if text, ok := s.pasted(n); ok {
		if s.plain = false; strings.Contains(text, "\n") {
			if text[0] == '-' {
				s.doubt("a here-document that reads as an option")
			}
			return shell.Any
		}
		return text
	}
	var value strings.Builder
	embedded := false
	for _, part := range n.Parts {
		_, literal := part.(*syntax.Lit)
		embedded = embedded || literal
	}
	for _, part := range n.Parts {
		literal, ok := part.(*syntax.Lit)
		if !ok {
			value.WriteString(s.expansion(part, embedded))
			continue
		}
		for i, text := 0, literal.Value; i < len(text); i++ {
			if text[i] == '\\' && i+1 < len(text) && strings.IndexByte("$`\"\\", text[i+1]) >= 0 {
				i++
			}
			value.WriteByte(text[i])
		}
	}
	return value.String()
}

// expansion returns the value of a part of a word. The agent tolerates a few unknown values, but
// only embedded in other double-quoted text, where they can't become an option or a whole path.
func (s *script) expansion(part syntax.WordPart, embedded bool) string {
	s.plain = false
	switch part := part.(type) {
	case *syntax.ParamExp:
		if part.Param == nil || !part.Short {
			break
		}
		name := part.Param.Value
		value, set := s.variables[name]
		switch {
		case set && shell.Known(value):
			s.doubt("a variable that the command sets")
			return value
		case name == "HOME" && !set:
			return s.home
		case embedded && (set || wordlist.Has("PWD OLDPWD USER LOGNAME SHELL PATH HOSTNAME UID RANDOM TMPDIR ? $ #", name)):
			return shell.Any
		}
	case *syntax.CmdSubst:
		if embedded && !strings.Contains(s.source(part), "<<") {
			return shell.Any
		}
	case *syntax.ArithmExp:
		if strings.Trim(s.source(part)[1:], "()0123456789+-*/% ") == "" {
			return "0"
		}
	}
	s.giveUp("an expansion")
	return shell.Any
}

func joinWritten(words []shellWord) string {
	texts := make([]string, len(words))
	for i, w := range words {
		texts[i] = w.written
	}
	return strings.Join(texts, " ")
}

func wordValues(words []shellWord) []string {
	values := make([]string, len(words))
	for i, w := range words {
		values[i] = w.value
	}
	return values
}
