package effect

import (
	"os"
	"path"
	"slices"
	"strings"

	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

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

// refinePatch labels the files that a patch names, where it can be read, and the undoing of all edits.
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
	if from := s.cmd.Piped; from != nil && s.inv.has("-R", "--reverse") && slices.Equal(from.Args, []string{"git", "diff"}) {
		s.discard(Edits, nil, s.dir)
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
	blanks := slices.ContainsFunc(s.inv.operands, func(o string) bool {
		return wordlist.Has("if=/dev/null if=/dev/zero if=/dev/random if=/dev/urandom", o)
	})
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
