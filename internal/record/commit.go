package record

import (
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
)

// gitCall is one git command of the call.
type gitCall struct {
	dir, verb string
	flags     string // each option, with spaces between them, and short ones apart
	operands  []string
}

func (g gitCall) has(names string) bool {
	return slices.ContainsFunc(strings.Fields(g.flags), func(flag string) bool { return among(flag, names) })
}

// parseGit reads the arguments of git add, rm, mv, reset or commit.
func parseGit(e effect.Effect, fallback string) (g gitCall, ok bool) {
	if e.Command == nil || len(e.Command.Args) == 0 || filepath.Base(e.Command.Args[0]) != "git" || e.Elsewhere != "" {
		return g, false
	}
	args := words(e)
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		args = args[min(len(args), 1+rank(among(args[0], gitValues))):]
	}
	if len(args) == 0 {
		return g, false
	}
	e.Program = "git"
	g = gitCall{dir: repoDir(e, fallback), verb: args[0]}
	for i := 1; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "--":
			g.operands = append(g.operands, args[i+1:]...)
			return g, true
		case strings.HasPrefix(arg, "--"):
			name, _, _ := strings.Cut(arg, "=")
			g.flags += " " + name
			i += rank(among(arg, "--message --file --author --date --reuse-message --reedit-message --fixup --squash --template --cleanup --trailer --pathspec-from-file --chmod"))
		case strings.HasPrefix(arg, "-"):
			for j := 1; j < len(arg); j++ {
				g.flags += " -" + arg[j:j+1]
				if g.verb == "commit" && strings.Contains("mFCctSu", arg[j:j+1]) { // the rest is its value
					i += rank(j == len(arg)-1 && arg[j] != 'S' && arg[j] != 'u')
					break
				}
			}
		default:
			g.operands = append(g.operands, arg)
		}
	}
	return g, true
}

// staging works out what a commit takes, without touching the index.
type staging struct {
	b        *builder
	top      string
	fromTree map[string]git.Entry // files that go in as the working tree has them
	removed  []string             // pathspecs' files that git rm takes out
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
	case g.has("-n --dry-run") && g.verb != "commit":
		return true, nil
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
		out, err := git.Repo{Dir: g.dir}.Run(append([]string{"ls-files", "-z", "--full-name", "--"}, g.operands...)...)
		for path := range strings.FieldsFuncSeq(out, func(r rune) bool { return r == 0 }) {
			s.removed = append(s.removed, path)
			delete(s.fromTree, path)
		}
		return true, err
	}
	return among(g.verb, "status diff log show branch fetch rev-parse config remote ls-files tag push") ||
		g.verb == "checkout" && g.has("-b") && len(g.operands) == 1 || g.verb == "switch" && g.has("-c") && len(g.operands) == 1, nil
}

// commitChanges returns what the commit that e makes would hold.
func (b *builder) commitChanges(e effect.Effect, g gitCall, top string) (*changes, error) {
	s := staging{b: b, top: top, fromTree: map[string]git.Entry{}, listed: map[string][]git.Entry{}}
	c, repo := b.newChanges(), git.Repo{Dir: top}
	c.top = top
	var last *shell.Command
	for _, earlier := range b.steps(e) {
		step, isGit := parseGit(earlier, b.Call.Dir)
		step.dir = resolve(step.dir)
		understood, err := true, error(nil)
		switch {
		case isGit && earlier.Command != last && git.Root(step.dir) == top:
			last = earlier.Command
			if step.verb == "commit" {
				err = s.commitArguments(step)
			} else {
				understood, err = s.replay(step)
			}
		case !isGit && (earlier.Kind == effect.Write || earlier.Kind == effect.Delete):
			understood = !glob.Under(top, earlier.Target)
		case !isGit:
			understood = earlier.Kind != effect.RunCode && earlier.Kind != effect.RunFiles && earlier.Kind != effect.Unknown && earlier.Kind != effect.Unresolved
		}
		if err != nil {
			return nil, err
		}
		if !understood {
			b.unknown("What %s changes before the commit. Files are shown as they are now.", first(earlier.Program, "the call"))
		}
	}
	only := len(g.operands) > 0 && !g.has("-i --include") || g.has("-o --only")
	earlier := maps.Clone(s.fromTree)
	if only {
		clear(s.fromTree)
		s.removed = nil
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
		if base = repo.Commit("HEAD^"); base == "" {
			if base, err = repo.EmptyTree(); err != nil {
				return nil, err
			}
		}
	}
	rest := func(path string, line []byte) {
		if _, ok := s.fromTree[path]; !ok && !slices.Contains(s.removed, path) {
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
	for _, path := range s.removed {
		c.addText(path, "").files[path].note = "deleted"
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

// steps returns the effects that come before e in the call.
func (b *builder) steps(e effect.Effect) []effect.Effect {
	at := slices.IndexFunc(b.Label.Effects, func(other effect.Effect) bool { return other.Command == e.Command && other.Kind == e.Kind })
	return b.Label.Effects[:max(at, 0)]
}

// lastCommit returns the last commit that the call makes in the working tree at top.
func (b *builder) lastCommit(effects []effect.Effect, top string) (effect.Effect, bool) {
	for _, e := range slices.Backward(effects) {
		if e.Kind == effect.Commit && e.Elsewhere == "" && git.Root(b.commitDir(e)) == top {
			return e, true
		}
	}
	return effect.Effect{}, false
}

func (b *builder) commitDir(e effect.Effect) string {
	if g, ok := parseGit(e, b.Call.Dir); ok {
		return resolve(g.dir)
	}
	return resolve(first(e.Target, b.Call.Dir))
}

// pending returns all that the call commits in the working tree at top, or nil if that isn't known.
func (b *builder) pending(e effect.Effect, top string) *changes {
	if c, ok := b.commits[top]; ok {
		return c
	}
	if last, ok := b.lastCommit(b.Label.Effects, top); ok {
		e = last
	}
	b.commits[top] = nil
	g, ok := parseGit(e, b.Call.Dir)
	if g.dir = resolve(g.dir); !ok || g.verb != "commit" {
		b.unknown("Which files %s commits.", first(e.Program, "the call"))
		b.wantsTree = true
		return nil
	}
	c, err := b.commitChanges(e, g, top)
	if err != nil {
		b.unknown("Which files go into the commit: %v", err)
		return nil
	}
	c.warnOfSecrets("into the commit")
	b.include(c)
	b.commits[top] = c
	return c
}

func (b *builder) commit(e effect.Effect) {
	dir := b.commitDir(e)
	top, ok := repoTop(dir)
	if !ok || !shell.Known(dir) || b.redirected(e) {
		b.section("Commit in %s", dir)
		b.unknown("Which files go into the commit: its repository doesn't exist yet, or isn't known until the call runs.")
		return
	}
	if last, ok := b.lastCommit(b.Label.Effects, top); ok && last.Command != e.Command {
		return // the last one describes them together
	}
	repo := git.Repo{Dir: top}
	branch, _ := repo.Run("symbolic-ref", "--quiet", "--short", "HEAD")
	c := b.pending(e, top)
	if c == nil {
		b.section("Commit, by %s", first(e.Program, "the call")).fact("branch", plain(branch))
		return
	}
	s := b.section("Commit %s", c)
	s.fact("branch", plain(first(branch, "none: HEAD is detached")))
	if top != b.Boundary.Root {
		s.fact("repository", plain(top))
	}
	if g, _ := parseGit(e, b.Call.Dir); g.has("--amend") {
		if replaced, _ := listCommits(repo, "-1", "HEAD"); len(replaced) > 0 {
			s.fact("replaces", plain(abbreviate(replaced)[0]))
		}
	}
	s.askFiles("files in the commit", c.paths())
	s.list(c.items())
}

// redirected reports whether the command points git at a store other than its folder's.
func (b *builder) redirected(e effect.Effect) bool {
	return e.Command != nil && (option(words(e), "--git-dir --work-tree") != "" || slices.ContainsFunc(e.Command.Env, func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return among(name, "GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE")
	}))
}

// abbreviate shortens the ids in a list from listCommits.
func abbreviate(commits []string) (short []string) {
	for _, commit := range commits {
		id, subject, _ := strings.Cut(commit, " ")
		short = append(short, id[:min(len(id), 8)]+" "+subject)
	}
	return short
}
