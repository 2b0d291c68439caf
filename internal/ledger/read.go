package ledger

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"

	"github.com/rogpeppe/go-internal/lockedfile"
)

// Damage is a place where the log isn't as it was written.
type Damage struct {
	Line    int64
	Problem string
}

func (d Damage) Error() string { return fmt.Sprintf("line %d of the ledger: %s", d.Line, d.Problem) }

// Reader streams the log from its start, and remembers how far it got.
type Reader struct {
	path   string
	offset int64
	line   int64
}

// Reader returns a reader at the first entry.
func (l Ledger) Reader() *Reader { return &Reader{path: l.Path()} }

// Entries yields each entry that this reader hasn't yet, so calling it again follows the log. It
// yields Damage for a bad line and goes on, and stops at any other error. A line that is still being
// written is left for the next call. A log that doesn't exist is empty.
func (r *Reader) Entries() iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		if err := r.scan(yield); err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, fs.ErrNotExist) {
			yield(Entry{}, fmt.Errorf("can't read the ledger: %w", err))
		}
	}
}

func (r *Reader) scan(yield func(Entry, error) bool) error {
	log, err := os.Open(r.path)
	if err != nil {
		return err
	}
	defer log.Close()
	if _, err := log.Seek(r.offset, io.SeekStart); err != nil {
		return err
	}
	lines := bufio.NewReaderSize(log, maxLine)
	for {
		line, err := lines.ReadSlice('\n')
		length := len(line)
		for errors.Is(err, bufio.ErrBufferFull) { // too long for an entry: only its end is parsed
			line, err = lines.ReadSlice('\n')
			length += len(line)
		}
		if err != nil {
			return err
		}
		r.offset += int64(length)
		r.line++
		e, err := parse(line[:len(line)-1])
		if length > len(line) {
			err = errors.New("it is too long to be an entry")
		}
		if err != nil {
			err = Damage{r.line, err.Error()}
		}
		if !yield(e, err) {
			return nil
		}
	}
}

// Chain is a log that verified.
type Chain struct {
	Entries int64
	Head    string // the last entry's hash, which vouches for all of them
	Torn    int64  // how many times a killed writer left part of a line
}

// Verify checks every line against its hash, the line before it and the head. It returns the first
// Damage that it finds. A log and head that were both rewritten to match can't be told from true ones.
func (l Ledger) Verify() (Chain, error) {
	h, found, size, err := l.snapshot()
	if err != nil {
		return Chain{}, fmt.Errorf("can't read the ledger: %w", err)
	}
	chain, r := Chain{Head: genesis()}, l.Reader()
	for e, err := range r.Entries() {
		switch {
		case err != nil:
			return chain, err
		case e.Seq != r.line:
			return chain, Damage{r.line, fmt.Sprintf("it is entry %d, so entries were removed, added or moved", e.Seq)}
		case e.Prev != chain.Head:
			return chain, Damage{r.line - 1, "it was replaced"}
		case e.Seq == h.seq && e.Hash != h.hash:
			return chain, Damage{r.line, "it was replaced"}
		case e.Headless:
			return chain, Damage{r.line, "ledger.head was lost before it, so entries may have been removed here"}
		case e.Torn > 0:
			chain.Torn++
		}
		chain.Entries, chain.Head = e.Seq, e.Hash
	}
	switch {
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
