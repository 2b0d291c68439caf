package evidence

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"countersign/internal/boundary"
	"countersign/internal/shell"
	"countersign/internal/textfile"
	"countersign/internal/wordlist"
)

// readScripts counts the calls in one of the project's files, if it is of a sort that holds shell text.
func (s *survey) readScripts(file string) {
	texts := shellTexts(s.Boundary.Root, file)
	if len(texts) > 0 {
		s.scripts++
	}
	for _, text := range texts {
		label := s.labelText(text)
		s.countPrograms(label, inProject)
		s.notePlaces(label, file)
	}
}

func shellTexts(root, file string) []string {
	name, ext, full := strings.ToLower(path.Base(file)), path.Ext(file), root+"/"+file
	switch {
	case name == "package.json":
		var manifest struct{ Scripts map[string]string }
		_ = json.Unmarshal([]byte(head(full, shell.MaxText)), &manifest) // a broken file has no scripts
		return slices.Sorted(maps.Values(manifest.Scripts))
	case name == "makefile", name == "gnumakefile", name == "justfile", ext == ".mk":
		return recipes(head(full, shell.MaxText))
	case isYAML(file) && (strings.Contains("/"+file, "/.github/") || strings.HasPrefix(file, ".circleci/") ||
		wordlist.Has(".gitlab-ci buildspec taskfile azure-pipelines bitbucket-pipelines", strings.TrimSuffix(name, ext))):
		var document yaml.Node
		_ = yaml.Unmarshal([]byte(head(full, shell.MaxText)), &document) // nor has this
		return steps(&document, false)
	case wordlist.Has(".sh .bash .zsh", ext), ext == "" && isShellScript(head(full, 64)):
		return []string{head(full, shell.MaxText)}
	}
	return nil
}

func isYAML(file string) bool { return wordlist.Has(".yml .yaml", path.Ext(file)) }

func isShellScript(text string) bool {
	line, _, _ := strings.Cut(text, "\n")
	return strings.HasPrefix(line, "#!") && slices.ContainsFunc(strings.Fields(line), func(word string) bool { return wordlist.Has("sh bash zsh dash", path.Base(word)) })
}

// head returns the start of a regular file as plain text, or "" if it can't be read.
func head(file string, limit int64) string {
	f, err := os.Open(file)
	if err != nil {
		return ""
	}
	defer f.Close()
	text, _ := io.ReadAll(textfile.NewReader(io.LimitReader(f, limit)))
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

// recipes returns the indented lines of a Makefile, with make's variables made the shell's.
func recipes(text string) (lines []string) {
	variables := strings.NewReplacer("$$", "$", "$(", "$(: ", "\\\n", " ")
	for line := range strings.Lines(variables.Replace(text)) {
		if line[0] == '\t' || line[0] == ' ' {
			lines = append(lines, strings.TrimLeft(line, " \t@-+"))
		}
	}
	return lines
}

// steps returns the commands in a pipeline's definition.
func steps(node *yaml.Node, isCommand bool) (texts []string) {
	if node.Kind == yaml.ScalarNode && isCommand {
		text := node.Value
		for {
			start, end := strings.Index(text, "${{"), strings.Index(text, "}}")
			if start < 0 || end < start {
				return []string{text}
			}
			text = text[:start] + shell.Any + text[end+2:]
		}
	}
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode {
			isCommand = i%2 == 1 && wordlist.Has("run script before_script after_script command commands cmd cmds bash", node.Content[i-1].Value)
		}
		texts = append(texts, steps(child, isCommand)...)
	}
	return texts
}

// readShellHistory counts the user's own calls of the clouds' programs, and keeps nothing else.
func (s *survey) readShellHistory() {
	home := s.Boundary.Home
	files := []string{
		os.Getenv("HISTFILE"), home + "/.bash_history", cmp.Or(os.Getenv("ZDOTDIR"), home) + "/.zsh_history",
		cmp.Or(os.Getenv("XDG_DATA_HOME"), home+"/.local/share") + "/fish/fish_history",
	}
	programs := slices.Collect(maps.Keys(s.clouds))
	for _, file := range files {
		file = boundary.RealPath(filepath.ToSlash(file))
		if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() || slices.Contains(s.histories, s.Boundary.Short(file)) {
			continue
		}
		s.histories = append(s.histories, s.Boundary.Short(file))
		err := eachHistoryEntry(file, func(text string) {
			// Most entries can't call such a program, and needn't be parsed.
			if slices.ContainsFunc(programs, func(program string) bool { return strings.Contains(text, program) }) {
				s.countPrograms(s.labelText(text), inShellHistory)
			}
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			s.gaps = append(s.gaps, "not all of "+s.Boundary.Short(file)+" was read: "+err.Error())
		}
	}
}

// eachHistoryEntry reads the history of bash, zsh or fish.
func eachHistoryEntry(file string, visit func(string)) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	lines := bufio.NewScanner(textfile.NewReader(f))
	lines.Buffer(nil, shell.MaxText)
	var entry strings.Builder
	for lines.Scan() {
		line := lines.Text()
		if command, ok := strings.CutPrefix(line, "- cmd: "); ok {
			line = strings.NewReplacer(`\n`, "\n", `\\`, `\`).Replace(command)
		} else if stamp, command, ok := strings.Cut(line, ";"); ok && strings.HasPrefix(stamp, ": ") && strings.Trim(stamp, ": 0123456789") == "" {
			line = command
		}
		// In zsh's file, a final backslash stands for a newline in the entry.
		line, continued := strings.CutSuffix(line, `\`)
		if entry.WriteString(line + "\n"); !continued || entry.Len() > shell.MaxText {
			visit(entry.String())
			entry.Reset()
		}
	}
	return lines.Err()
}
