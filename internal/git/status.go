package git

import "strings"

// Entry is a path that differs from HEAD, or that git doesn't track.
type Entry struct {
	// Path starts at the top of the working tree. It ends in a slash for an ignored folder, and for
	// a repository within this one.
	Path string
	// Index and Tree are git's two status letters: ' ' for no change, '?' untracked, '!' ignored.
	Index, Tree byte
}

// Untracked reports whether git neither tracks nor ignores the path.
func (e Entry) Untracked() bool { return e.Tree == '?' }

// Ignored reports whether git ignores the path.
func (e Entry) Ignored() bool { return e.Tree == '!' }

// Listing says how far Status looks.
type Listing int

// Each listing holds those before it.
const (
	Tracked Listing = iota
	Untracked
	Ignored
)

// Status lists what has changed under pathspecs, which start at Dir, or in the whole tree if there
// are none. It doesn't look inside submodules, which have filters of their own.
func (r Repo) Status(listing Listing, pathspecs ...string) ([]Entry, error) {
	env, err := r.unfiltered()
	if err != nil {
		return nil, err
	}
	args := []string{"status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=dirty", "--untracked-files=all"}
	switch listing {
	case Tracked:
		args = append(args, "--untracked-files=no")
	case Ignored:
		args = append(args, "--ignored=matching")
	}
	out, err := r.output(env, append(append(args, "--"), pathspecs...)...)
	var entries []Entry
	for line := range strings.SplitSeq(out, "\x00") {
		if len(line) > 3 {
			entries = append(entries, Entry{Path: line[3:], Index: line[0], Tree: line[1]})
		}
	}
	return entries, err
}

// Literal returns the pathspec for exactly path, and what lies below it.
func Literal(path string) string { return ":(literal)" + path }
