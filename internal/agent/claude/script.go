package claude

import (
	"slices"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"

	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// script is shell text as the agent sees it. That is much less than package shell works out: the
// agent gives up on most expansions, and its blind spots decide what runs unasked.
type script struct {
	text      string
	commands  []simpleCommand
	redirects []fileRedirect
	piped     string // the whole text with one space around each pipe, if it has one at the top
	// opaque says what the agent can't check. Then only a rule for the exact text or the whole tool allows it.
	opaque string
	// plain means words joined by && || ; and | alone. Under an app that hosts the agent, only
	// then do read-only commands need no rule.
	plain bool
	// blind means that the agent doesn't take it apart at all. Then no path in it is checked.
	blind      bool
	loops      bool
	background bool
	ands       int // how many && join its commands

	home      string
	variables map[string]string
	timed     syntax.Command
	innerEnd  uint // where the command substitution that is being read ends
}

type simpleCommand struct {
	env   []string // NAME=value, as written
	words []shellWord
	inner bool   // its output is part of another command's word
	text  string // from its first word to its last, with any here-string, as written
}

type shellWord struct {
	value   string // with shell.Any for what isn't known
	written string
	glob    bool
}

// computed reports whether part of the word comes from a variable or another command.
func (w shellWord) computed() bool {
	return !shell.Known(w.value) && strings.ContainsAny(w.written, "$`")
}

type fileRedirect struct {
	target shellWord
	write  bool
}

// maxCommand is the length beyond which the agent doesn't parse a command.
const maxCommand = 10000

// parsers are kept because a new one costs more than most commands do to parse.
var parsers = sync.Pool{New: func() any { return syntax.NewParser(syntax.KeepComments(true)) }}

func parseShell(text string) (*syntax.File, error) {
	parser := parsers.Get().(*syntax.Parser)
	defer parsers.Put(parser)
	return parser.Parse(strings.NewReader(text), "")
}

func parseScript(text, home string) *script {
	text = strings.TrimSpace(text)
	s := &script{text: text, home: home, plain: !strings.HasSuffix(text, ";") && !strings.Contains(text, "\\\n")}
	if words, ok := shell.PlainWords(text); ok && len(text) <= maxCommand && !strings.Contains(text, "/proc/") && !strings.Contains(text, " =") &&
		!wordlist.Has("unset nohup", words[0]) {
		// Most of the checker's questions are bare words, and the parser would be most of their cost.
		s.commands = []simpleCommand{{words: literalWords(words), text: text}}
		return s
	}
	if len(text) <= maxCommand {
		// The agent takes an unclosed single quote to run to the end.
		for _, s.text = range []string{text, text + "'"} {
			if file, err := parseShell(s.text); err == nil {
				s.plain = s.plain && s.text == text
				syntax.Walk(file, s.visit)
				if len(s.commands) == 0 && len(file.Stmts) > 1 {
					s.doubt("this list of commands")
				}
				s.piped = s.pipeline(file)
				return s
			}
		}
	}
	s.text, s.opaque, s.blind = text, "text that it can't parse", true
	for part := range strings.FieldsFuncSeq(text, func(c rune) bool { return strings.ContainsRune(";|&\n", c) }) {
		if fields := strings.Fields(part); len(fields) > 0 {
			s.commands = append(s.commands, simpleCommand{words: literalWords(fields), text: strings.TrimSpace(part)})
		}
	}
	return s
}

// pipeline returns a script's text as a deny or ask rule that spans a pipe sees it: with a space around
// each pipe, and without its first assignments and its redirects. It is "" if there is no pipe at the top.
func (s *script) pipeline(file *syntax.File) string {
	if len(s.commands) < 2 || !strings.Contains(s.text, "|") {
		return ""
	}
	text := []byte(s.text)
	var parts []string
	from := uint(0)
	var split func(*syntax.Stmt)
	split = func(stmt *syntax.Stmt) {
		for _, r := range stmt.Redirs {
			for at := r.Pos().Offset(); r.Hdoc == nil && at < r.End().Offset(); at++ {
				text[at] = ' '
			}
		}
		if list, ok := stmt.Cmd.(*syntax.BinaryCmd); ok {
			if split(list.X); list.Op == syntax.Pipe {
				parts, from = append(parts, strings.TrimSpace(string(text[from:list.OpPos.Offset()]))), list.Y.Pos().Offset()
			}
			split(list.Y)
		}
	}
	for _, stmt := range file.Stmts {
		split(stmt)
	}
	if len(parts) == 0 {
		return ""
	}
	parts[0] = strings.TrimPrefix(parts[0], strings.Join(s.commands[0].env, " ")+" ")
	return strings.Join(append(parts, strings.TrimSpace(string(text[from:]))), " | ")
}

// chain writes commands that are joined only by && with single spaces around each, as exact rules see them.
func (s *script) chain() string {
	if s.opaque != "" || s.ands == 0 || s.ands != len(s.commands)-1 || strings.ContainsAny(s.text, "<>=") {
		return s.text
	}
	texts := make([]string, len(s.commands))
	for i, c := range s.commands {
		texts[i] = c.text
	}
	return strings.Join(texts, " && ")
}

func literalWords(texts []string) []shellWord {
	words := make([]shellWord, len(texts))
	for i, text := range texts {
		words[i] = shellWord{value: text, written: text}
	}
	return words
}

func (s *script) source(n syntax.Node) string { return s.text[n.Pos().Offset():n.End().Offset()] }

// doubt notes what keeps a wildcard rule from allowing the script.
func (s *script) doubt(what string) {
	if s.opaque == "" {
		s.opaque = what
	}
}

// giveUp notes what also keeps the agent from checking the script's paths.
func (s *script) giveUp(what string) {
	s.doubt(what)
	s.blind = true
}

func (s *script) visit(n syntax.Node) bool {
	switch n := n.(type) {
	case *syntax.Stmt:
		before := s.text[:n.Pos().Offset()]
		s.plain = s.plain && !n.Negated && !strings.Contains(before[len(strings.TrimRight(before, " \t\n")):], "\n")
		s.background = s.background || n.Background
		if n.Cmd == nil {
			s.doubt("a redirect with no command")
		}
		if call, ok := n.Cmd.(*syntax.CallExpr); ok {
			s.call(call, n.Redirs)
		}
		if _, declares := n.Cmd.(*syntax.DeclClause); declares && slices.ContainsFunc(n.Redirs, isHereDocument) {
			s.doubt("a declaration with a here-document")
		}
	case *syntax.BinaryCmd:
		s.plain = s.plain && n.Op != syntax.PipeAll
		if n.Op == syntax.AndStmt {
			s.ands++
		}
	case *syntax.DeclClause:
		s.plain = false
		words := literalWords([]string{n.Variant.Value})
		for _, arg := range n.Args {
			s.assign(arg)
			text := s.source(arg)
			notAName := arg.Naked && arg.Value != nil && (strings.Contains(text, "$") || text[0] != '-' && !strings.Contains(text, "="))
			if notAName || strings.Contains(text, "$(") {
				s.doubt("what " + n.Variant.Value + " sets")
			}
			words = append(words, shellWord{value: text, written: text})
		}
		s.commands = append(s.commands, simpleCommand{words: words, text: s.source(n)})
	case *syntax.TestClause:
		s.plain = false
		s.commands = append(s.commands, simpleCommand{words: literalWords(strings.Fields(s.source(n))), text: s.source(n)})
	case *syntax.DblQuoted:
		_, pasted := s.pasted(n)
		return !pasted // its cat is no command to the agent
	case *syntax.Redirect:
		s.redirect(n)
	case *syntax.TimeClause:
		s.plain = false
		if n.PosixFormat || n.Stmt == nil {
			s.giveUp("this form of time")
		} else {
			s.timed = firstCommand(n.Stmt)
		}
	case *syntax.CmdSubst:
		s.innerEnd = max(s.innerEnd, n.End().Offset())
	case *syntax.WordIter:
		s.loops = true
		for _, item := range n.Items {
			s.word(item)
		}
	case *syntax.Comment, *syntax.IfClause, *syntax.WhileClause, *syntax.ForClause:
		s.plain = false
	case *syntax.Subshell:
		s.doubt("a subshell")
	case *syntax.Block, *syntax.FuncDecl, *syntax.CaseClause, *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop:
		s.giveUp("a compound command")
	case *syntax.CoprocClause:
		s.giveUp("a coprocess")
		return false
	}
	return true
}

func firstCommand(stmt *syntax.Stmt) syntax.Command {
	if pipe, ok := stmt.Cmd.(*syntax.BinaryCmd); ok {
		return firstCommand(pipe.X)
	}
	return stmt.Cmd
}

func (s *script) call(n *syntax.CallExpr, redirects []*syntax.Redirect) {
	c := simpleCommand{inner: n.Pos().Offset() < s.innerEnd}
	for _, assign := range n.Assigns {
		s.plain = false
		if c.env = append(c.env, s.source(assign)); len(n.Args) == 0 {
			s.assign(assign)
		} else if assign.Value != nil && !isCaptured(assign.Value) {
			s.word(assign.Value)
		}
	}
	if len(n.Args) == 0 {
		return
	}
	c.text = s.text[n.Args[0].Pos().Offset():n.End().Offset()]
	if s.timed == n {
		c.words, c.text = literalWords([]string{"time"}), "time "+c.text
	}
	for _, arg := range n.Args {
		w := s.word(arg)
		if strings.HasPrefix(w.written, `"$(cat <<`) && shell.Known(w.value) && (len(c.words) == 0 || !isShortOption(c.words[len(c.words)-1].value, "m")) {
			s.doubt("a word that comes from a here-document")
		}
		c.words = append(c.words, w)
	}
	s.checkForm(c, s.timed == n, redirects)
	if strings.Contains(c.text, "\n") || namesVariable(c.text) {
		s.rewrite(&c)
	}
	if c.words[0].value == "read" {
		for _, name := range operands(c.words[1:], "-d -n -p -t -u") {
			s.set(name.value, shell.Any)
		}
	}
	for _, redirect := range redirects {
		if redirect.Op == syntax.WordHdoc {
			c.text += " " + s.source(redirect)
		}
	}
	s.commands = append(s.commands, c)
}

// rewrite spells a command afresh from the values of its words, as the agent does where its text isn't simple.
func (s *script) rewrite(c *simpleCommand) {
	texts := make([]string, len(c.words))
	for i, w := range c.words {
		switch texts[i] = w.written; {
		case s.blind || w.glob || strings.HasPrefix(w.written, "~"):
		case shell.Known(w.value):
			c.words[i].written = shell.Quote(w.value)
			texts[i] = c.words[i].written
		default:
			texts[i] = shell.Quote(w.value)
		}
	}
	c.text = strings.Join(texts, " ")
	for i, set := range c.env {
		if name, value, _ := strings.Cut(set, "="); !s.blind && harmlessAssignment(name+"="+strings.Trim(value, `"'`)) {
			c.env[i] = name + "=" + strings.Trim(value, `"'`)
		}
	}
}

// checkForm notes the forms of a simple command that the agent won't judge by its words.
func (s *script) checkForm(c simpleCommand, timed bool, redirects []*syntax.Redirect) {
	setsLocale := func(set string) bool { return strings.HasPrefix(set, "LANG=") || strings.HasPrefix(set, "LC_") }
	oddName := func(w shellWord) bool { return wordlist.Has(steering, w.value) || !syntax.ValidName(w.value) }
	builtin := unwrapped(c.words, "time")[0].value
	switch first, last := c.words[0], c.words[len(c.words)-1]; {
	case first.glob || !shell.Known(first.value):
		s.doubt("a command whose name isn't known")
	case first.written == "[" && len(c.env) == 0 && (len(redirects) > 0 || last.written != "]"):
		s.giveUp("this test in brackets")
	case timed && len(c.env) > 0, first.value == "nohup" && len(c.words) > 1 && strings.Contains(c.words[1].value, "="):
		s.doubt("an assignment after " + first.value)
	case wordlist.Has("export unset exit set shift return readonly break continue : times", builtin) && slices.ContainsFunc(c.env, setsLocale),
		first.value == "unset" && (slices.ContainsFunc(redirects, isHereDocument) || slices.ContainsFunc(operands(c.words[1:], ""), oddName)):
		s.doubt("what " + first.value + " changes")
	}
}

func isHereDocument(r *syntax.Redirect) bool { return r.Op == syntax.Hdoc || r.Op == syntax.DashHdoc }

func namesVariable(text string) bool {
	return slices.ContainsFunc(strings.Split(text, "$")[1:], func(rest string) bool { return rest != "" && strings.ContainsAny(rest[:1], letters+"_") })
}

// steering are the variables that change what later commands do.
const steering = "PATH HOME IFS SHELL TMPDIR CDPATH ENV BASH_ENV PWD OLDPWD SHELLOPTS BASHOPTS GLOBIGNORE"

// isCaptured reports whether a value is one command's output, and nothing else.
func isCaptured(value *syntax.Word) bool {
	_, captured := value.Parts[0].(*syntax.CmdSubst)
	return captured && len(value.Parts) == 1
}

// assign records a variable that later commands can use.
func (s *script) assign(n *syntax.Assign) {
	if n.Name == nil || n.Naked {
		return
	}
	name := n.Name.Value
	if wordlist.Has(steering, name) || strings.HasPrefix(name, "LD_") || strings.HasPrefix(name, "DYLD_") || n.Array != nil {
		if !strings.HasPrefix(s.text, "export ") || len(s.text) > int(n.End().Offset()) {
			s.doubt("an assignment to " + name)
		}
	}
	value := ""
	if n.Value != nil {
		value = shell.Any
		if !isCaptured(n.Value) {
			value = s.word(n.Value).value
		}
	}
	s.set(name, value)
}

func (s *script) set(name, value string) {
	if s.variables == nil {
		s.variables = map[string]string{}
	}
	s.variables[name] = value
}

func (s *script) redirect(n *syntax.Redirect) {
	if at := n.Pos().Offset(); at > 0 && s.text[at-1] != ' ' {
		s.plain = false
	}
	switch n.Op {
	case syntax.Hdoc, syntax.DashHdoc:
		s.plain = false
		if !strings.ContainsAny(s.source(n.Word), `'"\`) {
			s.giveUp("a here-document that is expanded")
		}
		if rest, _, _ := strings.Cut(s.text[n.Word.End().Offset():], "\n"); strings.Contains(rest, "|") || strings.Contains(rest, "&&") {
			s.giveUp("a command after the start of a here-document")
		}
		return
	case syntax.WordHdoc:
		s.plain = false
		s.word(n.Word)
		return
	case syntax.RdrAll, syntax.AppAll, syntax.RdrClob:
		s.plain = false
	}
	target := s.word(n.Word)
	duplicate := n.Op == syntax.DplIn || n.Op == syntax.DplOut
	if target.value != "/dev/null" && (!duplicate || strings.Trim(target.value, "0123456789-") != "") {
		s.redirects = append(s.redirects, fileRedirect{target, n.Op != syntax.RdrIn})
	}
}
