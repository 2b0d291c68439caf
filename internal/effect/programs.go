package effect

import (
	"cmp"
	"os"
	"path"
	"slices"
	"strings"

	"countersign/internal/shell"
)

// refinement returns the code for a program that data can't fully describe, or nil.
// The code reports whether it has dealt with the operands.
func refinement(program string) func(site) bool {
	switch program {
	case "cp", "mv", "ln", "install":
		return refineCopy
	case "sed", "gsed":
		return refineSed
	case "awk", "gawk", "mawk", "nawk":
		return refineAwk
	case "grep", "egrep", "fgrep", "rg":
		return refineGrep
	case "curl", "wget":
		return refineDownload
	case "xargs":
		return refineXargs
	case "tar", "gtar", "bsdtar":
		return refineTar
	case "dd":
		return refineDD
	case "rsync":
		return refineRsync
	case "make", "gmake":
		return refineMake
	case "env", "set", "export", "declare", "typeset":
		return refineEnv
	case "chmod":
		return refineChmod
	case "pkill", "killall":
		return refineKill
	case "eval":
		return func(s site) bool { s.add(Unresolved, "eval", ""); return true }
	case "gh api", "glab api":
		return refineAPI
	}
	if subcommand, ok := strings.CutPrefix(program, "git"); ok {
		return gitRefinement(strings.TrimSpace(subcommand))
	}
	return nil
}

// refineCopy works out where each file lands.
func refineCopy(s site) bool {
	if !s.Live && s.program == "ln" && !s.inv.has("-s", "--symbolic") {
		s.add(Unresolved, "what is written through a hard link", "") // no rule sees where one leads
	}
	sources := s.inv.operands
	into, toFolder := s.inv.value("-t", "--target-directory")
	if !toFolder {
		if len(sources) < 2 {
			return false
		}
		sources, into = sources[:len(sources)-1], sources[len(sources)-1]
		toFolder = strings.HasSuffix(into, "/") || s.isDir(s.resolve(into)) && !s.inv.has("-T")
	}
	for _, source := range sources {
		s.read(source)
		dest := into
		if toFolder {
			dest += "/" + path.Base(source)
		}
		if source == os.DevNull {
			s.remove(dest)
		} else if dest == os.DevNull && s.program == "mv" {
			s.remove(source)
		}
		text, known := s.content(s.resolve(source))
		if s.write(dest, ""); known && !s.boundary.Secret(s.resolve(source)) {
			s.written[s.resolve(dest)] = text
		}
		if s.isDir(s.resolve(source)) && path.Base(source) != "." {
			s.guard(s.resolve(dest), s.holds)
		}
		if s.program != "cp" && s.program != "install" && s.elsewhere == "" {
			for _, name := range s.expand(source) {
				s.guard(s.resolve(name), s.holds) // moved away, or given a second name
				if s.program == "mv" {
					s.write(name, Touch)
				}
			}
		}
	}
	return true
}

// scriptAndFiles splits the operands of sed or awk, whose first is a script unless an option gives one.
func (s site) scriptAndFiles() (scripts, files []string) {
	args := s.cmd.Args
	for _, operand := range s.inv.operands {
		before := args[max(slices.Index(args[1:], operand), 0)]
		switch {
		case operand == "":
		case strings.HasPrefix(before, "-") && strings.HasSuffix(before, "e") && !strings.HasPrefix(before, "--") || before == "--expression",
			len(scripts)+len(files) == 0 && !s.inv.has("-f", "--file", "-e", "--expression"):
			scripts = append(scripts, operand)
		default:
			files = append(files, operand)
		}
	}
	if script, _ := s.inv.value("-e", "--expression"); script != "" {
		scripts = append(scripts, script)
	}
	return scripts, files
}

// refineDownload finds the addresses in a file of options or URLs, and the templates that could hide one.
func refineDownload(s site) bool {
	for _, o := range s.inv.options {
		if strings.HasPrefix(o.name, "--expand-") || hasWord("-w --write-out", o.name) && (strings.Contains(o.value, "%output") || strings.HasPrefix(o.value, "@")) {
			s.add(Unresolved, "what curl "+o.name+" does", "")
		}
	}
	name, given := s.inv.value("-K", "--config", "--input-file")
	if s.program == "wget" && !given {
		name, given = s.inv.value("-i")
	}
	if !given {
		return false
	}
	text, _ := s.content(s.resolve(name))
	if name == "-" || name == "/dev/stdin" {
		text = s.cmd.Input
	}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.NewReplacer("=", " ", `"`, " ").Replace(strings.TrimSpace(line)), " ")
		if value = strings.TrimSpace(value); hasWord("url --url proxy", key) {
			s.url(value)
		} else if strings.Contains(key, "://") || !shell.Known(key) {
			s.url(key)
		}
	}
	return false
}

// refineGrep knows that the first operand is a file too when an option gives the pattern,
// and that a recursive search with no file is of the current folder.
func refineGrep(s site) bool {
	operands := s.inv.operands
	if len(operands) > 0 && s.inv.has("-e", "--regexp", "-f", "--file") && exists(s.resolve(operands[0])) {
		s.read(operands[0])
	}
	if len(operands) == 1 && s.cmd.Piped == nil && (s.program == "rg" || s.inv.has("-r", "-R", "--recursive")) {
		s.read(".")
	}
	return false
}

func refineSed(s site) bool {
	scripts, files := s.scriptAndFiles()
	for _, file := range files {
		if s.read(file); s.inv.has("-i", "--in-place") {
			s.write(file, "")
		}
	}
	for _, script := range scripts {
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
		s.read(file)
	}
	for _, script := range scripts {
		_, printing, _ := strings.Cut(script, "print")
		if strings.Contains(script, "system") || strings.Contains(script, "getline") || strings.Contains(script, "ENVIRON") || strings.ContainsAny(printing, "|>") {
			s.add(Unknown, "an awk program that runs commands or opens files", "")
			s.code(script, "")
		}
	}
	return true
}

// refineXargs gives the command the words of its input.
func refineXargs(s site) bool {
	inv, words := s.inv, strings.Fields(s.cmd.Input)
	if len(inv.tail) == 0 {
		return false
	}
	if len(words) == 0 || inv.has("-a", "--arg-file") {
		words = []string{shell.Any}
	}
	known := len(s.label.Examples)
	s.each(inv.tail, cmp.Or(inv.replaces(), "\x00"), words)
	if !slices.ContainsFunc(inv.tail, shell.Open) {
		s.reword(known, func(e *Example) { // the caller can only give arguments through the pipe
			texts := e.texts
			e.texts = func() (piped []string) {
				for _, text := range texts() {
					if args, ok := strings.CutPrefix(text, "{} "); ok && !strings.Contains(args, `"`) {
						piped = append(piped, `echo "`+args+`" | {}`)
					}
				}
				return piped
			}
		})
	}
	inv.tail = nil
	return true
}

func (inv *invocation) replaces() string {
	if inv.has("-i") {
		return "{}"
	}
	marker, _ := inv.value("-I", "-J")
	return marker
}

// each runs command with each word in the place of marker or, if it has no marker, with them all after it.
func (s site) each(command []string, marker string, words []string) {
	inner := *s.cmd
	inner.Input, s.cmd = "", &inner
	if !slices.ContainsFunc(command, func(arg string) bool { return strings.Contains(arg, marker) }) {
		s.run(slices.Concat(command, words))
		return
	}
	if len(words) > maxFollowed {
		words = []string{shell.Any}
	}
	for _, word := range words {
		args := slices.Clone(command)
		for i := range args {
			args[i] = strings.ReplaceAll(args[i], marker, word)
		}
		s.run(args)
	}
}

func refineTar(s site) bool {
	if archive, ok := s.inv.value("-f", "--file"); ok && s.inv.has("-c", "--create", "-r", "-u") {
		s.location("to", archive)
	}
	if s.inv.has("--remove-files") {
		s.removeAll(s.inv.operands)
	}
	return false
}

func (s site) removeAll(names []string) {
	for _, name := range names {
		s.remove(name)
	}
}

func refineDD(s site) bool {
	for _, operand := range s.inv.operands {
		if file, ok := strings.CutPrefix(operand, "if="); ok {
			s.read(file)
		} else if file, ok := strings.CutPrefix(operand, "of="); ok {
			s.write(file, "")
		}
	}
	return true
}

func refineRsync(s site) bool {
	operands := s.inv.operands
	if len(operands) > 1 && slices.ContainsFunc(s.inv.options, func(o given) bool { return strings.HasPrefix(o.name, "--del") }) {
		if dest := operands[len(operands)-1]; isAddress(dest) {
			s.add(Irreversible, dest, System)
		} else {
			s.remove(dest)
		}
	}
	return false
}

// refineEnv knows that these list the environment when they are given nothing to set or run.
func refineEnv(s site) bool {
	if len(s.inv.operands)+len(s.inv.tail) == 0 && (len(s.inv.options) == 0 || s.inv.has("-p", "-0")) {
		s.apply("secret", string(Environment), nil)
	}
	return false
}

// refineChmod sees that after a mode such as -x, which looks like an option, the first operand is a file.
func refineChmod(s site) bool {
	if len(s.inv.operands) > 0 && slices.ContainsFunc(s.cmd.Args, func(arg string) bool {
		return len(arg) > 1 && arg[0] == '-' && strings.ContainsAny(arg[1:2], "rwxXst") || strings.HasPrefix(arg, "--reference")
	}) {
		s.write(s.inv.operands[0], Touch)
	}
	return false
}

// refineKill keeps the agent from killing a waiting hook, which the agent would take for a pass.
func refineKill(s site) bool {
	if slices.ContainsFunc(s.inv.operands, func(o string) bool { return strings.Contains(strings.ToLower(o), "countersi") }) {
		s.add(ChangeGate, "its processes", "")
	}
	return false
}

// refineAPI judges a raw request to a git host by its method.
func refineAPI(s site) bool {
	method, _ := s.inv.value("-X", "--method")
	if method == "" && s.inv.has("-f", "-F", "--field", "--raw-field", "--input") {
		method = "POST"
	}
	endpoint, all := strings.Join(s.inv.operands, " "), strings.Join(s.cmd.Args, " ")
	if strings.Contains(endpoint, "://") && len(s.inv.operands) == 1 {
		s.url(endpoint)
	}
	switch method = strings.ToUpper(method); {
	case method == "" || method == "GET" || method == "HEAD" || endpoint == "graphql" && !strings.Contains(all, "mutation") && !strings.Contains(all, "=@"):
	case method == "DELETE" || slices.ContainsFunc(strings.Fields("merge /git/refs protection /releases /contents/ /transfer visibility private= delete"), func(w string) bool { return strings.Contains(all, w) }):
		s.add(Irreversible, endpoint, Forge)
	default:
		s.add(Send, s.inv.program, Public)
	}
	return true
}
