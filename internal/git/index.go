package git

import (
	"bytes"
	"crypto/sha1"
	"encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"countersign/internal/textfile"
)

// Past these, starting git is quicker.
const (
	maxIndex        = 16 << 20
	maxGlancedFiles = 200
	maxGlancedBytes = 1 << 20
)

// Glance answers the plainest question about a working tree without starting git, which takes longer
// than all the rest of a passing call. At anything unusual it says that it isn't sure.
type Glance struct {
	top          string
	index        []indexed // in order of name
	ignores      map[string][]string
	files, bytes int64 // looked at so far
}

type indexed struct {
	name, id []byte
	mode     uint32 // 0 in the middle of a merge
}

// NewGlance reads the index of the working tree at top. It returns nil if it can't.
func NewGlance(top string) *Glance {
	store := top + "/.git"
	if link, err := textfile.ReadBytes(store, 1<<12); err == nil { // a linked working tree, or a submodule
		store = strings.TrimSpace(strings.TrimPrefix(string(link), "gitdir:"))
		if !filepath.IsAbs(store) {
			store = filepath.Join(top, store)
		}
	}
	data, _ := textfile.ReadBytes(store+"/index", maxIndex) // nothing doesn't parse
	index, ok := parseIndex(data)
	if !ok || os.Getenv("GIT_DIR")+os.Getenv("GIT_INDEX_FILE")+os.Getenv("GIT_WORK_TREE") != "" {
		return nil
	}
	return &Glance{top: top, index: index, ignores: map[string][]string{}}
}

// parseIndex reads versions 2 and 3 of gitformat-index(5), with SHA-1 names.
func parseIndex(data []byte) (index []indexed, ok bool) {
	const header, modeAt, idAt, flagsAt, nameAt = 12, 24, 40, 60, 62
	const extended, stage, length = 0x4000, 0x3000, 0xfff
	if len(data) < header+sha1.Size || string(data[:7]) != "DIRC\x00\x00\x00" || data[7] != 2 && data[7] != 3 {
		return nil, false
	}
	count, rest := int(binary.BigEndian.Uint32(data[8:])), data[header:len(data)-sha1.Size]
	index = make([]indexed, 0, min(max(count, 0), len(rest)/nameAt))
	for range count {
		if len(rest) < nameAt {
			return nil, false
		}
		flags, from := int(binary.BigEndian.Uint16(rest[flagsAt:])), nameAt
		if flags&extended != 0 {
			from += 2
		}
		to := from + flags&length
		next := (to + 8) &^ 7
		if next > len(rest) || bytes.IndexByte(rest[from:], 0) != to-from {
			return nil, false
		}
		e := indexed{name: rest[from:to], id: rest[idAt:flagsAt]}
		if flags&stage == 0 {
			e.mode = binary.BigEndian.Uint32(rest[modeAt:])
		}
		index, rest = append(index, e), rest[next:]
	}
	// An extension without a capital, as in a split or a sparse index, changes what the entries mean.
	for len(rest) >= 8 && rest[0] >= 'A' && rest[0] <= 'Z' && int64(binary.BigEndian.Uint32(rest[4:])) <= int64(len(rest)-8) {
		rest = rest[8+binary.BigEndian.Uint32(rest[4:]):]
	}
	return index, len(rest) == 0
}

// Ignored returns what git ignores at or below path, if it is sure that the index holds all else
// that is there, byte for byte. A nil Glance is never sure.
func (g *Glance) Ignored(path string) (entries []Entry, sure bool) {
	if g == nil || !strings.HasPrefix(path, g.top+"/") {
		return nil, false
	}
	err := filepath.WalkDir(path, func(file string, entry fs.DirEntry, err error) error {
		g.files++
		if err != nil || g.files > maxGlancedFiles || entry.Name() == ".git" {
			return fs.ErrInvalid
		}
		name := filepath.ToSlash(file[len(g.top)+1:])
		_, below := g.first(name + "/")
		switch e, ok := g.first(name); {
		case ok && len(e.name) == len(name):
			if !g.holds(e, file, entry) {
				return fs.ErrInvalid
			}
		case !below && g.ignored(name, entry.IsDir()):
			entries = append(entries, Entry{name, '!', '!'})
			if entry.IsDir() {
				return fs.SkipDir
			}
		case !entry.IsDir():
			return fs.ErrInvalid
		}
		return nil
	})
	return entries, err == nil
}

// first returns the first entry whose name starts with prefix.
func (g *Glance) first(prefix string) (indexed, bool) {
	i, _ := slices.BinarySearchFunc(g.index, []byte(prefix), func(e indexed, name []byte) int { return bytes.Compare(e.name, name) })
	if i == len(g.index) || !bytes.HasPrefix(g.index[i].name, []byte(prefix)) {
		return indexed{}, false
	}
	return g.index[i], true
}

// holds goes by content, and not as git does by times, which can miss a change.
func (g *Glance) holds(e indexed, file string, entry fs.DirEntry) bool {
	const plain = 0o100644
	info, err := entry.Info()
	if err != nil || !info.Mode().IsRegular() || e.mode != plain|uint32(info.Mode()&0o100)>>6*0o111 {
		return false
	}
	content, err := textfile.ReadBytes(file, maxGlancedBytes-g.bytes)
	g.bytes += int64(len(content))
	id := sha1.Sum(append(fmt.Appendf(nil, "blob %d\x00", len(content)), content...))
	return err == nil && bytes.Equal(id[:], e.id)
}
