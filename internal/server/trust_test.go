//go:build unix

package server_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"

	"countersign/internal/approval"
	"countersign/internal/server"
	"countersign/internal/team"
	"countersign/internal/team/teamtest"
)

// signedAgo returns the reviewer's approval, as made some time ago.
func (s *site) signedAgo(q approval.Request, ago time.Duration) approval.Signature {
	at, key := time.Now().Add(-ago).Unix(), s.reviewer.Key
	message := q.Statement(s.reviewer.Pin.Team, approval.Approve, "").Message(at)
	sig := must(sshsig.Sign(bytes.NewReader(message), must(ssh.ParsePrivateKey([]byte(key.Private))), sshsig.HashSHA256, approval.Namespace))
	return approval.Signature{Key: key.Key.ID(), At: at, SSH: string(sshsig.Armor(sig))}
}

// testLyingServer gives the gate and the git host whatever a server that was taken over could.
func testLyingServer(s *site) {
	update := approval.Update{Repo: "git.test/shop", Ref: "refs/heads/main", Old: "1", New: "2"}
	c, earlier := teamtest.Case("git push", update), teamtest.Case("git push")
	earlier.Digest, earlier.Record.Sum = c.Digest, c.Digest
	this, that := must(s.laptop.Sign(c)), must(s.laptop.Sign(earlier))
	signed := func(key team.KeyFile, verdict approval.Verdict) approval.Signature {
		return must(key.Sign(this.Request.Statement(s.dev.Pin.Team, verdict, "")))
	}

	gone := s.Person("gone")
	must(0, errors.Join(s.Admin.Amend(s.Context(), approval.Change{Op: approval.RevokePerson, Person: "gone"}), s.laptop.Refresh(s.Context())))
	links := must(team.Call[[]approval.Link](s.Context(), s.laptop.Client, "/api/roster", nil))
	own := must(team.NewKey())
	added := approval.Change{Op: approval.AddPerson, Person: "server", Admin: true, Key: own.Key}
	forged := slices.Concat(links, []approval.Link{{Change: added, Signature: must(own.Sign(s.laptop.Roster.Statement(added)))}})
	founded := []approval.Link{{Change: added, Signature: must(own.Sign(approval.Joining("", added)))}}

	for _, test := range []struct {
		what   string
		links  []approval.Link
		of     *team.Submission
		second approval.Signature
		want   string
	}{
		{"the truth", links, this, signed(s.reviewer.Key, approval.Approve), ""},
		{"no signature", links, this, approval.Signature{}, "second signature"},
		{"its own key", links, this, signed(own, approval.Approve), "not a member's own"},
		{"its own key on the roster", forged, this, signed(own, approval.Approve), "can't be trusted"},
		{"its own team", founded, this, signed(own, approval.Approve), "another team"},
		{"a revoked key", links, this, signed(gone.Key, approval.Approve), "revoked"},
		{"a revocation undone", links[:len(links)-1], this, signed(gone.Key, approval.Approve), "lacks changes"},
		{"the same person", links, this, signed(s.dev.Key, approval.Approve), "own second person"},
		{"a refusal as an approval", links, this, signed(s.reviewer.Key, approval.Refuse), "doesn't verify"},
		{"an expired approval", links, this, s.signedAgo(this.Request, approval.Life+time.Minute), "expired"},
		{"another request's signature", links, this, s.signedAgo(that.Request, 0), "doesn't verify"},
		{"another request's approval", links, that, s.signedAgo(that.Request, 0), "another"},
	} {
		liar := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var body any = team.Outcome{Request: test.of.Request, First: test.of.First, Roster: len(test.links), Decision: &team.Decision{Outcome: team.Approved, Signature: test.second}}
			switch r.URL.Path {
			case "/api/roster":
				body = test.links
			case "/api/approvals":
				body = []approval.Approval{{Request: test.of.Request, First: test.of.First, Second: test.second}}
			}
			_ = json.NewEncoder(w).Encode(body)
		}))
		m := must(team.OpenMachine(s.laptop.Ledger.Dir))
		m.Server = liar.URL
		second, gateErr := m.Second(s.Context(), c)
		verifier := team.Verifier{Link: team.Link{Client: m.Client, Team: m.Pin.Team}, Repos: []string{update.Repo}}
		_, hostErr := verifier.Verify(s.Context(), &team.Memory{Pin: m.Pin}, update)
		liar.Close()
		for _, err := range []error{gateErr, hostErr} {
			if truth := test.want == ""; second.Approved != truth || (err == nil) != truth || !truth && !strings.Contains(err.Error(), test.want) {
				s.Errorf("%s: approved is %v, with %v; want %q", test.what, second.Approved, err, test.want)
			}
		}
	}
}

func testVerifier(s *site) {
	s.want(s.post(s.dev.Client, "/api/verifiers", team.Named{Name: "host"}), http.StatusForbidden, "administrator")
	link := must(team.ParseLink(must(team.Call[team.Issued](s.Context(), s.Admin.Client, "/api/verifiers", team.Named{Name: "host"})).Link))
	signed := approval.Update{Repo: "git.test/shop", Ref: "refs/heads/main", Old: "1", New: "2"}
	var memory team.Memory
	verify := func(u approval.Update) error {
		_, err := team.Verifier{Link: link, Repos: []string{u.Repo}}.Verify(s.Context(), &memory, u)
		return err
	}
	refused := s.submit(teamtest.Case("git push", signed))
	s.want(verify(signed), 0, "haven't signed")
	must(s.reviewer.Decide(s.Context(), refused, team.Answer{Verdict: approval.Refuse}))
	s.want(verify(signed), 0, "haven't signed")

	q := s.submit(teamtest.Case("git push", signed))
	s.wantPage("/requests/"+q.ID, "This was refused earlier: reviewer declined") // though its digest is another
	s.want(s.post(link.Client, "/api/requests/"+q.ID+"/decision", teamtest.Approval()), http.StatusForbidden, "verifier's token")
	s.want(s.post(link.Client, "/api/requests/"+q.ID, nil), http.StatusForbidden, "verifier's token")
	must(s.reviewer.Decide(s.Context(), q, teamtest.Approval()))
	s.want(verify(approval.Update{Repo: "git.test/bank", Ref: signed.Ref, Old: "1", New: "2"}), 0, "signed for the repository git.test/shop")
	s.want(verify(approval.Update{Repo: signed.Repo, Ref: "refs/heads/stable", Old: "1", New: "2"}), 0, "haven't signed")
	s.want(verify(approval.Update{Repo: signed.Repo, Ref: signed.Ref, Old: "0", New: "2"}), 0, "has moved")
	s.want(verify(approval.Update{Repo: signed.Repo, Ref: signed.Ref, Old: "1", New: "3"}), 0, "haven't signed")
	must(0, verify(signed))
	s.want(verify(signed), 0, "used already")
	must(0, s.post(s.Admin.Client, "/api/verifiers/revoke", team.Named{Name: "host"}))
	s.want(verify(signed), http.StatusUnauthorized, "revoked")
}

func testWebhook(s *site) {
	posts := make(chan string, 10)
	chat := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { posts <- string(must(io.ReadAll(r.Body))) }))
	defer chat.Close()
	s.stop()
	config := server.Config{Database: s.database, Webhook: chat.URL, URL: s.URL()}
	serve(s.TB, config)
	config.Listen = strings.TrimPrefix(s.URL(), "http://")
	serve(s.TB, config)
	for range 3 { // if both replicas posted one, the next would be out of step
		link := s.URL() + "/requests/" + s.submit(teamtest.Case("make deploy")).ID
		want := `{"text":"A call on dev's machine laptop is waiting for a second person: ` + link + `","url":"` + link + `","person":"dev","machine":"laptop"}`
		if got := <-posts; got != want {
			s.Fatal(got)
		}
	}
}

func TestOnlyOneFounder(t *testing.T) {
	database := t.TempDir() + "/server.db"
	one, two := serve(t, server.Config{Database: database}), serve(t, server.Config{Database: database})
	teamtest.Found(t, one.link)
	if _, err := must(team.ParseLink(two.link)).Invitation(t.Context()); team.Status(err) != http.StatusUnauthorized {
		t.Fatal("another replica's link still works:", err)
	}
}

func testSecretInReason(s *site) {
	secret := "ghp_" + strings.Repeat("a1B2", 9)
	c := teamtest.Case("make deploy")
	q, relay := s.submit(c), httputil.NewSingleHostReverseProxy(must(url.Parse(s.URL())))
	watcher := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if sent := must(httputil.DumpRequest(r, true)); strings.Contains(string(sent), secret) {
			s.Errorf("the server was sent %s", sent)
		}
		relay.ServeHTTP(w, r)
	}))
	defer watcher.Close()
	s.reviewer.Server = watcher.URL
	must(s.reviewer.Decide(s.Context(), q, team.Answer{Verdict: approval.Refuse, Reason: "it sends " + secret}))
	if note := must(s.second(c, patient)).Note; !strings.Contains(note, "reviewer says: it sends ") {
		s.Error(note)
	}
}

// TestWebhookFollowsNoRedirect has a chat that moved. Its new address would be sent no body.
func TestWebhookFollowsNoRedirect(t *testing.T) {
	paths := make(chan string, 10)
	chat := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if paths <- r.URL.Path; r.URL.Path == "/hook" {
			http.Redirect(w, r, "/elsewhere", http.StatusFound)
		}
	}))
	defer chat.Close()
	s := newSite(t, server.Config{Database: t.TempDir() + "/server.db", Webhook: chat.URL + "/hook"})
	for range 2 {
		s.submit(teamtest.Case("make deploy"))
		if path := <-paths; path != "/hook" {
			t.Fatal("the server went on to", path)
		}
	}
}
