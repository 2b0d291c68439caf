// Package jsonedit changes a JSON file that a person keeps, and leaves the rest of it byte for byte.
package jsonedit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"countersign/internal/textfile"

	"github.com/tailscale/hujson"
)

// maxDepth is far above what settings need. The parser has no bound, and would run out of stack.
const maxDepth = 10_000

// File is a JSON object that is being edited. A path is the keys that lead to a value.
type File struct {
	root            hujson.Value
	prefix          string
	newline, indent string
}

// Parse reads a JSON object. No text is an empty one.
func Parse(text []byte) (*File, error) {
	f := &File{newline: "\n", indent: "  "}
	if prefix, ok := bytes.CutSuffix(text, textfile.Decode(text)); ok { // a byte-order mark, which stays
		f.prefix, text = string(prefix), text[len(prefix):]
	}
	if bytes.Contains(text, []byte("\r\n")) {
		f.newline = "\r\n"
	}
	if len(bytes.TrimSpace(text)) == 0 {
		text = []byte("{}" + f.newline)
	}
	if nesting(text) > maxDepth {
		return nil, fmt.Errorf("it is nested over %d deep", maxDepth)
	}
	var err error
	if f.root, err = hujson.Parse(text); err != nil {
		return nil, err
	}
	object, ok := f.root.Value.(*hujson.Object)
	if !ok {
		return nil, fmt.Errorf("it is not a JSON object")
	}
	if len(object.Members) > 0 {
		before := object.Members[0].Name.BeforeExtra
		if i := bytes.LastIndexByte(before, '\n'); i >= 0 {
			line := before[i+1:]
			f.indent = string(line[:len(line)-len(bytes.TrimLeft(line, " \t"))])
		} else {
			f.newline, f.indent = "", ""
		}
	}
	return f, nil
}

// nesting returns how deep text's brackets go, outside its strings.
func nesting(text []byte) (most int) {
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"' || c == '\n' && quoted: // a comment may have left one open
			quoted = !quoted
		case !quoted && (c == '[' || c == '{'):
			depth++
			most = max(most, depth)
		case !quoted && (c == ']' || c == '}'):
			depth--
		}
	}
	return most
}

// Plain returns the file's text as plain JSON, without comments or trailing commas.
func (f *File) Plain() []byte {
	root := f.root.Clone()
	root.Standardize()
	return root.Pack()
}

// Bytes returns the file's text.
func (f *File) Bytes() []byte { return append([]byte(f.prefix), f.root.Pack()...) }

// Set puts value at path, and makes the objects on the way if they are missing.
func (f *File) Set(value any, path ...string) {
	f.reach(path, nil).Value = f.encode(value, len(path)).Value
}

// Append adds value to the end of the array at path, which it makes if it is missing.
func (f *File) Append(value any, path ...string) {
	array, ok := f.reach(path, &hujson.Array{}).Value.(*hujson.Array)
	if !ok {
		return
	}
	item := f.encode(value, len(path)+1)
	if n := len(array.Elements); n > 0 {
		item.BeforeExtra = separator(array.Elements[n-1].BeforeExtra, n)
	} else {
		item.BeforeExtra, array.AfterExtra = f.opening(array.AfterExtra, len(path)+1), f.line(len(path))
	}
	if n := len(array.Elements); n > 0 && array.Elements[n-1].AfterExtra != nil { // a trailing comma stays one
		item.AfterExtra = hujson.Extra{}
	}
	array.Elements = append(array.Elements, item)
}

// Replace gives each string in the array at path to change, and puts what that returns in its place.
func (f *File) Replace(change func(item string) []string, path ...string) {
	at := &f.root
	for _, key := range path {
		at = member(at, key)
		if at == nil {
			return
		}
	}
	array, ok := at.Value.(*hujson.Array)
	if !ok || len(array.Elements) == 0 {
		return
	}
	var items []hujson.Value
	first, gap := array.Elements[0].BeforeExtra, separator(array.Elements[len(array.Elements)-1].BeforeExtra, len(array.Elements))
	for _, item := range array.Elements {
		literal, ok := item.Value.(hujson.Literal)
		if !ok || literal.Kind() != '"' {
			items = append(items, item)
			continue
		}
		for i, text := range change(literal.String()) {
			if text != literal.String() {
				item.Value = f.encode(text, 0).Value
			}
			if i > 0 {
				item.BeforeExtra = gap
			}
			items = append(items, item)
		}
	}
	array.Elements = items
	if len(items) == 0 {
		array.AfterExtra = nil
		return
	}
	items[0].BeforeExtra, items[len(items)-1].AfterExtra = first, nil // or Pack would write a trailing comma
}

// separator returns the space to put before a new item, given that before the last of n.
func separator(last hujson.Extra, n int) hujson.Extra {
	if i := bytes.LastIndexByte(last, '\n'); i >= 0 {
		last = last[len(bytes.TrimSuffix(last[:i], []byte("\r"))):]
	} else if n == 1 {
		return hujson.Extra(" ")
	}
	return last[:len(last)-len(bytes.TrimLeft(last, " \t\r\n"))] // and no comment
}

// member returns an object's value for key. Of a repeated key, the last counts.
func member(at *hujson.Value, key string) *hujson.Value {
	if object, ok := at.Value.(*hujson.Object); ok {
		for i, m := range slices.Backward(object.Members) {
			if m.Name.Value.(hujson.Literal).String() == key {
				return &object.Members[i].Value
			}
		}
	}
	return nil
}

// reach returns the value at path. If there is none, it puts fresh there.
func (f *File) reach(path []string, fresh hujson.ValueTrimmed) *hujson.Value {
	at := &f.root
	for depth, key := range path {
		if member(at, key) == nil {
			object, ok := at.Value.(*hujson.Object)
			if !ok {
				object = &hujson.Object{}
				at.Value = object
			}
			m := hujson.ObjectMember{Name: hujson.Value{Value: hujson.String(key)}, Value: hujson.Value{BeforeExtra: []byte(" "), Value: &hujson.Object{}}}
			if depth == len(path)-1 && fresh != nil {
				m.Value.Value = fresh
			}
			if n := len(object.Members); n > 0 {
				m.Name.BeforeExtra = separator(object.Members[n-1].Name.BeforeExtra, n)
				if object.Members[n-1].Value.AfterExtra != nil {
					m.Value.AfterExtra = hujson.Extra{}
				}
			} else {
				m.Name.BeforeExtra, object.AfterExtra = f.opening(object.AfterExtra, depth+1), f.line(depth)
			}
			object.Members = append(object.Members, m)
		}
		at = member(at, key)
	}
	return at
}

// opening returns what goes before the first item of what held only inside. A comment stays.
func (f *File) opening(inside hujson.Extra, depth int) hujson.Extra {
	if len(bytes.TrimSpace(inside)) == 0 {
		return f.line(depth)
	}
	return inside
}

func (f *File) line(depth int) hujson.Extra {
	return hujson.Extra(f.newline + strings.Repeat(f.indent, depth))
}

// encode panics on a value that has no JSON form, which is a fault in the caller.
func (f *File) encode(value any, depth int) hujson.Value {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent(strings.Repeat(f.indent, depth), f.indent)
	err := encoder.Encode(value)
	parsed, failed := hujson.Parse(bytes.ReplaceAll(bytes.TrimSpace(text.Bytes()), []byte("\n"), []byte(f.newline)))
	if err = cmp.Or(err, failed); err != nil {
		panic(err)
	}
	return parsed
}

// WriteFile replaces a file's content all at once. It keeps its mode, and writes through a link.
func WriteFile(name string, text []byte) error {
	mode := os.FileMode(0o644)
	if target, err := filepath.EvalSymlinks(name); err == nil {
		name = target
	}
	if info, err := os.Stat(name); err == nil {
		mode = info.Mode().Perm()
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(name), "."+filepath.Base(name)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(text)
	if err = cmp.Or(err, temp.Chmod(mode), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), name)
}
