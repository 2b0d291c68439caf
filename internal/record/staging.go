package record

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"countersign/internal/effect"
	"countersign/internal/git"
	"countersign/internal/glob"
	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// staging works out what a commit takes, without touching the index.
type staging struct {
	b        *builder
	top      string
	fromTree map[string]git.Entry // files that go in as the working tree has them
	removed  map[string]bool      // files that git rm or git mv takes out
	moved    map[string]string    // where git mv puts them
	reset    map[string]bool      // files whose staged changes are undone
	listed   map[string][]git.Entry
}

// status is Status, asked once for each question.
func (s *staging) status(dir string, listing git.Listing, pathspecs []string) ([]git.Entry, error) {
	if slices.ContainsFunc(pathspecs, func(p string) bool { return !shell.Known(p) }) {
		s.b.unknown("Which files are staged: their names aren't known until the call runs. Every change is shown.")
		pathspecs = nil
	}
	if dir == s.top && slices.Contains(pathspecs, ".") && len(pathspecs) == 1 || len(pathspecs) == 0 {
		dir, pathspecs = s.top, nil
	}
	for known := listing; known <= max(listing, git.Untracked); known++ {
		if entries, ok := s.listed[fmt.Sprint(dir, known, pathspecs)]; ok {
			return slices.DeleteFunc(slices.Clone(entries), func(e git.Entry) bool { return known > listing && e.Untracked() }), nil
		}
	}
	entries, err := git.Repo{Dir: dir}.Status(listing, pathspecs...)
	s.listed[fmt.Sprint(dir, listing, pathspecs)] = entries
	return entries, err
}

func (s *staging) add(dir string, listing git.Listing, pathspecs []string) error {
	entries, err := s.status(dir, listing, pathspecs)
	for _, entry := range entries {
		if !entry.Ignored() || !strings.HasSuffix(entry.Path, "/") {
			s.fromTree[entry.Path] = entry
			continue
		}
		// Git names an ignored folder for any file in it.
		folder := filepath.Join(s.top, entry.Path)
		starts := slices.DeleteFunc(absolutes(dir, pathspecs), func(p string) bool { return !glob.Under(folder, p) || !exists(p) })
		if len(starts) == 0 {
			starts = []string{folder}
		}
		for _, start := range starts {
			_ = filepath.WalkDir(start, func(path string, d fs.DirEntry, err error) error {
				if err == nil && !d.IsDir() {
					s.fromTree[path[len(s.top)+1:]] = git.Entry{Index: '!', Tree: '!'}
				}
				return nil
			})
		}
	}
	return err
}

func absolutes(dir string, paths []string) (all []string) {
	for _, path := range paths {
		all = append(all, filepath.Clean(absolute(dir, path)))
	}
	return all
}

// replay applies a git command that comes before the commit. It reports whether it understood it.
func (s *staging) replay(g gitCall) (bool, error) {
	switch {
	case g.has("--dry-run") || g.has("-n") && g.verb != "commit":
		return true, nil
	case g.verb == "commit":
		return true, s.commitArguments(g)
	case g.verb == "add" || g.verb == "stage":
		listing := git.Untracked
		switch {
		case g.has("-u --update"):
			listing = git.Tracked
		case g.has("-f --force"):
			listing = git.Ignored
		}
		if len(g.operands) == 0 && !g.has("-A --all -u --update -p --patch -i --interactive --pathspec-from-file") {
			return true, nil
		}
		return !g.has("-p --patch -i --interactive --pathspec-from-file -N --intent-to-add"), s.add(g.dir, listing, g.operands)
	case g.verb == "rm" && len(g.operands) > 0:
		files, err := s.tracked(g.dir, g.operands)
		for _, path := range files {
			s.removed[path] = true
			delete(s.fromTree, path)
		}
		return true, err
	case g.verb == "mv" && len(g.operands) > 1:
		return true, s.move(g)
	case g.verb == "reset" && !g.has("--soft --hard --merge --keep -p --patch"),
		g.verb == "restore" && g.has("-S --staged") && !g.has("-s --source -W --worktree -p --patch"):
		pathspecs := slices.DeleteFunc(g.operands, func(operand string) bool { return operand == "HEAD" })
		if len(pathspecs) > 0 && !exists(absolute(g.dir, pathspecs[0])) && (git.Repo{Dir: g.dir}).Commit(pathspecs[0]) != "" {
			return false, nil
		}
		entries, err := s.status(g.dir, git.Untracked, pathspecs)
		for _, entry := range entries {
			s.reset[entry.Path] = true
			delete(s.fromTree, entry.Path)
		}
		return true, err
	}
	_, creates := g.switches()
	return creates && len(g.operands) == 1 || wordlist.Has(readsOnly, g.verb), nil
}

func (s *staging) tracked(dir string, pathspecs []string) ([]string, error) {
	out, err := git.Repo{Dir: dir}.Run(append([]string{"ls-files", "-z", "--full-name", "--"}, pathspecs...)...)
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 }), err
}

func (s *staging) move(g gitCall) error {
	paths := absolutes(g.dir, g.operands)
	for _, from := range paths[:len(paths)-1] {
		to := paths[len(paths)-1]
		if isDir(to) {
			to = filepath.Join(to, filepath.Base(from))
		}
		files, err := s.tracked(g.dir, []string{git.Literal(from)})
		if err != nil {
			return err
		}
		for _, path := range files {
			s.removed[path] = true
			s.moved[strings.TrimPrefix(to+strings.TrimPrefix(filepath.Join(s.top, path), from), s.top+"/")] = path
			delete(s.fromTree, path)
		}
	}
	return nil
}

// prepare applies what the call does before the commit that e makes.
func (s *staging) prepare(e effect.Effect) error {
	unknown := func(what string) {
		s.b.unknown("What %s changes before the commit. Files are shown as they are now.", what)
	}
	for _, cmd := range s.b.before(e) {
		g, ok := parseGit(cmd)
		if !ok || git.Root(g.dir) != s.top {
			continue
		}
		understood, err := s.replay(g)
		if err != nil {
			return err
		}
		if !understood {
			unknown("git " + g.verb)
		}
	}
	for _, earlier := range s.b.steps(e) {
		switch earlier.Kind {
		case effect.Write, effect.Delete:
			if glob.Under(s.top, earlier.Target) && earlier.Scope != effect.Touch && program(earlier) != "git" {
				s.b.unknown("What %s will hold: the call changes it before the commit.", s.b.near(earlier.Target))
			}
		case effect.RunCode, effect.RunFiles, effect.Unknown, effect.Unresolved:
			if program(earlier) != "git" {
				unknown(cmp.Or(earlier.Program, "the call"))
			}
		}
	}
	return nil
}

// commitChanges returns what the commit that e makes would hold.
func (b *builder) commitChanges(e effect.Effect, g gitCall, top string) (*changes, error) {
	s := staging{b: b, top: top, fromTree: map[string]git.Entry{}, listed: map[string][]git.Entry{},
		removed: map[string]bool{}, moved: map[string]string{}, reset: map[string]bool{}}
	c, repo := b.newChanges(), git.Repo{Dir: top}
	c.top = top
	if err := s.prepare(e); err != nil {
		return nil, err
	}
	only := len(g.operands) > 0 && !g.has("-i --include") || g.has("-o --only")
	earlier := maps.Clone(s.fromTree)
	if only {
		clear(s.fromTree)
		clear(s.removed)
		clear(s.moved)
	}
	if err := s.commitArguments(g); err != nil {
		return nil, err
	}
	if only && len(earlier) > 0 && len(g.operands) > 0 { // new files that the call has just added
		named, err := s.status(g.dir, git.Ignored, g.operands)
		if err != nil {
			return nil, err
		}
		for _, entry := range named {
			if _, ok := earlier[entry.Path]; ok {
				s.fromTree[entry.Path] = entry
			}
		}
	}

	base, err := head(repo)
	if err != nil {
		return nil, err
	}
	b.bind(base)
	current := base
	if g.has("--amend") {
		base = repo.Commit("HEAD^")
		if base == "" {
			if base, err = repo.EmptyTree(); err != nil {
				return nil, err
			}
		}
	}
	rest := func(path string, line []byte) {
		if _, ok := s.fromTree[path]; !ok && !s.removed[path] && !s.reset[path] {
			c.visit(path, line)
		}
	}
	switch {
	case !only:
		err = repo.DiffIndex(base, rest)
	case base != current:
		err = repo.DiffCommits([]string{"-1", current}, rest)
	}
	if err != nil {
		return nil, err
	}
	for _, path := range slices.Sorted(maps.Keys(s.moved)) {
		c.addFile(path, s.moved[path])
	}
	var removed []string
	for path := range s.removed {
		if _, back := s.fromTree[path]; !back {
			removed = append(removed, git.Literal(path))
		}
	}
	if len(removed) > 0 {
		if len(removed) > maxPathspecs {
			removed = nil
		}
		if err := repo.DiffRemoval(base, removed, func(path string, line []byte) {
			if _, back := s.fromTree[path]; s.removed[path] && !back {
				c.visit(path, line)
			}
		}); err != nil {
			return nil, err
		}
	}
	return c, c.addEntries(base, s.fromTree)
}

// commitArguments stages what git commit itself does.
func (s *staging) commitArguments(g gitCall) error {
	if g.has("-p --patch --interactive --pathspec-from-file") {
		s.b.unknown("Which changes are chosen for the commit. Every change to a tracked file is shown.")
		return s.add(g.dir, git.Tracked, nil)
	}
	if g.has("-a --all") || len(g.operands) > 0 {
		return s.add(g.dir, git.Tracked, g.operands)
	}
	return nil
}
