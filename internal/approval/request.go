package approval

import (
	"errors"
	"fmt"
	"time"
)

const (
	// Life is how long an approval is good for, from the second signature.
	Life = 5 * time.Minute
	// Skew is how far a signer's clock may be from that of whoever checks.
	Skew = 2 * time.Minute
)

// Request is a held call, as both people sign it.
type Request struct {
	ID      string `json:"id"` // random, and chosen by the gate, which accepts it once
	Machine string `json:"machine"`
	Run     string `json:"run,omitempty"`
	Why     string `json:"why"`    // the reasons for its tier
	Digest  string `json:"digest"` // of the call, its folder, its scripts and the evidence
	Shown   string `json:"shown"`  // the Hash of the record's JSON
	// Updates are what the call pushes, where that is known exactly.
	Updates []Update `json:"updates,omitempty"`
	Expires int64    `json:"expires"` // Unix seconds
}

// Update moves one ref of one repository. Old is empty for a new ref, and New for a deletion.
type Update struct {
	Repo string `json:"repo"` // as git.RepoName gives it
	Ref  string `json:"ref"`
	Old  string `json:"old"`
	New  string `json:"new"`
}

// Verdict is what a signer says of a request.
type Verdict string

// The verdicts.
const (
	Approve Verdict = "approve"
	Refuse  Verdict = "refuse"
)

// Statement returns what is signed to give a verdict. Only a refusal has a reason.
func (q Request) Statement(team string, verdict Verdict, reason string) Statement {
	s := statement("verdict", team).with("request", q.ID).with("machine", q.Machine).with("run", q.Run).with("why", q.Why).
		with("digest", q.Digest).with("shown", q.Shown)
	for _, u := range q.Updates {
		s = s.with("update", u.Repo, u.Ref, u.Old, u.New)
	}
	return s.with("expires", stamp(q.Expires)).with("verdict", string(verdict)).with("reason", reason)
}

// Approval is a request with both of its signatures.
type Approval struct {
	Request Request   `json:"request"`
	First   Signature `json:"first"`
	Second  Signature `json:"second"`
}

// ErrExpired is the error of an approval that is sound, but too old.
var ErrExpired = errors.New("the approval has expired")

// First checks the signature of the person at the keyboard, and returns their name.
func (r Roster) First(q Request, sig Signature) (string, error) {
	machine, ok := r.Machine(q.Machine)
	if !ok {
		return "", fmt.Errorf("the machine %.64q is revoked, or is not on the roster", q.Machine)
	}
	return machine.Person, machine.Key.Verify(q.Statement(r.Team(), Approve, ""), sig)
}

// Check returns the two different people who signed a. It holds at now, give or take grace, under
// the roster as it is: revoking a key voids what it signed.
func (r Roster) Check(a Approval, now time.Time, grace time.Duration) (first, second string, err error) {
	if first, err = r.First(a.Request, a.First); err != nil {
		return "", "", fmt.Errorf("the first signature: %w", err)
	}
	by, err := r.Signer(a.Request.Statement(r.Team(), Approve, ""), a.Second)
	if err != nil {
		return "", "", fmt.Errorf("the second signature: %w", err)
	}
	if err := r.Apart(first, by.Person); err != nil {
		return "", "", err
	}
	switch signed := time.Unix(a.Second.At, 0); {
	case signed.After(now.Add(Skew)):
		return "", "", errors.New("the second signature is dated in the future; set the clocks right")
	case a.Second.At > a.Request.Expires || now.Add(-grace).After(signed.Add(Life)):
		return "", "", ErrExpired
	}
	return first, by.Person, nil
}
