package team

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"countersign/internal/approval"
)

// Verifier checks updates at a git host. The server only carries the signatures to it.
type Verifier struct {
	Link  Link
	Repos []string      // every name of this repository, as git.RepoName gives it
	Grace time.Duration // how long after an approval's end its push may still arrive
}

// Memory is what a git host keeps between pushes.
type Memory struct {
	Pin approval.Pin `json:"pin"`
	// Spent holds each approval that was used, with its ref, and when it was signed.
	Spent map[string]int64 `json:"spent,omitempty"`
}

// spentLife is longer than any approval can be good for.
const spentLife = 2 * MaxGrace

// MaxGrace bounds a Verifier's Grace.
const MaxGrace = 30 * 24 * time.Hour

// Verify returns the two people who signed for an update, whose Repo it ignores, and spends their approval.
func (v Verifier) Verify(ctx context.Context, u approval.Update, m *Memory) (first, second string, _ error) {
	proof, err := Call[Proof](ctx, v.Link.Client, "/api/proof?"+url.Values{"ref": {u.Ref}, "new": {u.New}}.Encode(), nil)
	if err != nil {
		return "", "", err
	}
	if m.Pin.Team != v.Link.Team {
		m.Pin = approval.Pin{Team: v.Link.Team}
	}
	roster, err := Pinned(approval.Roster{}, proof.Roster, m.Pin)
	if err != nil {
		return "", "", Untrusted{err}
	}
	m.Pin = roster.Pin()

	now, nearest := time.Now(), error(nil)
	for _, a := range proof.Approvals {
		use := a.Request.Machine + " " + a.Request.ID + " " + u.Ref
		first, second, err := roster.Check(a, now, v.Grace)
		if _, spent := m.Spent[use]; err == nil && spent {
			err = errors.New("its approval was used already")
		} else if err == nil {
			err = v.covers(a, u)
		}
		if err == nil {
			maps.DeleteFunc(m.Spent, func(_ string, signed int64) bool { return now.Sub(time.Unix(signed, 0)) > spentLife })
			if m.Spent == nil {
				m.Spent = map[string]int64{}
			}
			m.Spent[use] = a.Second.At
			return first, second, nil
		}
		if nearest == nil { // the newest is the one that the pusher has in mind
			nearest = err
		}
	}
	if nearest == nil {
		nearest = errors.New("two people haven't signed for it. Commit first, then push in a call of its own through the gate, or with `countersign exec -- git push`")
	}
	return "", "", nearest
}

func (v Verifier) covers(a approval.Approval, u approval.Update) error {
	err := errors.New("its approval is for another update")
	for _, signed := range a.Request.Updates {
		switch here := slices.Contains(v.Repos, signed.Repo); {
		case signed.Ref != u.Ref || signed.New != u.New:
		case !here:
			err = fmt.Errorf("it was signed for the repository %s, and this is %s; if they are one, give verify that address with --repo", signed.Repo, strings.Join(v.Repos, " or "))
		case signed.Old != u.Old:
			return errors.New("the branch has moved since it was signed for; fetch, and have the push signed again")
		default:
			return nil
		}
	}
	return err
}
