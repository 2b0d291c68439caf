// Package boundary says what a user trusts and protects. What can't be confirmed is the worse case.
package boundary

import (
	"path"
	"slices"
	"strings"
	"sync"
	"unicode"

	"countersign/internal/glob"
)

// Declared is the part of the boundary that a config file states. Paths are patterns: one with no
// slash is a name anywhere in the project, and the others start at the project, at ~ or at /.
type Declared struct {
	Hosts      []string `toml:"hosts"`      // trusted with anything
	Secrets    []string `toml:"secrets"`    // paths that hold secrets
	Inert      []string `toml:"inert"`      // paths that no build or test runs
	Production []string `toml:"production"` // words that mark a production target
	Branches   []string `toml:"branches"`   // protected branches
	Visibility string   `toml:"visibility"` // "public" or "private"; unverified if empty

	Infrastructure []string `toml:"infrastructure"` // paths that define infrastructure
}

// Boundary is the boundary of one project. Its paths are absolute, with links resolved.
type Boundary struct {
	Links
	Root, Home string
	Temp       []string // folders for scratch files
	Declared   Declared
	Policy     []string // patterns of the files that decide what an agent may do
	Gate       []string // patterns of this gate's own files
	Switches   []string // words that, written into a policy file, can turn this gate off
	Loaded     []string // patterns of the files that matter to this gate only if a switch is written into them
	Notes      []string // patterns of the files that an agent keeps for itself
	// HostSources give the hosts that are trusted without being declared. They are slow, the last most.
	HostSources []func() Hosts

	once    sync.Once
	secrets []string
	listed  struct {
		once             sync.Once
		stranger, shared bool
	}
}

// Patterns makes declared paths absolute. Each covers what lies below it too.
func (b *Boundary) Patterns(declared ...string) []string {
	var patterns []string
	for _, p := range declared {
		switch p = strings.TrimSuffix(p, "/"); {
		case strings.HasPrefix(p, "~/"):
			p = b.Home + p[1:]
		case !strings.Contains(p, "/"):
			p = b.Root + "/**/" + p
		case !path.IsAbs(p):
			p = path.Join(b.Root, p)
		}
		patterns = append(patterns, strings.TrimSuffix(p, "/**")+"/**")
	}
	return patterns
}

// Inside reports whether file is in the project.
func (b *Boundary) Inside(file string) bool { return glob.Under(b.Root, file) }

// Short writes a path as a person in the project would.
func (b *Boundary) Short(file string) string {
	if rest, ok := strings.CutPrefix(file, b.Root+"/"); ok {
		return rest
	}
	if rest, ok := strings.CutPrefix(file, b.Home+"/"); ok {
		return "~/" + rest
	}
	return file
}

// Scratch reports whether file is temporary, or in a cache. What sits beside the project or the home folder isn't,
// even where they are in a temporary folder themselves.
func (b *Boundary) Scratch(file string) bool {
	for _, cache := range []string{"/.cache/", "/Library/Caches/", "/.npm/_cacache"} {
		if strings.HasPrefix(file, b.Home+cache) && !glob.Under(file, b.Root) {
			return true
		}
	}
	for _, temp := range b.Temp {
		if rest, ok := strings.CutPrefix(file, temp+"/"); ok {
			top, _, _ := strings.Cut(rest, "/")
			beside := path.Dir(b.Root) == temp && !strings.HasPrefix(top, "tmp.")
			return !beside && !glob.Under(temp+"/"+top, b.Root) && !glob.Under(temp+"/"+top, b.Home)
		}
	}
	return false
}

// Inert reports whether file is one that a build or a test doesn't run.
func (b *Boundary) Inert(file string) bool { return Prose(file) || b.DeclaredInert(file) }

// DeclaredInert reports whether the user has said that nothing runs file.
func (b *Boundary) DeclaredInert(file string) bool {
	return glob.MatchAny(b.Patterns(b.Declared.Inert...), file)
}

// Prose reports whether file is a document, a picture, a log or a table.
func Prose(file string) bool {
	return Document(file) || slices.Contains([]string{".png", ".jpg", ".jpeg", ".gif", ".webp", ".ico", ".pdf", ".log", ".csv"}, strings.ToLower(path.Ext(file)))
}

// Document reports whether file is marked-up text, in which some tools find code to run.
func Document(file string) bool {
	return slices.Contains([]string{".md", ".markdown", ".rst", ".adoc"}, strings.ToLower(path.Ext(file)))
}

// Protected reports whether a push to branch can't be taken back.
func (b *Boundary) Protected(branch string) bool {
	usual := []string{"main", "master", "trunk", "develop", "prod", "production", "stable", "release", "release/*", "release-*", "gh-pages"}
	return slices.ContainsFunc(append(usual, b.Declared.Branches...), func(p string) bool {
		return glob.Word(strings.TrimPrefix(strings.TrimSpace(p), "refs/heads/"), branch)
	})
}

// Production reports whether name has a word such as prod as a whole segment: prod-db, not producer.
func (b *Boundary) Production(name string) bool {
	words := append([]string{"prod", "production", "prd", "live"}, b.Declared.Production...)
	segments := strings.FieldsFunc(name, func(r rune) bool { return !unicode.IsLetter(r) })
	return slices.ContainsFunc(append(segments, name), func(segment string) bool {
		return slices.ContainsFunc(words, func(w string) bool { return glob.Word(w, segment) })
	})
}
