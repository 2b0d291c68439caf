//go:build unix

package server_test

import (
	"errors"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"countersign/internal/approval"
	"countersign/internal/gate"
	"countersign/internal/ledger"
	"countersign/internal/server"
	"countersign/internal/team"
	"countersign/internal/team/teamtest"
)

const (
	patient = time.Minute
	isJSON  = "Content-Type: application/json"
)

func TestSuite(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, database func() string) {
		for name, test := range map[string]func(*site){
			"approval": testApproval, "refusal": testRefusal, "strangers": testStrangers, "invitations": testInvitations,
			"same person twice": testSamePerson, "machine token": testMachineToken, "replay": testReplay, "expiry": testExpiry,
			"changed record": testChangedRecord, "revoked key": testRevoked, "cross-site": testCrossSite, "guessing": testGuessing,
			"markup": testMarkup, "race": testRace, "limits": testLimits, "stop": testStop, "anchors": testAnchors,
			"sizes": testSizes, "lifetimes": testLifetimes, "many anchors": testManyAnchors, "alias": testAlias, "other port": testOtherPort,
			"restart": testRestart, "lying server": testLyingServer, "verifier": testVerifier, "webhook": testWebhook,
			"flood": testFlood, "secret in a reason": testSecretInReason,
		} {
			t.Run(name, func(t *testing.T) { test(newSite(t, server.Config{Database: database()})) })
		}
	})
}

func testApproval(s *site) {
	c, got := teamtest.Case("make deploy"), make(chan gate.Second)
	_, empty := s.fetch(http.MethodGet, "/", "", cookie(s.reviewer))
	_, tick, _ := strings.Cut(empty, `data-tick="`)
	tick, _, _ = strings.Cut(tick, `"`)
	go func() { got <- must(s.second(c, patient)) }()
	s.wantPage("/?after="+tick, "make deploy", "Can't be taken back") // which waits for it

	d, first, err := s.reviewer.Detail(s.Context(), c.Request)
	if err != nil || first != "dev" {
		s.Fatal(first, err)
	}
	must(s.reviewer.Decide(s.Context(), d.Request, team.Answer{Verdict: approval.Approve, Typed: []string{" Release-Tuesday "}, TookMS: 42_000}))
	if second := <-got; !second.Approved || second.By != "reviewer" {
		s.Fatalf("%+v", second)
	}
	s.wantPage("/", "Nothing is waiting")
	s.wantPage("/history", "Approved by reviewer", "100%", "42s")
	s.wantPage("/requests/"+c.Request, "make deploy", "the record that dev signed and reviewer saw")
	s.wantPage("/metrics", `countersign_decisions_total{outcome="approved"} 1`, "countersign_requests_waiting 0\n")
}

func testRefusal(s *site) {
	c := teamtest.Case("make deploy")
	q := s.submit(c)
	must(s.reviewer.Decide(s.Context(), q, team.Answer{Verdict: approval.Refuse, Reason: "wait for\x1b the freeze"}))
	for _, person := range []*team.Session{s.reviewer, s.Admin} {
		_, err := person.Decide(s.Context(), q, teamtest.Approval())
		s.want(err, http.StatusConflict, "final")
	}
	_, err := teamtest.Submit(s.Context(), s.laptop, c)
	s.want(err, http.StatusConflict, "already")
	if second := must(s.second(c, patient)); second.Approved || second.Note != `reviewer says: wait for\x1b the freeze` {
		s.Fatalf("%+v", second)
	}
	c.Request = "again"
	s.wantPage("/requests/"+s.submit(c).ID, "This was refused earlier: reviewer says")
	s.wantPage("/history", "Refused by reviewer", ">0%")
}

func testStrangers(s *site) {
	q := s.submit(teamtest.Case("make deploy"))
	invitation := must(team.ParseLink(s.Invite(s.Admin, approval.Change{Op: approval.AddPerson, Person: "ops"})))
	for _, token := range []string{"", "guess", invitation.Token} {
		for path := range strings.FieldsSeq("/api /api/ /api/requests /api/requests/ID /api/requests/ID/outcome /api/requests/ID/decision /api/roster " +
			"/api/approvals /api/invitations /api/proposals /api/verifiers /api/stops /api/sync /api/anchors /api/unknown") {
			for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodDelete} {
				if status, _ := s.fetch(method, strings.Replace(path, "ID", q.ID, 1), "{}", isJSON, "Authorization: Bearer "+token); status != http.StatusUnauthorized {
					s.Errorf("%s %s answers %d", method, path, status)
				}
			}
		}
	}
	for _, path := range []string{"/", "/history", "/team", "/requests/" + q.ID} {
		if status, page := s.fetch(http.MethodGet, path, ""); status != http.StatusUnauthorized || !strings.Contains(page, "Sign in") || strings.Contains(page, "deploy") {
			s.Errorf("%s answers %d: %s", path, status, page)
		}
	}
	if status, _ := s.fetch(http.MethodGet, "/healthz", ""); status != http.StatusOK {
		s.Error("/healthz answers", status)
	}
	must(0, s.post(s.dev.Client, "/auth/sign-out", struct{}{}))
	s.want(s.post(s.dev.Client, "/api/requests", nil), http.StatusUnauthorized, "unknown")
}

func testInvitations(s *site) {
	_, err := team.Call[team.Invitation](s.Context(), s.dev.Client, "/auth/invitation", team.Token{Token: must(team.ParseLink(s.link)).Token})
	s.want(err, http.StatusUnauthorized, "used already")
	if link := must(s.FoundingLink(s.Context())); link != "" {
		s.Fatal("a second founder was invited")
	}
	c := approval.Change{Op: approval.AddPerson, Person: "ops"}
	s.want(s.post(s.dev.Client, "/api/invitations", c), http.StatusForbidden, "administrator")
	link := s.Invite(s.Admin, c)
	ops := s.Offer(link, s.TempDir(), must(team.NewKey()))
	_, err = must(team.ParseLink(link)).Join(s.Context(), c, must(team.NewKey()))
	s.want(err, http.StatusUnauthorized, "used already")
	s.want(ops.SignIn(s.Context()), http.StatusUnauthorized, "not confirmed")

	proposals := must(team.Call[[]approval.Change](s.Context(), s.Admin.Client, "/api/proposals", nil))
	s.want(s.dev.Amend(s.Context(), proposals[0]), http.StatusForbidden, "administrator")
	must(0, errors.Join(s.Admin.Amend(s.Context(), proposals[0]), ops.SignIn(s.Context())))

	desk := s.Offer(s.Invite(s.dev, approval.Change{Op: approval.AddMachine, Person: "dev", Machine: "desk"}), s.TempDir(), must(team.NewKey()))
	s.want(desk.Refresh(s.Context()), http.StatusUnauthorized, "yet to confirm")
}

func testRace(s *site) {
	for range 10 {
		q := s.submit(teamtest.Case("make deploy"))
		var taken atomic.Int32
		var all sync.WaitGroup
		for _, person := range []*team.Session{s.Admin, s.reviewer} {
			for _, answer := range []team.Answer{teamtest.Approval(), {Verdict: approval.Refuse}} {
				all.Go(func() {
					if _, err := person.Decide(s.Context(), q, answer); err == nil {
						taken.Add(1)
					} else if team.Status(err) != http.StatusConflict {
						s.Error(err)
					}
				})
			}
		}
		if all.Wait(); taken.Load() != 1 {
			s.Fatal("decisions taken:", taken.Load())
		}
	}
}

func testLimits(s *site) {
	var err error
	for err == nil {
		_, err = teamtest.Submit(s.Context(), s.laptop, teamtest.Case("make deploy"))
	}
	s.want(err, http.StatusTooManyRequests, "too many")
	s.wantPage("/", "And 50 more")
	must(0, s.post(s.reviewer.Client, "/api/stops", team.Stop{Machine: "laptop"}))
	_, older, _ := strings.Cut(s.wantPage("/history", "Stopped by reviewer"), "/history?before=")
	older, _, _ = strings.Cut(older, `"`)
	if n := strings.Count(s.wantPage("/history?before="+older), "Stopped by"); n != 50 {
		s.Fatal("the second page has", n)
	}
}

func testStop(s *site) {
	c, other := teamtest.Case("make deploy"), teamtest.Case("make deploy")
	other.Run = "run-2"
	s.submit(c)
	q := s.submit(other)
	stops := make(chan team.Stop, 10)
	for range 2 {
		go must(team.OpenMachine(s.laptop.Ledger.Dir)).Watch(s.Context(), func(stop team.Stop) { stops <- stop })
	}
	for _, run := range []string{"run-1", "run-3"} { // if either watcher took the first again, it would come second
		must(0, s.post(s.reviewer.Client, "/api/stops", team.Stop{Machine: "laptop", Run: run, By: "admin"}))
		if stop := <-stops; stop.Run != run || stop.By != "reviewer" {
			s.Fatalf("%+v", stop)
		}
	}
	if page := s.wantPage("/team", "Delivered"); strings.Contains(page, "Not delivered") {
		s.Error(page)
	}
	if second := must(s.second(c, patient)); second.Approved || second.Note != "reviewer stopped the run" {
		s.Fatalf("%+v", second)
	}
	s.wantWaiting(q)
}

func testAnchors(s *site) {
	l := s.laptop.Ledger
	rewrite := func(calls ...string) {
		os.Remove(l.Path())
		os.Remove(l.Dir + "/ledger.head")
		for _, call := range calls {
			must(l.Append(ledger.Entry{Outcome: ledger.Passed, Call: call}))
		}
		must(l.Verify()) // which alone can't tell
	}
	rewrite("one", "two", "three")
	must(s.laptop.CheckLedger(s.Context()))
	must(l.Append(ledger.Entry{Outcome: ledger.Passed}))
	if anchored := must(s.laptop.CheckLedger(s.Context())); anchored != 3 {
		s.Fatal("anchored at", anchored)
	}
	for n, want := range map[int]string{0: "cut short", 2: "cut short", 4: "rewritten", 9: "rewritten"} {
		rewrite(strings.Fields(strings.Repeat("innocent ", n))...)
		if n > 2 {
			s.laptop.Anchor() // a new head doesn't replace the old
		}
		_, err := s.laptop.CheckLedger(s.Context())
		s.want(err, 0, want)
	}
}

func testRestart(s *site) {
	c, got := teamtest.Case("make deploy"), make(chan gate.Second)
	q := s.submit(c)
	s.stop()
	if _, err := s.second(c, 50*time.Millisecond); !errors.Is(err, gate.ErrUnreachable) {
		s.Fatal(err)
	}
	go func() { got <- must(s.second(c, patient)) }()
	s.replica = serve(s.TB, server.Config{Database: s.database, Listen: strings.TrimPrefix(s.URL(), "http://")})
	must(s.reviewer.Decide(s.Context(), q, teamtest.Approval()))
	if second := <-got; !second.Approved {
		s.Fatalf("%+v", second)
	}
	s.stop()
	s.tamper("INSERT INTO migrations VALUES (1000)")
	_, err := server.Listen(s.Context(), server.Config{Database: s.database, Listen: "127.0.0.1:0"})
	s.want(err, 0, "upgrade countersign")
}
