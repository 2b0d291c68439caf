package effect

import (
	"bytes"
	"io/fs"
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
		if err := toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(&e); err != nil {
			t.Fatalf("%s: %v", file, err)
		}
		if err := e.Validate(); err != nil {
			t.Errorf("%s: %v", file, err)
		}
		all.Programs, all.Servers = append(all.Programs, e.Programs...), append(all.Servers, e.Servers...)
	}
	c := builtin()
	if len(c.programs) != len(all.Programs) || len(c.servers()) != len(all.Servers) {
		t.Fatalf("indexed %d programs and %d servers, want %d and %d", len(c.programs), len(c.servers()), len(all.Programs), len(all.Servers))
	}
	for i, e := range c.programs {
		if want := all.Programs[i].Name; e.name != want || e.program().Name != want {
			t.Errorf("indexed %q as %q: its name must be one line, right after [[program]]", want, e.name)
		}
	}
}
