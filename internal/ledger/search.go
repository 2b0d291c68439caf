package ledger

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Query picks entries. Its zero value picks them all.
type Query struct {
	Outcomes, Tiers []string
	Run             string // the start of a run's name
	Text            string // in lower case
	Seq             int64
	Since           time.Time
	Last            int  // how many, counted from the end
	Brief           bool // a call that passed is wanted for its time and outcome only
}

// Search streams what a query picks. It checks no hashes: Verify does.
type Search struct {
	query   Query
	reader  *Reader
	started bool
}

// Search returns a search that has read nothing yet.
func (l Ledger) Search(q Query) *Search { return &Search{query: q, reader: l.Reader()} }

// Read calls yield, oldest first, with each entry and its line, so calling it again follows the log.
// It returns how many of the lines that it looked at aren't entries.
func (s *Search) Read(yield func(e Entry, line []byte)) (damaged int, err error) {
	if !s.started {
		s.reader.offset, err = s.query.start(s.reader.path)
		if unreadable(err) != nil {
			return 0, unreadable(err)
		}
		s.started = true
	}
	err = s.reader.lines(func(line []byte) bool {
		if e, picked, err := s.query.pick(line); err != nil {
			damaged++
		} else if picked {
			yield(e, line)
		}
		return true
	})
	return damaged, err
}

// field returns what follows a field's name. Within a string, the name's quotes would be escaped.
func field(line []byte, name string) []byte {
	_, value, _ := bytes.Cut(line, []byte(name))
	return value
}

// stamp reads an entry's time without decoding the rest. It is zero for a damaged line.
func stamp(line []byte) (t time.Time) {
	text, _, _ := bytes.Cut(field(line, `"time":"`), []byte(`"`))
	_ = t.UnmarshalText(text)
	return t
}

// could rules most lines out by their bytes, which is many times quicker than decoding them.
func (q Query) could(line []byte) bool {
	has := func(name string, values ...string) bool {
		return len(values) == 0 || slices.ContainsFunc(values, func(v string) bool { return bytes.HasPrefix(field(line, name), []byte(v)) })
	}
	verbatim := func(s string) bool {
		return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' })
	}
	return has(`"outcome":"`, q.Outcomes...) && has(`"tier":"`, q.Tiers...) &&
		(q.Seq == 0 || has(`"seq":`, strconv.FormatInt(q.Seq, 10)+",")) && (!verbatim(q.Run) || has(`"run":"`, q.Run)) &&
		(!verbatim(q.Text) || bytes.Contains(bytes.ToLower(line), []byte(q.Text)))
}

func (q Query) pick(line []byte) (e Entry, picked bool, err error) {
	if !q.could(line) {
		return e, false, nil
	}
	if q.Brief && q.Run == "" && bytes.HasPrefix(field(line, `"outcome":"`), []byte(Passed)) {
		e.Outcome, e.Time = Passed, stamp(line)
	} else if json.Unmarshal(line, &e) != nil || e.Version != version {
		return e, false, errNoEntry
	}
	holds := func(field string) bool { return strings.Contains(strings.ToLower(field), q.Text) }
	return e, !e.Time.Before(q.Since) && strings.HasPrefix(e.Run, q.Run) &&
		(q.Text == "" || slices.ContainsFunc([]string{e.Call, e.Tool, e.Dir, e.Why, e.By, e.Note, e.Record}, holds)), nil
}

// start reads the log from its end, and only as far as it must, to find where the entries that q picks begin.
func (q Query) start(path string) (int64, error) {
	if q.Last == 0 && q.Since.IsZero() {
		return 0, nil
	}
	log, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer log.Close()
	end, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return 0, err
	}
	window, found := make([]byte, min(end, maxLine)), 0
	for end > 0 {
		from := max(0, end-maxLine)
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
			text = text[:i]
			if !q.Since.IsZero() {
				if t := stamp(line); !t.IsZero() && t.Before(q.Since) {
					return from + int64(i), nil
				}
			}
			if q.Last == 0 || line[len(line)-1] != '\n' {
				continue
			}
			if _, picked, _ := q.pick(line); picked {
				found++
				if found == q.Last {
					return from + int64(i), nil
				}
			}
		}
		end = from + int64(len(text))
	}
	return 0, nil
}
