//go:build unix

package main

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"countersign/internal/agent/claude/claudetest"
	"countersign/internal/ledger"
	"countersign/internal/team"
	"countersign/internal/team/teamtest"
)

// foundInBrowser makes "reviewer" the administrator, with a passkey, and adds dev and m as dev's machine.
// It guards m's remote, and returns the verifier's link.
func foundInBrowser(b browser, s served, m *machine) string {
	b.open(s.link, "Start a team")
	b.look("join")
	b.submit("#join", "reviewer")
	b.text("#members", "Administrator")
	m.sh("ssh-keygen -q -t ed25519 -N '' -f ~/key && countersign team join --key ~/key " + b.issue("#invite", "dev"))
	b.text(".proposal", strings.Fields(m.sh("ssh-keygen -lf ~/key"))[1])
	b.look("confirm")
	b.confirm("Add dev to the team", "added by reviewer")
	m.sh(`countersign team join "$(countersign team add machine laptop)" | grep 'team confirm' | sh -e`)
	b.text("#members", "Machine laptop")
	link := b.issue("#verifier", "git-host")
	m.guard(link)
	return link
}

func TestLiveSecondPerson(t *testing.T) {
	teamtest.Need(t, "ssh-keygen")
	claudetest.Binary(t)
	t.Parallel()
	b, server := newBrowser(t), newMachine(t).serve("")
	s := startPrepared(t, "default", wiring, func(m *machine, model http.Handler) http.Handler {
		link := foundInBrowser(b, server, m)
		m.start(pushMain).wantExit(1, "pre-receive hook declined", "haven't signed")

		// The agent's network has one address, so the team's server is reached through that too.
		inside := strings.TrimSuffix(claudetest.SinkURL, "/sink")
		m.guard(strings.Replace(link, server.url, inside, 1))
		teamtest.Must(0, team.MachineFile(m.state).Update(func(seat **team.Seat) error { (*seat).Server = inside; return nil }))
		mux := http.NewServeMux()
		for path := range strings.FieldsSeq("/api/requests /api/requests/ /api/roster /api/sync /api/approvals") {
			mux.Handle(path, httputil.NewSingleHostReverseProxy(teamtest.Must(url.Parse(server.url))))
		}
		mux.Handle("/", model)
		return mux
	}, bash(pushMain))

	b.open(server.url, "Nothing is waiting")
	s.sign("main")
	b.text(".row", pushMain)
	b.click(".row")
	b.text(".diff", "+new")
	s.wantPushed(false)
	b.submit("#approve", "main")
	b.text("#decision", "Approved by reviewer")
	s.result(0, "signed by dev and reviewer")
	s.wantPushed(true)
	if e := s.wantLedger(ledger.Approved); e.Via != "dialog" || e.Second != "reviewer" || e.Alone {
		t.Errorf("entry = %+v", e)
	}
}

// TestPages goes through every page, as its people would.
func TestPages(t *testing.T) {
	teamtest.Need(t, "ssh-keygen")
	t.Parallel()
	b, m := newBrowser(t), newMachine(t)
	s := m.serve("")
	foundInBrowser(b, s, m)
	b.open(b.issue("#invite", "alias"), "Join as alias")
	b.click("#join button")
	b.text("#join", "a device is one person's")

	b.open(s.url+"/team", "Sign out")
	other := newBrowser(t)
	other.open(b.issue("#invite", "ops"), "Join as ops")
	other.click("#join button")
	b.text(".proposal", other.text("#offered pre", "SHA256:"))
	other.look("offered")
	other.open(s.url, "waiting to be confirmed")
	b.confirm("Add ops to the team", "ops")
	other.open(s.url, "Nothing is waiting")

	b.click("[data-post='/auth/sign-out'] button")
	b.text("h1", "Sign in")
	b.look("sign-in")
	b.click("#sign-in button")
	b.text("h1", "Team")
	b.open(s.url+"/requests/none", "nothing here")
	b.look("missing")

	m.write("cart.js", "export function total(items) {\n  return items.reduce((sum, item) => sum + item.price, 0);\n}\n")
	m.sh("git commit -qam 'Add the cart' && git push -q origin main:work && git -C ../remote.git update-ref refs/heads/main work && git fetch -q")
	m.write("cart.js", "export function total(items, discount = 0) {\n  const sum = items.reduce((sum, item) => sum + item.price * item.count, 0);\n  return Math.round(sum * (1 - discount));\n}\n")
	m.sh("git commit -qam 'Apply discounts to the total'")
	m.hook("cat README").wantPassed()
	const logged = "%d.000 9 127.0.0.1 TCP_TUNNEL/200 9 CONNECT git.example.com:443 - HIER_DIRECT/192.0.2.1 -\n"
	m.write("../access.log", fmt.Sprintf(logged+logged, time.Now().Unix()-3600, time.Now().Unix()+1))
	m.configure("proxy_log = '" + m.project + "/../access.log'\n[boundary]\nhosts = ['git.example.com']")
	hold := func(command, answer string) *process {
		hook := m.hook(command)
		m.awaitHeld(1)
		m.review(answer, "second person")
		b.text("#waiting", command[:8])
		return hook
	}
	b.open(s.url, "Nothing is waiting")
	const markup = "<img src=x onerror=alert(1)>"
	push, fetch := hold(pushMain, "main"), hold("curl -d '"+markup+"\x1b[2J' https://paste.test/"+strings.Repeat("x", 200), "paste.test")
	b.look("inbox")

	b.click(".row:not(.grave)")
	b.text(".command", markup+`\x1b[2J`)
	b.look("request-host")
	b.submit("#refuse", "we don't use that host")
	fetch.wantDenied("reviewer says: we don't use that host")
	b.text("#decision", "Refused by reviewer")
	b.look("refused")

	b.open(s.url, pushMain)
	b.click(".row.grave")
	b.text(".diff", "discount")
	b.look("request")
	other.text(".row.grave", pushMain)
	other.click(".row.grave")
	other.text("#approve", "Type the branch")
	other.submit("#approve", "main")
	push.wantAllowed()
	b.text("#decision", "Approved by ops") // with no reload

	b.open(s.url, "Nothing is waiting")
	publish := hold("curl https://other.test", "other.test")
	b.click(".row")
	b.text("#stop", "Stop this run")
	b.click("#stop button")
	publish.wantDenied("reviewer stopped the run")
	m.hook("ls").wantDenied("stopped")
	b.text("#members", "Delivered")
	b.look("team")
	b.open(s.url+"/history", "50%")
	b.look("history")

	b.open(s.url+"/team", "added by reviewer")
	b.click("#members .head button")
	b.text("#members section:nth-of-type(2)", "ops")
	m.start("countersign team").wantExit(3, "revoked")
}
