package claude

import (
	"bytes"
	"encoding/json"
	"errors"
	"sort"

	"github.com/tailscale/hujson"

	"countersign/internal/policy"
	"countersign/internal/textfile"
)

const (
	maxFileSize  = 2 << 20  // the agent's own limit for settings and server lists, and twice that for skills
	maxStateSize = 64 << 20 // .claude.json, which grows with every project
)

// flaw is why a file can't be used, and where.
type flaw struct {
	line int
	what string
}

func (f *flaw) Error() string { return f.what }

// document is where a node came from.
type document struct {
	name     string
	newlines []int // their offsets
	line     int   // if not zero, the line of everything in it
}

// node is a JSON value that knows its place. The zero node is an absent value, and every method
// works on it, so that look-ups chain.
type node struct {
	value *hujson.Value
	doc   *document
}

// trimMark takes off a byte-order mark. The agent reads all but its settings as UTF-8, whatever they are.
func trimMark(raw []byte) []byte { return bytes.TrimPrefix(raw, []byte("\ufeff")) }

// settingsText decodes a settings file. Of the two orders of UTF-16, the agent reads only Windows' own.
func settingsText(raw []byte) []byte {
	if bytes.HasPrefix(raw, []byte("\xfe\xff")) {
		return raw
	}
	return textfile.Decode(raw)
}

// parseSettings returns a settings file, and the first flaw for which the agent would skip it.
func parseSettings(name string, raw []byte) (node, error) {
	root, err := parseJSON(name, settingsText(raw))
	if err != nil {
		return root, err
	}
	return root, checkSettings(root)
}

// parseJSON reads strict JSON, as the agent does. An empty file is an empty object.
func parseJSON(name string, data []byte) (node, error) {
	if len(bytes.TrimSpace(data)) == 0 {
		data = []byte("{}")
	}
	doc := &document{name: name}
	doc.newlines = make([]int, 0, bytes.Count(data, []byte("\n")))
	for i, b := range data {
		if b == '\n' {
			doc.newlines = append(doc.newlines, i)
		}
	}
	if !json.Valid(data) {
		return node{}, syntaxFlaw(doc, data)
	}
	value, err := hujson.Parse(data)
	if err != nil {
		return node{}, err
	}
	return node{&value, doc}, nil
}

func syntaxFlaw(doc *document, data []byte) error {
	err := json.Unmarshal(data, new(json.RawMessage))
	var bad *json.SyntaxError
	if !errors.As(err, &bad) {
		return err
	}
	at := int(bad.Offset) - 1
	before := bytes.TrimSpace(data[:at])
	switch {
	case bytes.IndexByte(data[:min(len(data), 4)], 0) >= 0:
		return &flaw{1, "it must be saved as UTF-8"}
	case data[at] == '/':
		return &flaw{doc.lineAt(at), "JSON has no comments"}
	case (data[at] == ']' || data[at] == '}') && bytes.HasSuffix(before, []byte(",")):
		return &flaw{doc.lineAt(bytes.LastIndexByte(data[:at], ',')), "JSON has no trailing commas"}
	}
	return &flaw{doc.lineAt(at), "it is not JSON: " + bad.Error()}
}

func (d *document) lineAt(offset int) int {
	if d.line != 0 {
		return d.line
	}
	return sort.SearchInts(d.newlines, offset) + 1
}

// kind is one of n (null), t (either boolean), " (string), 0 (number), { and [, or zero if absent.
func (n node) kind() byte {
	if n.value == nil {
		return 0
	}
	if k := byte(n.value.Value.Kind()); k != 'f' {
		return k
	}
	return 't'
}

func (n node) present() bool { return n.value != nil }

func (n node) line() int { return n.doc.lineAt(n.value.StartOffset) }

// rule cites the node.
func (n node) rule(text string) policy.Rule {
	return policy.Rule{Text: text, File: n.doc.name, Line: n.line()}
}

// members yields an object's members in order. Of a repeated key, only the last counts.
func (n node) members(yield func(string, node) bool) {
	if n.kind() != '{' {
		return
	}
	all := n.value.Value.(*hujson.Object).Members
	names, last := make([]string, len(all)), make(map[string]int, len(all))
	for i := range all {
		names[i] = node{&all[i].Name, n.doc}.text()
		last[names[i]] = i
	}
	for i, name := range names {
		if last[name] == i && !yield(name, node{&all[i].Value, n.doc}) {
			return
		}
	}
}

// get follows keys through nested objects.
func (n node) get(keys ...string) node {
	for _, key := range keys {
		if n.kind() != '{' {
			return node{}
		}
		all, found := n.value.Value.(*hujson.Object).Members, node{}
		for i := range all {
			if (node{&all[i].Name, n.doc}).text() == key {
				found = node{&all[i].Value, n.doc}
			}
		}
		n = found
	}
	return n
}

// items returns an array's elements. A string counts as a list of one.
func (n node) items() []node {
	switch n.kind() {
	case '"':
		return []node{n}
	case '[':
		all := n.value.Value.(*hujson.Array).Elements
		items := make([]node, len(all))
		for i := range all {
			items[i] = node{&all[i], n.doc}
		}
		return items
	}
	return nil
}

// text returns a string's value, or "" for anything else.
func (n node) text() string {
	if n.kind() != '"' {
		return ""
	}
	literal := n.value.Value.(hujson.Literal)
	if bytes.IndexByte(literal, '\\') < 0 {
		return string(literal[1 : len(literal)-1])
	}
	return literal.String()
}

func (n node) texts() []string {
	var texts []string
	for _, item := range n.items() {
		texts = append(texts, item.text())
	}
	return texts
}

func (n node) number() float64 {
	if n.kind() != '0' {
		return 0
	}
	return n.value.Value.(hujson.Literal).Float()
}

func (n node) isTrue() bool  { return n.kind() == 't' && n.value.Value.Kind() == 't' }
func (n node) isFalse() bool { return n.kind() == 't' && !n.isTrue() }
