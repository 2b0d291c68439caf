//go:build unix

package server_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"countersign/internal/approval"
	"countersign/internal/server"
	"countersign/internal/team"
	"countersign/internal/team/teamtest"
)

// FuzzEndpoints makes any call with any token, but with no key that could give the second signature.
// None may break the server, approve the waiting request, change the roster or give an answer away.
func FuzzEndpoints(f *testing.F) {
	s := newSite(f, server.Config{Database: f.TempDir() + "/server.db"})
	c := teamtest.Case("make deploy")
	c.Request = "waiting"
	q, handler := s.submit(c), s.Handler()
	invitation := must(team.ParseLink(s.Invite(s.Admin, approval.Change{Op: approval.AddPerson, Person: "ops"}))).Token
	tokens := []string{"", invitation, must(s.Admin.AddVerifier(f.Context(), "host")).Token, s.laptop.Token, s.dev.Token, s.Admin.Token}
	const stranger, invited, verifier, machine, dev, admin = 0, 1, 2, 3, 4, 5
	own, asJSON := must(s.dev.Key.Sign(q.Statement(s.dev.Pin.Team, approval.Approve, ""))), func(v any) string { return string(must(json.Marshal(v))) }
	amendment := asJSON(team.Amendment{Change: approval.Change{Op: approval.AddPerson, Person: "x", Key: must(team.NewKey()).Key}, Signature: &own})
	for _, seed := range []struct {
		who        uint8
		path, body string
	}{
		{stranger, "/static/%2e%2e", ""}, {stranger, "/join", ""}, {invited, "/api/roster?from=-1", ""},
		{stranger, "/auth/sign-in", asJSON(team.SignIn{Nonce: "n", Signature: &approval.Signature{At: own.At, Passkey: &approval.Assertion{}}})},
		{stranger, "/auth/join", asJSON(team.Join{Token: invitation, Key: s.dev.Key.Key, Signature: &own})},
		{verifier, "/api/approvals?ref=%00&new=1", ""}, {verifier, "/api/roster?from=99999999999999999999", ""},
		{machine, "/api/requests", asJSON(must(s.laptop.Sign(teamtest.Case("x"))))}, {machine, "/api/requests/waiting/outcome", ""},
		{machine, "/api/sync", `{"head":{"seq":9223372036854775807,"hash":"h"},"done":["a"]}`}, {machine, "/api/anchors?from=-5", ""},
		{dev, "/api/requests/waiting/decision", asJSON(team.Answer{Verdict: approval.Approve, Typed: []string{teamtest.Answer}, Signature: &own})},
		{admin, "/api/requests/waiting/decision", asJSON(team.Answer{Verdict: approval.Approve, Typed: []string{teamtest.Answer}, Signature: &own})},
		{admin, "/api/roster", amendment}, {admin, "/api/proposals/dismiss", amendment}, {admin, "/api/stops", `{"machine":"laptop","run":"r"}`},
		{admin, "/api/invitations", `{"op":"add-machine","person":"admin","machine":"m"}`}, {admin, "/api/verifiers", `{"name":"\u0000"}`},
		{dev, "/requests/waiting", ""}, {dev, "/history?before=-1", ""}, {dev, "/team?after=x", ""}, {dev, "/api/requests/waiting", ""},
	} {
		f.Add(seed.who, seed.path, seed.body)
	}
	links := len(must(team.Call[[]approval.Link](f.Context(), s.laptop.Client, "/api/roster", nil)))

	f.Fuzz(func(t *testing.T, who uint8, path, body string) {
		call := func(who uint8, path, body string) *httptest.ResponseRecorder {
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second) // it may be a call that waits
			defer cancel()
			request, err := http.NewRequestWithContext(ctx, map[bool]string{true: http.MethodGet, false: http.MethodPost}[body == ""], s.URL()+path, strings.NewReader(body))
			if err != nil || !strings.HasPrefix(path, "/") || strings.Contains(request.URL.Path, "sign-out") {
				t.Skip()
			}
			request.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + tokens[who]}}
			answer := httptest.NewRecorder()
			handler.ServeHTTP(answer, request)
			return answer
		}
		who %= uint8(len(tokens))
		answer := call(who, path, body)
		said := answer.Body.String()
		if answer.Code >= 500 || who <= verifier && strings.Contains(said, "make deploy") || strings.Contains(said, c.Challenge.Salt) {
			t.Errorf("status %d: %s", answer.Code, said)
		}
		var o team.Outcome
		must(0, json.Unmarshal(call(machine, "/api/requests/waiting/outcome", "").Body.Bytes(), &o))
		if o.Roster != links || o.Decision != nil && o.Decision.Outcome != team.Stopped {
			t.Errorf("the roster has %d changes, and the request ended as %+v", o.Roster, o.Decision)
		}
	})
}
