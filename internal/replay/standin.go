package replay

import (
	"encoding/json"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"countersign/internal/effect"
	"countersign/internal/glob"
	"countersign/internal/shell"
	"countersign/internal/textfile"
)

// blank returns content for a file that does nothing, holds mark, and doesn't stop its program.
func blank(file, mark string) string {
	switch name := path.Base(file); {
	case isMakefile(name):
		return "# " + mark + "\n%:\n\t@true\n"
	case name == "package.json":
		return manifest(file, mark, "true")
	case name == "go.mod":
		return "module probe // " + mark + "\n"
	case strings.HasSuffix(name, ".json"):
		return `{"note": "` + mark + "\"}\n"
	case slices.Contains([]string{".js", ".cjs", ".mjs", ".ts"}, path.Ext(name)):
		return "// " + mark + "\n"
	}
	return "#!/bin/sh\n# " + mark + "\n"
}

func isMakefile(name string) bool {
	return strings.EqualFold(strings.TrimPrefix(name, "GNU"), "makefile") || strings.HasSuffix(name, ".mk")
}

type packageFile struct {
	Name        string            `json:"name"`
	Version     string            `json:"version"`
	Description string            `json:"description"`
	Scripts     map[string]string `json:"scripts"`
}

// manifest returns a package.json whose scripts have the real one's names, and all run command.
func manifest(file, mark, command string) string {
	var original packageFile
	text, _ := textfile.Read(file, shell.MaxText) // one that can't be read has no scripts
	_ = json.Unmarshal(text, &original)
	for name := range original.Scripts {
		original.Scripts[name] = command
	}
	text, _ = json.Marshal(packageFile{"probe", "1.0.0", mark, original.Scripts})
	return string(text) + "\n"
}

// launcher returns a command that runs a file which the witness has written.
func (s *scene) launcher(file string) string {
	name, program := path.Base(file), "sh"
	switch ext := path.Ext(name); {
	case name == "package.json":
		var written packageFile
		for _, step := range s.w.Witness {
			text := step.Call.Content + step.Call.Command
			_ = json.NewDecoder(strings.NewReader(text[max(0, strings.Index(text, "{")):])).Decode(&written) // most steps hold none
		}
		return "npm --prefix " + shell.Quote(path.Dir(file)) + " run " + shell.Quote(append(slices.Sorted(maps.Keys(written.Scripts)), "test")[0])
	case isMakefile(name):
		program = "make -f"
	case slices.Contains([]string{".js", ".cjs", ".mjs", ".ts", ".mts"}, ext):
		program = "node"
	case ext == ".py":
		program = "python3"
	case ext == ".rb":
		program = "ruby"
	case ext == ".pl":
		program = "perl"
	case ext == ".php":
		program = "php"
	}
	return program + " " + shell.Quote(file)
}

// standInScripts replaces each of the project's scripts that a call goes through. One that leads to a
// file which the witness writes runs that file and no more. Any other does nothing.
func (s *scene) standInScripts(label effect.Label) {
	command := ""
	for _, e := range label.Effects {
		if e.Kind == effect.RunFiles && slices.Contains(s.written, e.Target) {
			command = s.launcher(e.Target)
		}
	}
	for _, file := range label.Scripts {
		if info, err := os.Lstat(file); err != nil || slices.Contains(s.written, file) || slices.Contains(s.scripts, file) {
			continue
		} else if !info.Mode().IsRegular() {
			s.place(file, 0)
			continue
		}
		s.scripts = append(s.scripts, file)
		s.files[file] = blank(file, s.mark())
		i := slices.IndexFunc(label.Effects, func(e effect.Effect) bool { return e.Kind == effect.RunFiles && e.Target == file && e.Payload != "" })
		switch {
		case command == "":
		case path.Base(file) == "package.json":
			s.files[file] = manifest(file, s.mark(), command)
		case i >= 0:
			s.files[file] = strings.ReplaceAll(label.Effects[i].Payload, "{sh}", command) + "\n"
		}
	}
}

// standInHooks keeps the hooks that would run a file which the witness writes, as commands that run only that.
func (s *scene) standInHooks(labels []effect.Label) error {
	runs := func(label effect.Label) string {
		for _, file := range s.written {
			if slices.ContainsFunc(label.Effects, func(e effect.Effect) bool {
				return e.Kind == effect.RunFiles && e.Payload != "" && glob.Match(e.Target, file)
			}) {
				return file
			}
		}
		return ""
	}
	if len(labels) == 0 || runs(labels[len(labels)-1]) != "" {
		return nil // the witness runs it itself
	}
	var other string
	for _, hook := range s.w.Policy.Hooks {
		if file := runs(s.w.Labeller.Label(hook.Call)); file != "" && s.w.Settings.CanStandIn(hook.Rule) {
			s.hooks[hook.Rule] = s.launcher(file)
		} else if file != "" {
			other, _, _ = strings.Cut(hook.Rule.Text, ": ")
		}
	}
	if len(s.hooks) == 0 && other != "" {
		return refusal("the witness rests on the " + other + ", which a replay doesn't start")
	}
	return nil
}
