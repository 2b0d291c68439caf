package effect

import (
	"bytes"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
)

// The index reads the files in pieces, so it must find just what a whole reading does.
func TestCatalogIsValidAndIndexed(t *testing.T) {
	var all Entries
	files, _ := fs.Glob(catalogFiles, "catalog/*.toml")
	for _, file := range files {
		text, _ := catalogFiles.ReadFile(file)
		var e Entries
		err := toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(&e)
		if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
			line, _ := unknown.Errors[0].Position()
			t.Fatalf("%s:%d: there is no key %s; docs/reference/catalog.md lists the keys", file, line, strings.Join(unknown.Errors[0].Key(), "."))
		}
		if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
			t.Fatalf("%s:\n%s", file, bad.String())
		}
		if err != nil {
			t.Fatalf("%s: %v", file, err)
		}
		if err := e.Validate(); err != nil {
			t.Errorf("%s: %v", file, err)
		}
		all.Programs, all.Servers = append(all.Programs, e.Programs...), append(all.Servers, e.Servers...)
	}
	c := builtin()
	if len(c.programs) != len(all.Programs) || len(c.servers) != len(all.Servers) {
		t.Fatalf("found %d programs and %d servers, want %d and %d: start each entry's line with [[", len(c.programs), len(c.servers), len(all.Programs), len(all.Servers))
	}
	for i, p := range all.Programs {
		if e := &c.programs[i]; e.name != p.Name || e.get().Name != p.Name {
			t.Errorf("indexed %q as %q", p.Name, e.name)
		}
	}
}

// An entry that another one hides would teach nothing, and say nothing of it.
func TestCatalogEntriesCanBeReached(t *testing.T) {
	c := builtin()
	for i := range c.programs {
		e := &c.programs[i]
		for _, call := range calls(e.name) {
			if got := parse(call[0], c.names(call[0]), call[1:]).entry(); got != e.get() {
				t.Errorf("%q is taken by the entry %.60q: add to that entry, or put the new one before it", strings.Join(call, " "), got.Name)
			}
		}
	}
}

// calls spells out an entry's names.
func calls(names string) (all [][]string) {
	for program, rest := range spellings(names) {
		spelled := [][]string{{program}}
		for word := range strings.FieldsSeq(rest) {
			var longer [][]string
			for _, start := range spelled {
				for choice := range strings.SplitSeq(word, "|") {
					longer = append(longer, append(slices.Clip(start), strings.NewReplacer("**", "zq", "*", "zq").Replace(choice)))
				}
			}
			spelled = longer
		}
		all = append(all, spelled...)
	}
	return all
}
