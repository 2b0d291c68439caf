package effect

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"countersign/internal/boundary"
	"countersign/internal/glob"
	"countersign/internal/shell"
)

const maxPath = 4096

// resolve makes name absolute, and follows the links in as much of it as exists.
func (s site) resolve(name string) string {
	if shell.Open(name) {
		return shell.Rest // the caller can climb anywhere from there
	}
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		name = s.boundary.Home + "/" + rest
	}
	file := shell.Join(s.dir, name)
	if len(file) > maxPath {
		return shell.Any // no system call takes it
	}
	for link, target := range s.moved {
		if rest, ok := strings.CutPrefix(file, link); ok && s.written[link] == "/" && (rest == "" || rest[0] == '/') {
			return target + rest
		}
	}
	if !shell.Known(file) || s.elsewhere != "" || strings.HasPrefix(file, "/dev/") || strings.HasPrefix(file, "/proc/") {
		return file
	}
	if strings.Contains(name, "..") && !path.IsAbs(name) {
		// The kernel goes up from where a link leads, not from where it is.
		if target, err := filepath.EvalSymlinks(s.dir + "/" + name); err == nil {
			return filepath.ToSlash(target)
		}
	}
	return s.boundary.Real(file)
}

// expand returns the files that a word names: a live call's pattern becomes its matches.
func (s site) expand(name string) []string {
	file := shell.Join(s.dir, name)
	if !strings.ContainsAny(name, "*?[") || !shell.Known(file) || s.elsewhere != "" || len(file) > maxPath {
		return []string{name}
	}
	if _, err := os.Lstat(file); err == nil {
		return []string{name}
	}
	if !s.Live {
		return []string{widen(file)}
	}
	matches, all := s.glob(file)
	switch {
	case !all:
		return []string{fixedPart(widen(file))}
	case len(matches) == 0:
		return []string{name}
	}
	return matches
}

// glob returns what a pattern matches, unless that is too much to find.
func (s site) glob(pattern string) (matches []string, all bool) {
	base, rest := doublestar.SplitPattern(pattern)
	// Only find makes a pattern with **, and only find's * matches a leading dot.
	deep := strings.Contains(rest, "**")
	err := doublestar.GlobWalk(folders{os.DirFS(base), s.job, deep}, rest, func(match string, _ fs.DirEntry) error {
		if deep || strings.HasPrefix(path.Base(rest), ".") || !strings.HasPrefix(path.Base(match), ".") {
			matches = append(matches, path.Join(base, match))
		}
		if len(matches) > maxMatches {
			return fs.SkipAll
		}
		return nil
	}, doublestar.WithNoFollow())
	return matches, !errors.Is(err, fs.SkipAll) && s.entries <= maxEntries
}

// folders lists folders for a call until it has seen too much.
type folders struct {
	fs.FS
	*job
	deep bool // the listing is of a whole tree, in which installed dependencies are passed over
}

func (f folders) ReadDir(dir string) ([]fs.DirEntry, error) {
	if f.entries > maxEntries || f.deep && hasWord("node_modules .venv site-packages", path.Base(dir)) {
		return nil, nil
	}
	entries, err := fs.ReadDir(f.FS, dir)
	f.entries += len(entries) + 1
	return entries, err
}

func (f folders) Stat(name string) (fs.FileInfo, error) { return fs.Stat(f.FS, name) }

// widen turns a shell pattern into one of package glob that holds at least as much.
func widen(pattern string) string {
	for {
		open, end := strings.IndexByte(pattern, '['), strings.IndexByte(pattern, ']')
		if open < 0 || end < open {
			return strings.ReplaceAll(pattern, "?", "*")
		}
		pattern = pattern[:open] + "*" + pattern[end+1:]
	}
}

// fixedPart returns the deepest folder that holds all of pattern.
func fixedPart(pattern string) string {
	if i := strings.IndexAny(pattern, "*"+shell.Any); i >= 0 {
		return path.Dir(pattern[:i] + "x")
	}
	return pattern
}

// isStream reports whether a name is a standard stream or a device that keeps nothing.
func isStream(name string) bool {
	return name == "" || name == "-" || strings.HasPrefix(name, "/dev/fd/") ||
		hasWord("/dev/null /dev/stdin /dev/stdout /dev/stderr /dev/tty /dev/zero /dev/random /dev/urandom nul NUL", name)
}

func (s site) isDir(dir string) bool {
	info, err := os.Stat(dir)
	return err == nil && info.IsDir() || s.elsewhere != "" || s.written[s.boundary.Real(dir)] == "/" || strings.HasPrefix(dir, tempName)
}

// overlaps reports whether file, which may be a pattern or the caller's choice, can be in one of patterns.
// A live call's patterns have been expanded already, so one that is left matches nothing.
func (s site) overlaps(patterns []string, file string) bool {
	if shell.Open(file) {
		return len(patterns) > 0
	}
	if s.Live {
		return glob.MatchAny(patterns, file)
	}
	return slices.ContainsFunc(patterns, func(p string) bool { return len(glob.Meet(p, file)) > 0 })
}

// holds reports whether dir is, or is above, a place that one of patterns names.
func (s site) holds(patterns []string, dir string) bool {
	return s.overlaps(patterns, dir) || slices.ContainsFunc(patterns, func(p string) bool {
		return fixedPart(p) != "/" && glob.Under(dir, fixedPart(p))
	})
}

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
	return s.inv == nil || hasWord("grep egrep fgrep rg ag ack git", s.inv.program)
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

func exists(file string) bool {
	_, err := os.Lstat(file)
	return err == nil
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
			case s.option == "-o" && hasWord("gcc g++ cc c++ clang clang++ rustc", s.program) && !s.inv.has("-E"):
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
		!hasWord("exclude COMMIT_EDITMSG MERGE_MSG", path.Base(file)) && path.Ext(file) != ".lock" {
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
	if whole := strings.TrimRight(shell.Join(s.dir, name), "*"); s.elsewhere == "" && strings.HasSuffix(whole, "/") && glob.Under(s.boundary.Real(path.Clean(whole)), b.Home) && !b.Inside(whole) {
		s.add(Irreversible, path.Clean(whole), Everything)
	}
	for _, name := range s.expand(name) {
		// Deleting a link leaves what it leads to, unless a slash follows its name.
		file := s.resolve(name)
		if base := path.Base(name); shell.Known(file) && !strings.HasSuffix(name, "/") && !hasWord(". ..", base) {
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
		case shell.Open(file), glob.Under(file, b.Root), b.Inside(file) && slices.Contains(strings.Split(file[len(b.Root):], "/"), ".git") && !strings.HasSuffix(file, ".lock"):
			s.add(Irreversible, file, Files)
		case !b.Inside(known) && !b.Scratch(strings.ReplaceAll(file, shell.Any, "x")) && !glob.MatchAny(b.Notes, file) && !s.downloaded(known):
			s.add(Irreversible, file, Files)
		}
		if shell.Open(file) || !glob.Under(file, b.Root) {
			s.guard(file, s.holds)
		}
	}
}

// downloaded reports whether a file is in a package manager's store, which fills itself again.
func (s site) downloaded(file string) bool {
	const stores = ".m2/repository .gradle/caches .cargo/registry go/pkg/mod .npm/_npx .nuget/packages .local/share/pnpm/store .bun/install/cache Library/Developer/Xcode/DerivedData"
	return slices.ContainsFunc(strings.Fields(stores), func(store string) bool { return glob.Under(s.boundary.Home+"/"+store, file) })
}
