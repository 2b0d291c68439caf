package effect

import (
	"slices"
	"strings"
	"unicode"

	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// sql labels database statements. Anything that isn't known only to read is taken to write.
func (s site) sql(text string) {
	if shell.Open(text) || strings.TrimSpace(text) == shell.Any {
		s.add(Irreversible, s.target, Database)
		// COPY TO PROGRAM, dblink and HTTP extensions depend on rights that only the server knows.
		s.add(Unknown, "what the database lets a statement reach", "")
		return
	}
	s.splices(text)
	var kept strings.Builder
	for line := range strings.Lines(text) {
		// The clients' own commands can leave the database.
		switch word, rest, _ := strings.Cut(strings.TrimSpace(line), " "); word {
		case `\!`, ".shell", ".system", "system":
			s.shellValue(rest)
			continue
		case `\o`, ".output", ".once":
			s.write(strings.TrimSpace(rest), "")
		}
		kept.WriteString(line)
	}
	text = kept.String()
	// Databases differ in what ends a string, so a statement may hide in either reading.
	if !slices.ContainsFunc(append(sqlStatements(text, false), sqlStatements(text, true)...), writes) {
		return
	}
	if s.inv != nil && wordlist.Has("sqlite3 duckdb", s.inv.program) {
		// The database is a file, and changing it risks what deleting it would.
		if operands := s.inv.operands; len(operands) > 0 && operands[0] != ":memory:" {
			s.remove(operands[0])
		}
		return
	}
	s.add(Irreversible, s.target, Database)
}

// sqlStatements returns the lower-case words of each statement, without strings and comments.
// With escapes, a backslash escapes a quote, and a comment needs a space after its dashes, as in MySQL.
func sqlStatements(text string, escapes bool) [][]string {
	var bare strings.Builder
	for text != "" {
		switch first := text[0]; {
		case (first == '\'' || first == '"') && escapes:
			text = pastDelimiter(text[1:], first)
		case first == '\'' || first == '"':
			_, text, _ = strings.Cut(text[1:], text[:1])
		case strings.HasPrefix(text, "-- ") || strings.HasPrefix(text, "--") && !escapes:
			_, text, _ = strings.Cut(text, "\n")
		case strings.HasPrefix(text, "/*") && !strings.HasPrefix(text, "/*!"):
			_, text, _ = strings.Cut(text[2:], "*/")
		default:
			bare.WriteByte(first)
			text = text[1:]
			continue
		}
		bare.WriteByte(' ')
	}
	var all [][]string
	for statement := range strings.SplitSeq(strings.ToLower(bare.String()), ";") {
		words := strings.FieldsFunc(statement, func(r rune) bool { return !unicode.IsLetter(r) && r != '_' && r != '\\' })
		if len(words) > 0 {
			all = append(all, words)
		}
	}
	return all
}

const (
	sqlReaders = `select show describe desc explain with values table pragma use set begin start commit rollback end analyze
		tables schema fullschema headers header mode width timer indices databases indexes dump quit exit help db rs print printjson
		get mget keys scan info ping ttl pttl type exists dbsize monitor strlen llen lrange hget hgetall hkeys hlen smembers scard
		zrange zcard zscore xlen xrange xinfo memory slowlog subscribe`
	sqlWriters = `insert update delete drop truncate alter grant revoke merge into pg_terminate_backend setval lo_export dblink_exec
		dropdatabase deleteone deletemany remove insertone insertmany updateone updatemany replaceone bulkwrite dropindex dropuser
		findoneanddelete findoneandupdate findoneandreplace findandmodify renamecollection createuser createindex`
)

func writes(words []string) bool {
	if first := words[0]; strings.HasPrefix(first, `\`) {
		return wordlist.Has(`\i \ir \include \copy \gexec`, first) || len(words) > 1 && slices.ContainsFunc(words, isSQLWriter)
	}
	if words[0] == "explain" && !slices.Contains(words, "analyze") || words[0] == "show" {
		return false
	}
	return !wordlist.Has(sqlReaders, words[0]) || slices.ContainsFunc(words, isSQLWriter)
}

func isSQLWriter(word string) bool { return wordlist.Has(sqlWriters, word) }
