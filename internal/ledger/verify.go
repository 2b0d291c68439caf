package ledger

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/rogpeppe/go-internal/lockedfile"
)

// Chain is a log that verified.
type Chain struct {
	Entries int64
	Head    string // the last entry's hash, which vouches for all of them
	Torn    int64  // how many times a killed writer left part of a line
}

// Verify checks every line against its hash, the line before it and the head. It returns the first
// Damage that it finds. A log and head that were both rewritten to match can't be told from true ones.
func (l Ledger) Verify() (chain Chain, _ error) {
	h, found, size, err := l.snapshot()
	if err != nil {
		return chain, unreadable(err)
	}
	r, last := l.Reader(), []byte(genesis())
	var damage error
	err = r.lines(func(line []byte) bool {
		switch e, err := readLink(line); {
		case err != nil:
			damage = Damage{r.line, err.Error()}
		case e.seq != r.line:
			damage = Damage{r.line, fmt.Sprintf("it is entry %d, so entries were removed, added or moved", e.seq)}
		case !bytes.Equal(e.prev, last):
			damage = Damage{max(r.line-1, 1), "it was replaced"}
		case e.seq == h.seq && string(e.hash) != h.hash:
			damage = Damage{r.line, "it was replaced"}
		case e.headless:
			damage = Damage{r.line, "ledger.head was lost before it, so entries may have been removed here"}
		default:
			chain.Entries, last = e.seq, append(last[:0], e.hash...)
			if e.torn {
				chain.Torn++
			}
		}
		return damage == nil
	})
	chain.Head = string(last)
	switch {
	case damage != nil || err != nil:
		return chain, cmp.Or(damage, err)
	case !found && size > 0:
		return chain, Damage{r.line + 1, "ledger.head is lost, so entries may have been removed from here on"}
	case chain.Entries < h.seq:
		return chain, Damage{r.line + 1, fmt.Sprintf("it is missing: %d entries were written", h.seq)}
	case r.offset < size:
		chain.Torn++
	}
	return chain, nil
}

// snapshot returns the head and the log's size at one moment.
func (l Ledger) snapshot() (h head, found bool, size int64, _ error) {
	headFile, err := lockedfile.Open(l.headPath())
	if err == nil {
		defer headFile.Close()
		h, found = readHead(headFile.File)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return h, false, 0, err
	}
	if info, err := os.Stat(l.Path()); err == nil { // if not, reading it says why
		size = info.Size()
	}
	return h, found, size, nil
}
