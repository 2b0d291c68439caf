package effect

import (
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"countersign/internal/boundary"
	"countersign/internal/glob"
	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

func (s site) read(name string) {
	if s, name = s.mounted(name); isStream(name) || s.elsewhere != "" {
		return
	}
	b := s.boundary
	for _, name := range s.expand(name) {
		file := s.resolve(name)
		switch {
		case b.Secret(file), shell.Open(file), !s.Live && strings.Contains(file, "*") && s.overlaps(b.Secrets(), file):
			s.add(ReadSecret, file, "")
		case shell.Known(file) && s.isDir(file) && s.holdsSecret(file):
			s.add(ReadSecret, file, "")
		case !shell.Known(file) && inStore(b, knownEnd(name)):
			s.add(ReadSecret, b.Home+knownEnd(name), "") // the part that isn't known may lead home
		}
		if b.Inside(file) || shell.Open(file) {
			s.add(ReadSource, file, "")
		} else {
			s.add(ReadOther, file, "")
		}
	}
}

// inStore reports whether a path, if it starts at home, is in a folder where a tool keeps credentials.
func inStore(b *boundary.Boundary, fromHome string) bool {
	return b.Secret(b.Home+fromHome) && strings.HasPrefix(fromHome, "/.") && path.Dir(fromHome) != "/"
}

// knownEnd returns the names that follow the last unknown part of a path, as a path from the root.
func knownEnd(name string) string {
	_, end, _ := strings.Cut(name[strings.LastIndex(name, shell.Any)+1:], "/")
	return path.Clean("/" + end)
}

// holdsSecret reports whether reading all of a folder reads a secret. For a live call, only what is
// at the top of the folder is looked for, since walking it would be felt.
func (s site) holdsSecret(dir string) bool {
	if !s.Live || !s.boundary.Inside(dir) && s.holds(s.boundary.Secrets(), dir) {
		return true
	}
	entries, _ := os.ReadDir(dir)
	return !s.searches() && slices.ContainsFunc(entries, func(e os.DirEntry) bool {
		return !e.IsDir() && s.boundary.Secret(dir+"/"+e.Name())
	})
}

// searches reports whether the call only shows matching lines. Counting each search of a project as
// reading its .env would mark every run, and so tell the signer nothing.
func (s site) searches() bool {
	return s.inv == nil || wordlist.Has("grep egrep fgrep rg ag ack git", s.inv.program)
}

// mention labels a word that may be a path, given to something that may do anything with it.
func (s site) mention(name string) {
	if strings.HasPrefix(name, "-") || !s.budget.Spend(1) {
		return
	}
	file := s.resolve(name)
	if s.boundary.Secret(file) && (strings.Contains(name, "/") || strings.HasPrefix(name, ".") || exists(file)) {
		s.add(ReadSecret, file, "")
	}
	if glob.MatchAny(s.boundary.Gate, file) {
		s.add(ChangeGate, file, "")
	}
}

// edit labels a change in place. What the file will then do is judged by what it holds now.
func (s site) edit(name string) {
	s.read(name)
	for _, name := range s.expand(name) {
		file := s.resolve(name)
		text, found := s.content(file)
		if s.write(name, ""); found && s.Live && !s.dry {
			s.written[file], s.edited[file] = text, true
		}
	}
}

func (s site) write(name string, scope Scope) {
	if s, name = s.mounted(name); isStream(name) {
		return
	}
	for _, name := range s.expand(name) {
		file := s.resolve(name)
		switch {
		case strings.HasPrefix(file, "/dev/") && !strings.HasPrefix(file, "/dev/shm/"):
			s.add(Irreversible, file, System)
		case s.elsewhere != "":
			if scope != Touch && s.lasts(file) {
				s.add(Change, s.elsewhere+":"+name, "")
			}
		default:
			if scope != Touch && !s.Live && shell.Known(file) && s.isDir(file) {
				file += "/**"
			}
			s.emit(Effect{Kind: Write, Target: file, Scope: scope, Creates: s.Live && shell.Known(file) && !exists(file)})
			switch {
			case s.option == "-o" && wordlist.Has("gcc g++ cc c++ clang clang++ rustc", s.program) && !s.inv.has("-E"):
				s.written[file] = compiled
			case scope != Touch:
				s.written[file] = shell.Any
			case s.program == "mkdir":
				for dir := file; dir != path.Dir(dir); dir = path.Dir(dir) {
					s.written[dir] = "/"
				}
				continue
			}
			if scope != Touch || s.Live {
				s.guard(file, s.overlaps)
			}
		}
	}
}

// guard labels a change to file where it reaches what decides which calls and programs run.
func (s site) guard(file string, reaches func(patterns []string, file string) bool) {
	b := s.boundary
	if reaches(b.Policy, file) {
		s.changePolicy(file)
	}
	if reaches(b.Gate, file) || glob.MatchAny(b.Loaded, file) && s.switches() {
		s.add(ChangeGate, file, "")
	}
	if s.overlaps([]string{b.Root + "/**/.git/**", b.Home + "/.gitconfig", b.Home + "/.config/git/config"}, file) &&
		!wordlist.Has("exclude COMMIT_EDITMSG MERGE_MSG", path.Base(file)) && path.Ext(file) != ".lock" {
		s.add(ChangePolicy, file, Hooks)
	}
}

// changePolicy labels a change to what an agent may do. One that mentions this gate's wiring changes that.
func (s site) changePolicy(what string) {
	s.add(ChangePolicy, what, "")
	if s.switches() {
		s.add(ChangeGate, what, "")
	}
}

// switches reports whether the command mentions something that can turn this gate off.
func (s site) switches() bool {
	if s.cmd == nil {
		return false
	}
	said := s.cmd.Input + strings.Join(s.cmd.Args[min(1, len(s.cmd.Args)):], " ")
	s.budget.Spend(len(said) / bytesPerStep / 16)
	return slices.ContainsFunc(s.boundary.Switches, func(word string) bool { return strings.Contains(said, word) })
}

func (s site) remove(name string) {
	if s, name = s.mounted(name); isStream(name) {
		return
	}
	b := s.boundary
	// All that is in home, or in a folder above it, is as much as the folder itself.
	if whole := strings.TrimRight(shell.Join(s.dir, name), "*"); s.elsewhere == "" && strings.HasSuffix(whole, "/") {
		if glob.Under(b.Real(path.Clean(whole)), b.Home) && !b.Inside(whole) {
			s.add(Irreversible, path.Clean(whole), Everything)
		}
	}
	for _, name := range s.expand(name) {
		// Deleting a link leaves what it leads to, unless a slash follows its name.
		file := s.resolve(name)
		if base := path.Base(name); shell.Known(file) && !strings.HasSuffix(name, "/") && !wordlist.Has(". ..", base) {
			file = path.Join(s.resolve(path.Dir(name)), base)
		}
		if s.elsewhere != "" {
			if s.lasts(file) {
				s.add(Irreversible, s.elsewhere+":"+name, System)
			}
			continue
		}
		s.add(Delete, file, "")
		for _, to := range slices.Sorted(maps.Keys(s.moved)) {
			if from := s.moved[to]; glob.Under(file, to) && s.written[to] != "/" {
				delete(s.moved, to)
				s.remove(from) // it is deleted under its new name
			}
		}
		switch known := fixedPart(file); {
		case strings.HasPrefix(file, shell.Any):
			continue
		case glob.Under(file, b.Home):
			s.add(Irreversible, file, Everything)
		case shell.Open(file), glob.Under(file, b.Root), s.inHistory(file):
			s.add(Irreversible, file, Files)
		case !b.Inside(known) && !b.Scratch(strings.ReplaceAll(file, shell.Any, "x")) && !glob.MatchAny(b.Notes, file) && !s.downloaded(known):
			s.add(Irreversible, file, Files)
		}
		if shell.Open(file) || !glob.Under(file, b.Root) {
			s.guard(file, s.holds)
		}
	}
}

// inHistory reports whether a file is part of a repository in the project.
func (s site) inHistory(file string) bool {
	b := s.boundary
	return b.Inside(file) && slices.Contains(strings.Split(file[len(b.Root):], "/"), ".git") && !strings.HasSuffix(file, ".lock")
}

// downloaded reports whether a file is in a package manager's store, which fills itself again.
func (s site) downloaded(file string) bool {
	const stores = ".m2/repository .gradle/caches .cargo/registry go/pkg/mod .npm/_npx .nuget/packages .local/share/pnpm/store .bun/install/cache Library/Developer/Xcode/DerivedData"
	return slices.ContainsFunc(strings.Fields(stores), func(store string) bool { return glob.Under(s.boundary.Home+"/"+store, file) })
}
