package effect

import (
	"cmp"
	"embed"
	"iter"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/pelletier/go-toml/v2"

	"countersign/internal/glob"
)

//go:embed catalog/*.toml
var catalogFiles embed.FS

// catalog finds entries by name. A call needs a few of its hundreds of entries, and can't wait for
// the rest, so each is decoded only when it is used.
type catalog struct {
	programs []entry[Program]
	servers  []entry[ServerEntry]
	payloads func() []Payload
	byWord   sync.Map // a program's name, to its []name
	lookups  atomic.Int32
	indexing sync.Once
	index    map[string][]*entry[Program]
}

// entry is a table of the catalog that may not have been decoded yet.
type entry[T any] struct {
	name    string
	text    string
	decoded atomic.Pointer[T]
}

// get panics on an error, since a test decodes all that is embedded.
func (e *entry[T]) get() *T {
	if e.decoded.Load() == nil {
		table := new(T)
		if err := toml.Unmarshal([]byte(e.text), table); err != nil {
			panic("catalog: " + e.name + ": " + err.Error())
		}
		e.decoded.CompareAndSwap(nil, table)
	}
	return e.decoded.Load()
}

// field returns the string that a table gives to a key. It decodes the table only if the line isn't in its usual form.
func field(table, key string) string {
	_, rest, _ := strings.Cut(table, "\n"+key+` = "`)
	if value, _, _ := strings.Cut(rest, `"`); value != "" && !strings.Contains(value, `\`) {
		return value
	}
	var values map[string]any
	_ = toml.Unmarshal([]byte(table), &values) // get reports a fault
	value, _ := values[key].(string)
	return value
}

// embedded yields the text of each catalog file. The methods of embed.FS would copy it all, which
// takes a tenth of the time that the hook has.
func embedded(yield func(text string) bool) {
	files := reflect.ValueOf(catalogFiles).FieldByName("files").Elem()
	for i := range files.Len() {
		if !yield(files.Index(i).FieldByName("data").String()) {
			return
		}
	}
}

// tables yields the kind and the body of each [[table]] in a file.
func tables(text string) iter.Seq2[string, string] {
	return func(yield func(kind, body string) bool) {
		kind, start := "", 0
		for at := 0; ; at += len("[[") {
			next := strings.Index(text[at:], "[[")
			if at += next; next < 0 {
				yield(kind, text[start:])
				return
			}
			if at == 0 || text[at-1] == '\n' {
				if !yield(kind, text[start:at]) {
					return
				}
				kind, _, _ = strings.Cut(text[at+len("[["):], "]]")
				start = at + len("[[]]") + len(kind)
			}
		}
	}
}

var builtin = sync.OnceValue(func() *catalog {
	c := &catalog{programs: make([]entry[Program], 0, 800)}
	var payloads []entry[Payload]
	for text := range embedded {
		for kind, body := range tables(text) {
			switch kind {
			case "program":
				c.programs = append(c.programs, entry[Program]{name: field(body, "name"), text: body})
			case "server":
				c.servers = append(c.servers, entry[ServerEntry]{name: field(body, "name"), text: body})
			case "payload":
				payloads = append(payloads, entry[Payload]{text: body})
			}
		}
	}
	c.payloads = sync.OnceValue(func() (all []Payload) {
		for i := range payloads {
			all = append(all, *payloads[i].get())
		}
		return all
	})
	return c
})

// Prepare does ahead of time what labelling many families is sure to need.
func Prepare() {
	c := builtin()
	c.indexing.Do(c.makeIndex)
	c.lookups.Add(fewLookups)
	c.payloads()
}

// newCatalog indexes a user's entries.
func newCatalog(e Entries) *catalog {
	programs, servers := slices.Clone(e.Programs), slices.Clone(e.Servers)
	for _, name := range slices.Sorted(maps.Keys(e.Labels)) {
		rest, isTool := strings.CutPrefix(name, "mcp__")
		if server, tool, _ := strings.Cut(rest, "__"); isTool {
			servers = append(servers, ServerEntry{Name: server, Tools: map[string]string{cmp.Or(tool, "*"): e.Labels[name]}})
		} else {
			programs = append(programs, Program{Name: name, Does: e.Labels[name], Operands: "text...", Complete: true})
		}
	}
	c := &catalog{programs: make([]entry[Program], len(programs)), servers: make([]entry[ServerEntry], len(servers))}
	for i := range programs {
		c.programs[i].name = programs[i].Name
		c.programs[i].decoded.Store(&programs[i])
	}
	for i := range servers {
		c.servers[i].decoded.Store(&servers[i])
	}
	c.payloads = func() []Payload { return e.Payloads }
	return c
}

// name is one name of an entry: its words after the program's own.
type name struct {
	words []string
	*entry[Program]
}

// fewLookups is as many programs as one call is likely to name. A check names hundreds, for which an index pays.
const fewLookups = 16

// names returns every name that starts with program.
func (c *catalog) names(program string) []name {
	if len(c.programs) == 0 || program == "" {
		return nil
	}
	if found, ok := c.byWord.Load(program); ok {
		return found.([]name)
	}
	var found []name
	add := func(e *entry[Program]) {
		for word, rest := range spellings(e.name) {
			if word == program {
				found = append(found, name{strings.Fields(rest), e})
			}
		}
	}
	if c.lookups.Add(1) > fewLookups {
		c.indexing.Do(c.makeIndex)
		for _, e := range c.index[program] {
			add(e)
		}
	} else {
		for i := range c.programs {
			if e := &c.programs[i]; strings.Contains(e.name, program) {
				add(e)
			}
		}
	}
	if found != nil {
		c.byWord.Store(program, found)
	}
	return found
}

func (c *catalog) makeIndex() {
	c.index = make(map[string][]*entry[Program], 2*len(c.programs))
	all := make([]*entry[Program], len(c.programs))
	for i := range c.programs {
		e := &c.programs[i]
		all[i] = e
		for program := range spellings(e.name) {
			if known := c.index[program]; known == nil {
				c.index[program] = all[i : i+1 : i+1] // most programs have one entry, and need no list of their own
			} else if known[len(known)-1] != e {
				c.index[program] = append(known, e)
			}
		}
	}
}

// spellings yields the first word of each of an entry's names, and the words after it.
func spellings(names string) iter.Seq2[string, string] {
	return func(yield func(program, rest string) bool) {
		for full := range strings.SplitSeq(names, ",") {
			first, rest, _ := strings.Cut(strings.TrimSpace(full), " ")
			for program := range strings.SplitSeq(first, "|") {
				if !yield(program, rest) {
					return
				}
			}
		}
	}
}

// find returns the catalog's word for the program that a command names, and its entries.
// It sees through a path, a Windows extension, a version and letter case.
func (c *catalog) find(word string) (string, []name) {
	if names := c.names(word); len(names) > 0 || len(c.programs) == 0 {
		return word, names
	}
	base := path.Base(strings.ReplaceAll(word, `\`, "/"))
	plain := strings.ToLower(base)
	for _, suffix := range []string{".exe", ".cmd", ".bat"} {
		plain = strings.TrimSuffix(plain, suffix)
	}
	if at := strings.IndexByte(plain, '@'); at > 0 {
		plain = plain[:at]
	}
	for _, program := range slices.Compact([]string{word, base, plain})[1:] {
		if names := c.names(program); len(names) > 0 {
			return program, names
		}
	}
	// Simple tools have no versions in their names: id3 is not id.
	if program := strings.TrimRight(plain, "0123456789.-"); program != plain {
		if names := c.names(program); len(names) > 0 && !names[0].get().Complete {
			return program, names
		}
	}
	return base, nil
}

// starting returns the programs whose names start with prefix.
func (c *catalog) starting(prefix string) []string {
	var programs []string
	for i := range c.programs {
		if !strings.Contains(c.programs[i].name, prefix) {
			continue
		}
		for program := range spellings(c.programs[i].name) {
			if strings.HasPrefix(program, prefix) && !slices.Contains(programs, program) {
				programs = append(programs, program)
			}
		}
	}
	return programs
}

// after returns the words of a name that are still to come once given has been said.
// It is false if given doesn't start the name.
func after(words, given []string) ([]string, bool) {
	switch {
	case len(given) == 0:
		return words, true
	case len(words) == 0:
		return nil, false
	case words[0] == "**":
		if rest, ok := after(words[1:], given[1:]); ok {
			return rest, true
		}
		return after(words, given[1:])
	case !fits(words[0], given[0]):
		return nil, false
	}
	return after(words[1:], given[1:])
}

// fits reports whether word is one of pattern's alternatives. An option fits only by its exact name.
func fits(pattern, word string) bool {
	for alternative := range strings.SplitSeq(pattern, "|") {
		possible := len(alternative) == len(word) || strings.Contains(alternative, "*") // quicker to learn than a match
		if alternative == word || possible && !strings.HasPrefix(word, "-") && glob.Word(alternative, word) {
			return true
		}
	}
	return false
}

// payload returns the content that makes a file of this name run {sh}, or "".
func (l *Labeller) payload(file string) string {
	base := path.Base(file)
	for _, c := range []*catalog{l.own, builtin()} {
		for _, p := range c.payloads() {
			for pattern := range strings.FieldsSeq(p.Files) {
				if glob.Word(pattern, base) || strings.Contains(pattern, "/") && glob.Match("**/"+pattern, file) {
					return p.Text
				}
			}
		}
	}
	return ""
}
