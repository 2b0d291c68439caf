//go:build unix

package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"countersign/internal/ledger"
)

func TestLogAndStats(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.start("countersign log && countersign stats && countersign log verify").wantExit(0, "No entries", "intact")
	l := ledger.Ledger{Dir: m.state}
	entries := []ledger.Entry{
		{Outcome: ledger.Unanswered, Request: "a"}, {Outcome: ledger.Deferred, Request: "a", TookMS: 4000},
		{Outcome: ledger.Approved, Request: "a", TookMS: 4000, Record: "the record\n"}, {Outcome: ledger.Cleared, Request: "a"},
		{Outcome: ledger.Refused, Tier: "cosign", Request: "b", TookMS: 9000, Run: "other", Call: "echo \"Hi\" \x1b[2J"},
		{Outcome: ledger.Caught}, {Outcome: ledger.Missed},
	}
	for range 998 { // enough for several of the reader's windows
		entries = append(entries, ledger.Entry{Outcome: ledger.Passed, Tier: "pass", Call: strings.Repeat("x", 3000)})
	}
	for _, e := range entries {
		if _, err := l.Append(e); err != nil {
			t.Fatal(err)
		}
	}
	for flags, want := range map[string]int{
		"": 20, "-n 900": 900, "-n 0": 1005, "--since 1d": 1005, "--outcome Refused,approved": 2, "--tier cosign": 1,
		"--run oth": 1, `--grep '"hi"'`: 1, "--grep RECORD": 1,
	} {
		if got := strings.Count(m.sh("countersign log --format json "+flags), `"seq"`); got != want {
			t.Errorf("log %s: %d entries, want %d", flags, got, want)
		}
	}
	m.start("countersign log --tier cosign; countersign log show 3").wantExit(0, `\x1b[2J`, "the record")
	m.start("countersign log --outcome denied").wantExit(3, "use one of")
	m.start("countersign stats --format json").wantExit(0, `"calls":1000,"interruptions":2,"interruptions_per_hundred":0.2`,
		`"approval_rate":0.5`, `"median_ms":4000,"p90_ms":9000`, `"catch_rate":0.5`)
	m.start("countersign stats").wantExit(0, "50% (1 of 2 answered)", "2  #x")

	follower := m.start("countersign log -f -n 1").expect("1005")
	m.hook("ls").wantPassed()
	follower.expect("Bash ls")

	m.write(l.Path(), strings.Replace(readText(t, l.Path()), `"refused"`, `"approved"`, 1))
	m.start("countersign log verify").wantExit(1, "line 5 ")
	m.start("countersign doctor").wantExit(1, "line 5 of the ledger")
}

// drillAnswer returns what would approve the drill on the screen.
func drillAnswer(p *process) string {
	screen := p.expect("Type the").stdout.String()
	if host := regexp.MustCompile(`not yet signed for: (\S+)`).FindStringSubmatch(screen); host != nil {
		return host[1]
	}
	return regexp.MustCompile(`(s3://)?prod-[a-z-]*[0-9a-f]{4}[.a-z]*`).FindString(screen)
}

func TestDrillReleasesNothing(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.sh("countersign drill on --every 1")
	held := m.hook(pushMain)
	m.awaitHeld(1)
	p := m.terminal("countersign review")
	answer := drillAnswer(p)
	if strings.Contains(p.stdout.String(), "drill") {
		t.Errorf("it gives itself away: %s", &p.stdout)
	}
	p.send(answer + "\n").expect("you missed it").expect(pushMain)
	m.awaitHeld(1)
	p.answer("no").wantExit(0, "Refused")
	held.wantDenied("declined")

	d := m.dialog()
	held = m.ownHook(pushMain + " -q")
	d.fill(`"result":{"action":"decline"}`)
	if verdict := d.fill(`"result":{"action":"accept"}`); !strings.Contains(verdict, "you caught it") || !strings.Contains(verdict, "1 of 2") {
		t.Errorf("after the drill: %s", verdict)
	}
	d.fill(`"result":{"action":"accept","content":{"answer":"main"}}`)
	held.wantAllowed()

	m.sh("countersign drill off")
	m.terminal("countersign drill now").answer("no").wantExit(0, "2 of 3 caught")
	m.start("countersign drill --format json").wantExit(0, `"every":0,"shown":3,"caught":2`)
	m.wantLedger(ledger.Missed, ledger.Refused, ledger.Caught, ledger.Approved, ledger.Caught)
	if note := m.entries()[0].Note; note != "" {
		t.Errorf("the first drill was meant to be approved with %q, but %s", answer, note)
	}
}

func TestAlerts(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	bodies, hookEnded := make(chan string, 1), make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		<-hookEnded
		w.WriteHeader(http.StatusNotFound)
		bodies <- string(body)
	}))
	defer server.Close()
	m.configure(fmt.Sprintf("[[alert]]\nwebhook = %q\n[[alert]]\ncommand = 'cat > ~/event'", server.URL+"/private-path"))
	m.hook("ls").wantPassed()
	m.hook("DB_PASSWORD=hunter2hunter2 countersign uninstall").wantDenied("forbidden")
	close(hookEnded)
	if body := <-bodies; !strings.Contains(body, "forbidden") || strings.Contains(body, "hunter2") {
		t.Errorf("the webhook got %s", body)
	}
	m.eventually("event and failure", func() bool {
		event, _ := os.ReadFile(m.home + "/event")
		_, err := os.Stat(m.state + "/alerts.json")
		return err == nil && strings.Contains(string(event), `"outcome":"forbidden"`)
	})
	if out := m.start("countersign doctor").wantExit(1, "answered 404").stdout.String(); strings.Contains(out, "private-path") {
		t.Errorf("doctor shows the webhook's path: %s", out)
	}
}

func TestLiveDrill(t *testing.T) {
	t.Parallel()
	s := startSession(t, "default", "countersign drill on --every 1 >/dev/null; "+wiring, bash(pushMain))
	s.sign("no")
	s.screen.expect("caught").expect("Decline")
	time.Sleep(time.Second) // so that the real call's form is queued behind this one
	s.screen.seen = len(s.screen.stdout.String())
	s.screen.send("\r")
	s.sign("main")
	s.result(0, "main -> main")
	s.wantLedger(ledger.Caught, ledger.Approved)
}
