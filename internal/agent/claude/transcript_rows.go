package claude

import (
	"bytes"
	"cmp"
	"encoding/json"
	"hash/fnv"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"countersign/internal/policy"
	"countersign/internal/wordlist"
)

const (
	maxPending     = 256     // calls that await their results
	maxPendingSize = 8 << 20 // and their input
	maxSeen        = 800_000 // calls remembered so that they count once, at about 20 bytes each
)

// row is what matters of a line of a transcript.
type row struct {
	Type      string `json:"type"`
	Dir       string `json:"cwd"`
	Session   string `json:"sessionId"`
	Timestamp string `json:"timestamp"`
	Subagent  bool   `json:"isSidechain"`
	Mode      string `json:"permissionMode"`
	Message   struct {
		Content []rowBlock `json:"content"`
	} `json:"message"`
	// Older versions of the agent write none of these.
	Permission struct {
		Decision string `json:"decision"`
		Source   string `json:"source"`
		Reason   string `json:"reasonType"`
	} `json:"permissionDecision"`
	Denial       string `json:"toolDenialKind"`
	InputInvalid bool   `json:"toolInputInvalid"`
}

// rowBlock is a call, a result, or some other part of a message.
type rowBlock struct {
	Type    string          `json:"type"`
	ID      string          `json:"id"`
	Name    string          `json:"name"`
	Input   json.RawMessage `json:"input"`
	Answers string          `json:"tool_use_id"`
	Failed  bool            `json:"is_error"`
	Text    json.RawMessage `json:"content"`
}

func (r *row) time() time.Time {
	at, _ := time.Parse(time.RFC3339, r.Timestamp) // without one, the zero time
	return at
}

func (r *row) fate(result rowBlock) Fate {
	// A rule in the user's own settings is put down to the user too, though nobody was asked.
	byPerson := strings.HasPrefix(r.Permission.Source, "user_") && !wordlist.Has("rule subcommandResults", r.Permission.Reason)
	starts := func(text string) bool { return result.Failed && bytes.HasPrefix(result.Text, []byte(`"`+text)) }
	switch {
	case r.Permission.Decision == "accept" && byPerson:
		return Approved
	case r.Permission.Decision == "accept":
		return Unasked
	case r.Permission.Source == "user_abort":
		return NoResult
	case byPerson, r.Denial == "user-rejected", starts("The user doesn't want to proceed with this tool use"):
		return Refused
	case starts("[Request interrupted"), starts("The user doesn't want to take this action"):
		return NoResult
	case r.Permission.Decision == "reject", r.Denial != "", starts("Permission to use "), starts("PreToolUse:"),
		starts("Claude requested permissions"), starts("<tool_use_error>File is in a directory that is denied"):
		return Denied
	case r.InputInvalid, starts("<tool_use_error>"):
		return Invalid
	}
	return Ran
}

// pendingCall is a call whose result is still to come.
type pendingCall struct {
	id string
	PastCall
}

// readCalls yields each call of one file when its result is read, and reports whether to go on.
func (h *History) readCalls(lines *lineReader, t transcript, mode string, yield func(PastCall) bool) bool {
	var pending []pendingCall
	size := 0
	settle := func(i int, fate Fate) bool {
		c := pending[i].PastCall
		c.Fate, size, pending = fate, size-len(c.Input), slices.Delete(pending, i, i+1)
		return yield(c)
	}
	for line, err := range lines.each(t.file, t.size, h.advance) {
		// The log of requests repeats what the messages say.
		if h.failed(err) || bytes.HasPrefix(line, []byte(`{"type":"api-request`)) && whole(line) {
			continue
		}
		if whole(line) && !line.has(`tool_result"`) && !line.hasCall() && !line.has(`permissionMode"`) {
			continue
		}
		var r row
		if !lines.decode(line, &r) {
			h.Damaged++
			continue
		}
		mode = cmp.Or(r.Mode, mode)
		for _, b := range r.Message.Content {
			switch {
			case r.Type == "assistant" && b.Type == "tool_use" && b.Name != "" && h.first(b.ID+r.Timestamp):
				size += len(b.Input)
				pending = append(pending, pendingCall{b.ID, PastCall{
					Step: policy.Step{Tool: b.Name, Input: b.Input}, Dir: cmp.Or(filepath.ToSlash(r.Dir), t.dir),
					Session: cmp.Or(r.Session, t.file), Subagent: r.Subagent, Time: r.time(), Mode: mode,
				}})
			case r.Type == "user" && b.Type == "tool_result":
				i := slices.IndexFunc(pending, func(c pendingCall) bool { return c.id == b.Answers })
				if i >= 0 && !settle(i, r.fate(b)) {
					return false
				}
			}
		}
		for len(pending) > maxPending || size > maxPendingSize {
			if !settle(0, NoResult) {
				return false
			}
		}
	}
	for len(pending) > 0 {
		if !settle(0, NoResult) {
			return false
		}
	}
	return true
}

// whole reports, without parsing it, whether a line is blank or was written to its end.
func whole(line jsonLine) bool {
	text := bytes.TrimSpace(line)
	return len(text) == 0 || text[0] == '{' && text[len(text)-1] == '}'
}

// first reports whether this is the first call with that key.
func (h *History) first(key string) bool {
	hash := fnv.New64a()
	hash.Write([]byte(key))
	_, seen := h.seen[hash.Sum64()]
	if len(h.seen) < maxSeen {
		h.seen[hash.Sum64()] = struct{}{}
	}
	return !seen
}
