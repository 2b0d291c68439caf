package team

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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
	// Branches are patterns of those to protect, beyond the usual ones.
	Branches []string

	head string // the repository's default branch, if that is known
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

// Signed is an update, and the two people who signed for it.
type Signed struct {
	Ref    string `json:"ref"`
	First  string `json:"first"`
	Second string `json:"second"`
}

// Rejection is why a push is rejected.
type Rejection struct {
	Ref string
	Err error
}

func (r Rejection) Error() string {
	return fmt.Sprintf("the update to %s is rejected: %v", r.Ref, r.Err)
}
func (r Rejection) Unwrap() error { return r.Err }

// Verify accepts all of one or more updates, whose Repo it ignores, and spends their approvals. Or it
// returns a Rejection, and spends none. Either way, the roster that it saw stays pinned.
func (v Verifier) Verify(ctx context.Context, m *Memory, updates ...approval.Update) ([]Signed, error) {
	if m.Pin.Team != v.Link.Team {
		m.Pin = approval.Pin{Team: v.Link.Team}
	}
	roster, err := v.Link.Roster(ctx, approval.Roster{}, m.Pin)
	if err != nil {
		return nil, Rejection{updates[0].Ref, err}
	}
	m.Pin = roster.Pin()
	spent := map[string]int64{}
	for use, signed := range m.Spent {
		if time.Since(time.Unix(signed, 0)) < spentLife {
			spent[use] = signed
		}
	}
	all := make([]Signed, len(updates))
	for i, u := range updates {
		if all[i], err = v.spend(ctx, roster, u, spent); err != nil {
			return nil, Rejection{u.Ref, err}
		}
	}
	m.Spent = spent
	return all, nil
}

func (v Verifier) spend(ctx context.Context, roster approval.Roster, u approval.Update, spent map[string]int64) (Signed, error) {
	approvals, nearest := Call[[]approval.Approval](ctx, v.Link.Client, "/api/approvals?"+url.Values{"ref": {u.Ref}, "new": {u.New}}.Encode(), nil)
	if nearest != nil {
		return Signed{}, nearest
	}
	for _, a := range approvals {
		use := a.Request.Machine + " " + a.Request.ID + " " + u.Ref
		first, second, err := roster.Check(a, time.Now(), v.Grace)
		if _, used := spent[use]; err == nil && used {
			err = errors.New("its approval was used already")
		}
		if err = cmp.Or(err, v.covers(a, u)); err == nil {
			spent[use] = a.Second.At
			return Signed{u.Ref, first, second}, nil
		}
		nearest = cmp.Or(nearest, err) // the newest is the one that the pusher has in mind
	}
	return Signed{}, cmp.Or(nearest, errors.New("two people haven't signed for it. Push it through the gate, or with `countersign exec -- git push`, on a machine of the team's"))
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
