//go:build unix

package server_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"countersign/internal/approval"
	"countersign/internal/meter"
	"countersign/internal/record"
	"countersign/internal/team"
	"countersign/internal/team/teamtest"
)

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

// testAlias has the administrator's call seconded by reviewer, whom nobody but the administrator has seen.
func testAlias(s *site) {
	q := must(teamtest.Submit(s.Context(), s.Machine(s.Admin, "desk", s.TempDir()), teamtest.Case("make deploy")))
	_, err := s.reviewer.Decide(s.Context(), q, teamtest.Approval())
	s.want(err, http.StatusForbidden, "count as one person")
	if page := s.wantPage("/requests/"+q.ID, "another member vouches for reviewer"); strings.Contains(page, "Sign and approve") {
		s.Error(page)
	}
	if _, page := s.fetch(http.MethodGet, "/", "", cookie(s.dev)); !strings.Contains(page, "Vouch for reviewer?") || strings.Contains(page, "Dismiss") {
		s.Error(page)
	}
	vouch := must(s.dev.Proposals(s.Context()))[0]
	s.want(s.Admin.Amend(s.Context(), vouch), http.StatusForbidden, "count as one person")
	must(0, s.dev.Amend(s.Context(), vouch))
	if d := must(s.reviewer.Decide(s.Context(), q, teamtest.Approval())); d.Outcome != team.Approved || len(must(s.dev.Proposals(s.Context()))) > 0 {
		s.Fatalf("%+v", d)
	}
}

func testOtherPort(s *site) {
	sig := approval.Signature{At: time.Now().Unix(), Passkey: &approval.Assertion{ClientData: []byte(`{"origin":"http://localhost:5173"}`)}}
	q := s.submit(teamtest.Case("make deploy"))
	s.want(s.post(s.reviewer.Client, "/api/requests/"+q.ID+"/decision", team.Answer{Verdict: approval.Approve, Signature: &sig}), http.StatusForbidden, "another page")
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
	answer.Signature = new(s.signedAgo(q, 2*time.Minute+5*time.Second))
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
