package confine

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"countersign/internal/config"
	"countersign/internal/git"
	"countersign/internal/glob"
)

// Project is what a run may and may not write of the project at one root.
type Project struct {
	Writable []string
	Sealed   []string
	// Folders are those of Sealed that must be made if they don't exist, since only what exists can be sealed.
	Folders []string
	// Absent are files that would point git at another config. They are removed if they appear.
	Absent    []string
	Upstreams *Upstreams
}

// ProjectAt seals all that tells git, or the gate, what to run.
func ProjectAt(root string) Project {
	p := Project{Writable: []string{root}, Sealed: []string{filepath.Join(root, config.ProjectFile)}, Upstreams: &Upstreams{}}
	repo := git.Repo{Dir: root}
	out, err := repo.Run("rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir")
	top, common, _ := strings.Cut(out, "\n")
	if err != nil || top != root {
		if common = filepath.Join(root, ".git"); !isDir(common) {
			p.Sealed = append(p.Sealed, common) // so that one that the run makes is reported
			return p
		}
	}
	if !isDir(filepath.Join(root, ".git")) { // a file that says where the repository is
		p.Sealed = append(p.Sealed, filepath.Join(root, ".git"))
	}
	p.Writable, p.Upstreams.gitDir = append(p.Writable, common), common
	p.sealRepository(common)
	settings := repo.Config()
	for _, s := range settings {
		if !slices.Contains(p.Sealed, s.File) {
			p.Sealed = append(p.Sealed, s.File)
		}
	}
	if hooks := settings.Get("core.hookspath"); hooks != "" && !strings.HasPrefix(hooks, "~") {
		if !filepath.IsAbs(hooks) {
			hooks = filepath.Join(root, hooks)
		}
		if filepath.Base(hooks) == "_" { // Husky's stubs run the scripts one folder up
			hooks = filepath.Dir(hooks)
		}
		if hooks != root && glob.Under(root, hooks) {
			p.Sealed, p.Folders = append(p.Sealed, hooks), append(p.Folders, hooks)
		}
	}
	return p
}

// sealRepository seals a git folder, with those of its other working trees and its submodules.
func (p *Project) sealRepository(dir string) {
	hooks := filepath.Join(dir, "hooks")
	p.Sealed = append(p.Sealed, filepath.Join(dir, "config"), filepath.Join(dir, "config.worktree"), hooks)
	p.Folders, p.Absent = append(p.Folders, hooks), append(p.Absent, filepath.Join(dir, "commondir"))
	trees, _ := os.ReadDir(filepath.Join(dir, "worktrees"))
	for _, tree := range trees {
		for _, name := range []string{"commondir", "config.worktree"} {
			p.Sealed = append(p.Sealed, filepath.Join(dir, "worktrees", tree.Name(), name))
		}
	}
	_ = filepath.WalkDir(filepath.Join(dir, "modules"), func(path string, _ fs.DirEntry, _ error) error {
		if !isDir(filepath.Join(path, "objects")) {
			return nil
		}
		p.sealRepository(path)
		return fs.SkipDir
	})
}

// LinkedFrom returns the start-up files and settings in home that are links, since those may lead
// into the project, as they do in a repository of dotfiles.
func LinkedFrom(home string) (links []string) {
	for _, dir := range []string{home, filepath.Join(home, ".config")} {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if entry.Type()&fs.ModeSymlink != 0 && (dir != home || entry.Name()[0] == '.') {
				links = append(links, filepath.Join(dir, entry.Name()))
			}
		}
	}
	return links
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
