package ledger

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math"
	"os"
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
		if err := r.lines(func(line []byte) bool {
			e, err := parse(line)
			if err != nil {
				err = Damage{r.line, err.Error()}
			}
			return yield(e, err)
		}); err != nil {
			yield(Entry{}, err)
		}
	}
}

// lines yields each whole line with its newline, or nil for one that is too long to be an entry.
func (r *Reader) lines(yield func([]byte) bool) error {
	log, err := os.Open(r.path)
	if err != nil {
		return unreadable(err)
	}
	defer log.Close()
	for lines := bufio.NewReaderSize(io.NewSectionReader(log, r.offset, math.MaxInt64), maxLine); ; {
		line, err := lines.ReadSlice('\n')
		length := len(line)
		for errors.Is(err, bufio.ErrBufferFull) {
			line, err = lines.ReadSlice('\n')
			length, line = length+len(line), nil
		}
		if err != nil {
			return unreadable(err)
		}
		r.offset += int64(length)
		r.line++
		if !yield(line) {
			return nil
		}
	}
}

// unreadable returns nil for the end of the log, and for a log that doesn't exist.
func unreadable(err error) error {
	if err == nil || errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return fmt.Errorf("can't read the ledger: %w", err)
}
