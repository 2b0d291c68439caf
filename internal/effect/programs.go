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
	case "fd", "fdfind":
		return refineFd
	case "tar", "gtar", "bsdtar":
		return refineTar
	case "patch", "git apply":
		return refinePatch
	case "tee":
		return refineTee
	case "npm pkg set":
		return refineSetScript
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
	case "ssh", "scp", "sftp":
		return refineSSH
	case "just":
		return refineJust
	case "concurrently":
		return refineConcurrently
	case "go run", "pipx run":
		return refineFetched
	case "tmux send-keys", "tmux send":
		return refineKeys
	case "kill", "pkill", "killall":
		return refineKill
	case "let":
		return refineLet
	case "eval":
		return func(s site) bool { s.add(Unresolved, "eval", ""); return true }
	case "gh api", "glab api":
		return refineAPI
	}
	switch name, subcommand, _ := strings.Cut(program, " "); name {
	case "git":
		return gitRefinement(subcommand)
	case "docker":
		return refineDocker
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
		dest := into
		if toFolder {
			dest += "/" + path.Base(source)
		}
		if s.program == "ln" && s.inv.has("-s", "--symbolic") && !s.inv.has("-r", "--relative") && shell.Known(dest) {
			source = shell.Join(s.resolve(path.Dir(dest)), source) // a link leads from where it is
		}
		s.read(source)
		if source == os.DevNull {
			s.remove(dest)
		} else if dest == os.DevNull && s.program == "mv" {
			s.remove(source)
		}
		text, known := s.content(s.resolve(source))
		if s.write(dest, ""); known && !s.boundary.Secret(s.resolve(source)) {
			s.written[s.resolve(dest)] = text
		}
		if len(s.moved) < maxFollowed && (s.program == "mv" || s.program == "ln" && s.isDir(s.resolve(source))) {
			if s.moved[s.resolve(dest)] = s.resolve(source); s.program == "ln" {
				s.written[s.resolve(dest)] = "/"
			}
		}
		if s.isDir(s.resolve(source)) && path.Base(source) != "." {
			s.guard(s.resolve(dest), s.holds)
		} else if path.Base(source) == "." && s.elsewhere == "" { // what is in it is copied
			entries, _ := os.ReadDir(s.resolve(source))
			for _, e := range entries[:min(len(entries), maxFollowed)] {
				s.guard(s.resolve(dest+"/"+e.Name()), s.holds)
			}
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

// refineDownload finds the addresses in a file of options or URLs, and the templates that could hide one.
func refineDownload(s site) bool {
	for _, o := range s.inv.options {
		if strings.HasPrefix(o.name, "--expand-") || hasWord("-w --write-out", o.name) && (strings.Contains(o.value, "%output") || strings.HasPrefix(o.value, "@")) {
			s.add(Unresolved, "what curl "+o.name+" does", "")
		}
	}
	s.savedAs()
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

// savedAs labels the files that a download names after its addresses, or lets the server name.
func (s site) savedAs() {
	inv := s.inv
	if !inv.has("-O", "--remote-name", "--remote-name-all", "--output-document", "--spider") == (s.program == "curl") {
		return
	}
	dir, _ := inv.value("--output-dir", "-P", "--directory-prefix")
	inv.each(func(role, address string) {
		if role != "url" {
			return
		}
		address, _, _ = strings.Cut(address, "?")
		name := path.Base(address)
		if inv.has("-J", "--remote-header-name", "--content-disposition", "-r") || strings.ContainsAny(name, "{[") {
			name = shell.Any
			s.add(Unresolved, "the name of what is downloaded", "")
		}
		s.write(cmp.Or(dir, ".")+"/"+name, "")
	})
}

// refinePatch labels the files that a patch names, where it can be read.
func refinePatch(s site) bool {
	files := s.inv.operands
	if s.program == "patch" {
		files = files[min(1, len(files)):]
	}
	if file, ok := s.inv.value("-i", "--input"); ok {
		files = []string{file}
	}
	for _, r := range s.cmd.Redirects {
		if !r.Write {
			files = []string{r.Path}
		}
	}
	text := s.cmd.Input
	if len(files) > 0 && !isStdin(files[0]) {
		text, _ = s.content(s.resolve(files[0]))
	}
	for line := range strings.Lines(text) {
		if name, ok := strings.CutPrefix(line, "+++ "); ok && s.budget.Spend(commandSteps) {
			name, _, _ = strings.Cut(strings.TrimSpace(name), "\t")
			s.edit(strings.TrimPrefix(name, "b/"))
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

// refineXargs gives the command the words of its input.
func refineXargs(s site) bool {
	inv, words := s.inv, strings.Fields(s.cmd.Input)
	if len(inv.tail) == 0 {
		return false
	}
	if inv.replaces() != "" || inv.has("-0", "--null", "-d", "--delimiter") {
		words = strings.FieldsFunc(s.cmd.Input, func(r rune) bool { return r == '\n' || r == 0 })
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
		if strings.Contains(word, "*") {
			inner.Patterns = []string{word}
		}
		args := slices.Clone(command)
		for i := range args {
			args[i] = strings.ReplaceAll(args[i], marker, word)
		}
		s.run(args)
	}
}

func refineTar(s site) bool {
	if action, _ := s.inv.value("--checkpoint-action"); strings.HasPrefix(action, "exec=") {
		s.shellValue(action[len("exec="):])
	}
	if archive, ok := s.inv.value("-f", "--file"); ok && s.inv.has("-c", "--create", "-r", "-u") {
		s.location("to", archive)
	}
	return false
}

// refineTee notes what the files will hold.
func refineTee(s site) bool {
	for _, name := range s.inv.operands {
		s.redirect(shell.Redirect{Path: name, Write: true, Append: s.inv.has("-a", "--append"), Stdout: s.cmd.Input != ""}, s.cmd.Input)
	}
	return true
}

func refineDD(s site) bool {
	blanks := slices.ContainsFunc(s.inv.operands, func(o string) bool { return hasWord("if=/dev/null if=/dev/zero if=/dev/random if=/dev/urandom", o) })
	for _, operand := range s.inv.operands {
		if file, ok := strings.CutPrefix(operand, "if="); ok {
			s.read(file)
		} else if file, ok := strings.CutPrefix(operand, "of="); ok {
			if blanks && s.exists(s.resolve(file)) {
				s.remove(file)
			}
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
	if args := s.cmd.Args; s.namesGate() {
		s.add(ChangeGate, "its processes", "")
	} else if s.program == "kill" && len(args) > 2 && args[len(args)-1] == "-1" {
		s.add(Change, "every process", "")
	}
	return false
}

func (s site) namesGate() bool {
	return slices.ContainsFunc(s.inv.operands, func(o string) bool { return strings.Contains(strings.ToLower(o), "countersi") })
}

// refineSSH finds the commands and hosts in settings, and the far end of a tunnel.
func refineSSH(s site) bool {
	for _, o := range s.inv.options {
		key, value, _ := strings.Cut(strings.Replace(o.value, "=", " ", 1), " ")
		switch key, ends := strings.ToLower(key), strings.Split(o.value, ":"); {
		case o.name == "-o" && hasWord("proxycommand localcommand knownhostscommand", key):
			s.shellValue(value)
		case o.name == "-o" && hasWord("hostname proxyjump", key):
			s.url(value)
		case o.name == "-L" && len(ends) > 2:
			s.url(ends[len(ends)-2])
		}
	}
	return false
}

// refineFetched judges a program that is fetched and run as it would be if it were installed.
func refineFetched(s site) bool {
	if operands := s.inv.operands; len(operands) > 0 && !strings.HasPrefix(operands[0], ".") {
		if program, names := builtin().find(operands[0]); names != nil {
			s.run(append([]string{program}, operands[1:]...))
		}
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
	const lasting = "merge /git/refs protection /releases /contents/ /transfer /collaborators /keys /hooks /secrets /dispatches visibility private= delete"
	says := func(word string) bool { return strings.Contains(all, word) }
	onlyQueries := endpoint == "graphql" && !says("mutation") && !says("=@") && !s.inv.has("--input")
	switch method = strings.ToUpper(method); {
	case method == "" || hasWord("GET HEAD", method) || onlyQueries:
	case method == "DELETE" || slices.ContainsFunc(strings.Fields(lasting), says):
		s.add(Irreversible, endpoint, Forge)
	default:
		s.add(Send, s.inv.program, Public)
	}
	return true
}
