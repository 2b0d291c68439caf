package claude

import (
	"cmp"
	"errors"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"countersign/internal/boundary"
	"countersign/internal/glob"
	"countersign/internal/policy"
)

// Fate is what became of a past call, as far as its transcript shows.
type Fate string

// The fates of a call.
const (
	Unasked  Fate = "unasked"  // it ran, and nobody was asked
	Approved Fate = "approved" // a person was asked, and said yes
	Ran      Fate = "ran"      // it ran, and the transcript doesn't say whether anyone was asked
	Refused  Fate = "refused"  // a person was asked, and said no
	Denied   Fate = "denied"   // a rule, the mode, a hook or the classifier stopped it
	Invalid  Fate = "invalid"  // the tool refused its input, so no policy was consulted
	NoResult Fate = "unknown"  // the transcript ends, or was interrupted, before an answer
)

// PastCall is one tool call from a transcript. Its input may hold credentials.
type PastCall struct {
	policy.Step
	Dir      string // where it ran
	Session  string // shared with its subagents
	Subagent bool
	Time     time.Time
	Mode     string // the permission mode when the person last spoke; empty if not recorded
	Fate     Fate
}

// History is the transcripts of the sessions that began in one folder, or below it.
type History struct {
	// Progress, if set, is told how many of Size bytes have been read.
	Progress func(read int64)
	Folder   string // where the agent keeps every project's transcripts
	Size     int64
	// Damaged counts the lines that Calls had to skip, such as one that was cut off by a crash.
	Damaged int
	// Errors are the files and folders that couldn't be read.
	Errors []error

	sessions []transcript
	read     int64
	seen     map[uint64]struct{} // a forked session repeats the calls of its parent
}

// transcript is the file of one session, or of one subagent.
type transcript struct {
	file      string
	size      int64
	dir       string
	began     time.Time
	subagents []transcript
}

// Transcripts finds the history of the project in dir. It reads only the start of each file.
func Transcripts(dir string, opt Options) *History {
	h := &History{Folder: under(cmp.Or(fullPath(opt.ConfigDir), under(fullPath(opt.Home), ".claude")), "projects")}
	dir = boundary.RealPath(fullPath(dir))
	// The agent names a folder after a path's first 200 characters, with a dash for all but letters
	// and digits. Several paths can share a name, so it is the transcript that says whose it is.
	prefix := alphanumeric(dir[:min(len(dir), 200)])
	lines := newLineReader()
	for _, folder := range h.list(h.Folder) {
		if !strings.HasPrefix(alphanumeric(folder.Name()), prefix) || folder.Type().IsRegular() {
			continue
		}
		for _, entry := range h.list(under(h.Folder, folder.Name())) {
			t, ok := h.open(lines, under(h.Folder, folder.Name()+"/"+entry.Name()))
			if ok && glob.Under(dir, t.dir) {
				h.addSubagents(lines, &t)
				h.sessions, h.Size = append(h.sessions, t), h.Size+t.size
			}
		}
	}
	slices.SortStableFunc(h.sessions, byBeginning)
	return h
}

func byBeginning(a, b transcript) int { return a.began.Compare(b.began) }

func alphanumeric(text string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return -1
	}, text)
}

func (h *History) addSubagents(lines *lineReader, t *transcript) {
	_ = filepath.WalkDir(strings.TrimSuffix(t.file, ".jsonl")+"/subagents", func(name string, _ fs.DirEntry, err error) error {
		if !h.failed(err) {
			if sub, ok := h.open(lines, name); ok {
				t.subagents, h.Size = append(t.subagents, sub), h.Size+sub.size
			}
		}
		return nil
	})
	slices.SortStableFunc(t.subagents, byBeginning)
}

// failed keeps err, unless it only says that there is nothing to read.
func (h *History) failed(err error) bool {
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		h.Errors = append(h.Errors, err)
	}
	return err != nil
}

func (h *History) list(dir string) []fs.DirEntry {
	entries, err := os.ReadDir(dir)
	h.failed(err)
	return entries
}

// open finds where and when a transcript began. One in which nothing was said has no beginning.
func (h *History) open(lines *lineReader, name string) (transcript, bool) {
	if !strings.HasSuffix(name, ".jsonl") {
		return transcript{}, false
	}
	info, err := os.Stat(name)
	if h.failed(err) || !info.Mode().IsRegular() {
		return transcript{}, false
	}
	for line, err := range lines.each(name, info.Size(), nil) {
		var r row
		if !h.failed(err) && line.has(`cwd"`) && lines.decode(line, &r) && r.Dir != "" {
			return transcript{file: name, size: info.Size(), dir: boundary.RealPath(filepath.ToSlash(r.Dir)), began: r.time()}, true
		}
	}
	return transcript{}, false
}

// Sessions returns how many sessions there are.
func (h *History) Sessions() int { return len(h.sessions) }

// Calls streams every call once, a session at a time and oldest first. A subagent's calls come
// where it began. Memory doesn't grow with the length of a file or of a line, and so a string of
// over maxCallString bytes in a call's input is cut there.
func (h *History) Calls() iter.Seq[PastCall] {
	return func(yield func(PastCall) bool) {
		h.read, h.Damaged, h.seen = 0, 0, map[uint64]struct{}{}
		defer func() { h.seen = nil }()
		lines, subagentLines := newLineReader(), newLineReader()
		for _, t := range h.sessions {
			waiting, mode := t.subagents, ""
			subagentsUntil := func(now time.Time) bool {
				for ; len(waiting) > 0 && (now.IsZero() || !waiting[0].began.After(now)); waiting = waiting[1:] {
					if !h.readCalls(subagentLines, waiting[0], mode, yield) {
						return false
					}
				}
				return true
			}
			more := h.readCalls(lines, t, "", func(c PastCall) bool {
				mode = c.Mode
				return subagentsUntil(c.Time) && yield(c)
			})
			if !more || !subagentsUntil(time.Time{}) {
				return
			}
		}
	}
}

func (h *History) advance(n int) {
	if h.read += int64(n); h.Progress != nil {
		h.Progress(h.read)
	}
}
