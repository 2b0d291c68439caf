package check

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"countersign/internal/git"
)

// tree is the files in a folder, less those that git ignores.
type tree struct {
	files []string // from the folder, in order
	links []string // those of them that are symbolic links
	cut   bool     // there were more than maxWalked
}

// maxWalked bounds the listing of a folder that git can't list. A test lowers it.
var maxWalked = 200_000

// othersCode stands in, where there is no repository, for what git would ignore.
const othersCode = ".git node_modules vendor .venv venv target"

// tree lists a folder, once.
func (c *Checker) tree(dir string) tree {
	list, _ := c.trees.LoadOrStore(dir, sync.OnceValue(func() (t tree) {
		t.add(dir, "")
		slices.Sort(t.files)
		return t
	}))
	return list.(func() tree)()
}

// add lists the folder at prefix below top.
func (t *tree) add(top, prefix string) {
	dir := path.Join(top, prefix)
	out, err := git.Repo{Dir: dir}.Run("ls-files", "-z", "-t", "--stage", "--cached", "--others", "--exclude-standard")
	if err != nil || out == "" { // git lists nothing in a folder that it ignores
		t.walk(dir, prefix)
		return
	}
	for entry := range strings.SplitSeq(strings.TrimSuffix(out, "\x00"), "\x00") {
		// An entry is "? NAME" if it is untracked, and else "H MODE OBJECT STAGE\tNAME".
		name, mode := entry[2:], ""
		if entry[0] != '?' {
			mode, name, _ = strings.Cut(name, "\t")
		} else if _, err := os.Readlink(dir + "/" + name); err == nil {
			mode = "120000"
		}
		switch name = prefix + name; {
		case strings.HasPrefix(mode, "160000") || strings.HasSuffix(name, "/"): // a repository of its own
			if exists(path.Join(top, name, ".git")) && path.Join(top, name) != dir {
				t.add(top, strings.TrimSuffix(name, "/")+"/")
			}
		case strings.HasPrefix(mode, "120000"):
			t.links = append(t.links, name)
			fallthrough
		default:
			t.files = append(t.files, name)
		}
	}
}

func (t *tree) walk(dir, prefix string) {
	skipped, walked := strings.Fields(othersCode), 0
	// The agent can't enter a folder that can't be listed either.
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch walked++; {
		case walked > maxWalked:
			t.cut = true
			return fs.SkipAll
		case err != nil || entry.IsDir() && slices.Contains(skipped, entry.Name()):
			return fs.SkipDir
		case entry.Type() == fs.ModeSymlink:
			t.links = append(t.links, prefix+name)
			fallthrough
		case !entry.IsDir():
			t.files = append(t.files, prefix+name)
		}
		return nil
	})
}
