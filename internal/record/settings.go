package record

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"

	"countersign/internal/effect"
	"countersign/internal/glob"
)

// settings looks up what one command would find around it.
type settings struct {
	b    *builder
	e    effect.Effect
	args []string
	dir  string
}

func (b *builder) settings(e effect.Effect) settings {
	return settings{b: b, e: e, args: words(e), dir: workDir(e, b.Call.Dir)}
}

func (s settings) option(names string) value { return plain(option(s.args, names)) }

// env returns the first of names that is set for the command. On another machine, only the call's text counts.
func (s settings) env(names string) value {
	for name := range strings.FieldsSeq(names) {
		if s.e.Command != nil {
			if text, ok := s.e.Command.Getenv(name); ok {
				if text == "" {
					continue
				}
				return value{text, name + ", set in the call"}
			}
		}
		if text := os.Getenv(name); text != "" && s.e.Elsewhere == "" {
			return value{text, name + ", in the environment"}
		}
	}
	return value{}
}

// dotenv returns the first of names that one of files sets.
func (s settings) dotenv(names string, files ...string) value {
	for name := range strings.FieldsSeq(names) {
		for _, file := range files {
			path := s.find(file)
			if text := s.dotenvValue(s.read(path), name); text != "" {
				return value{text, name + ", in " + s.b.near(path)}
			}
		}
	}
	return value{}
}

func (s settings) dotenvValue(text, name string) string {
	set := map[string]string{}
	for line := range strings.Lines(text) {
		key, text, ok := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "=")
		if !ok {
			continue
		}
		text = strings.TrimSpace(text)
		literal := strings.HasPrefix(text, "'")
		if literal || strings.HasPrefix(text, `"`) {
			text, _, _ = strings.Cut(text[1:], text[:1])
		} else {
			text, _, _ = strings.Cut(text, " #")
		}
		if !literal {
			text = os.Expand(text, func(inner string) string {
				inner, fallback, _ := strings.Cut(inner, ":-")
				found := cmp.Or(s.env(inner).text, set[inner], fallback, "$"+inner)
				return found[:min(len(found), 4096)] // or each line could double the last
			})
		}
		set[strings.TrimSpace(key)] = strings.TrimSpace(text)
	}
	return set[name]
}

// find returns the file called name in the command's folder, or the nearest above it in the project.
func (s settings) find(name string) string {
	for dir := s.dir; !filepath.IsAbs(name) && glob.Under(s.b.Boundary.Root, dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if path := filepath.Join(dir, name); exists(path) {
			return path
		}
	}
	return absolute(s.dir, name)
}

func (s settings) home(name string) string { return filepath.Join(s.b.Boundary.Home, name) }

// read returns a file's text. This machine's files say nothing of a command that runs on another.
func (s settings) read(path string) string {
	if s.e.Elsewhere != "" {
		return ""
	}
	return readSmall(path)
}

// file returns all of a one-line file.
func (s settings) file(path string) value {
	return value{strings.TrimSpace(s.read(path)), s.b.near(path)}
}

// ini returns a key of one section of an INI file.
func (s settings) ini(path, section, key string) (found value) {
	current := ""
	for line := range strings.Lines(s.read(path)) {
		line = strings.TrimSpace(line)
		if name, ok := strings.CutPrefix(line, "["); ok {
			current, _, _ = strings.Cut(name, "]")
		} else if name, text, ok := strings.Cut(line, "="); ok && current == section && strings.TrimSpace(name) == key {
			found = value{strings.Trim(text, "\"' \t"), s.b.near(path)}
		}
	}
	return found
}

// document is part of a JSON, TOML or YAML file. What it lacks is an empty document.
type document struct {
	node any
	from string
}

func (s settings) document(path string) document { return s.parse(path, s.read(path)) }

func (s settings) parse(path, content string) document {
	d, text := document{from: s.b.near(path)}, []byte(content)
	if len(text) == 0 {
		return d
	}
	parse := yaml.Unmarshal
	switch {
	case filepath.Ext(path) == ".toml":
		parse = toml.Unmarshal
	case json.Valid(text):
		parse = json.Unmarshal
	}
	if parse(text, &d.node) != nil { // the parser's message could quote a secret
		s.b.unknown("The settings in %s, which can't be parsed.", d.from)
	}
	return d
}

func (d document) at(keys ...string) document {
	for _, key := range keys {
		table, _ := d.node.(map[string]any)
		d.node = table[key]
	}
	return d
}

// where returns the item of a list whose key has the wanted value.
func (d document) where(key, wanted string) document {
	items, _ := d.node.([]any)
	for _, item := range items {
		if found := (document{item, d.from}); found.get(key).text == wanted {
			return found
		}
	}
	return document{}
}

func (d document) get(keys ...string) value {
	switch node := d.at(keys...).node.(type) {
	case nil, map[string]any, []any:
		return value{}
	default:
		return value{fmt.Sprint(node), d.from}
	}
}

// after returns the quoted text that follows the first mention of one of marks in code.
func after(code string, marks ...string) string {
	for _, mark := range marks {
		for rest, found := code, true; found; {
			_, rest, found = strings.Cut(rest, mark)
			if found {
				if text := strings.TrimLeft(rest, " \t:=([>"); strings.HasPrefix(text, `"`) || strings.HasPrefix(text, "'") {
					quoted, _, _ := strings.Cut(text[1:], text[:1])
					return quoted
				}
			}
		}
	}
	return ""
}

// switched notes an earlier command of the call that changes which target a tool uses.
func (s settings) switched(subcommands ...string) (operand value) {
	for _, earlier := range s.b.before(s.e) {
		line := " " + filepath.Base(earlier.Args[0]) + " " + strings.Join(operands(earlier.Args[1:], ""), " ")
		for _, subcommand := range subcommands {
			if _, rest, ok := strings.Cut(line, " "+subcommand+" "); ok {
				operand = value{rest, "chosen earlier in the call"}
			}
		}
	}
	return operand
}
