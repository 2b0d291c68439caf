package effect

import (
	"iter"
	"path"
	"slices"
	"strings"
	"unicode"

	"countersign/internal/shell"
)

// Code in another language isn't parsed. It is judged by its string literals, and by the name of the
// function that each is passed to. That finds what is in plain sight, and proves nothing.
const (
	deleters  = "rmtree rm rmSync rmdir rmdirSync unlink unlinkSync remove removeSync removedirs rm_rf rm_r rm_f remove_tree rimraf RemoveAll Remove"
	writers   = "writeFile writeFileSync appendFile appendFileSync createWriteStream write_text write_bytes file_put_contents WriteFile truncate"
	spawners  = "system popen exec execSync execFile execFileSync spawn spawnSync run call check_call check_output Popen getoutput shell_exec passthru Command"
	importers = "require import from require_relative"
	networks  = "fetch( requests. urllib urlopen httpx aiohttp http.client axios http.get https.get http.request https.request .post( Net::HTTP open-uri LWP HTTP::Tiny curl_ file_get_contents WebSocket http.Get http.Post"
	sockets   = "connect create_connection createConnection HTTPSConnection HTTPConnection gethostbyname getaddrinfo lookup resolve4 Dial"
	databases = "psycopg asyncpg pymysql mysql sqlalchemy 'pg' \"pg\" Prisma"
)

// inlineCode labels code that is in the call itself.
func (s site) inlineCode(text string) {
	s.add(RunCode, text, "")
	switch {
	case shell.Open(text):
	case strings.TrimSpace(text) == shell.Any:
		s.add(Unresolved, "the code that "+s.program+" is given", "")
	default:
		if s.inv != nil && s.inv.entry().Language != "" && !hasWord("awk sed jq", s.inv.entry().Language) {
			s.project(".")
		}
		s.code(text, "")
	}
}

// code labels what is visible in the text of file, or in inline code if file is "".
func (s site) code(text, file string) {
	mentions := func(words string) bool {
		return slices.ContainsFunc(strings.Fields(words), func(w string) bool { return strings.Contains(text, w) })
	}
	online, database := mentions(networks), mentions(databases)
	if mentions("os.environ process.env ENV[ ENVIRON %ENV getenv") && file == "" {
		s.add(ReadSecret, "the environment", Environment)
	}
	// A path that short code keeps in a variable is taken to be the one that it deletes.
	indirect := file == "" && slices.ContainsFunc(strings.Fields("rmtree( rmSync( unlinkSync( rm_rf( os.remove( os.unlink("), func(call string) bool {
		_, arg, found := strings.Cut(text, call)
		return found && arg != "" && !strings.ContainsAny(arg[:1], `"'`)
	})
	s.inv = nil
	for lit := range literals(text) {
		value, callee := lit.value, lit.callee
		if strings.HasPrefix(value, "~") {
			value = s.boundary.Home + value[1:]
		}
		oneWord := value != "" && !strings.ContainsAny(value, " \n")
		switch {
		case hasWord(spawners, callee) && len(lit.list) > 0:
			s.run(append([]string{value}, lit.list...))
		case hasWord(spawners, callee) && (callee != "run" && callee != "call" && callee != "exec" || mentions("subprocess child_process")):
			s.shellIfParses(value)
		case oneWord && strings.Contains(value, "://"):
			if online {
				s.url(value)
			}
		case oneWord && hasWord(sockets, callee) && strings.Contains(value, ".") && mentions("socket http net dns"):
			s.url(value)
		case hasWord(importers, callee) && strings.HasPrefix(value, ".") && oneWord:
			s.imported(path.Dir(file), value, path.Ext(file))
		case lit.deletes && (callee != "remove" || mentions("os.remove fs.remove")), indirect && oneWord && strings.Contains(value, "/") && !hasWord(importers, callee):
			s.remove(value)
		case oneWord && lit.writes:
			s.write(value, "")
		case oneWord:
			s.mention(value)
		case database && hasWord("execute query executemany text", callee):
			s.sql(value)
		}
	}
	if strings.HasSuffix(file, ".py") {
		for line := range strings.Lines(text) {
			if words := strings.Fields(line); len(words) > 1 && (words[0] == "import" || words[0] == "from") {
				s.imported(path.Dir(file), strings.ReplaceAll(strings.Trim(words[1], ".,"), ".", "/"), ".py")
			}
		}
	}
}

func (s site) shellIfParses(text string) {
	if shell.Parses(text) {
		s.shell(text, nil)
	}
}

// imported follows an import of the project's own code. That only serves to find witnesses.
func (s site) imported(dir, name, ext string) {
	if s.Live || len(s.label.Scripts) > maxFollowed {
		return
	}
	for _, suffix := range []string{"", ext, ".js", "/index.js", "/__init__.py"} {
		file := s.resolve(path.Join(dir, name+suffix))
		if _, ok := s.content(file); ok && !slices.Contains(s.label.Scripts, file) {
			s.runs(file, s.payload(file))
			s.enter(file, "", func(text string) { s.code(text, file) })
			return
		}
	}
}

// literal is a string in code.
type literal struct {
	value   string
	callee  string   // the function that it is the first argument of, or the word before it
	list    []string // the strings that directly follow it, with only commas and brackets between
	deletes bool
	writes  bool
}

// literals yields the strings in code, outside comments that take a whole line.
func literals(text string) iter.Seq[literal] {
	return func(yield func(literal) bool) {
		for from := 0; ; {
			start, end := nextString(text, from)
			if start < 0 {
				return
			}
			before := text[max(from, start-80):start]
			names := strings.FieldsFunc(before, func(r rune) bool { return !unicode.IsLetter(r) && r != '_' && !unicode.IsDigit(r) })
			names = slices.DeleteFunc(names, func(n string) bool { return hasWord("f r b os path Path pathlib expanduser abspath join resolve", n) })
			lit := literal{value: interpolated(text[start+1 : end])}
			if len(names) > 0 && !strings.ContainsAny(before[strings.LastIndex(before, names[len(names)-1]):], ",=;\n)") {
				lit.callee = names[len(names)-1]
			}
			from = end + 1
			next := strings.TrimLeft(text[from:min(len(text), from+40)], "), .'\"")
			method, _, _ := strings.Cut(next, "(")
			lit.deletes = hasWord(deleters, lit.callee) || hasWord("unlink rmdir", method)
			lit.writes = hasWord(writers, lit.callee) || hasWord("write_text write_bytes", method) ||
				lit.callee == "open" && next != "" && strings.ContainsAny(next[:1], "wa")
			for hasWord(spawners, lit.callee) {
				start, end := nextString(text, from)
				if start < 0 || strings.Trim(text[from:start], ", [\n") != "" {
					break
				}
				lit.list, from = append(lit.list, interpolated(text[start+1:end])), end+1
			}
			if !yield(lit) {
				return
			}
		}
	}
}

// nextString returns the positions of the next pair of quotes on one line, or -1.
func nextString(text string, from int) (start, end int) {
	for start = from; start < len(text); start++ {
		quote := text[start]
		if comment := quote == '#' || strings.HasPrefix(text[start:], "//"); comment && (start == 0 || strings.ContainsRune(" \t\n", rune(text[start-1]))) {
			for start < len(text)-1 && text[start+1] != '\n' {
				start++
			}
		}
		if quote != '"' && quote != '\'' && quote != '`' {
			continue
		}
		for end = start + 1; end < len(text) && text[end] != '\n'; end++ {
			switch text[end] {
			case '\\':
				end++
			case quote:
				return start, end
			}
		}
		start = end
	}
	return -1, -1
}

// interpolated marks the parts of a string that code fills in, such as {name} and ${name}.
func interpolated(text string) string {
	before, rest, opens := strings.Cut(text, "{")
	name, rest, closes := strings.Cut(rest, "}")
	if !opens || !closes || strings.ContainsAny(name, `"' `) {
		return text
	}
	return strings.TrimRight(before, "$#") + shell.Any + interpolated(rest)
}
