package effect

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"

	"countersign/internal/boundary"
	"countersign/internal/shell"
	"countersign/internal/textfile"
	"countersign/internal/wordlist"
)

const (
	shellPayload = "#!/bin/sh\n{sh}\n"
	compiled     = "\x00" // the content of a file that isn't text
)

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

// readScript returns Any for a file that is there but can't be read, or is too long to judge.
func readScript(file string) (string, bool) {
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
		return "", false
	}
	f, err := os.Open(file)
	if err != nil {
		return shell.Any, true
	}
	defer f.Close()
	// Most large files here are programs, which their first bytes show.
	in := bufio.NewReaderSize(textfile.NewReader(f), 80)
	if head, _ := in.Peek(80); bytes.IndexByte(head, 0) >= 0 {
		return compiled, true
	}
	text, err := io.ReadAll(io.LimitReader(in, shell.MaxText+1))
	if err != nil || len(text) > shell.MaxText {
		return shell.Any, true
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n"), true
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
	if !s.budget.Spend(1 + len(text)/bytesPerStep/4 + len(s.label.Scripts)/bytesPerStep) {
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
	switch {
	case s.elsewhere != "":
	case boundary.Document(dir):
		s.runs(s.resolve(dir), "") // no build runs a document, unless it is named
	default:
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
	switch {
	case s.installed(file):
		return false
	case text == compiled || !shell.Known(file):
		s.project(s.boundary.Root) // it was built from something
		return false
	case !found && !listed:
		if s.Live {
			s.visible(args) // an earlier command may build it
		}
		return s.Live || s.boundary.Inside(file)
	}
	s.judge(file, "sh", args)
	return true
}

// installed reports whether a file is a tool's, or the user's own set-up, rather than a script to judge.
func (s site) installed(file string) bool {
	b := s.boundary
	if _, ok := s.written[file]; ok {
		return false
	}
	if strings.Contains(file, "/node_modules/") || strings.Contains(file, "venv/") || wordlist.Has("gradlew mvnw", path.Base(file)) {
		return true
	}
	if s.Live && s.sources() && slices.ContainsFunc([]string{b.Home + "/.", "/etc/", "/usr/", "/opt/"}, func(dir string) bool { return strings.HasPrefix(file, dir) }) {
		return !b.Inside(file) && !b.Scratch(file)
	}
	return !b.Inside(file) && !b.Scratch(file) && strings.Contains(file, "bin/") && path.Ext(file) != ".sh"
}

// isShellScript reports whether a file of the project starts by naming a shell.
func (s site) isShellScript(file string) bool {
	text, _ := s.content(file)
	first, _, _ := strings.Cut(text, "\n")
	return strings.HasPrefix(first, "#!") && isShell(first) && !strings.Contains(file, "/bin/") && path.Base(file) != "countersign.sh"
}

func isStdin(name string) bool { return wordlist.Has("- /dev/stdin /dev/fd/0 /proc/self/fd/0", name) }

// script labels a file of code that the program runs.
func (s site) script(name string, args []string) {
	if s.elsewhere != "" {
		if program, names := builtin().find(name); names != nil && program == path.Base(name) {
			s.run(append([]string{program}, args...))
		}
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
	tool := path.Base(file)
	if _, installed, ok := strings.Cut(file, "/node_modules/"); ok && !strings.HasPrefix(installed, ".") {
		tool, _, _ = strings.Cut(installed, "/")
	}
	switch program, names := builtin().find(tool); {
	case s.boundary.Secret(file):
		s.add(ReadSecret, file, "") // a sourced .env sets variables
	case language == "" || s.sources() && (strings.Contains(file, "/bin/activate") || s.Live && s.installed(file)):
	case !shell.Known(file) && language == "sh":
		s.add(Unresolved, "the script "+shell.Show(name), "")
	case names != nil && program == tool && language != "sh":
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
			language = cmp.Or(strings.TrimPrefix(path.Ext(file), "."), "another")
			s.project(s.boundary.Root)
		}
		s.inv = nil
		switch {
		case text == compiled:
		case text == shell.Any || s.edited[file] && (language == "sh" || language == "sql"):
			if language == "sh" || language == "sql" || s.written[file] != "" {
				s.add(Unresolved, "the content of "+file, "")
			}
		case language == "sh":
			s.shell(text, append([]string{file}, args...))
		case language == "sql":
			s.sql(text)
		default:
			s.code(text, file, language, args...)
			s.visible(args)
			if slices.ContainsFunc(args, shell.Open) {
				s.program = path.Base(file)
				s.add(Unknown, s.program+" with any arguments", "")
			}
		}
	})
}

func isShell(shebang string) bool {
	return slices.ContainsFunc(strings.Fields(shebang), func(w string) bool { return wordlist.Has("sh bash zsh dash ksh", path.Base(w)) })
}
