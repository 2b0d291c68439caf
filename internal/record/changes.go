package record

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"hash"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"countersign/internal/git"
	"countersign/internal/plural"
	"countersign/internal/safe"
)

const (
	maxDiff      = 512 << 10 // bytes of diff that a record keeps
	maxScanned   = 16 << 20  // bytes of added lines that are searched for secrets
	maxNewFile   = 1 << 20   // bytes of an untracked file that are read as text
	maxPathspecs = 64        // past this, one pass over the whole index is quicker
)

// changes is a set of changed files, as a commit, a push or the working tree has them.
type changes struct {
	b     *builder
	top   string
	files map[string]*change
	sum   hash.Hash
	patch []byte
	cut   bool // patch is not the whole of it

	markers int  // the columns of + and - in the current hunk; 0 between hunks
	midLine bool // the last piece didn't end its line
	adding  bool // the current line is an added one
}

type change struct {
	added, removed int
	note           string   // new, deleted, binary
	secret         bool     // by its path
	secrets        []string // categories, in its added lines
}

func (b *builder) newChanges() *changes {
	return &changes{b: b, top: b.Boundary.Root, files: map[string]*change{}, sum: sha256.New()}
}

// visit takes one line of a patch.
func (c *changes) visit(path string, line []byte) {
	file := c.files[path]
	if file == nil {
		file = &change{secret: c.b.Boundary.Secret(absolute(c.top, path))}
		c.files[path] = file
	}
	c.sum.Write(line)
	starts := func(prefix string) bool { return bytes.HasPrefix(line, []byte(prefix)) }
	columns := line[:min(c.markers, len(line))]
	content := c.markers > 0
	switch {
	case c.midLine:
	case starts("diff "):
		c.markers, c.adding, content = 0, false, false
	case starts("@@"):
		c.markers, c.adding = len(line)-len(bytes.TrimLeft(line, "@"))-1, false
	case content:
		c.adding = bytes.IndexByte(columns, '+') >= 0
		file.added += rank(c.adding)
		file.removed += rank(bytes.IndexByte(columns, '-') >= 0)
	case starts("new file"):
		file.note = "new"
	case starts("deleted file"):
		file.note = "deleted"
	case starts("new mode"):
		file.note = "mode"
	case starts("Binary files"):
		file.note = strings.TrimSpace(strings.TrimSuffix(file.note, "binary") + " binary")
	}
	c.midLine = line[len(line)-1] != '\n'
	if c.adding && c.b.scanned < maxScanned {
		c.b.scanned += len(line)
		_, found := safe.Redact(string(line))
		if bytes.Contains(line, []byte("-BEGIN ")) && bytes.Contains(line, []byte("PRIVATE KEY")) {
			found = append(found, safe.PrivateKey)
		}
		for _, category := range found {
			if category != safe.Random { // too common in lock files and fixtures to warn of
				file.secrets = appendNew(file.secrets, category)
			}
		}
	}
	c.cut = c.cut || len(c.patch)+len(line) > maxDiff
	if c.cut {
		return
	}
	if (content || starts("@@")) && file.secret {
		const withheld = "[redacted: secret file]\n"
		c.b.redacted("secret file")
		if bytes.HasSuffix(c.patch, []byte(withheld)) {
			return
		}
		line = []byte(withheld)
	}
	c.patch = append(c.patch, line...)
}

// addText adds text as a new file.
func (c *changes) addText(path, text string) *changes { return c.addEdit(path, "", text) }

// addEdit adds text in place of old, which is empty for a new file. Where in the file isn't known.
func (c *changes) addEdit(path, old, text string) *changes {
	c.visit(path, fmt.Appendf(nil, "diff --git a/%[1]s b/%[1]s\n", safe.Line(strings.TrimPrefix(path, "/"))))
	if old == "" {
		c.files[path].note = "new"
	}
	if strings.Contains(text, "\x00") {
		c.visit(path, []byte("Binary files differ\n"))
		return c
	}
	removed, added := slices.Collect(strings.Lines(old)), slices.Collect(strings.Lines(text))
	if len(removed)+len(added) > 0 {
		c.visit(path, fmt.Appendf(nil, "@@ -%d,%d +%d,%d @@\n", min(len(removed), 1), len(removed), min(len(added), 1), len(added)))
	}
	for i, line := range slices.Concat(removed, added) {
		mark := "+"
		if i < len(removed) {
			mark = "-"
		}
		c.visit(path, []byte(mark+strings.TrimSuffix(line, "\n")+"\n"))
	}
	return c
}

// addFile adds path as a new file, with the content that source has in the working tree.
func (c *changes) addFile(path, source string) {
	full := filepath.Join(c.top, source)
	if c.b.Boundary.Secret(full) { // under any new name
		c.files[path] = &change{secret: true}
	}
	if link, err := os.Readlink(full); err == nil {
		c.addText(path, link).files[path].note = "new link"
		return
	}
	if strings.HasSuffix(path, "/") {
		c.addText(path, "").files[path].note = "another repository"
		return
	}
	file, info, err := open(full)
	if err == nil {
		defer file.Close()
	}
	if err != nil || info.Size() > maxNewFile || c.b.hashed > maxHashed {
		c.b.bindFile(full)
		c.b.unknown("What is in %s, which is too large or can't be read: its lines are neither counted nor searched for secrets.", path)
		c.addText(path, "").files[path].note = "new, not shown"
		return
	}
	text, _ := io.ReadAll(io.LimitReader(file, maxNewFile))
	c.b.hashed += int64(len(text))
	c.b.bind(info.Mode().String(), string(text))
	c.addText(path, string(text))
}

// addEntries adds the difference between base and the working tree's form of entries.
func (c *changes) addEntries(base string, entries map[string]git.Entry) error {
	var pathspecs, untracked []string
	for _, path := range slices.Sorted(maps.Keys(entries)) {
		if entry := entries[path]; entry.Untracked() || entry.Ignored() {
			untracked = append(untracked, path)
		} else {
			pathspecs = append(pathspecs, git.Literal(path))
		}
	}
	var err error
	if len(pathspecs) > 0 {
		if len(pathspecs) > maxPathspecs {
			pathspecs = nil
		}
		err = git.Repo{Dir: c.top}.DiffTree(base, pathspecs, func(path string, line []byte) {
			if entry, ok := entries[path]; ok && !entry.Untracked() && !entry.Ignored() {
				c.visit(path, line)
			}
		})
	}
	for _, path := range untracked {
		c.addFile(path, path)
	}
	return err
}

func (c *changes) paths() []string { return slices.Sorted(maps.Keys(c.files)) }

func (c *changes) lines() (added, removed int) {
	for _, file := range c.files {
		added, removed = added+file.added, removed+file.removed
	}
	return added, removed
}

func (c *changes) String() string {
	added, removed := c.lines()
	return fmt.Sprintf("%s, +%d -%d lines", plural.Of(len(c.files), "file"), added, removed)
}

// items returns one line for each file.
func (c *changes) items() (items []string) {
	paths, width := c.paths(), 0
	for _, path := range paths[:min(len(paths), maxItems)] {
		width = max(width, min(len(path), 50))
	}
	for _, path := range paths {
		file := c.files[path]
		item := fmt.Sprintf("%6s %-6s %s", fmt.Sprint("+", file.added), fmt.Sprint("-", file.removed), path)
		if file.note != "" {
			item += strings.Repeat(" ", max(0, width-len(path))) + "  (" + file.note + ")"
		}
		items = append(items, item)
	}
	return items
}

// warnOfSecrets warns of each file that takes a secret to where it is going.
func (c *changes) warnOfSecrets(where string) {
	var found []string
	for _, path := range c.paths() {
		switch file := c.files[path]; {
		case len(file.secrets) > 0:
			found = append(found, fmt.Sprintf("%s (%s)", path, strings.Join(file.secrets, ", ")))
		case (file.note != "deleted" || file.added > 0) && file.secret:
			found = append(found, path)
		}
	}
	if len(found) > 0 {
		c.b.warn("A secret is going %s: %s", where, strings.Join(found, "; "))
	}
	if c.b.scanned >= maxScanned {
		c.b.unknown("Only the first %d MB of added lines were searched for secrets.", maxScanned>>20)
	}
}

// include makes changes part of the record's totals, diff and digest.
func (b *builder) include(c *changes) {
	added, removed := c.lines()
	b.r.Files += len(c.files)
	b.r.Lines += added + removed
	b.bind(string(c.sum.Sum(nil)))
	if b.diff.Len()+len(c.patch) > 2*maxDiff {
		b.diffCut = true
		return
	}
	b.diff.Write(c.patch)
	b.diffCut = b.diffCut || c.cut
}

func (b *builder) finishDiff() {
	b.r.Diff = safe.Text(b.redact(strings.ReplaceAll(b.diff.String(), "\r\n", "\n")))
	if b.diffCut {
		b.r.Diff += fmt.Sprintf("\n[The diff is cut short at %d KB. The counts and the digest cover all of it.]\n", maxDiff>>10)
	}
}

// head returns the commit that the working tree is compared with.
func head(repo git.Repo) (string, error) {
	if id := repo.Commit("HEAD"); id != "" {
		return id, nil
	}
	return repo.EmptyTree()
}

// workingTree describes all that hasn't been committed.
func (b *builder) workingTree() {
	top, ok := repoTop(resolve(b.Call.Dir))
	if !ok {
		if len(b.r.Sections) == 0 {
			b.section("Run the command")
		}
		b.unknown("Which files have changed: the folder is not in a git repository.")
		return
	}
	if b.commits[top] != nil {
		return
	}
	c, repo := b.newChanges(), git.Repo{Dir: top}
	c.top = top
	base, err := head(repo)
	var entries []git.Entry
	if err == nil {
		entries, err = repo.Status(git.Untracked)
	}
	if err == nil {
		changed := map[string]git.Entry{}
		for _, entry := range entries {
			changed[entry.Path] = entry
			b.bind(entry.Path, string([]byte{entry.Index, entry.Tree}))
		}
		err = c.addEntries(base, changed)
	}
	if err != nil {
		b.section("The working tree could not be read")
		b.unknown("Which files have changed: %v", err)
		return
	}
	b.bind(base)
	if len(c.files) == 0 {
		b.section("The working tree has no uncommitted changes")
		return
	}
	s := b.section("Uncommitted in the working tree: %s", c)
	s.askFiles("files changed", c.paths())
	s.list(c.items())
	b.include(c)
}
