package git

import (
	"bufio"
	"errors"
	"io"
	"strconv"
	"strings"
)

// Visit receives each line of a patch, with the file that it belongs to. A very long line comes in
// several pieces, and only the last ends in a newline.
type Visit func(path string, line []byte)

// A file's "index" line names its whole content, so even a binary file's patch changes with it.
func patchOptions() []string {
	return []string{"--patch", "--full-index", "--no-ext-diff", "--no-textconv", "--no-renames", "--no-color",
		"--submodule=short", "--ignore-submodules=dirty", "--src-prefix=a/", "--dst-prefix=b/"}
}

// DiffTree reads the patch from base to the working tree, for the tracked files under pathspecs.
func (r Repo) DiffTree(base string, pathspecs []string, visit Visit) error {
	env, err := r.unfiltered()
	if err != nil {
		return err
	}
	args := append(append([]string{"diff-index"}, patchOptions()...), base, "--")
	return r.stream(env, append(args, pathspecs...), visit.read)
}

// DiffIndex reads the patch from base to what is staged.
func (r Repo) DiffIndex(base string, visit Visit) error {
	args := append([]string{"diff-index", "--cached", "--ita-invisible-in-index"}, patchOptions()...)
	return r.stream(nil, append(args, base, "--"), visit.read)
}

// DiffRemoval reads the patch that takes the files under pathspecs out of base.
func (r Repo) DiffRemoval(base string, pathspecs []string, visit Visit) error {
	empty, err := r.EmptyTree()
	if err != nil {
		return err
	}
	args := append(append([]string{"diff-tree", "-r"}, patchOptions()...), base, empty, "--")
	return r.stream(nil, append(args, pathspecs...), visit.read)
}

// DiffCommits reads the patch of each commit in a range, oldest first. Unlike the difference between
// its ends, that shows what one commit adds and a later one removes. A merge shows what is in none of
// its parents.
func (r Repo) DiffCommits(revisions []string, visit Visit) error {
	args := append([]string{"log", "--reverse", "--format=", "--root", "--cc", "--no-relative", "--no-notes"}, patchOptions()...)
	return r.stream(nil, append(append(args, revisions...), "--"), visit.read)
}

func (visit Visit) read(from io.Reader) error {
	lines := bufio.NewReaderSize(from, 64<<10)
	path, whole := "", true
	for {
		line, err := lines.ReadSlice('\n')
		if whole && len(line) > 0 && line[0] == 'd' {
			path = patchPath(strings.TrimSuffix(string(line), "\n"), path)
		}
		if len(line) > 0 && path != "" {
			visit(path, line)
		}
		whole = err == nil
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil && !errors.Is(err, bufio.ErrBufferFull):
			return err
		}
	}
}

// patchPath returns the file whose patch line starts, or current if it starts none.
func patchPath(line, current string) string {
	unquote := func(name string) string {
		if plain, err := strconv.Unquote(name); err == nil && name[0] == '"' {
			return plain
		}
		return name
	}
	if both, ok := strings.CutPrefix(line, "diff --git "); ok {
		return strings.TrimPrefix(unquote(both[:len(both)/2]), "a/") // with no renames, the halves are alike
	}
	if name, ok := strings.CutPrefix(line, "diff --cc "); ok {
		return unquote(name)
	}
	return current
}
