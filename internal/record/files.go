package record

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"countersign/internal/effect"
	"countersign/internal/git"
	"countersign/internal/shell"
	"countersign/internal/textfile"
)

// maxConfig bounds a file of settings.
const maxConfig = 4 << 20

// bindInputs binds each file that the subjects' commands, or those piped into them, read or name, so
// that it can't be swapped once the call is signed for. The catalog doesn't know every word that is one.
func (b *builder) bindInputs(subjects []effect.Effect) {
	if len(subjects) == 0 { // exec asks about any command
		subjects = b.Label.Effects
	}
	var files []string
	seen := map[*shell.Command]bool{}
	for _, e := range subjects {
		for cmd := e.Command; cmd != nil && !seen[cmd] && !destroys(e); cmd = cmd.Piped {
			seen[cmd] = true
			for _, arg := range cmd.Args[min(1, len(cmd.Args)):] {
				files = append(files, absolute(cmd.Dir, arg[strings.IndexByte(arg, '=')+1:]))
			}
		}
	}
	for _, e := range b.Label.Effects {
		if reads(e) && seen[e.Command] {
			files = append(files, e.Target)
		}
	}
	slices.Sort(files)
	for _, file := range slices.Compact(files) {
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() && !strings.HasPrefix(file, "/dev/") {
			b.bindFile(file)
		}
	}
}

func reads(e effect.Effect) bool {
	return e.Kind == effect.ReadSecret || e.Kind == effect.ReadSource || e.Kind == effect.ReadOther
}

// open opens a regular file, and never waits on a pipe or a device.
func open(path string) (*os.File, os.FileInfo, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, info, &os.PathError{Op: "open", Path: path, Err: syscall.EINVAL}
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	return file, info, err
}

// readSmall returns the text of a file of settings, or "" if there is none.
func readSmall(path string) string {
	text, _ := textfile.Read(path, maxConfig) // what it would have said is reported as not known
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func isDir(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// resolve follows the links in path, if it exists.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return filepath.Clean(path)
}

// resolveParent returns what deleting path deletes: a link itself, unless a slash follows its name.
func resolveParent(path string) string {
	if strings.HasSuffix(path, "/") {
		return resolve(path)
	}
	return filepath.Join(resolve(filepath.Dir(path)), filepath.Base(path))
}

// repoTop returns the top of the working tree that holds path. A link belongs to the tree that it is in.
func repoTop(path string) (top string, ok bool) {
	if !isDir(path) {
		path = filepath.Dir(path)
	}
	top = git.Root(path)
	return top, exists(filepath.Join(top, ".git"))
}
