package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"countersign/internal/config"
	"countersign/internal/ledger"
)

// ledgerWindow holds any one entry.
const ledgerWindow = 1 << 20

func userLedger() ledger.Ledger { return ledger.Ledger{Dir: config.StateDir()} }

// query picks entries. Its zero value picks them all. It doesn't check their hashes, as verifying does.
type query struct {
	outcomes, tiers []string
	run, text       string // run is a prefix, and text is in lower case
	seq             int64
	since           time.Time
	last            int  // how many, counted from the end
	brief           bool // a call that passed is wanted for its time and outcome only
}

// stamp reads an entry's time without decoding the rest. It is zero for a damaged line.
func stamp(line []byte) (t time.Time) {
	_, rest, _ := bytes.Cut(line, []byte(`"time":"`))
	text, _, _ := bytes.Cut(rest, []byte(`"`))
	_ = t.UnmarshalText(text)
	return t
}

// could rules most lines out by their bytes, which is many times quicker than decoding them.
func (q query) could(line []byte) bool {
	has := func(field string, values ...string) bool {
		_, value, _ := bytes.Cut(line, []byte(field))
		return len(values) == 0 || slices.ContainsFunc(values, func(v string) bool { return bytes.HasPrefix(value, []byte(v)) })
	}
	verbatim := func(s string) bool { return s != "" && !strings.ContainsAny(s, "\"\\\n\t") }
	return has(`"outcome":"`, q.outcomes...) && has(`"tier":"`, q.tiers...) &&
		(q.seq == 0 || has(`"seq":`, fmt.Sprint(q.seq, ","))) && (!verbatim(q.run) || has(`"run":"`, q.run)) &&
		(!verbatim(q.text) || bytes.Contains(bytes.ToLower(line), []byte(q.text)))
}

func (q query) pick(line []byte) (e ledger.Entry, picked bool, err error) {
	if !q.could(line) {
		return e, false, nil
	}
	if q.brief && bytes.Contains(line, []byte(`"outcome":"passed"`)) {
		e.Outcome, e.Time = ledger.Passed, stamp(line)
	} else if json.Unmarshal(line, &e) != nil || e.Version != 1 {
		return e, false, errors.New("not an entry")
	}
	holds := func(field string) bool { return strings.Contains(strings.ToLower(field), q.text) }
	return e, !e.Time.Before(q.since) && strings.HasPrefix(e.Run, q.run) &&
		(q.text == "" || slices.ContainsFunc([]string{e.Call, e.Tool, e.Dir, e.Why, e.By, e.Note, e.Record}, holds)), nil
}

// start reads the ledger from its end, and only as far as it must, to find where the entries that q picks begin.
func (q query) start(log *os.File) (int64, error) {
	end, err := log.Seek(0, io.SeekEnd)
	if err != nil || q.last == 0 && q.since.IsZero() {
		return 0, err
	}
	window, found := make([]byte, min(end, ledgerWindow)), 0
	for end > 0 {
		from := max(0, end-ledgerWindow)
		text := window[:end-from]
		if _, err := log.ReadAt(text, from); err != nil {
			return 0, err
		}
		for whole := len(text); len(text) > 0; {
			i := bytes.LastIndexByte(text[:len(text)-1], '\n') + 1
			if i == 0 && from > 0 && len(text) < whole {
				break // the line may start before this window
			}
			line := text[i:]
			if text = text[:i]; !q.since.IsZero() {
				if t := stamp(line); !t.IsZero() && t.Before(q.since) {
					return from + int64(i), nil
				}
			}
			if q.last == 0 {
				continue
			}
			if _, picked, _ := q.pick(line); picked {
				if found++; found == q.last {
					return from + int64(i), nil
				}
			}
		}
		end = from + int64(len(text))
	}
	return 0, nil
}

// cursor streams what a query picks. Each read goes on from where the last one ended.
type cursor struct {
	query
	started bool
	offset  int64
}

// read calls yield, oldest first, with each entry and its line. A ledger that doesn't exist is empty.
func (c *cursor) read(yield func(ledger.Entry, []byte)) error {
	log, err := os.Open(userLedger().Path())
	if errors.Is(err, fs.ErrNotExist) {
		c.started = true
		return nil
	}
	if err == nil {
		defer log.Close()
		err = c.scan(log, yield)
	}
	if err != nil {
		return fmt.Errorf("can't read the ledger: %w", err)
	}
	return nil
}

func (c *cursor) scan(log *os.File, yield func(ledger.Entry, []byte)) (err error) {
	if !c.started {
		if c.offset, err = c.start(log); err != nil {
			return err
		}
		c.started = true
	}
	if _, err := log.Seek(c.offset, io.SeekStart); err != nil {
		return err
	}
	damaged := 0
	for lines := bufio.NewReaderSize(log, ledgerWindow); ; {
		line, err := lines.ReadSlice('\n')
		if errors.Is(err, io.EOF) { // a line that is still being written is left for the next read
			break
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
		c.offset += int64(len(line))
		if e, picked, err := c.pick(line); err != nil {
			damaged++
		} else if picked {
			yield(e, line)
		}
	}
	if damaged > 0 {
		fmt.Fprintf(os.Stderr, "countersign: lines left out because they aren't entries that this version reads: %d; run `countersign log verify`\n", damaged)
	}
	return nil
}
