package cli

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"countersign/internal/agent/claude"
	"countersign/internal/check"
	"countersign/internal/config"
	"countersign/internal/effect"
	"countersign/internal/git"
	"countersign/internal/glob"
	"countersign/internal/report"
)

// since compares the result for a folder with that for the same folder at an earlier commit.
func (f *checkFlags) since(now report.Project) (*report.Since, error) {
	top := filepath.ToSlash(git.Root(now.Boundary.Root))
	repo := git.Repo{Dir: top}
	if _, err := repo.Run("rev-parse", "--git-dir"); err != nil {
		return nil, fmt.Errorf("--since needs a git repository, and can't read one at %s: %w", now.Dir, err)
	}
	commit := repo.Commit(f.ref)
	if commit == "" {
		return nil, fmt.Errorf("--since %q names no commit in %s; correct it or, in a shallow clone, fetch it first", f.ref, top)
	}
	scratch, err := os.MkdirTemp("", "countersign-since-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	tree, err := repo.Export(commit, realPath(scratch))
	if err != nil {
		return nil, fmt.Errorf("reading the files of %s: %w", f.ref, err)
	}
	past := pastTree{repo: repo, top: top, dir: filepath.ToSlash(tree)}
	if err := past.complete(now); err != nil {
		return nil, fmt.Errorf("setting up the files of %s: %w", f.ref, err)
	}
	old, err := loadProject(past.of(now.Boundary.Root), false)
	if err != nil {
		return nil, err
	}
	flags, mandates := f.policyFlags, slices.Clone(f.mandates)
	flags.settings = past.settings(f.settings, now)
	for i := range mandates {
		mandates[i].File, mandates[i].Root = past.of(mandates[i].File), past.of(mandates[i].Root)
	}
	before, err := checkProject(old, &flags, mandates)
	if err != nil {
		return nil, err
	}
	baseline := check.Baseline{Results: before.Results, Accepted: old.config.Accepted, Copy: past.dir, Real: top}
	since := &report.Since{Ref: f.ref, Worse: baseline.Regressions(now.Results)}
	if since.ConfigChanged = configText(before.Config) != configText(now.Config); !since.ConfigChanged {
		return since, nil
	}
	// A change mustn't vouch for itself, so its files are also judged by the config that was there before it.
	p, err := loadProject(now.Dir, false)
	if err != nil {
		return nil, err
	}
	p.config, p.boundary.Declared = old.config, old.config.Boundary
	p.labeller = effect.NewLabeller(p.boundary, p.config.Entries)
	unvouched, err := checkProject(p, &f.policyFlags, f.mandates)
	since.Hidden = slices.DeleteFunc(baseline.Regressions(unvouched.Results), func(hidden check.Regression) bool {
		return slices.ContainsFunc(since.Worse, func(r check.Regression) bool {
			return r.Region == hidden.Region && r.Rule == hidden.Rule && r.Verdict >= hidden.Verdict
		})
	})
	return since, err
}

func configText(files []string) (all string) {
	for _, file := range files {
		text, _ := os.ReadFile(file) // it has just been read
		all += strings.ReplaceAll(string(text), "\r\n", "\n")
	}
	return all
}

// pastTree is a copy, in dir, of an earlier commit of the repository at top.
type pastTree struct {
	repo     git.Repo
	top, dir string
}

// of returns where the copy has a file. One from outside the repository stays where it is.
func (t pastTree) of(file string) string {
	if glob.Under(t.top, file) {
		return t.dir + file[len(t.top):]
	}
	return file
}

// complete adds what the check of the present relied on and no commit can change: git's own settings,
// ignored files and personal settings. With those on both sides, only the change makes a difference.
func (t pastTree) complete(now report.Project) error {
	if err := os.MkdirAll(t.dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(t.dir) // a link in the commit can't lead a write out of the copy
	if err != nil {
		return err
	}
	defer root.Close()
	write := func(name string, text []byte) error {
		if path.Base(name) != config.ProjectFile { // which is compared, and applied to the present too
			text = bytes.ReplaceAll(text, []byte(t.top+"/"), []byte(t.dir+"/"))
		}
		return errors.Join(root.MkdirAll(path.Dir(name), 0o700), root.WriteFile(name, text, 0o700))
	}
	folder := "." + now.Boundary.Root[len(t.top):]
	common, _ := t.repo.Run("rev-parse", "--path-format=absolute", "--git-common-dir")
	settings, _ := os.ReadFile(common + "/config") // a repository needs none
	err = errors.Join(write(".git/HEAD", []byte("ref: refs/heads/main\n")), write(".git/config", settings),
		root.Mkdir(".git/objects", 0o700), root.Mkdir(".git/refs", 0o700), root.MkdirAll(folder, 0o700))
	if err != nil {
		return err
	}
	// The change that mends a broken config has to be able to pass.
	for _, dir := range []string{".", folder} {
		if _, err := config.Load(path.Join(t.dir, dir), true); err != nil {
			_ = root.Remove(path.Join(dir, config.ProjectFile)) // if it stays, opening the project says what is wrong
		}
	}

	used := slices.Concat(now.Scripts, now.Config)
	for _, source := range now.Results[0].Policy.Sources {
		used = append(used, source.Name)
	}
	for _, setting := range t.repo.Config() {
		used = append(used, setting.File)
	}
	var names []string
	for _, file := range used {
		if name, ok := strings.CutPrefix(file, t.top+"/"); ok && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	tracked, addable, err := t.repo.Listed(names)
	for _, name := range names {
		from := path.Join(t.top, name)
		if info, err := root.Lstat(name); err == nil && info.Mode().IsRegular() {
			from = path.Join(t.dir, name) // only its absolute paths must move
		} else if !errors.Is(err, os.ErrNotExist) || tracked[name] || addable[name] && !claude.Personal(name) {
			continue
		}
		if info, statErr := os.Stat(from); statErr == nil && info.Mode().IsRegular() && name != ".git/config" {
			text, readErr := os.ReadFile(from)
			err = errors.Join(err, readErr, write(name, text))
		}
	}
	return err
}

// settings returns the --settings files as they were, and the personal settings that a linked
// worktree takes from its main checkout, which the copy doesn't know of.
func (t pastTree) settings(files []string, now report.Project) []string {
	var past []string
	for _, file := range files {
		if _, err := os.Stat(t.of(realPath(file))); err == nil {
			past = append(past, t.of(realPath(file)))
		}
	}
	for _, source := range now.Results[0].Policy.Sources {
		if claude.Personal(source.Name) && !glob.Under(t.top, source.Name) {
			past = append(past, source.Name)
		}
	}
	return past
}
