package effect

import (
	"slices"
	"strings"

	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// scriptAndFiles splits the operands of sed or awk, whose first is a script unless an option gives one.
func (s site) scriptAndFiles() (scripts, files []string) {
	files = slices.DeleteFunc(slices.Clone(s.inv.operands), func(operand string) bool { return operand == "" })
	for _, o := range s.inv.options {
		if wordlist.Has("-e --expression --source", o.name) {
			scripts = append(scripts, o.value)
		}
	}
	if len(scripts) == 0 && len(files) > 0 && !s.inv.has("-f", "--file") {
		scripts, files = files[:1], files[1:]
	}
	return scripts, files
}

func refineSed(s site) bool {
	scripts, files := s.scriptAndFiles()
	for _, file := range files {
		if !s.inv.has("-i", "--in-place") {
			s.read(file)
			continue
		}
		s.edit(file)
		for _, arg := range s.cmd.Args[:min(len(s.cmd.Args), maxNesting)] {
			if suffix, ok := strings.CutPrefix(arg, "-i."); ok {
				s.write(file+"."+suffix, "")
			}
		}
	}
	for _, script := range scripts {
		s.splices(script)
		for script != "" {
			script = s.sedCommand(script)
		}
	}
	return true
}

// sedCommand labels the first command of a sed script, and returns the rest.
func (s site) sedCommand(script string) string {
	if script = strings.TrimLeft(script, " \t\n;{}!0123456789,$~+IM"); script == "" {
		return ""
	}
	line, rest, _ := strings.Cut(script[1:], "\n")
	switch script[0] {
	case '/':
		return pastDelimiter(script[1:], '/')
	case 's', 'y', '\\':
		if len(script) < 2 {
			return ""
		}
		if rest = pastDelimiter(script[2:], script[1]); script[0] != '\\' {
			rest = strings.TrimLeft(pastDelimiter(rest, script[1]), "gpiImM0123456789")
		}
		return rest // an e or w flag acts as the command of that name does
	case 'e':
		if strings.Trim(line, " ;}") == "" {
			line = shell.Any
		}
		s.shell(line, nil)
	case 'w', 'W':
		s.write(strings.TrimSpace(line), "")
	case 'r', 'R':
		s.read(strings.TrimSpace(line))
	case 'a', 'i', 'c', '#':
		for strings.HasSuffix(line, `\`) {
			line, rest, _ = strings.Cut(rest, "\n")
		}
	case 'b', 't', 'T', ':':
		return script[strings.IndexAny(script+";", ";\n"):]
	default:
		return script[1:]
	}
	return rest
}

func pastDelimiter(text string, delimiter byte) string {
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case delimiter:
			return text[i+1:]
		}
	}
	return ""
}

func refineAwk(s site) bool {
	scripts, files := s.scriptAndFiles()
	for _, file := range files {
		if library, _ := s.inv.value("-i", "--include"); library == "inplace" {
			s.edit(file)
		}
		s.read(file)
	}
	for _, script := range scripts {
		s.splices(script)
		_, printing, _ := strings.Cut(script, "print")
		if strings.Contains(script, "system") || strings.Contains(script, "getline") || strings.Contains(script, "ENVIRON") || strings.ContainsAny(printing, "|>") {
			s.add(Unknown, "an awk program that runs commands or opens files", "")
			s.code(script, "", "awk")
			s.awkOutputs(tokens(script))
		}
	}
	return true
}

// awkOutputs labels the files and commands that an awk program prints to, and a command that it puts together.
func (s site) awkOutputs(all []token) {
	printing := false
	for i, t := range all[:max(len(all)-2, 0)] {
		switch next := all[i+1]; {
		case t.kind == 'a' && wordlist.Has("print printf", t.text), t.kind == ';', t.kind == '}', t.kind == '\n':
			printing = t.kind == 'a'
		case printing && t.kind == '>' && next.kind == '"':
			s.write(next.text, "")
		case printing && t.kind == '|' && next.kind == '"':
			s.shellIfParses("cat lines | " + next.text)
		case t.kind == 'a' && t.text == "system" && all[i+2].kind != '"':
			s.add(Unresolved, "the command that awk runs", "")
		}
	}
}
