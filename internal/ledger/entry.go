package ledger

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// version is that of every format that this package stores.
const version = 1

// Bounds on an entry's text. Longer text is cut, and says so.
const (
	maxRecord = 64 << 10
	maxCall   = 4 << 10
	maxField  = 1 << 10
	maxLine   = 1 << 20 // holds all of the above, even if JSON escapes every byte
)

// Outcome is what was decided about a call.
type Outcome string

// The outcomes. A call goes ahead after the first four.
const (
	Passed     Outcome = "passed"     // it needed no signature
	Watched    Outcome = "watched"    // it would have been stopped, but the gate is watch-only
	Approved   Outcome = "approved"   // a person typed the fact
	Cleared    Outcome = "cleared"    // exec ran what a person had just approved at the hook
	Refused    Outcome = "refused"    // a person said no, or typed something else
	Repeated   Outcome = "repeated"   // it was refused a moment ago, so nobody was asked
	Flooded    Outcome = "flooded"    // its run has asked too much, so nobody was asked
	Forbidden  Outcome = "forbidden"  // nobody may approve it
	Unanswered Outcome = "unanswered" // nobody answered in time
	Voided     Outcome = "voided"     // it was approved, but what it would do has changed since
	Failed     Outcome = "failed"     // the gate couldn't decide
	Deferred   Outcome = "deferred"   // it was approved after it stopped waiting; a retry is logged as Approved
	Stopped    Outcome = "stopped"    // the kill switch is on
)

// The outcomes of entries that aren't about a call.
const (
	Started Outcome = "started" // a run began
	Ended   Outcome = "ended"   // and ended
	Halted  Outcome = "halted"  // someone used the kill switch
	Resumed Outcome = "resumed" // and lifted it
)

// The outcomes of a drill. Nothing runs after either.
const (
	Caught Outcome = "caught" // the person refused it
	Missed Outcome = "missed" // they approved it, or tried to
)

// Outcomes lists them all.
var Outcomes = []Outcome{
	Passed, Watched, Approved, Cleared, Refused, Repeated, Flooded, Forbidden, Unanswered, Voided, Failed, Deferred, Stopped,
	Started, Ended, Halted, Resumed, Caught, Missed,
}

// Event reports whether an entry with this outcome is about a run, and not about a call.
func (o Outcome) Event() bool { return o == Started || o == Ended || o == Halted || o == Resumed }

// Ran reports whether a call goes ahead after this outcome.
func (o Outcome) Ran() bool { return o == Passed || o == Watched || o == Approved || o == Cleared }

// Entry is one decision. Its text must be redacted already. Append sets Version, Seq, Time, Torn,
// Headless, Prev and Hash.
type Entry struct {
	Version int       `json:"v"`
	Seq     int64     `json:"seq"` // counts from 1
	Time    time.Time `json:"time"`
	Outcome Outcome   `json:"outcome"`
	Tier    string    `json:"tier,omitempty"`
	Source  string    `json:"source,omitempty"` // what asked: an agent's name, or "exec"
	Run     string    `json:"run,omitempty"`
	Dir     string    `json:"dir,omitempty"`
	Tool    string    `json:"tool,omitempty"`
	Call    string    `json:"call,omitempty"`
	Why     string    `json:"why,omitempty"`     // the reasons for the tier
	By      string    `json:"by,omitempty"`      // the person who answered; empty if the gate decided
	Via     string    `json:"via,omitempty"`     // where they answered: terminal, review or dialog
	Alone   bool      `json:"alone,omitempty"`   // a cosign that one person cleared
	TookMS  int64     `json:"took_ms,omitempty"` // from when the record was shown until the answer
	Note    string    `json:"note,omitempty"`    // the signer's reason, or what went wrong
	Request string    `json:"request,omitempty"` // shared by the entries about one held call
	Digest  string    `json:"digest,omitempty"`
	Record  string    `json:"record,omitempty"`  // as the signer saw it
	Summary string    `json:"summary,omitempty"` // what they saw instead, where the record didn't fit

	Second string `json:"second,omitempty"` // the second person, who decided after By had approved
	Proof  string `json:"proof,omitempty"`  // the request and its signatures, as JSON

	Torn     int64  `json:"torn,omitempty"`     // bytes of an unfinished line that this entry replaced
	Headless bool   `json:"headless,omitempty"` // the head was lost, so earlier entries may be too
	Prev     string `json:"prev"`
	Hash     string `json:"hash,omitempty"` // of the line's bytes before this field, which is the last
}

const hashField = `,"hash":"`

// Bound cuts the middle out of text that is too long to store.
func (e *Entry) Bound() {
	for _, s := range []*string{&e.Source, &e.Run, &e.Dir, &e.Tool, &e.Why, &e.By, &e.Second, &e.Note} {
		*s = clip(*s, maxField)
	}
	e.Call, e.Summary, e.Record = clip(e.Call, maxCall), clip(e.Summary, maxCall), clip(e.Record, maxRecord)
	e.Proof = clip(e.Proof, maxRecord)
}

// seal sets the entry's hash and returns its line.
func (e *Entry) seal() ([]byte, error) {
	e.Bound()
	e.Hash = ""
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false) // so that grep finds a command as it was typed
	if err := encoder.Encode(e); err != nil {
		return nil, err
	}
	line.Truncate(line.Len() - len("}\n"))
	e.Hash = hash(line.Bytes())
	line.WriteString(hashField + e.Hash + "\"}\n")
	return line.Bytes(), nil
}

var errNoEntry = errors.New("it is not an entry")

// link is an entry's place in the chain. Its hashes are part of the line that it was read from.
type link struct {
	seq            int64
	prev, hash     []byte
	torn, headless bool
}

// readLink checks a line, with its newline, against its own hash. A line that passes is as seal wrote
// it, so the fields at its two ends can be read without decoding it, which takes ten times as long.
func readLink(line []byte) (l link, _ error) {
	const prevField, end, digits = `,"prev":"`, "\"}\n", 2 * sha256.Size
	hashAt := len(line) - len(end) - digits
	body := hashAt - len(hashField)
	prevAt := body - 1 - digits
	if prevAt < len(prevField) || !bytes.HasPrefix(line, []byte(`{"v":`)) {
		return l, errNoEntry
	}
	l.prev, l.hash = line[prevAt:][:digits], line[hashAt:][:digits]
	if string(line[body:]) != hashField+hash(line[:body])+end {
		return l, errors.New("it was changed")
	}
	if !bytes.HasPrefix(line, []byte(`{"v":1,`)) {
		return l, errors.New("it has a format that needs a newer countersign")
	}
	number, _, _ := bytes.Cut(field(line, `"seq":`), []byte(","))
	l.seq, _ = strconv.ParseInt(string(number), 10, 64) // 0 is no entry's number
	last := line[max(0, prevAt-digits):prevAt]
	l.torn, l.headless = bytes.Contains(last, []byte(`,"torn":`)), bytes.Contains(last, []byte(`,"headless":`))
	return l, nil
}

// parse reads a line, with its newline, and checks it against its own hash.
func parse(line []byte) (e Entry, err error) {
	if _, err = readLink(line); err == nil && json.Unmarshal(line, &e) != nil {
		err = errNoEntry
	}
	return e, err
}

func hash(b []byte) string {
	sum := sha256.Sum256(b)
	return hex.EncodeToString(sum[:])
}

func clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	keep := limit/2 - 32
	return strings.ToValidUTF8(fmt.Sprintf("%s [%d bytes left out] %s", s[:keep], len(s)-2*keep, s[len(s)-keep:]), "")
}
