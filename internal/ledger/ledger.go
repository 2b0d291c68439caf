// Package ledger keeps the log of decisions, and the state that outlives one call.
//
// The log is JSON Lines, and each line holds the hash of the one before. A second file, the head,
// names the last line, so that its loss shows too and an append reads nothing of the log.
package ledger

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/lockedfile"
)

// Ledger is the log in the folder Dir. Any number of processes may use it at once.
type Ledger struct {
	Dir string
}

// Path is the log's file.
func (l Ledger) Path() string { return filepath.Join(l.Dir, "ledger.jsonl") }

func (l Ledger) headPath() string { return filepath.Join(l.Dir, "ledger.head") }

// Append adds an entry, and returns it as stored. Unless its call ran without anyone being asked,
// the entry is on disk by then.
func (l Ledger) Append(e Entry) (Entry, error) {
	if err := l.append(&e); err != nil {
		return e, fmt.Errorf("can't write the ledger: %w", err)
	}
	return e, nil
}

func (l Ledger) append(e *Entry) error {
	headFile, err := lock(l.headPath())
	if err != nil {
		return err
	}
	defer headFile.Close()
	log, err := os.OpenFile(l.Path(), os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	info, err := log.Stat()
	if err != nil {
		return err
	}

	h, found := readHead(headFile.File)
	e.Torn, e.Headless = 0, !found && info.Size() > 0
	if !found || h.size != info.Size() || !endsLine(log, h.size) {
		if h, e.Torn, err = mend(log, info.Size(), h); err != nil {
			return err
		}
	}
	if info.Size() == 0 { // so that a crash after the first line doesn't look like a lost head
		if err := h.write(headFile.File); err != nil {
			return err
		}
	}

	e.Version, e.Seq, e.Time, e.Prev = version, h.seq+1, time.Now().UTC().Truncate(time.Millisecond), h.hash
	line, err := e.seal()
	if err != nil {
		return err
	}
	if _, err := log.Write(line); err != nil {
		return err
	}
	if e.Outcome != Passed && e.Outcome != Watched {
		if err := log.Sync(); err != nil {
			return err
		}
	}
	return head{e.Seq, e.Hash, h.size + int64(len(line))}.write(headFile.File)
}

func endsLine(log *os.File, size int64) bool {
	last := []byte{'\n'}
	_, _ = log.ReadAt(last, size-1) // an empty log has none
	return last[0] == '\n'
}

// mend returns the head to go on from when the log doesn't end where the head says. It makes good
// what a killed writer leaves: a whole line that the head lacks, or part of a line, which nobody
// acted on and whose length it returns. Other damage stays, for Verify to find.
func mend(log *os.File, size int64, h head) (_ head, torn int64, _ error) {
	tail := make([]byte, min(size, 2*maxLine))
	if _, err := log.ReadAt(tail, size-int64(len(tail))); err != nil {
		return h, 0, err
	}
	end := bytes.LastIndexByte(tail, '\n') + 1
	last, err := parse(tail[bytes.LastIndexByte(tail[:max(end-1, 0)], '\n')+1 : end])
	if err == nil && last.Seq > h.seq {
		h.seq, h.hash = last.Seq, last.Hash
	}
	h.size, torn = size, int64(len(tail)-end)
	switch {
	case torn == 0:
		return h, 0, nil
	case last.Hash == h.hash || h.seq == 0 && torn == size:
		h.size -= torn
		return h, torn, log.Truncate(h.size)
	default:
		h.size++
		_, err := log.WriteString("\n")
		return h, 0, err
	}
}

// head is the last entry that was written, and the log's size after it.
type head struct {
	seq  int64
	hash string
	size int64
}

// headFormat has a fixed length, so one small write replaces it whole.
const headFormat = "v1 %19d %64s %19d\n"

// readHead returns the head of an empty log, and false, if f doesn't hold one.
func readHead(f *os.File) (head, bool) {
	var h head
	buf := make([]byte, 128)
	n, _ := f.ReadAt(buf, 0) // a short read is the usual case, and a failed one doesn't scan
	if _, err := fmt.Sscanf(string(buf[:n]), headFormat, &h.seq, &h.hash, &h.size); err != nil {
		return head{hash: genesis()}, false
	}
	return h, true
}

func (h head) write(f *os.File) error {
	_, err := f.WriteAt(fmt.Appendf(nil, headFormat, h.seq, h.hash, h.size), 0)
	return err
}

// genesis is the first entry's Prev.
func genesis() string { return strings.Repeat("0", 64) }

// lock opens a private file, creating it and its folder, and keeps other processes out until it is closed.
func lock(path string) (*lockedfile.File, error) {
	f, err := lockedfile.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if !errors.Is(err, fs.ErrNotExist) {
		return f, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	return lockedfile.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
}
