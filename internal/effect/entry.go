package effect

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// Entries is a catalog file, or a user's additions to the catalog. docs/reference/catalog.md is its manual.
type Entries struct {
	Programs []Program         `toml:"program"`
	Servers  []ServerEntry     `toml:"server"`
	Payloads []Payload         `toml:"payload"`
	Labels   map[string]string `toml:"labels"` // a program or MCP tool, and all that it does
}

// Program describes a program, or one of its subcommands.
type Program struct {
	Name     string            `toml:"name"`
	Does     string            `toml:"does"`
	Operands string            `toml:"operands"`
	Flags    string            `toml:"flags"`
	Values   string            `toml:"values"`
	Options  map[string]string `toml:"options"`
	Dry      string            `toml:"dry"`
	Complete bool              `toml:"complete"`
	Open     string            `toml:"open"`
	Stops    bool              `toml:"stops"`
	Leading  bool              `toml:"leading"`
	Stdin    string            `toml:"stdin"`
	Language string            `toml:"language"`
	Examples []string          `toml:"examples"`
}

// ServerEntry describes the tools of an MCP server.
type ServerEntry struct {
	Name     string            `toml:"name"`
	Launch   string            `toml:"launch"`
	Tools    map[string]string `toml:"tools"`
	Examples map[string]string `toml:"examples"`
}

// Payload is content that makes a file run a shell command.
type Payload struct {
	Files string `toml:"files"`
	Text  string `toml:"text"`
}

// harmless is the label of something that does nothing of note.
const harmless = "harmless"

// statements yields each role in text with its fixed value, which is "" for a bare role.
func statements(text string) iter.Seq2[string, string] {
	return func(yield func(role, value string) bool) {
		for statement := range strings.SplitSeq(text, ";") {
			role, value := strings.TrimSpace(statement), ""
			if end := strings.IndexAny(role, " \t\r\n"); end >= 0 {
				role, value = role[:end], role[end:]
			}
			if role != "" && role != harmless && !yield(role, strings.TrimSpace(value)) {
				return
			}
		}
	}
}

// option is what an entry says about one spelling.
type option struct {
	name  string
	does  string
	takes bool // it has a value
	dry   bool
}

// option looks a spelling up. With abbreviated, the start of a long option that has statements counts.
func (p *Program) option(name string, abbreviated bool) (o option, ok bool) {
	o = option{name: name, dry: wordlist.Has(p.Dry, name), takes: wordlist.Has(p.Values, name)}
	ok = o.dry || o.takes || wordlist.Has(p.Flags, name)
	found := ""
	for spellings, does := range p.Options {
		if !strings.Contains(spellings, name) {
			continue
		}
		for spelling := range strings.FieldsSeq(spellings) {
			if (spelling == name || abbreviated && strings.HasPrefix(spelling, name)) && (found == "" || spelling < found) {
				found, o.name, o.does = spelling, spelling, does
			}
		}
	}
	for _, value := range statements(o.does) {
		o.takes = o.takes || value == ""
	}
	return o, ok || found != ""
}

// operandRoles are the roles of an entry's operands.
type operandRoles []string

func (p *Program) roles() operandRoles { return strings.Fields(p.Operands) }

// of returns the role of operand i of n, or "" if the entry expects no such operand.
func (roles operandRoles) of(i, n int) string {
	repeats := slices.IndexFunc(roles, func(r string) bool { return strings.HasSuffix(r, "...") })
	if repeats >= 0 && i > repeats {
		i = max(repeats, len(roles)-(n-i))
	}
	if i >= len(roles) {
		return ""
	}
	return strings.TrimSuffix(roles[i], "...")
}

// hasPowers reports whether one of the entry's options can run, write or send.
func (p *Program) hasPowers() bool {
	all := p.Open
	for _, does := range p.Options {
		all += ";" + does
	}
	for role := range statements(all) {
		if wordlist.Has("shell command code script package git-setting write url", role) {
			return true
		}
	}
	return false
}

// Validate reports the first statement that has no meaning.
func (e Entries) Validate() error {
	texts := maps.Clone(e.Labels)
	if texts == nil {
		texts = map[string]string{}
	}
	for _, p := range e.Programs {
		if strings.TrimSpace(p.Name) == "" {
			return fmt.Errorf("a [[program]] has no name")
		}
		operands := strings.Fields(strings.ReplaceAll(p.Operands, "...", ""))
		texts[p.Name] += ";" + strings.Join(slices.Concat(operands, []string{p.Does, p.Open, p.Stdin}, slices.Collect(maps.Values(p.Options))), ";")
	}
	for _, s := range e.Servers {
		texts[s.Name] += ";" + strings.Join(slices.Collect(maps.Values(s.Tools)), ";")
	}
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		for role, value := range statements(texts[name]) {
			if !wordlist.Has(roles, role) {
				return fmt.Errorf("%s: %q is not a role; use %q or one of: %s", name, role, harmless, strings.Join(strings.Fields(roles), ", "))
			}
			if role == "irreversible" && !wordlist.Has(irreversibleScopes, value) {
				return fmt.Errorf("%s: irreversible takes one of: %s", name, irreversibleScopes)
			}
		}
	}
	return nil
}

const irreversibleScopes = "database cluster cloud infrastructure deploy publish payment forge system"

// Example is a way to use a family's wildcard, from which a witness can be built.
type Example struct {
	// Fill completes the program's name where the wildcard starts; {} stands for all up to its end.
	Fill string
	// Plain means that the rule gives no argument of its own, which might change what the example does.
	Plain bool
	texts func() []string
}

// Texts returns templates, in the form that docs/reference/catalog.md describes.
func (e Example) Texts() []string { return e.texts() }

// chosen turns the * of an `open` statement into the caller's choice.
func chosen(value string) string {
	if value == "*" || value == "" {
		return shell.Rest
	}
	return value
}
