package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"countersign/internal/approval"
	"countersign/internal/config"
	"countersign/internal/gate"
	"countersign/internal/record"
	"countersign/internal/safe"
	"countersign/internal/team"
)

const teamPoll = 2 * time.Second

// teamInbox is the team's requests, for a person who signs with an SSH key.
type teamInbox struct {
	session *team.Session // nil if nobody has joined here with a key
	seen    map[string]bool
	next    time.Time
	failing bool
}

func openTeamInbox() (*teamInbox, error) {
	session, err := team.Open(team.PersonFile(config.StateDir()))
	return &teamInbox{session: session, seen: map[string]bool{}}, err
}

// review shows one request that needs this person, and reports whether there was one. Trouble with
// the server is told once, and doesn't keep them from this machine's own calls. Its only error is io.EOF.
func (t *teamInbox) review(ctx context.Context) (bool, error) {
	if t.session == nil || time.Now().Before(t.next) {
		return false, nil
	}
	id, err := t.waiting(ctx)
	if id != "" {
		t.seen[id] = true
		err = t.reviewOne(ctx, id)
	} else {
		t.next = time.Now().Add(teamPoll)
	}
	switch {
	case errors.Is(err, io.EOF):
		return true, err
	case errors.Is(err, errSkipped):
		fmt.Print("Skipped.\n\n")
	case err != nil && id != "":
		fmt.Printf("Not counted: %s.\n\n", safe.Line(err.Error()))
	case err != nil && !t.failing:
		fmt.Printf("The team's requests can't be shown: %s.\n", safe.Line(err.Error()))
	}
	if t.failing = err != nil && id == ""; t.failing {
		t.next = time.Now().Add(10 * teamPoll) // signing in again may need a touch
	}
	return id != "", nil
}

// waiting returns the ID of a request that hasn't been shown, or "".
func (t *teamInbox) waiting(ctx context.Context) (string, error) {
	ids, err := t.session.Inbox(ctx)
	for _, id := range ids {
		if !t.seen[id] {
			return id, nil
		}
	}
	return "", err
}

func (t *teamInbox) reviewOne(ctx context.Context, id string) error {
	d, first, err := t.session.Detail(ctx, id)
	if err != nil {
		return err
	}
	if err := t.session.Roster.Apart(first, t.session.Person); err != nil {
		return err
	}
	var r record.Record
	if err := json.Unmarshal([]byte(d.Record), &r); err != nil {
		return err
	}
	var page strings.Builder
	fmt.Fprintf(&page, "Signed first by %s on %s. You would be the second person.\n\n", first, d.Request.Machine)
	if err := r.Render(&page); err != nil {
		return err
	}
	for _, u := range d.Request.Updates {
		fmt.Fprintf(&page, "\nThe git host will accept %s of %s\n  from %s\n  to   %s\n",
			safe.Line(u.Ref), safe.Line(u.Repo), safe.Line(cmp.Or(u.Old, "nothing")), safe.Line(cmp.Or(u.New, "nothing")))
	}
	if d.Earlier != nil {
		fmt.Fprintf(&page, "\nThis was refused earlier: %s\n", safe.Line(d.Earlier.Note()))
	}
	answer, err := askSecond(ctx, page.String(), safe.Text(r.Diff), d.Prompts)
	if err != nil {
		return err
	}
	decision, err := t.session.Decide(ctx, d.Request, answer)
	switch {
	case err != nil:
		return err
	case decision.Outcome == team.Approved:
		fmt.Print("Approved.\n\n")
	case decision.Outcome == team.Wrong:
		fmt.Print("Refused, because the answer was wrong.\n\n")
	default:
		fmt.Print("Refused.\n\n")
	}
	return nil
}

// askSecond takes the answers without knowing them: only the server can tell whether they are right.
func askSecond(ctx context.Context, page, diff string, prompts []string) (team.Answer, error) {
	t, shown := terminal{in: os.Stdin, out: os.Stdout}, time.Now()
	page += "\nOr type d for the full diff, or no and a reason to refuse. Enter skips.\n"
	fmt.Print(page)
	a := team.Answer{Verdict: approval.Approve}
	if err := discardInput(int(t.in.Fd())); err != nil {
		return a, fmt.Errorf("can't discard what was typed ahead: %w", err)
	}
	for len(a.Typed) < len(prompts) {
		fmt.Printf("%s: ", safe.Line(prompts[len(a.Typed)]))
		typed, err := t.readLine(ctx)
		a.TookMS = time.Since(shown).Milliseconds()
		switch reason, refuses := record.Refusal(typed); {
		case err != nil:
			fmt.Println()
			return a, err
		case typed == "":
			return a, errSkipped
		case refuses:
			return team.Answer{Verdict: approval.Refuse, Reason: reason, TookMS: a.TookMS}, nil
		case strings.EqualFold(typed, "d"):
			fmt.Print(diffText(gate.Prompt{Diff: func() (string, error) { return diff, nil }}), "\n\n", page)
		default:
			a.Typed = append(a.Typed, typed)
		}
	}
	return a, nil
}
