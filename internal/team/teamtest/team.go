// Package teamtest makes teams and databases for tests.
package teamtest

import (
	"context"
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"countersign/internal/approval"
	"countersign/internal/gate"
	"countersign/internal/ledger"
	"countersign/internal/record"
	"countersign/internal/team"
)

// Answer is the right answer to the challenge of every Case.
const Answer = "release-tuesday"

// Must returns value, and panics if there is an error.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Team is a team on a running server. Its members have SSH keys.
type Team struct {
	testing.TB
	Admin *team.Session
}

// Found makes "admin" the first administrator.
func Found(t testing.TB, link string) *Team {
	t.Helper()
	tm := &Team{TB: t}
	tm.Admin = tm.Offer(link, t.TempDir(), Must(team.NewKey()))
	tm.must(tm.Admin.SignIn(t.Context()))
	return tm
}

func (t *Team) must(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Invite returns a link for a change.
func (t *Team) Invite(by *team.Session, c approval.Change) string {
	t.Helper()
	link, err := by.Invite(t.Context(), c)
	t.must(err)
	return link.String()
}

// Offer takes up a link with a key, and keeps the seat in the state folder dir.
func (t *Team) Offer(text, dir string, key team.KeyFile) *team.Session {
	t.Helper()
	c, err := Must(team.ParseLink(text)).Enrol(t.Context(), dir, "admin", &key)
	t.must(err)
	if c.Machine != "" {
		return Must(team.Open(team.MachineFile(dir)))
	}
	return Must(team.Open(team.PersonFile(dir)))
}

// Add invites, offers and confirms a new key. A person's session is signed in.
func (t *Team) Add(by *team.Session, c approval.Change, dir string) *team.Session {
	t.Helper()
	s := t.Offer(t.Invite(by, c), dir, Must(team.NewKey()))
	c.Key = s.Key.Key
	t.must(by.Amend(t.Context(), c))
	if c.Machine == "" {
		t.must(s.SignIn(t.Context()))
	}
	return s
}

// Person adds a person.
func (t *Team) Person(name string) *team.Session {
	t.Helper()
	return t.Add(t.Admin, approval.Change{Op: approval.AddPerson, Person: name}, t.TempDir())
}

// Machine adds a machine whose state folder is dir.
func (t *Team) Machine(owner *team.Session, name, dir string) *team.Machine {
	t.Helper()
	t.Add(owner, approval.Change{Op: approval.AddMachine, Person: owner.Person, Machine: name}, dir)
	return Must(team.OpenMachine(dir))
}

// Case returns a call that its first person has signed for. Its record doesn't hold the Answer,
// so that a test can tell whether the server gives that away.
func Case(command string, updates ...approval.Update) gate.Case {
	id := strings.ToLower(rand.Text())
	r := &record.Record{Schema: record.Schema, Command: command, Dir: "/shop", Sum: approval.Hash(id), Sections: []record.Section{{Title: "Deploy"}}, Updates: updates}
	return gate.Case{
		Entry: ledger.Entry{Request: id, Run: "run-1", Why: "irreversible", Digest: r.Sum}, Record: r, Expires: time.Now().Add(time.Hour),
		Challenge: gate.NewChallenge([]record.Question{{Prompt: "Type the target", Answers: []string{Answer}}}),
	}
}

// Submit has a machine submit a case, and returns its request.
func Submit(ctx context.Context, m *team.Machine, c gate.Case) (approval.Request, error) {
	submission := Must(m.Sign(c))
	_, err := team.Call[struct{}](ctx, m.Client, "/api/requests", submission)
	return submission.Request, err
}

// Approval is the answer that approves a Case.
func Approval() team.Answer { return team.Answer{Verdict: approval.Approve, Typed: []string{Answer}} }
