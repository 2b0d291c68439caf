package effect

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// Code in another language isn't parsed by its grammar. What the common ones share is followed:
// strings, lists, variables and calls. That finds what is in plain sight, and proves nothing.

// inlineCode labels code that is in the call itself.
func (s site) inlineCode(text string) {
	s.add(RunCode, text, "")
	s.splices(text)
	language := ""
	if s.inv != nil {
		language = s.inv.entry().Language
	}
	switch {
	case shell.Open(text):
	case strings.TrimSpace(text) == shell.Any:
		s.add(Unresolved, "the code that "+s.program+" is given", "")
	case language == "vim":
		if _, command, ok := strings.Cut(text, "!"); ok {
			s.shellIfParses(command)
		}
		s.project(".")
	case s.Live && wordlist.Has("ps1 bat", language):
		s.otherShell(text)
	default:
		if language != "" && !wordlist.Has("awk sed", language) {
			s.project(".")
		}
		s.code(text, "", language)
	}
}

// code labels what is visible in the text of file, or in inline code if file is "".
func (s site) code(text, file, language string, args ...string) {
	if len(text) > shell.MaxText || !s.budget.Spend(len(text)/bytesPerStep) {
		s.add(Unresolved, "code that is too long to follow", "")
		return
	}
	s.inv = nil
	r := &reader{site: s, file: file, args: args, language: language, tokens: tokens(text), vars: map[string]value{}, words: map[string]bool{}, seen: map[string]bool{}, aliases: map[string]string{}}
	for i, t := range r.tokens {
		if t.kind == 'a' || r.namesModule(i) {
			r.words[strings.TrimPrefix(t.text, "node:")] = true
		}
		if t.kind == '"' && (strings.HasPrefix(t.text, "sqlite:") || t.text == ":memory:") {
			r.words["sqlite3"] = true
		}
		if t.kind == 'a' && i > 1 && r.tokens[i-1].text == "as" && r.tokens[i-2].kind == 'a' {
			r.aliases[t.text] = r.tokens[i-2].text
		}
	}
	r.online = r.uses(networks) || s.cmd != nil && slices.ContainsFunc(s.cmd.Args, func(arg string) bool {
		return strings.HasPrefix(arg, "-MLWP") || strings.HasPrefix(arg, "-MHTTP") || arg == "-ropen-uri"
	})
	if file == "" && (r.uses("environ ENV ENVIRON getenv") || strings.Contains(text, "process.env")) {
		s.add(ReadSecret, "the environment", Environment)
	}
	// The first reading only learns the variables, since a comprehension uses one before it names it.
	for _, r.judging = range []bool{false, true} {
		for r.at, r.dir = 0, s.dir; r.at < len(r.tokens); {
			r.sequence("")
		}
	}
	if language == "py" && file != "" && !s.Live {
		for line := range strings.Lines(text) {
			if words := strings.Fields(line); len(words) > 1 && wordlist.Has("import from", words[0]) {
				s.imported(path.Dir(file), strings.ReplaceAll(strings.Trim(words[1], ".,"), ".", "/"), language)
			}
		}
	}
}

// reader follows the tokens of some code.
type reader struct {
	site
	file, language string
	args           []string // of the script
	tokens         []token
	at, nested     int
	vars           map[string]value
	words          map[string]bool   // the names in the code, and the modules that it imports
	seen           map[string]bool   // the strings that have been judged
	aliases        map[string]string // names that an import has renamed
	function       string            // the latest that the code has defined
	runners        []string          // those of its functions that run the command that they are given
	walked         string            // the latest folder that it walks through
	online         bool
	judging        bool
}

// value is a string, which holds shell.Any where it isn't known, or a list of them.
type value struct {
	text string
	list []string
}

var unknownValue = value{text: shell.Any}

// all returns the strings of a list, or the one string.
func (v value) all() []string {
	if v.list != nil {
		return v.list
	}
	return []string{v.text}
}

func (r *reader) uses(names string) bool {
	return slices.ContainsFunc(strings.Fields(names), func(name string) bool { return r.words[name] })
}

// namesModule reports whether token i is what an import names, with or without brackets.
func (r *reader) namesModule(i int) bool {
	if len(r.tokens[i].text) >= 20 || i == 0 {
		return false
	}
	return wordlist.Has("require import from", r.tokens[i-1].text) || i > 1 && wordlist.Has("require import", r.tokens[i-2].text)
}

func (r *reader) peek(ahead int) token {
	if r.at+ahead < len(r.tokens) {
		return r.tokens[r.at+ahead]
	}
	return token{}
}

// sequence reads up to a closing bracket, and returns the values between its commas, less those
// that are given by name. They are the arguments of callee, if that isn't "".
func (r *reader) sequence(callee string) (values []value) {
	if r.nested++; r.nested > maxBrackets {
		r.nested--
		r.add(Unresolved, "code that is nested too deeply", "")
		r.at = len(r.tokens)
		return nil
	}
	defer func() { r.nested-- }()
	for first := true; r.at < len(r.tokens); {
		t, next := r.peek(0), r.peek(1)
		switch {
		case t.kind == ')' || t.kind == ']' || t.kind == '}':
			r.at++
			return values
		case t.kind == 'a' && (next.kind == '=' && !r.peek(2).is("=>~") || next.kind == ':' && r.peek(2).kind != ':' ||
			wordlist.Has("in of", next.text) && next.kind == 'a' && r.at > 0 && wordlist.Has("for const let var", r.tokens[r.at-1].text)):
			r.binding(callee)
			first = false
		case t.is(valueKinds):
			if v := r.expression(callee); first {
				values, first = append(values, v), false
			}
		default:
			r.at, first = r.at+1, t.kind == ',' || first && t.kind == '\n'
		}
	}
	return values
}

// binding reads name = value, name: value, or the name in values of a loop.
func (r *reader) binding(callee string) {
	name, mark := r.peek(0).text, r.peek(1).kind
	if r.at += 2; mark == ':' && r.peek(0).kind == '=' {
		r.at, mark = r.at+1, '='
	}
	if callee != "" && wordlist.Has("json data body params headers", name) {
		callee = "print" // an address in there is only talked about
	}
	v := r.expression(callee)
	if mark == 'a' || mark == '=' && callee == "" {
		if r.vars[name] = v; r.peek(0).kind == '=' && r.peek(1).kind == '>' {
			r.function = name
		}
	}
	if r.judging && r.online && wordlist.Has("host hostname", name) && strings.Contains(v.text, ".") && shell.Known(v.text) {
		r.url(v.text)
	}
}

// expression reads terms that are joined as strings or as paths.
func (r *reader) expression(callee string) value {
	v := r.term(callee)
	for {
		glue := ""
		switch t := r.peek(0); {
		case t.kind == '/' && r.language == "py":
			glue = "/"
		case t.kind != '+' && (t.kind != '.' || !wordlist.Has("php pl", r.language)):
			r.literal(v.text, callee)
			return v
		}
		r.at++
		if next := r.term(callee); v.list != nil && glue == "" {
			v.list = append(slices.Clip(v.list[:min(len(v.list), maxFollowed)]), next.all()...)
		} else if len(v.text)+len(next.text) < maxPath {
			v = value{text: v.text + glue + next.text}
		}
	}
}

// term reads a string, a name or brackets, with the members and calls that follow.
func (r *reader) term(callee string) value {
	t, v, name := r.peek(0), unknownValue, ""
	if !t.is(valueKinds) {
		return v
	}
	switch r.at++; t.kind {
	case '"', '`':
		v = r.str(t)
		if t.kind == '`' && r.judging && (wordlist.Has("rb pl php", r.language) || r.at > 1 && r.tokens[r.at-2].text == "$") {
			r.spawn([]value{v})
		}
	case 'a':
		if wordlist.Has("await new", t.text) {
			if t = r.peek(0); t.kind != 'a' {
				return v
			}
			r.at++
		}
		if wordlist.Has("def function sub func", t.text) && r.peek(0).kind == 'a' {
			r.function = r.peek(0).text
		}
		name, v = cmp.Or(r.aliases[t.text], t.text), r.variable(t.text)
	default:
		if !wordlist.Has(quiet, callee) {
			callee = ""
		}
		if inner := r.sequence(callee); t.kind == '(' && len(inner) == 1 {
			v = inner[0]
		} else if t.kind != '{' {
			v.list = flatten(inner)
		}
	}
	return r.members(name, v)
}

// members reads the members and calls after a value. The name says what they have come to, as in os.path.join.
func (r *reader) members(name string, v value) value {
	for receiver := unknownValue; ; {
		method := name[strings.LastIndexByte(name, '.')+1:]
		switch t := r.peek(0); {
		case t.kind == '.' && r.peek(1).kind == 'a' && !wordlist.Has("php pl", r.language):
			name, receiver = name[max(0, len(name)-80):]+"."+r.peek(1).text, v
			r.at, v = r.at+2, r.property(name, v)
		case t.kind == '(' && !wordlist.Has("in of if return and or not", name):
			r.at++
			v = r.call(name, method, receiver, r.sequence(cmp.Or(method, "?")))
		case t.kind == '{' && r.peek(1).kind == '|' && r.peek(2).kind == 'a' && method == "each": // a block in Ruby
			r.vars[r.peek(2).text] = receiver
			return unknownValue
		case t.kind == 'a' && t.text == "glob" && r.language == "pl":
			r.at++
		case t.kind == '"' && name != "": // Perl, Ruby and imports need no brackets
			r.at++
			arg := r.str(t)
			r.literal(arg.text, method)
			return r.call(name, method, receiver, []value{arg})
		case t.kind == '[' && !wordlist.Has("in of return", name):
			r.at++
			if keys := r.sequence("["); len(keys) == 1 && keys[0].text == "HOME" {
				v = value{text: r.boundary.Home}
			} else if i, err := strconv.Atoi(strings.Join(flatten(keys), ",")); err == nil && i < len(v.list) {
				v = value{text: v.list[i]}
			} else {
				v = unknownValue
			}
		default:
			if r.language == "rb" && r.judging && wordlist.Has(rowDeleters, method) {
				r.effects(name, method, receiver, nil)
			}
			return v
		}
	}
}

func (r *reader) str(t token) value {
	if strings.Contains(t.text, `\`) {
		t.text = strings.NewReplacer(`\"`, `"`, `\'`, `'`, `\n`, "\n").Replace(t.text)
	}
	if t.fills {
		t.text = interpolated(t.text, "{", "}", func(name string) string {
			if v := r.variable(name); len(v.text) < maxPath && r.budget.Spend(len(v.text)/bytesPerStep) {
				return v.text
			}
			return shell.Any
		})
	}
	return value{text: t.text}
}

func (r *reader) variable(name string) value {
	if v, ok := r.vars[name]; ok {
		return v
	}
	switch {
	case r.file != "" && wordlist.Has("__file__ __filename __FILE__", name):
		return value{text: r.file}
	case r.file != "" && wordlist.Has("__dirname __dir__ __DIR__", name):
		return value{text: path.Dir(r.file)}
	case isNumber(name):
		return value{text: name}
	}
	return unknownValue
}

func (r *reader) property(name string, of value) value {
	switch {
	case strings.HasSuffix(name, ".parent") && shell.Known(of.text):
		return value{text: path.Dir(of.text)}
	case strings.HasSuffix(name, ".name") && of.text == tempName, strings.HasSuffix(name, ".path") && strings.HasSuffix(of.text, "/*"):
		return of
	case name == "sys.argv":
		return value{shell.Any, append([]string{r.file}, r.args...)}
	case name == "process.argv":
		return value{shell.Any, append([]string{"node", r.file}, r.args...)}
	case name == "sys.executable":
		return value{text: "python3"}
	case wordlist.Has("process.env.HOME Dir.home", name):
		return value{text: r.boundary.Home}
	}
	return unknownValue
}

func flatten(values []value) []string {
	all := []string{}
	for _, v := range values {
		if len(all) < maxFollowed {
			all = append(all, v.all()...)
		}
	}
	return all
}
