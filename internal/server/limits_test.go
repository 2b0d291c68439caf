//go:build unix

package server_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"countersign/internal/approval"
	"countersign/internal/gate"
	"countersign/internal/ledger"
	"countersign/internal/team"
	"countersign/internal/team/teamtest"
)

func testSizes(s *site) {
	long := strings.Repeat("x", 2<<10+1)
	for want, change := range map[string]func(*gate.Case){
		"over 8192 KB":       func(c *gate.Case) { c.Record.Diff = strings.Repeat("x", 8<<20) },
		"lasts too long":     func(c *gate.Case) { c.Expires = time.Now().Add(2*time.Hour + time.Minute) },
		"1 to 10 questions":  func(c *gate.Case) { c.Challenge.Questions = make([]gate.Question, 11) },
		"100 updates":        func(c *gate.Case) { c.Record.Updates = make([]approval.Update, 101) },
		"2 KB of plain text": func(c *gate.Case) { c.Why = long },
	} {
		c := teamtest.Case("make deploy")
		change(&c)
		if _, err := teamtest.Submit(s.Context(), s.laptop, c); team.Status(err)/100 != 4 || !strings.Contains(err.Error(), want) {
			s.Errorf("got %v, want %q", err, want)
		}
	}
	q := s.submit(teamtest.Case("make deploy"))
	_, err := s.reviewer.Decide(s.Context(), q, team.Answer{Verdict: approval.Refuse, Reason: long[:501]})
	s.want(err, http.StatusBadRequest, "500 bytes")
	s.wantWaiting(q)

	body := team.Token{Token: strings.Repeat("x", 64<<10)}
	s.want(s.post(team.Client{Server: s.URL()}, "/auth/invitation", body), http.StatusRequestEntityTooLarge, "64 KB")
	s.want(s.post(s.laptop.Client, "/api/sync", body), http.StatusRequestEntityTooLarge, "64 KB")
	s.want(s.post(s.laptop.Client, "/api/sync", team.Sync{Head: ledger.Anchor{Seq: 1, Hash: long}}), http.StatusBadRequest, "head")
	s.want(s.post(s.Admin.Client, "/api/invitations", approval.Change{Op: approval.AddPerson, Person: long[:65]}), http.StatusForbidden, "up to 64")
	if status, _ := s.fetch(http.MethodGet, "/healthz", "", "X: "+strings.Repeat("x", 80<<10)); status != http.StatusRequestHeaderFieldsTooLarge {
		s.Error("long headers get", status)
	}
}

func testLifetimes(s *site) {
	invitation := must(s.Admin.Invite(s.Context(), approval.Change{Op: approval.AddPerson, Person: "ops"}))
	age := func(by time.Duration) {
		s.tamper("UPDATE tokens SET expires = expires - $1", int64(by.Seconds()))
	}
	age(12*time.Hour - time.Minute)
	must(s.dev.Proposals(s.Context()))
	age(2 * time.Minute)
	s.want(s.post(s.dev.Client, "/api/requests", nil), http.StatusUnauthorized, "expired")
	must(invitation.Invitation(s.Context()))
	age(60 * time.Hour)
	_, err := invitation.Invitation(s.Context())
	s.want(err, http.StatusUnauthorized, "expired")
	must(0, s.laptop.Refresh(s.Context())) // a machine's token lasts until it is revoked
}

// testManyAnchors has more heads than one answer holds.
func testManyAnchors(s *site) {
	l := s.laptop.Ledger
	must(l.Append(ledger.Entry{Outcome: ledger.Passed}))
	s.laptop.Anchor()
	s.tamper(fmt.Sprintf(`WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i <= %d)
		INSERT INTO anchors SELECT 'laptop', i, 'h' FROM n`, team.AnchorPage))
	if page := must(team.Call[[]ledger.Anchor](s.Context(), s.laptop.Client, "/api/anchors", nil)); len(page) != team.AnchorPage {
		s.Fatal("one answer holds", len(page))
	}
	if all := must(s.laptop.Anchors(s.Context())); len(all) != team.AnchorPage+1 || all[team.AnchorPage].Seq != team.AnchorPage+1 {
		s.Fatal("the machine got", len(all))
	}
}

func TestEndlessAnswer(t *testing.T) {
	endless := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for block, err := make([]byte, 1<<20), error(nil); err == nil; {
			_, err = w.Write(block)
		}
	}))
	defer endless.Close()
	if _, err := team.Call[struct{}](t.Context(), team.Client{Server: endless.URL}, "/", nil); !strings.Contains(fmt.Sprint(err), "over 64 MB") {
		t.Error(err)
	}
}

// testFlood has a stranger use up the allowance of the address that the team calls from too.
func testFlood(s *site) {
	for status := 0; status != http.StatusTooManyRequests; {
		status, _ = s.fetch(http.MethodGet, "/static/icon.svg", "")
	}
	for range 200 {
		s.wantPage("/static/icon.svg")
	}
	must(0, s.dev.SignIn(s.Context())) // as a stranger would, so it may have to try again
}

func TestClientWaitsItsTurn(t *testing.T) {
	var calls atomic.Int32
	busy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1) == 1 {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		_, _ = io.Copy(w, r.Body)
	}))
	defer busy.Close()
	if got, err := team.Call[string](t.Context(), team.Client{Server: busy.URL}, "/", "echo"); got != "echo" || calls.Load() != 2 {
		t.Error(got, err, calls.Load())
	}
}
