package effect

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"

	"countersign/internal/glob"
	"countersign/internal/shell"
)

const shellPayload = "#!/bin/sh\n{sh}\n"

// content returns a file's text as the call will find it. It is Any if it is too long to judge.
func (s site) content(file string) (string, bool) {
	if text, ok := s.written[file]; ok {
		return text, true
	}
	if s.elsewhere != "" {
		return "", false
	}
	text, _ := s.texts.LoadOrStore(file, sync.OnceValues(func() (string, bool) { return readScript(file) }))
	return text.(func() (string, bool))()
}

func (s site) exists(file string) bool {
	_, ok := s.content(file)
	return ok
}

func readScript(file string) (string, bool) {
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
		return "", false
	}
	f, err := os.Open(file)
	if err != nil {
		return shell.Any, true
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, shell.MaxText+1))
	if binary := bytes.IndexByte(text[:min(len(text), 80)], 0) >= 0; binary {
		return "\x00", true
	} else if err != nil || len(text) > shell.MaxText {
		return shell.Any, true
	}
	return strings.ReplaceAll(strings.TrimPrefix(string(text), "\ufeff"), "\r\n", "\n"), true
}

// enter notes that file is being judged, and calls judge with its text unless that is under way already.
func (s site) enter(file, part string, judge func(text string)) {
	text, ok := s.content(file)
	if !ok && !s.Live && strings.ContainsAny(file, "*?[") && !strings.Contains(file, "**") { // no walk of the whole tree
		matches, _ := doublestar.FilepathGlob(file, doublestar.WithNoFollow(), doublestar.WithFilesOnly())
		for _, match := range matches {
			if s.exists(match) {
				s.enter(match, part, judge)
			}
		}
	}
	if !ok || slices.Contains(s.active, file+part) {
		return
	}
	if !slices.Contains(s.label.Scripts, file) {
		s.label.Scripts = append(s.label.Scripts, file)
	}
	s.active = append(s.active, file+part)
	judge(text)
	s.active = s.active[:len(s.active)-1]
}

func (s site) runs(file, payload string) {
	if rest, ok := strings.CutPrefix(file, s.boundary.Root); ok && strings.ContainsAny(rest, "?[") && !exists(file) {
		file = s.boundary.Root + widen(rest)
	}
	s.emit(Effect{Kind: RunFiles, Target: file, Payload: payload})
}

// project labels a build or test, which may run any file in dir.
func (s site) project(dir string) {
	if s.elsewhere == "" {
		s.runs(s.resolve(strings.TrimSuffix(dir, "..."))+"/**", "")
	}
}

// executable labels a program that is named by its path. It is false if that isn't a script of the
// user's. An installed program, or a launcher such as gradlew, is left to its entry if it has one.
func (s site) executable(word string, args []string, listed bool) bool {
	if s.elsewhere != "" {
		return false
	}
	file, payload := s.resolve(word), ""
	text, found := s.content(file)
	if found {
		payload = shellPayload // a file that the agent makes can't be executed
	}
	s.runs(file, payload)
	installed := !s.boundary.Inside(file) && strings.Contains(file, "bin/") || strings.Contains(file, "/node_modules/") || strings.Contains(file, "venv/")
	switch {
	case installed || listed && hasWord("gradlew mvnw", path.Base(file)):
		return false
	case text == "\x00" || !shell.Known(file):
		s.project(s.boundary.Root) // it was built from something
		return false
	case !found && !listed:
		s.visible(args)
		return s.Live || s.boundary.Inside(file)
	}
	s.judge(file, "sh", args)
	return true
}

func isStdin(name string) bool { return hasWord("- /dev/stdin /dev/fd/0 /proc/self/fd/0", name) }

// script labels a file of code that the program runs.
func (s site) script(name string, args []string) {
	if s.elsewhere != "" {
		return
	}
	if isStdin(name) {
		if s.cmd != nil && shell.Open(s.cmd.Input) {
			s.add(RunCode, shell.Rest, "")
		}
		return
	}
	language := ""
	if s.inv != nil {
		language = s.inv.entry().Language
	}
	if name == shell.Pipe {
		s.add(Unresolved, "a script that another command prints", "")
		return
	}
	file := s.resolve(name)
	if shell.Open(file) {
		// Any file may be named, so a writable one is as good as any code. So is one that comes with the machine.
		s.runs("/**", "")
		s.add(Unknown, s.program+" with any script", "")
		return
	}
	payload := ""
	if !s.Live {
		payload = cmp.Or(s.payload(file), s.payload("x."+language))
	}
	if s.runs(file, payload); language == "sh" && !s.Live && s.isDir(file) {
		s.runs(file+"/**/*", "") // find gives a folder for all that is in it
	}
	if up := path.Clean(name); strings.HasPrefix(up, "../") && !s.Live {
		s.runs(s.resolve(strings.ReplaceAll(up, "../", "")), "") // after a cd, it is back in the project
	}
	switch program, names := builtin().find(path.Base(file)); {
	case s.boundary.Secret(file):
		s.add(ReadSecret, file, "") // a sourced .env sets variables
	case !shell.Known(file) && language == "sh":
		s.add(Unresolved, "the script "+shell.Show(name), "")
	case language == "" || strings.Contains(file, "/bin/activate"):
	case names != nil && program == path.Base(file) && language != "sh":
		s.run(append([]string{program}, args...)) // such as manage.py
	default:
		if !exists(file) && language == "js" {
			file = s.resolve(name + ".js")
		}
		s.judge(file, language, args)
	}
}

// judge labels a script by what it contains.
func (s site) judge(file, language string, args []string) {
	if language != "sh" && language != "sql" {
		s.project(path.Dir(file))
		s.project(s.boundary.Root)
	}
	s.enter(file, "", func(text string) {
		if first, _, _ := strings.Cut(text, "\n"); strings.HasPrefix(first, "#!") && language == "sh" && !isShell(first) {
			language = strings.TrimPrefix(path.Ext(file), ".")
			s.project(s.boundary.Root)
		}
		s.inv = nil
		switch {
		case text == shell.Any:
			if language == "sh" || language == "sql" || s.written[file] != "" {
				s.add(Unresolved, "the content of "+file, "")
			}
		case language == "sh":
			s.shell(text, append([]string{file}, args...))
		case language == "sql":
			s.sql(text)
		default:
			s.code(text, file)
			s.visible(args)
			if slices.ContainsFunc(args, shell.Open) {
				s.program = path.Base(file)
				s.add(Unknown, s.program+" with any arguments", "")
			}
		}
	})
}

func isShell(shebang string) bool {
	return slices.ContainsFunc(strings.Fields(shebang), func(w string) bool { return hasWord("sh bash zsh dash ksh", path.Base(w)) })
}

// nearest returns the file of this name in the current folder, or else in the closest one above it.
func (s site) nearest(name string) string {
	for dir := s.dir; shell.Known(dir) && dir != path.Dir(dir); dir = path.Dir(dir) {
		if file := s.boundary.Real(dir + "/" + name); s.exists(file) {
			return file
		}
	}
	return s.resolve(name)
}

// packageScript labels a script in package.json, with those that run before and after it.
func (s site) packageScript(name string, args []string) {
	if s.elsewhere != "" {
		return
	}
	file := s.nearest("package.json")
	if !shell.Known(file) || strings.Contains(name, shell.Any) {
		s.add(Unresolved, "the package script "+shell.Show(name), "")
		return
	}
	key, _ := json.Marshal(strings.ReplaceAll(name, shell.Rest, "probe"))
	s.runs(s.resolve("package.json"), `{"name": "probe", "version": "1.0.0", "scripts": {`+string(key)+`: "{sh} #"}}`+"\n")
	s.runs(file, "")
	if args == nil && s.inv != nil {
		if args = s.inv.operands; s.inv.open != "" {
			args = append(slices.Clip(args), shell.Rest)
		}
		if !strings.Contains(s.inv.entry().Operands, "text") {
			args = nil // its operands have other roles, as those of an install do
		}
	}
	found, inv, known := false, s.inv, len(s.label.Examples)
	s.enter(file, name, func(text string) {
		var manifest struct {
			Scripts map[string]string `json:"scripts"`
		}
		if err := json.Unmarshal([]byte(text), &manifest); err != nil && strings.Contains(text, shell.Any) {
			s.add(Unresolved, "the content of "+file, "")
		}
		s := s
		s.dir, s.inv = path.Dir(file), nil
		pattern := strings.ReplaceAll(name, shell.Rest, "*")
		for _, key := range slices.Sorted(maps.Keys(manifest.Scripts)) {
			if glob.Word(pattern, key) {
				found = true
				s.shell(manifest.Scripts["pre"+key], nil)
				s.shell(manifest.Scripts[key]+quoted(args), nil)
				s.shell(manifest.Scripts["post"+key], nil)
				s.runs(s.dir+"/node_modules/.bin/*", "")
			}
		}
	})
	if inv != nil && inv.program == "npm" && inv.dashes < 0 {
		s.reword(known, func(e *Example) { e.Fill = "-- " + e.Fill }) // or npm would take the options for its own
	}
	// yarn and pnpm run an installed program of that name if there is no such script.
	if found || inv == nil || !slices.Contains(inv.operands, name) || !hasWord("yarn pnpm bun", inv.program) {
		return
	}
	if _, names := builtin().find(name); names != nil {
		s.run(s.cmd.Args[slices.Index(s.cmd.Args[1:], name)+1:])
	} else if path.Ext(name) != "" {
		s.runs(s.resolve(name), "")
		s.judge(s.resolve(name), "js", args)
	}
}

// quoted writes args so that they can be added to shell text.
func quoted(args []string) (text string) {
	for _, arg := range args {
		text += " " + shell.Quote(arg)
	}
	return text
}
