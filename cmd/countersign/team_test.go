//go:build unix

package main

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"syscall"
	"testing"

	"countersign/internal/agent/claude/claudetest"
	"countersign/internal/approval"
	"countersign/internal/confine"
	"countersign/internal/ledger"
	"countersign/internal/team"
	"countersign/internal/team/teamtest"
)

// served is a running `countersign serve`.
type served struct {
	*process
	link, url string // link is empty once the team is founded
}

func (m *machine) serve(flags string) served {
	m.Helper()
	s := served{process: m.start("exec countersign serve --listen 127.0.0.1:0 " + flags)}
	m.eventually("server", func() bool {
		return strings.Contains(s.stderr.String(), `"msg":"listening"`) && strings.Contains(s.stdout.String(), "http")
	}, &s.stderr)
	words := strings.Fields(s.stdout.String())
	last := words[len(words)-1]
	if s.url, _, _ = strings.Cut(last, "/join"); s.url != last {
		s.link = last
	}
	return s
}

// guard makes verify the remote's pre-receive hook.
func (m *machine) guard(link string) {
	m.write("../remote.git/link", link+"\r\n")
	m.write("../remote.git/hooks/pre-receive", "#!/bin/sh\nexec countersign verify --link-file link\n")
}

// pair is a machine of dev's in a team whose other member is admin, with a guarded remote.
type pair struct {
	*machine
	server served
	team   *teamtest.Team
	link   string // the verifier's
}

func newPair(t *testing.T) pair {
	t.Parallel()
	p := pair{machine: newMachine(t)}
	p.server = p.serve("--database ../server.db")
	p.team = teamtest.Found(t, p.server.link)
	p.team.Machine(p.team.Person("dev"), "laptop", p.state)
	p.link = teamtest.Must(team.Call[team.Issued](t.Context(), p.team.Admin.Client, "/api/verifiers", team.Named{Name: "host"})).Link
	p.guard(p.link)
	return p
}

// waiting waits for the server to have one request.
func (p pair) waiting() approval.Request {
	p.Helper()
	var inbox []approval.Request
	p.eventually("request", func() bool {
		inbox = teamtest.Must(team.Call[[]approval.Request](p.Context(), p.team.Admin.Client, "/api/requests", nil))
		return len(inbox) == 1
	})
	return inbox[0]
}

func (p pair) second(a team.Answer) { teamtest.Must(p.team.Admin.Decide(p.Context(), p.waiting(), a)) }

func (p pair) approve() { p.second(team.Answer{Verdict: approval.Approve, Typed: []string{"main"}}) }

// signed returns a hook whose push the first person has signed for.
func (p pair) signed() *process {
	hook := p.hook(pushMain)
	p.awaitHeld(1)
	p.review("main", "waits for a second person")
	return hook
}

func TestVerifyAcceptsExactlyWhatWasSigned(t *testing.T) {
	p := newPair(t)
	old, signed := p.sh("git rev-parse origin/main"), p.sh("git rev-parse HEAD")
	p.start(pushMain).wantExit(1, "haven't signed")
	p.sh("git push -q origin main:work")
	hook := p.signed()
	p.waiting()
	p.start(pushMain).wantExit(1, "haven't signed") // one is not two
	p.approve()
	hook.wantAllowed()
	if e := p.wantLedger(ledger.Approved); e.By != "dev" || e.Second != "admin" || e.Alone || !strings.Contains(e.Proof, signed) {
		t.Errorf("entry = %+v", e)
	}

	p.commit("later.js")
	p.start(pushMain).wantExit(1, "haven't signed")
	p.start("git push origin HEAD~:refs/heads/stable").wantExit(1, "haven't signed")
	p.start("git push origin HEAD~:main HEAD~:refs/heads/stable").wantExit(1, "stable is rejected") // and spends nothing
	step := "COUNTERSIGN_VERIFIER='" + p.link + "' countersign verify " + old + " " + signed + " refs/heads/main --repo "
	p.start(step+"git@git.test:acme/shop").wantExit(1, "signed for the repository")
	p.start(step+"../remote.git").wantExit(0, "signed by dev and admin")
	p.start("git push origin HEAD~:main").wantExit(0, "signed by dev and admin")
	p.start("git push -f origin "+old+":main").wantExit(1, "haven't signed")
	p.sh("git -C ../remote.git config receive.denyDeleteCurrent ignore")
	p.start("git push origin :main").wantExit(1, "haven't signed")
	p.sh("git -C ../remote.git update-ref refs/heads/main " + old)
	p.start("git push origin HEAD~:main").wantExit(1, "used already")
	p.sh("git -C ../remote.git symbolic-ref HEAD refs/heads/work")
	p.start("git push origin main:work").wantExit(1, "haven't signed") // now that it is the default branch
}

// TestVerifyRejectsStandIns pushes refs that would change what the host deploys as main, without moving that.
func TestVerifyRejectsStandIns(t *testing.T) {
	p := newPair(t)
	signed := p.sh("git rev-parse origin/main")
	p.start("git push origin HEAD:refs/replace/"+signed).wantExit(1, "in the place of")
	p.start("git push origin HEAD:refs/tags/main").wantExit(1, "protected branch of that name")
	p.start("git push origin HEAD:refs/main").wantExit(1, "protected branch of that name")
	p.start("countersign verify --link-file ../remote.git/link --repo . "+signed+" "+signed+" refs/replace/"+signed).wantExit(1, "in the place of")
	p.sh("git push -q origin HEAD:refs/tags/v1 HEAD:refs/tags/stable HEAD:refs/heads/tags/main " + signed + ":refs/tags/main")
	p.sh("git push -q origin :refs/tags/main")
}

func TestTeamCommandsNameTheirFaults(t *testing.T) {
	p := newPair(t)
	const verify = "countersign verify --link-file ../remote.git/link"
	update := strings.Repeat("0", 40) + " " + strings.Repeat("1", 40) + " refs/heads/"
	p.write("big.pub", strings.Repeat("x", 64<<10+1))
	for script, want := range map[string]string{
		"countersign verify --link-file big.pub":                                     "limit of 4 KB",
		"countersign team join --key big " + p.link:                                  "limit of 64 KB",
		verify + " --grace 721h":                                                     "--grace is from",
		"echo " + update + "work | countersign verify":                               "give a verifier's link",
		"true | " + verify:                                                           "no update to check",
		"echo 000 111 refs/heads/main | " + verify:                                   "two commits in full",
		verify + " " + update + "main":                                               "give --repo",
		"countersign team join TOKEN":                                                "not a link",
		"countersign team join " + p.link:                                            "enrols nobody",
		"countersign team join " + p.server.link:                                     "used already",
		"countersign team add person ops":                                            "nobody has joined",
		"CLAUDECODE=1 countersign team leave":                                        "inside an agent",
		"countersign serve --listen 127.0.0.1:0 --database mysql://user:hunter2@/db": "postgres://",
	} {
		if said := p.start(script).wantExit(3, want).stderr.String(); strings.Contains(said, "hunter2") {
			t.Error("a password was printed:", said)
		}
	}
	p.start(verify+" --repo . "+update+"deploy").wantExit(0, "not protected")
	for _, pattern := range []string{"'dep*'", "refs/heads/deploy", "'staging, deploy'"} {
		p.start(verify+" --repo . --branch "+pattern+" "+update+"deploy").wantExit(1, "haven't signed")
	}
	p.start(verify+" --repo . "+update+"Main").wantExit(1, "haven't signed")
	p.hook("countersign team leave").wantDenied("forbidden")
	p.hook("cat " + team.MachineFile(p.state).Path)
	p.awaitHeld(1)
}

func TestCommitAndPushAreSignedApart(t *testing.T) {
	p := newPair(t)
	const commit = "git commit --allow-empty -m more && "
	if said := p.hook(commit+pushMain).wantExit(2, "commit in one call, then push in the next").stderr.String(); strings.Contains(said, "Tell the user") {
		t.Error(said)
	}
	p.hook(commit + "git push origin main:work") // which verify doesn't look at
	p.awaitHeld(1)
}

func TestSecondRefusalIsFinal(t *testing.T) {
	p := newPair(t)
	hook := p.signed()
	p.second(team.Answer{Verdict: approval.Refuse, Reason: "the freeze is on"})
	hook.wantDenied("admin says: the freeze is on")
	p.terminal("countersign review --reopen").wantExit(0)
	p.hook(pushMain).wantDenied("that is final")
	p.terminal("countersign exec -- "+pushMain).wantExit(1, "the freeze is on")
	p.wantLedger(ledger.Refused, ledger.Repeated, ledger.Repeated)
}

func TestSecondMayComeLate(t *testing.T) {
	p := newPair(t)
	hook := p.signed()
	p.waiting()
	_ = hook.cmd.Process.Signal(syscall.SIGTERM)
	hook.wantDenied("needs a second person")
	p.approve()
	p.hook(pushMain).wantAllowed() // with nobody asked again
	p.hook(pushMain)
	p.awaitHeld(1) // and only once
}

func TestChangeVoidsBothSignatures(t *testing.T) {
	p := newPair(t)
	hook := p.signed()
	p.waiting()
	p.commit("late.js")
	p.approve()
	hook.wantDenied("changed after it was shown")
}

func TestStopEndsTheWaitForASecond(t *testing.T) {
	p := newPair(t)
	hook := p.signed()
	p.waiting()
	p.sh("countersign stop")
	hook.wantDenied("stopped")
}

func TestStopButtonEndsARun(t *testing.T) {
	p := newPair(t)
	run := p.start("countersign run --no-confine -- sh -c 'echo working; sleep 600'").expect("working")
	teamtest.Must(team.Call[struct{}](t.Context(), p.team.Admin.Client, "/api/stops", team.Stop{Machine: "laptop"}))
	run.wait()
	p.hook("ls").wantDenied("stopped")
	if !slices.ContainsFunc(p.entries(), func(e ledger.Entry) bool { return e.Outcome == ledger.Halted && e.By == "admin" }) {
		t.Errorf("the ledger doesn't say who stopped it: %+v", p.entries())
	}
}

func TestSecondPersonUnderRun(t *testing.T) {
	if _, err := confine.Bubblewrap(); err != nil {
		claudetest.Unavailable(t, err.Error())
	}
	p := newPair(t)
	p.write(".git/input", p.hookInput(pushMain))
	run := p.start(`countersign run -- sh -c "$(command -v countersign) hook < .git/input"`)
	p.awaitHeld(1)
	p.review("main", "waits for a second person")
	p.approve()
	run.wantAllowed()
}

func TestLogFindsARewrittenLedger(t *testing.T) {
	p := newPair(t)
	hook := p.signed()
	p.approve()
	hook.wantAllowed()
	p.start("countersign log").wantExit(0, "(dev, then admin)")
	p.sh("mkdir ~/kept && mv " + p.state + "/ledger.* ~/kept")
	p.start("countersign log verify").wantExit(1, "cut short")
	p.hook("ls").wantPassed()
	p.start("countersign log verify").wantExit(1, "rewritten")
	p.start("countersign doctor").wantExit(1, "rewritten", "needs dev and a second person")
	p.sh("mv ~/kept/* " + p.state)
	p.start("countersign log verify").wantExit(0, "vouch for: 1.")
}

func TestNoServerNoCosign(t *testing.T) {
	p := newPair(t)
	_ = p.server.cmd.Process.Signal(syscall.SIGTERM)
	p.server.wantExit(0, `"msg":"stopped"`)
	p.hook("ls").wantPassed()
	p.terminal("countersign exec -- git push origin main:work").answer("cart.js").wantExit(0)
	p.configure(`wait = "1s"`)
	p.hook(pushMain).wantDenied("nobody answered")
	p.review("main", "goes to a second person")
	p.hook(pushMain).wantDenied("can't be reached")
	p.start(pushMain).wantExit(1, "can't reach the team server")
	p.start("countersign log verify").wantExit(2, "wasn't compared")

	p.write(team.MachineFile(p.state).Path, "{")
	p.hook(pushMain).wantDenied("can't tell which team")
	p.hook("ls").wantPassed()
	p.sh("countersign team leave")
	p.terminal("countersign exec -- " + pushMain).expect("signed alone")
}

// TestTeamInTerminals needs no browser: both people have SSH keys, and the server has TLS of its own.
func TestTeamInTerminals(t *testing.T) {
	teamtest.Need(t, "ssh-keygen")
	t.Parallel()
	admin, dev := newMachine(t), newMachine(t)
	certificate := selfSigned(admin)
	admin.env, dev.env = append(admin.env, "SSL_CERT_FILE="+certificate), append(dev.env, "SSL_CERT_FILE="+certificate)
	s := admin.serve("--tls-cert " + certificate + " --tls-key " + certificate)
	admin.sh("ssh-keygen -q -t ecdsa -N '' -f ~/key && countersign team join --name Admin --key ~/key " + s.link)
	dev.sh("ssh-keygen -q -t ed25519 -N '' -f ~/key && countersign team join --key ~/key " + admin.sh("countersign team add person dev"))
	dev.start("countersign team").wantExit(3, "not confirmed")
	fingerprint := strings.Fields(dev.sh("ssh-keygen -lf ~/key"))[1]
	admin.start("countersign team confirm").wantExit(0, "confirm person dev "+fingerprint)
	admin.start("countersign team confirm --admin person dev "+fingerprint).wantExit(3, "no such key")
	admin.sh("countersign team confirm person dev " + fingerprint)
	dev.sh(`countersign team join --key ~/key "$(countersign team add machine laptop)" && countersign team confirm machine laptop ` + fingerprint)
	admin.start("countersign init --yes && countersign doctor").wantExit(0, "this machine isn't", "Set-up: hook alone")
	dev.start("countersign init --yes && countersign doctor").wantExit(0, "Set-up: hook and team server", "a machine that lies")
	dev.start("countersign team").wantExit(0, "SSH key, administrator", "machine laptop")
	dev.guard(admin.sh("countersign team add verifier host"))
	if open := admin.sh("find " + admin.state + " " + dev.state + " -type f ! -perm 600 ! -name '*-shm'"); open != "" {
		t.Error("others can read", open)
	}

	review := admin.terminal("countersign review --follow")
	hostile := dev.terminal(`countersign exec -- git push origin main --receive-pack="git-receive-pack" -o "$(printf '<b>\033[2J')"`).answer("main")
	review.expect("Signed first by dev on laptop").expect("<b>").answer("no: not like that").expect("Refused.")
	hostile.wantExit(1, "admin says: not like that")
	if strings.Contains(review.stdout.String(), "\x1b") {
		t.Errorf("an escape code reached the terminal: %q", review.stdout.String())
	}
	push := dev.terminal("countersign exec -- " + pushMain).answer("main").expect("waits for a second person")
	dev.terminal("countersign review").wantExit(0, "Nothing to review") // it isn't dev's to sign again
	review.answer("d").expect("+// cart.js").answer("main").expect("Approved.")
	push.wantExit(0, "signed by dev and admin")
	dev.wantPushed(true)

	admin.sh("countersign team revoke person dev")
	dev.commit("more.js")
	dev.terminal("countersign exec -- "+pushMain).answer("main").wantExit(1, "revoked")
}

// TestTeamFromAScript enrols a machine in one step, and reads only JSON.
func TestTeamFromAScript(t *testing.T) {
	teamtest.Need(t, "ssh-keygen")
	t.Parallel()
	admin, dev, ops := newMachine(t), newMachine(t), newMachine(t)
	type said struct {
		Link    string
		Signed  approval.Change
		Waiting json.RawMessage
		Keys    []struct{ Person, Kind string }
	}
	run := func(m *machine, args string) (out said) {
		t.Helper()
		teamtest.Must(0, json.Unmarshal([]byte(m.sh("countersign team "+args+" --format json")), &out))
		return out
	}
	confirm := func(m *machine) approval.Op {
		var waiting []struct{ Command string }
		teamtest.Must(0, json.Unmarshal(run(m, "confirm").Waiting, &waiting))
		return run(m, strings.TrimPrefix(waiting[0].Command, "countersign team ")).Signed.Op
	}
	for _, m := range []*machine{admin, dev, ops} {
		m.sh("ssh-keygen -q -t ed25519 -N '' -f ~/key")
	}
	run(admin, "join --name admin --key ~/key "+admin.serve("").link)
	admin.start("countersign team add machine").wantExit(0, "denied until the team has a second person")
	admin.start("countersign team add machine").wantExit(3, "in the team already")
	run(dev, "join --key ~/key "+run(admin, "add person dev").Link)
	confirm(admin)
	run(ops, "join --key ~/key "+run(admin, "add person ops").Link)
	if first, second := confirm(admin), confirm(dev); first != approval.AddPerson || second != approval.Vouch {
		t.Error(first, second)
	}

	admin.write("../link", "\xff\xfe"+strings.Join(strings.Split(run(admin, "add verifier host").Link+"\r\n", ""), "\x00")+"\x00") // as PowerShell saves it
	update := strings.Repeat("0", 40) + " " + strings.Repeat("1", 40) + " refs/heads/"
	admin.start("printf '%s\\n' '"+update+"work' '"+update+"stable' | countersign verify --link-file ../link --format json").
		wantExit(1, `{"schema":1,"accepted":false,"signed":[],"unprotected":["refs/heads/work"],"rejected":"refs/heads/stable","why":"two people`)

	_, back, _ := strings.Cut(admin.start("countersign team leave").wantExit(0, "is revoked").stdout.String(), "again:")
	admin.start("countersign team").wantExit(3, "nobody has joined")
	admin.start(strings.TrimSpace(back)).wantExit(0, "You are admin here")
	if name := run(admin, "add machine").Signed.Machine; !strings.HasSuffix(name, "-2") {
		t.Error("the machine is called", name)
	}
	if got := fmt.Sprint(run(ops, "").Keys); got != "[{admin SSH key} {admin machine} {dev SSH key} {ops SSH key}]" {
		t.Error(got)
	}
	admin.terminal("countersign team add person new").wantExit(0, "Send them this link", "It leads to localhost", "/join#")
	admin.start("countersign team revoke verifier host --format json").wantExit(0, `"revoked":"host"`)
	if c := run(admin, "revoke person ops").Signed; c.Op != approval.RevokePerson || c.Person != "ops" {
		t.Error(c)
	}
	ops.start("countersign team leave --format json").wantExit(0, `"left":true`, `"way_back":"countersign team join`)
	ops.start("countersign team leave").wantExit(0, "No team was joined here")
}

// selfSigned writes a certificate for localhost and its key to one file, and returns its path.
func selfSigned(m *machine) string {
	borrowed := httptest.NewTLSServer(http.NotFoundHandler())
	defer borrowed.Close()
	pair := borrowed.TLS.Certificates[0]
	template := *borrowed.Certificate()
	template.DNSNames = []string{"localhost"}
	der := teamtest.Must(x509.CreateCertificate(nil, &template, &template, template.PublicKey, pair.PrivateKey))
	key := teamtest.Must(x509.MarshalPKCS8PrivateKey(pair.PrivateKey))
	m.write(m.home+"/tls.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))+string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	return m.home + "/tls.pem"
}
