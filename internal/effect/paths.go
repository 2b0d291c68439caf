package effect

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"countersign/internal/glob"
	"countersign/internal/shell"
)

// resolve makes name absolute, and follows the links in as much of it as exists.
func (s site) resolve(name string) string {
	if shell.Open(name) {
		return shell.Rest // the caller can climb anywhere from there
	}
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		name = s.boundary.Home + "/" + rest
	}
	file := shell.Join(s.dir, name)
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
	if !strings.ContainsAny(name, "*?[") || !shell.Known(file) || s.elsewhere != "" {
		return []string{name}
	}
	if _, err := os.Lstat(file); err == nil {
		return []string{name}
	}
	if !s.Live {
		return []string{widen(file)}
	}
	// Only find makes a pattern with **, and only find's * matches a leading dot.
	matches, _ := doublestar.FilepathGlob(file, doublestar.WithNoFollow())
	if !strings.HasPrefix(path.Base(file), ".") && !strings.Contains(file, "**") {
		matches = slices.DeleteFunc(matches, func(m string) bool { return strings.HasPrefix(path.Base(m), ".") })
	}
	if len(matches) == 0 {
		return []string{name}
	}
	if len(matches) > maxCommands {
		return []string{fixedPart(widen(file))}
	}
	return matches
}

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
	if isStream(name) || s.elsewhere != "" {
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
		}
		if b.Inside(file) || shell.Open(file) {
			s.add(ReadSource, file, "")
		} else {
			s.add(ReadOther, file, "")
		}
	}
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
	if strings.HasPrefix(name, "-") {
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

func (s site) write(name string, scope Scope) {
	if isStream(name) {
		return
	}
	for _, name := range s.expand(name) {
		file := s.resolve(name)
		switch {
		case strings.HasPrefix(file, "/dev/") && !strings.HasPrefix(file, "/dev/shm/"):
			s.add(Irreversible, file, System)
		case s.elsewhere != "":
			if scope != Touch && !strings.HasPrefix(file, "/tmp/") {
				s.add(Change, s.elsewhere+":"+name, "")
			}
		default:
			if scope != Touch && !s.Live && shell.Known(file) && s.isDir(file) {
				file += "/**"
			}
			s.add(Write, file, scope)
			switch {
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
	return s.cmd != nil && slices.ContainsFunc(s.boundary.Switches, func(word string) bool {
		return strings.Contains(s.cmd.Input+strings.Join(s.cmd.Args[min(1, len(s.cmd.Args)):], " "), word)
	})
}

func (s site) remove(name string) {
	if isStream(name) {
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
			if !strings.HasPrefix(file, "/tmp/") {
				s.add(Irreversible, s.elsewhere+":"+name, System)
			}
			continue
		}
		s.add(Delete, file, "")
		switch known := fixedPart(file); {
		case strings.HasPrefix(file, shell.Any):
			continue
		case glob.Under(file, b.Home):
			s.add(Irreversible, file, Everything)
		case shell.Open(file), glob.Under(file, b.Root), b.Inside(file) && slices.Contains(strings.Split(file[len(b.Root):], "/"), ".git") && !strings.HasSuffix(file, ".lock"):
			s.add(Irreversible, file, Files)
		case !b.Inside(known) && !b.Scratch(strings.ReplaceAll(file, shell.Any, "x")) && !glob.MatchAny(b.Notes, file):
			s.add(Irreversible, file, Files)
		}
		if shell.Open(file) || !glob.Under(file, b.Root) {
			s.guard(file, s.holds)
		}
	}
}
