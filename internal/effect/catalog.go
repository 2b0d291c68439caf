package effect

import (
	"embed"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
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
	programs []*entry
	servers  func() []ServerEntry
	payloads func() []Payload
	byWord   sync.Map // a program's name, to its []name
	lookups  atomic.Int32
	indexing sync.Once
	index    map[string][]*entry
}

// entry is a Program that may not have been decoded yet.
type entry struct {
	name    string
	text    string
	once    sync.Once
	decoded *Program
}

func (e *entry) program() *Program {
	e.once.Do(func() {
		if e.text != "" {
			e.decoded = &Program{}
			decode(e.text, e.decoded)
		}
	})
	return e.decoded
}

// decode panics on an error, since a test decodes all that is embedded.
func decode(text string, into any) {
	if err := toml.Unmarshal([]byte(text), into); err != nil {
		panic("catalog: " + err.Error())
	}
}

var builtin = sync.OnceValue(func() *catalog {
	c := &catalog{}
	var sections [2][]string
	files, _ := fs.ReadDir(catalogFiles, "catalog")
	var all strings.Builder
	all.Grow(1 << 18)
	buffer := make([]byte, 1<<12)
	for _, file := range files {
		f, _ := catalogFiles.Open("catalog/" + file.Name())
		all.WriteByte('\n')
		_, _ = io.CopyBuffer(&all, f, buffer)
	}
	for section := range strings.SplitSeq(all.String(), "\n[[") {
		if text, ok := strings.CutPrefix(section, "program]]\n"); ok {
			line, _, _ := strings.Cut(strings.TrimPrefix(text, "name = "), "\n")
			name, _ := strconv.QuotedPrefix(line)
			c.programs = append(c.programs, &entry{name: strings.Trim(name, `"`), text: text})
		} else if strings.HasPrefix(section, "server]]") {
			sections[0] = append(sections[0], section)
		} else if strings.HasPrefix(section, "payload]]") {
			sections[1] = append(sections[1], section)
		}
	}
	whole := func(sections []string) (e Entries) {
		decode("[["+strings.Join(sections, "\n[["), &e)
		return e
	}
	c.servers = sync.OnceValue(func() []ServerEntry { return whole(sections[0]).Servers })
	c.payloads = sync.OnceValue(func() []Payload { return whole(sections[1]).Payloads })
	return c
})

// Prepare does ahead of time what labelling many families is sure to need.
func Prepare() {
	c := builtin()
	c.indexing.Do(c.makeIndex)
	c.payloads()
}

// newCatalog indexes a user's entries.
func newCatalog(e Entries) *catalog {
	c := &catalog{}
	for _, p := range e.Programs {
		c.programs = append(c.programs, &entry{name: p.Name, decoded: &p})
	}
	e.Servers = slices.Clone(e.Servers)
	for name, does := range e.Labels {
		if rest, ok := strings.CutPrefix(name, "mcp__"); ok {
			server, tool, one := strings.Cut(rest, "__")
			if !one {
				tool = "*"
			}
			e.Servers = append(e.Servers, ServerEntry{Name: server, Tools: map[string]string{tool: does}})
			continue
		}
		c.programs = append(c.programs, &entry{name: name, decoded: &Program{Name: name, Does: does, Operands: "text...", Complete: true}})
	}
	c.servers, c.payloads = func() []ServerEntry { return e.Servers }, func() []Payload { return e.Payloads }
	return c
}

// name is one name of an entry: its words after the program's own.
type name struct {
	words []string
	*entry
}

// names returns every name that starts with program.
func (c *catalog) names(program string) []name {
	if len(c.programs) == 0 || program == "" {
		return nil
	}
	if found, ok := c.byWord.Load(program); ok {
		return found.([]name)
	}
	// One call looks a few programs up, and a check hundreds, for which an index pays.
	var found []name
	candidates := c.programs
	if c.lookups.Add(1) > 8 {
		c.indexing.Do(c.makeIndex)
		candidates = c.index[program]
	}
	for _, e := range candidates {
		if !strings.Contains(e.name, program) {
			continue
		}
		for word, rest := range e.programs {
			if word == program {
				found = append(found, name{strings.Fields(rest), e})
			}
		}
	}
	c.byWord.Store(program, found)
	return found
}

func (c *catalog) makeIndex() {
	c.index = make(map[string][]*entry, 2*len(c.programs))
	for _, e := range c.programs {
		for program := range e.programs {
			if known := c.index[program]; len(known) == 0 || known[len(known)-1] != e {
				c.index[program] = append(known, e)
			}
		}
	}
}

// programs yields the first word of each of an entry's names, and the words after it.
func (e *entry) programs(yield func(program, rest string) bool) {
	for full := range strings.SplitSeq(e.name, ",") {
		first, rest, _ := strings.Cut(strings.TrimSpace(full), " ")
		for program := range strings.SplitSeq(first, "|") {
			if !yield(program, rest) {
				return
			}
		}
	}
}

// find returns the catalog's word for the program that a command names, and its entries.
// It sees through a path, a Windows extension, a version and letter case.
func (c *catalog) find(word string) (string, []name) {
	base := path.Base(strings.ReplaceAll(word, `\`, "/"))
	plain := strings.ToLower(base)
	for _, suffix := range []string{".exe", ".cmd", ".bat"} {
		plain = strings.TrimSuffix(plain, suffix)
	}
	if at := strings.IndexByte(plain, '@'); at > 0 {
		plain = plain[:at]
	}
	for _, program := range slices.Compact([]string{word, base, plain}) {
		if names := c.names(program); len(names) > 0 {
			return program, names
		}
	}
	// Simple tools have no versions in their names: id3 is not id.
	if program := strings.TrimRight(plain, "0123456789.-"); program != plain {
		if names := c.names(program); len(names) > 0 && !names[0].program().Complete {
			return program, names
		}
	}
	return base, nil
}

// starting returns the programs whose names start with prefix.
func (c *catalog) starting(prefix string) []string {
	var programs []string
	for _, e := range c.programs {
		if !strings.Contains(e.name, prefix) {
			continue
		}
		for program := range e.programs {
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
		if alternative == word || !strings.HasPrefix(word, "-") && glob.Word(alternative, word) {
			return true
		}
	}
	return false
}

// payload returns the content that makes a file of this name run {sh}, or "".
func (l *Labeller) payload(file string) string {
	for _, c := range []*catalog{l.own, builtin()} {
		for _, p := range c.payloads() {
			for pattern := range strings.FieldsSeq(strings.ReplaceAll(p.Files, "|", " ")) {
				if glob.Word(pattern, path.Base(file)) || strings.Contains(pattern, "/") && glob.Match("**/"+pattern, file) {
					return p.Text
				}
			}
		}
	}
	return ""
}
