//go:build unix

package server_test

import (
	"encoding/json"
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
	"countersign/internal/meter"
	"countersign/internal/record"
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
			"restart": testRestart, "lying server": testLyingServer, "verifier": testVerifier, "webhook": testWebhook,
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
	s.wantPage("/requests/"+s.submit(c).ID, "An identical call was refused earlier: reviewer says")
	s.wantPage("/history", "Refused by reviewer", ">0%")
}

func testStrangers(s *site) {
	q := s.submit(teamtest.Case("make deploy"))
	invitation := must(team.ParseLink(s.Invite(s.Admin, approval.Change{Op: approval.AddPerson, Person: "ops"})))
	for _, token := range []string{"", "guess", invitation.Token} {
		for path := range strings.FieldsSeq("/api /api/ /api/requests /api/requests/ID /api/requests/ID/outcome /api/requests/ID/decision /api/roster " +
			"/api/proof /api/invitations /api/proposals /api/verifiers /api/stops /api/sync /api/anchors /api/unknown") {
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

func testSamePerson(s *site) {
	q := s.submit(teamtest.Case("make deploy"))
	spare := s.Add(s.dev, approval.Change{Op: approval.AddKey, Person: "dev"}, s.TempDir())
	for _, key := range []*team.Session{s.dev, spare} {
		_, err := key.Decide(s.Context(), q, teamtest.Approval())
		s.want(err, http.StatusForbidden, "own second person")
	}
	spare.Token = s.reviewer.Token // a colleague's open session
	_, err := spare.Decide(s.Context(), q, teamtest.Approval())
	s.want(err, http.StatusForbidden, "not reviewer's")

	alias := approval.Change{Op: approval.AddPerson, Person: "dev2"}
	_, err = must(team.ParseLink(s.Invite(s.Admin, alias))).Join(s.Context(), alias, s.dev.Key)
	s.want(err, http.StatusForbidden, "one person")
	s.want(s.post(s.Admin.Client, "/api/invitations", approval.Change{Op: approval.AddPerson, Person: " DEV"}), http.StatusForbidden, "member already")
	s.want(s.post(s.Admin.Client, "/api/invitations", approval.Change{Op: approval.AddKey, Person: "reviewer"}), http.StatusForbidden, "only by the person")
	s.wantWaiting(q)
}

func testMachineToken(s *site) {
	other := s.Machine(s.reviewer, "desk", s.TempDir())
	q := s.submit(teamtest.Case("make deploy"))
	for _, m := range []*team.Machine{s.laptop, other} {
		_, err := m.Decide(s.Context(), q, teamtest.Approval())
		s.want(err, http.StatusForbidden, "machine's token")
		s.want(m.SignIn(s.Context()), http.StatusUnauthorized, "revoked")
		for _, path := range []string{"/api/invitations", "/api/roster", "/api/verifiers", "/api/stops"} {
			s.want(s.post(m.Client, path, struct{}{}), http.StatusForbidden, "machine's token")
		}
	}
	s.want(s.post(other.Client, "/api/requests/"+q.ID+"/outcome", nil), http.StatusNotFound, "")
	s.want(s.post(other.Client, "/api/requests", must(s.laptop.Sign(teamtest.Case("x")))), http.StatusForbidden, "only its own")
	other.Token = s.reviewer.Token // its person's session, and its own key
	_, err := other.Decide(s.Context(), q, teamtest.Approval())
	s.want(err, http.StatusForbidden, "not a member's own")
	s.wantWaiting(q)
}

func testReplay(s *site) {
	c := teamtest.Case("make deploy")
	q := s.submit(c)
	answer, d := teamtest.Approval(), must(s.reviewer.Decide(s.Context(), q, teamtest.Approval()))
	answer.Signature = &d.Signature
	s.want(s.post(s.reviewer.Client, "/api/requests/"+q.ID+"/decision", answer), http.StatusConflict, "final")
	c.Request = "identical"
	q = s.submit(c)
	s.want(s.post(s.reviewer.Client, "/api/requests/"+q.ID+"/decision", answer), http.StatusForbidden, "doesn't verify")
	s.wantWaiting(q)

	sig := must(s.dev.Key.Sign(approval.SignIn(s.dev.Pin.Team, s.URL(), "n")))
	must(0, s.post(s.dev.Client, "/auth/sign-in", team.SignIn{Nonce: "n", Signature: &sig}))
	s.want(s.post(s.dev.Client, "/auth/sign-in", team.SignIn{Nonce: "n", Signature: &sig}), http.StatusUnauthorized, "used already")
}

func testExpiry(s *site) {
	c := teamtest.Case("make deploy")
	c.Expires = time.Now().Add(-time.Second)
	_, err := teamtest.Submit(s.Context(), s.laptop, c)
	s.want(err, http.StatusBadRequest, "expired")

	c.Expires = time.Now().Add(time.Hour)
	q := s.submit(c)
	answer := teamtest.Approval()
	answer.Signature = new(s.signedAgo(q, approval.Life+time.Minute))
	s.want(s.post(s.reviewer.Client, "/api/requests/"+q.ID+"/decision", answer), http.StatusForbidden, "stale")

	q.Expires = time.Now().Unix() - 1
	s.tamper("UPDATE requests SET request = $1, expires = $2", string(must(json.Marshal(q))), q.Expires)
	_, err = s.reviewer.Decide(s.Context(), q, teamtest.Approval())
	s.want(err, http.StatusConflict, "expired")
	s.wantPage("/", "Nothing is waiting")
	s.wantPage("/history", "Expired")
}

func testChangedRecord(s *site) {
	c := teamtest.Case("make deploy")
	submission := must(s.laptop.Sign(c))
	submission.Record = strings.Replace(submission.Record, "deploy", "test", 1)
	s.want(s.post(s.laptop.Client, "/api/requests", submission), http.StatusBadRequest, "not the one that was signed")
	submission.Request.Shown = approval.Hash(submission.Record)
	s.want(s.post(s.laptop.Client, "/api/requests", submission), http.StatusForbidden, "doesn't verify")

	q := s.submit(c)
	_, err := s.reviewer.Decide(s.Context(), submission.Request, teamtest.Approval())
	s.want(err, http.StatusForbidden, "doesn't verify")
	s.tamper("UPDATE records SET record = $1", submission.Record)
	_, _, err = s.reviewer.Detail(s.Context(), q.ID)
	s.want(err, 0, "not the one that was signed")
	if status, page := s.fetch(http.MethodGet, "/requests/"+q.ID, "", cookie(s.reviewer)); status != http.StatusConflict || strings.Contains(page, "<form") {
		s.Fatal(status, page)
	}
	s.wantWaiting(q)
}

func testRevoked(s *site) {
	before, after := teamtest.Case("one"), s.submit(teamtest.Case("two"))
	must(s.reviewer.Decide(s.Context(), s.submit(before), teamtest.Approval()))
	spare := s.Add(s.reviewer, approval.Change{Op: approval.AddKey, Person: "reviewer"}, s.TempDir())
	must(0, s.laptop.Refresh(s.Context()))
	must(0, spare.Amend(s.Context(), approval.Change{Op: approval.RevokeKey, Person: "reviewer", Key: s.reviewer.Key.Key}))

	_, err := s.reviewer.Decide(s.Context(), after, teamtest.Approval())
	s.want(err, http.StatusUnauthorized, "revoked")
	s.want(s.reviewer.SignIn(s.Context()), http.StatusUnauthorized, "revoked")
	s.reviewer.Token = spare.Token
	_, err = s.reviewer.Decide(s.Context(), after, teamtest.Approval())
	s.want(err, http.StatusForbidden, "revoked")
	_, err = s.second(before, patient) // signed before the revocation, and collected after it
	s.want(err, 0, "revoked")

	must(0, s.Admin.Amend(s.Context(), approval.Change{Op: approval.RevokePerson, Person: "dev"}))
	_, err = spare.Decide(s.Context(), after, teamtest.Approval())
	s.want(err, http.StatusForbidden, "revoked")
	_, err = s.second(teamtest.Case("three"), patient)
	s.want(err, http.StatusUnauthorized, "revoked")
}

func testCrossSite(s *site) {
	q := s.submit(teamtest.Case("make deploy"))
	answer := teamtest.Approval()
	answer.Signature = new(s.signedAgo(q, 0))
	decision, body := "/api/requests/"+q.ID+"/decision", string(must(json.Marshal(answer)))
	for path, body := range map[string]string{decision: body, "/api/stops": `{"machine":"laptop"}`, "/auth/sign-out": "{}"} {
		for header, want := range map[string]int{
			"Origin: https://elsewhere.test": http.StatusForbidden, "Origin: null": http.StatusForbidden, "Origin: http://localhost:1": http.StatusForbidden,
			"Sec-Fetch-Site: cross-site": http.StatusForbidden, "Sec-Fetch-Site: same-site": http.StatusForbidden,
			"Content-Type: text/plain": http.StatusUnsupportedMediaType,
		} {
			if status, _ := s.fetch(http.MethodPost, path, body, cookie(s.reviewer), isJSON, header); status != want {
				s.Errorf("%s with %s answers %d", path, header, status)
			}
		}
	}
	s.wantWaiting(q)
	if status, answer := s.fetch(http.MethodPost, decision, body, cookie(s.reviewer), isJSON, "Origin: "+s.URL()); status != http.StatusOK {
		s.Fatal("the same call from the page fails:", answer)
	}
}

func testGuessing(s *site) {
	c := teamtest.Case("make deploy")
	q := s.submit(c)
	for _, path := range []string{"/", "/requests/" + q.ID, "/api/requests", "/api/requests/" + q.ID} {
		page := s.wantPage(path, "make deploy")
		for _, secret := range []string{teamtest.Answer, c.Challenge.Salt, c.Challenge.Questions[0].Hashes[0]} {
			if strings.Contains(page, secret) {
				s.Errorf("%s gives away %s", path, secret)
			}
		}
	}
	for _, typed := range []string{teamtest.Answer, "main"} { // without a signature, right and wrong look alike
		answer := team.Answer{Verdict: approval.Approve, Typed: []string{typed}}
		s.want(s.post(s.reviewer.Client, "/api/requests/"+q.ID+"/decision", answer), http.StatusPreconditionRequired, "needs a signature")
	}
	for _, typed := range [][]string{{"main"}, {"y"}, {""}, nil, {teamtest.Answer, "main"}, {"main", teamtest.Answer}} {
		c := teamtest.Case("make deploy")
		q := s.submit(c)
		if d := must(s.reviewer.Decide(s.Context(), q, team.Answer{Verdict: approval.Approve, Typed: typed})); d.Outcome != team.Wrong || d.Signature.Key != "" {
			s.Fatalf("%q: %+v", typed, d)
		}
		_, err := s.Admin.Decide(s.Context(), q, teamtest.Approval())
		s.want(err, http.StatusConflict, "final")
		if second := must(s.second(c, patient)); second.Approved || second.Note != "reviewer's answer was wrong" {
			s.Fatalf("%+v", second)
		}
	}
}

func testMarkup(s *site) {
	const hostile = "<img src=x onerror=alert(1)>\"'\x1b[2J\u202e\x00"
	c := teamtest.Case(hostile)
	r := c.Record
	r.Dir, r.Diff, r.HostsUnknown = hostile, "diff --git "+hostile+"\n+"+hostile, hostile
	r.Sections = []record.Section{{Title: hostile, Facts: []record.Fact{{Name: hostile, Value: hostile, From: hostile}}, Items: []string{hostile}}}
	r.Warnings, r.Unknown, r.Redacted = []string{hostile}, []string{hostile}, []string{hostile}
	r.Hosts, r.Read = []record.Host{{Host: meter.Host{Name: hostile}}}, []record.Step{{Target: hostile, Call: hostile}}
	c.Challenge.Questions[0].Prompt, c.Run, c.Why = hostile, `"><img src=x>`, "<img src=x>"
	q := s.submit(c)
	check := func(paths ...string) {
		for _, path := range paths {
			page := s.wantPage(path, "&lt;img src=x onerror", `\x1b[2J\u202e\x00`)
			if strings.Contains(page, "<img src=x") || strings.ContainsAny(page, "\x1b\u202e\x00") {
				s.Errorf("%s holds hostile text:\n%s", path, page)
			}
		}
	}
	check("/", "/requests/"+q.ID)
	must(s.reviewer.Decide(s.Context(), q, team.Answer{Verdict: approval.Refuse, Reason: hostile}))
	check("/history", "/requests/"+q.ID)
	s.want(s.post(s.reviewer.Client, "/api/requests/%00%ff", nil), http.StatusNotFound, "")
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
	_, err := teamtest.Submit(s.Context(), s.laptop, teamtest.Case(strings.Repeat("x", 8<<20)))
	s.want(err, http.StatusRequestEntityTooLarge, "over")
	for err = nil; err == nil; {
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
