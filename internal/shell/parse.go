package shell

import (
	"cmp"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"
)

var parsers = sync.Pool{New: func() any { return syntax.NewParser() }}

// parse returns the statements of text. After a syntax error it returns those before it, which a shell would run.
func parse(text string) (stmts []*syntax.Stmt, failed error) {
	if len(text) > MaxText {
		return nil, fmt.Errorf("over %d bytes long", MaxText)
	}
	parser := parsers.Get().(*syntax.Parser)
	defer parsers.Put(parser)
	for stmt, err := range parser.StmtsSeq(&shallowReader{rest: strings.ToValidUTF8(text, "\ufffd")}) {
		// The parser panics if the loop is left early.
		if failed = cmp.Or(failed, err); failed == nil {
			stmts = append(stmts, stmt)
		}
	}
	return stmts, failed
}

// Parses reports whether text is well-formed.
func Parses(text string) bool {
	if _, plain := PlainWords(text); plain {
		return true
	}
	_, err := parse(text)
	return err == nil
}

// PlainWords splits text that is one command of plain words, as most rules and calls are.
// That takes a twentieth of the time that setting up the parser does.
func PlainWords(text string) ([]string, bool) {
	if len(text) > MaxText || strings.IndexFunc(text, func(r rune) bool { return r != ' ' && !isPlain(r) }) >= 0 {
		return nil, false
	}
	words := strings.Fields(text)
	return words, len(words) > 0 && !strings.Contains(words[0], "=") && !syntax.IsKeyword(words[0]) &&
		!slices.Contains([]string{"export", "declare", "typeset", "local", "readonly", "nameref", "let", "elif"}, words[0])
}

func isPlain(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || strings.ContainsRune("_-./=:@%+,"+Any+Rest, r)
}

// shallowReader stops the parser, which recurses without a limit, once it is too deep. Counting
// brackets wouldn't do: keywords nest too, and the brackets in a here-document don't.
type shallowReader struct {
	rest    string
	started bool
}

func (r *shallowReader) Read(p []byte) (int, error) {
	if r.rest == "" {
		return 0, io.EOF
	}
	if r.started && runtime.Callers(maxFrames, make([]uintptr, 1)) > 0 {
		return 0, errTooDeep
	}
	n := copy(p, r.rest)
	r.rest, r.started = r.rest[n:], true
	return n, nil
}
