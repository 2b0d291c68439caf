package record

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"countersign/internal/git"
)

// maxConfig bounds a file of settings.
const maxConfig = 4 << 20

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
	file, _, err := open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxConfig))
	return strings.ReplaceAll(strings.TrimPrefix(string(text), "\ufeff"), "\r\n", "\n")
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
