package record

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"countersign/internal/effect"
	"countersign/internal/git"
	"countersign/internal/glob"
	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// Bounds on looking through folders that git doesn't list. The count normally ends the search, so
// that it ends in the same place each time.
const (
	maxEntries = 20_000
	maxSearch  = 2 * time.Second
)

// Loss is what neither git nor a rebuild could bring back.
type Loss struct {
	Files   []string // absolute paths, in order
	Commits []string // the id and subject of each commit that nothing else holds, or stash entry
	Other   string   // state outside git, such as a container's volumes
	Partial bool     // there was too much to look through, so there may be more
}

// Empty reports whether nothing would be lost.
func (l Loss) Empty() bool {
	return len(l.Files) == 0 && len(l.Commits) == 0 && l.Other == "" && !l.Partial
}

// LosesEach returns what each Delete or Discard would destroy in the project at root. A target may be a
// pattern. It asks git for a repository's status at most a few times, however many effects there are.
// Where a loss isn't known it is Partial, and the error says why.
func LosesEach(effects []effect.Effect, root string) ([]Loss, error) {
	shared := &survey{
		root: resolve(root), whole: len(effects) > 2,
		trees: map[string][]git.Entry{}, glances: map[string]*git.Glance{}, modules: map[string][]string{},
	}
	losses := make([]Loss, len(effects))
	var failure error
	for i, e := range effects {
		s := search{survey: shared}
		if err := s.effect(e, root); err != nil {
			s.Partial = true
			failure = cmp.Or(failure, err)
		}
		slices.Sort(s.Files)
		s.Files = slices.Compact(s.Files)
		losses[i] = s.Loss
	}
	return losses, failure
}

// survey is what the searches for one call share.
type survey struct {
	root     string
	whole    bool                   // one status of a whole tree is quicker than one for each path
	trees    map[string][]git.Entry // those, in order of path
	glances  map[string]*git.Glance
	modules  map[string][]string
	searched time.Duration
}

func (s *survey) glance(top string) *git.Glance {
	if _, ok := s.glances[top]; !ok {
		s.glances[top] = git.NewGlance(top)
	}
	return s.glances[top]
}

// status returns the entries at, below or above path.
func (s *survey) status(top, path string, listing git.Listing) ([]git.Entry, error) {
	if !s.whole {
		return git.Repo{Dir: top}.Status(listing, git.Literal(path))
	}
	all, ok := s.trees[top]
	if !ok {
		var err error
		if all, err = (git.Repo{Dir: top}).Status(git.Ignored); err != nil {
			return nil, err
		}
		slices.SortFunc(all, func(x, y git.Entry) int { return cmp.Compare(x.Path, y.Path) })
		s.trees[top] = all
	}
	if path == top {
		return all, nil
	}
	between := func(from, to string) []git.Entry {
		byPath := func(e git.Entry, name string) int { return cmp.Compare(e.Path, name) }
		i, _ := slices.BinarySearchFunc(all, from, byPath)
		j, _ := slices.BinarySearchFunc(all, to, byPath)
		return all[i:j]
	}
	name := strings.TrimPrefix(path[len(top):], "/")
	entries := slices.Concat(between(name, name+"\x00"), between(name+"/", name+"0")) // "0" follows "/"
	for dir := filepath.Dir(name); dir != "."; dir = filepath.Dir(dir) {
		entries = append(entries, between(dir+"/", dir+"/\x00")...)
	}
	return entries, nil
}

func (s *search) effect(e effect.Effect, root string) error {
	repo := git.Repo{Dir: workDir(e, root)}
	var err error
	switch {
	case e.Scope == effect.Local:
		s.Other = cmp.Or(shell.Show(e.Target), e.Program, "local state")
	case !shell.Known(e.Target):
		err = fmt.Errorf("%s isn't known until the call runs", shell.Show(e.Target))
	case e.Scope == effect.Branch:
		err = s.branch(repo, e.Target, operands(words(e), gitValues))
	case e.Scope == effect.Stash:
		err = s.stash(repo, e.Target)
	default:
		if e.Kind == effect.Discard {
			s.only = e.Scope
		}
		err = s.target(absolute(repo.Dir, e.Target))
	}
	return err
}

// search gathers one Loss.
type search struct {
	Loss
	*survey
	only    effect.Scope // Edits, Untracked or Ignored; empty for all three
	pattern string       // what a lost file, or a folder above it, must match; empty for any
	entries int
}

func (s *search) wants(scope effect.Scope) bool { return s.only == "" || s.only == scope }

func (s *search) matches(path string) bool {
	if s.pattern == "" {
		return true
	}
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if doublestar.MatchUnvalidated(s.pattern, path) || glob.Match(s.pattern, path) {
			return true
		}
	}
	return false
}

func (s *search) lose(path string) {
	if s.matches(path) {
		s.Files = append(s.Files, path)
	}
}

func (s *search) target(path string) error {
	_, err := os.Lstat(path)
	if wild := strings.IndexAny(path, "*?["); err != nil && wild >= 0 {
		// A folder of the project may have such a character in its own name.
		base := filepath.Dir(path[:wild] + "x")
		for _, name := range strings.Split(strings.TrimPrefix(path[len(base):], "/"), "/") {
			if _, err := os.Lstat(filepath.Join(base, name)); err != nil {
				break
			}
			base = filepath.Join(base, name)
		}
		rest := strings.TrimPrefix(path[len(base):], "/")
		if s.only == effect.Edits && !strings.Contains(rest, "/") { // git's * crosses folders
			rest = "**/" + rest
		}
		path = resolve(base)
		s.pattern = filepath.Join(strings.NewReplacer("[", `\[`, "{", `\{`).Replace(path), rest)
		if !strings.Contains(rest, "**") {
			if found, err := doublestar.Glob(os.DirFS(path), rest); err == nil && len(found) == 0 {
				return nil
			}
		}
		_, err = os.Lstat(path)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR):
		return nil
	case err != nil:
		return err
	}
	path = resolveParent(path)
	top, inRepo := repoTop(path)
	switch {
	case !inRepo && s.only == "":
		if !glob.Under(s.root, path) || !belowBuild(s.root, path) {
			s.walk(path, false)
		} else if isPrecious(filepath.Base(path)) {
			s.lose(path)
		}
		return nil
	case !inRepo:
		return nil
	case glob.Under(filepath.Join(top, ".git"), path):
		if strings.HasSuffix(path, ".lock") {
			return nil
		}
		if path != filepath.Join(top, ".git") {
			s.Other = "part of git's own store"
		}
		return s.history(top)
	}
	return s.repository(top, path)
}

// repository gathers what is lost under path, in the working tree at top.
func (s *search) repository(top, path string) error {
	listing := git.Ignored
	switch s.only {
	case effect.Edits:
		listing = git.Tracked
	case effect.Untracked:
		listing = git.Untracked
	}
	// A plain delete leaves the index, from which git restores what was staged.
	keepsIndex := s.only == "" && path != top
	var entries []git.Entry
	var err error
	sure := false
	if keepsIndex {
		entries, sure = s.glance(top).Ignored(path)
	}
	if !sure {
		if entries, err = s.status(top, path, listing); err != nil {
			return err
		}
	}
	nested := s.submodules(top, path)
	for _, entry := range entries {
		file := filepath.Join(top, entry.Path)
		switch {
		case entry.Ignored():
			if glob.Under(file, path) { // git names the ignored folder above the target
				file = path
			}
			if s.wants(effect.Ignored) && !belowDependencies(top, file) {
				s.walk(file, true)
			}
		case entry.Untracked() && strings.HasSuffix(entry.Path, "/"):
			nested = append(nested, file)
		case entry.Untracked():
			if s.wants(effect.Untracked) && !belowDependencies(top, file) && !isLitter(filepath.Base(file)) {
				s.lose(file)
			}
		case keepsIndex && entry.Tree == ' ':
		case s.wants(effect.Edits) && entry.Tree != 'D' && entry.Index != 'D' && !slices.Contains(nested, file):
			s.lose(file)
		}
	}
	if s.only != "" { // git's own commands leave other repositories alone
		return nil
	}
	for _, inner := range nested {
		err = errors.Join(err, s.repository(inner, inner))
	}
	if path == top && s.matches(top) {
		err = errors.Join(err, s.history(top))
	}
	return err
}

// submodules returns those that are checked out under path.
func (s *survey) submodules(top, path string) []string {
	dirs, ok := s.modules[top]
	if !ok {
		for line := range strings.Lines(readSmall(filepath.Join(top, ".gitmodules"))) {
			key, value, _ := strings.Cut(line, "=")
			dir := filepath.Join(top, strings.Trim(value, "\" \t\n"))
			if strings.TrimSpace(key) == "path" && dir != top && resolve(dir) == dir && exists(filepath.Join(dir, ".git")) {
				dirs = append(dirs, dir)
			}
		}
		s.modules[top] = dirs
	}
	return slices.DeleteFunc(slices.Clone(dirs), func(dir string) bool { return !glob.Under(path, dir) })
}

// walk gathers files that git has no copy of. Of ignored files, only those that no rebuild makes count.
func (s *search) walk(start string, ignored bool) {
	top, _ := repoTop(filepath.Dir(start))
	// Outside the project, a folder called build could be anything.
	rebuilt := func(path string) bool {
		return ignored && belowBuild(top, path) || glob.Under(s.root, path) && belowBuild(s.root, path)
	}
	began := time.Now()
	defer func() { s.searched += time.Since(began) }()
	_ = filepath.WalkDir(start, func(path string, entry fs.DirEntry, err error) error { // errors end up in Partial
		s.entries++
		if s.entries > maxEntries || s.searched+time.Since(began) > maxSearch {
			s.Partial = true
			return fs.SkipAll
		}
		switch {
		case err != nil:
			s.Partial = true
		case entry.IsDir() && (isDependencies(path) || ignored && wordlist.Has("vendor deps cache site-packages", entry.Name())):
			return fs.SkipDir
		case entry.IsDir() && path != start && rebuilt(filepath.Dir(path)):
			return fs.SkipDir // what people leave in a build folder, they leave at its top
		case entry.IsDir() && ignored && exists(filepath.Join(path, ".git")):
			s.Partial = s.repository(path, path) != nil || s.Partial
			return fs.SkipDir
		case entry.IsDir() || isLitter(entry.Name()):
		case isPrecious(entry.Name()) && !isCache(path, top), ignored && belowData(top, path):
			s.lose(path)
		case (!ignored || isDocument(entry.Name())) && !rebuilt(path):
			s.lose(path)
		}
		return nil
	})
}
