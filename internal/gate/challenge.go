package gate

import (
	"crypto/rand"
	"slices"
	"time"

	"countersign/internal/ledger"
	"countersign/internal/record"
	"countersign/internal/safe"
)

// Challenge is a record's questions, in a form that can be stored: it doesn't hold their answers.
type Challenge struct {
	Salt      string     `json:"salt"`
	Questions []Question `json:"questions"`
}

// Question asks for one fact.
type Question struct {
	Prompt string   `json:"prompt"`
	Hashes []string `json:"hashes"` // of each answer that will do
}

// Prompt is all that a terminal shows of a held call.
type Prompt struct {
	Record    string
	Challenge Challenge
	Diff      func() (string, error)
}

// Reply is what a person did about a challenge.
type Reply struct {
	Typed []string // for each question in turn; "no" and a reason refuses, and so does none
	By    string
	Via   string
	Took  time.Duration
	Saw   string // what they were shown, if that wasn't the whole record
}

// NewChallenge returns questions in the form that is stored and sent.
func NewChallenge(questions []record.Question) Challenge {
	c := Challenge{Salt: rand.Text()}
	for _, q := range questions {
		stored := Question{Prompt: q.Prompt}
		for _, answer := range q.Answers {
			if q.Accepts(answer) {
				stored.Hashes = append(stored.Hashes, c.hash(answer))
			}
		}
		c.Questions = append(c.Questions, stored)
	}
	return c
}

func (c Challenge) hash(typed string) string {
	return fingerprint(c.Salt, record.Normal(typed))
}

// Accepts reports whether typed answers a question. Case and surrounding space don't matter.
func (c Challenge) Accepts(question int, typed string) bool {
	return slices.Contains(c.Questions[question].Hashes, c.hash(typed))
}

const wrongAnswer = "the answer was wrong"

// grade returns e as approved or refused. A wrong answer isn't kept: it may be nearly right, or a
// password that was meant for another window.
func (c Challenge) grade(e ledger.Entry, r Reply) ledger.Entry {
	e.By, e.Via, e.TookMS, e.Summary = safe.Line(r.By), r.Via, r.Took.Milliseconds(), r.Saw
	right := 0
	for right < min(len(r.Typed), len(c.Questions)) && c.Accepts(right, r.Typed[right]) {
		right++
	}
	e.Outcome, e.Note = ledger.Refused, "the signer declined"
	switch {
	case right > 0 && right == len(c.Questions):
		e.Outcome, e.Note = ledger.Approved, ""
	case right < len(r.Typed):
		if reason, refuses := record.Refusal(r.Typed[right]); !refuses {
			e.Note = wrongAnswer
		} else if reason != "" {
			e.Note = "the signer says: " + safe.Clean(reason)
		}
	}
	return e
}
