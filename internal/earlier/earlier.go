// Package earlier copies an earlier commit of a project, so that it can be checked beside the present.
package earlier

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
	"countersign/internal/boundary"
	"countersign/internal/config"
	"countersign/internal/git"
	"countersign/internal/glob"
)

// Tree is a copy, in Dir, of an earlier commit of the repository at Top.
type Tree struct {
	repo     git.Repo
	Top, Dir string
}

// Export copies the commit ref, of the repository that holds project, into scratch. used is the files
// that the check of the present read.
func Export(project, ref, scratch string, used []string) (Tree, error) {
	top := filepath.ToSlash(git.Root(project))
	t := Tree{repo: git.Repo{Dir: top}, Top: top}
	if _, err := t.repo.Run("rev-parse", "--git-dir"); err != nil {
		return t, fmt.Errorf("--since needs a git repository, and can't read one at %s: %w", project, err)
	}
	commit := t.repo.Commit(ref)
	if commit == "" {
		return t, fmt.Errorf("--since %q names no commit in %s; correct it or, in a shallow clone, fetch it first", ref, top)
	}
	dir, err := t.repo.Export(commit, scratch)
	if err != nil {
		return t, fmt.Errorf("reading the files of %s: %w", ref, err)
	}
	t.Dir = filepath.ToSlash(dir)
	if err := t.complete(project, slices.Clip(used)); err != nil {
		return t, fmt.Errorf("setting up the files of %s: %w", ref, err)
	}
	return t, nil
}

// Of returns where the copy has a file. One from outside the repository stays where it is.
func (t Tree) Of(file string) string {
	if glob.Under(t.Top, file) {
		return t.Dir + file[len(t.Top):]
	}
	return file
}

// complete adds what the check of the present relied on and no commit can change: git's own settings,
// ignored files and personal settings. With those on both sides, only the change makes a difference.
func (t Tree) complete(project string, used []string) error {
	if err := os.MkdirAll(t.Dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(t.Dir) // a link in the commit can't lead a write out of the copy
	if err != nil {
		return err
	}
	defer root.Close()
	write := func(name string, text []byte) error {
		if path.Base(name) != config.ProjectFile { // which is compared, and applied to the present too
			text = bytes.ReplaceAll(text, []byte(t.Top+"/"), []byte(t.Dir+"/"))
		}
		return errors.Join(root.MkdirAll(path.Dir(name), 0o700), root.WriteFile(name, text, 0o700))
	}
	folder := "." + project[len(t.Top):]
	common, _ := t.repo.Run("rev-parse", "--path-format=absolute", "--git-common-dir")
	settings, _ := os.ReadFile(common + "/config") // a repository needs none
	err = errors.Join(write(".git/HEAD", []byte("ref: refs/heads/main\n")), write(".git/config", settings),
		root.Mkdir(".git/objects", 0o700), root.Mkdir(".git/refs", 0o700), root.MkdirAll(folder, 0o700))
	if err != nil {
		return err
	}
	// The change that mends a broken config has to be able to pass.
	for _, dir := range []string{".", folder} {
		if _, err := config.Load(path.Join(t.Dir, dir), true); err != nil {
			_ = root.Remove(path.Join(dir, config.ProjectFile)) // if it stays, opening the project says what is wrong
		}
	}

	for _, setting := range t.repo.Config() {
		used = append(used, setting.File)
	}
	var names []string
	for _, file := range used {
		if name, ok := strings.CutPrefix(file, t.Top+"/"); ok && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	tracked, addable, err := t.repo.Listed(names)
	for _, name := range names {
		from := path.Join(t.Top, name)
		if info, err := root.Lstat(name); err == nil && info.Mode().IsRegular() {
			from = path.Join(t.Dir, name) // only its absolute paths must move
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

// Settings returns the --settings files as they were, and the personal settings that a linked
// worktree takes from its main checkout, which the copy doesn't know of.
func (t Tree) Settings(files, used []string) []string {
	var past []string
	for _, file := range files {
		file, _ = filepath.Abs(file) // it has just been read
		file = t.Of(boundary.RealPath(file))
		if _, err := os.Stat(file); err == nil {
			past = append(past, file)
		}
	}
	for _, file := range used {
		if claude.Personal(file) && !glob.Under(t.Top, file) {
			past = append(past, file)
		}
	}
	return past
}
