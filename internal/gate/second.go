package gate

import (
	"context"
	"errors"
	"strings"
	"time"

	"countersign/internal/ledger"
	"countersign/internal/record"
)

// Team is where a machine that has joined one finds its second person.
type Team interface {
	// Second signs for the person at the keyboard, and returns what a second person said. It
	// returns an approval only if both signatures verify, and ErrNoSecond or ErrUnreachable when ctx ends.
	// It may be called again for the same case, and then asks nobody twice.
	Second(context.Context, Case) (Second, error)
	// Anchor sends the ledger's head, if that can be done at once.
	Anchor()
}

// Case is a call that one person has signed for.
type Case struct {
	ledger.Entry
	Record    *record.Record
	Challenge Challenge
	Expires   time.Time
}

// Second is what a second person said.
type Second struct {
	Approved bool
	By       string
	Note     string // why not
	Proof    string // what was signed and the signatures, as JSON
}

// Why a case has no second person's answer.
var (
	ErrNoSecond    = errors.New("no second person has answered")
	ErrUnreachable = errors.New("the team server can't be reached")
	ErrLapsed      = errors.New("it was used already, or has expired")
	ErrUnsound     = errors.New("its signatures don't hold")
)

// Refusal reports whether typed is "no", and returns the reason that follows.
func Refusal(typed string) (reason string, refuses bool) {
	word, reason, _ := strings.Cut(strings.TrimSpace(typed), " ")
	word = strings.ToLower(strings.TrimRight(word, ":,."))
	return strings.TrimSpace(reason), word == "no" || word == "n"
}

// NewChallenge returns questions in the form that is stored and sent.
func NewChallenge(questions []record.Question) Challenge { return newChallenge(questions) }
