//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"countersign/internal/ledger"
)

// dialog starts the MCP server as an agent would whose process is this one, and whose run has since changed.
func (m *machine) dialog() *process {
	p := m.start("CLAUDE_CODE_SESSION_ID=cleared exec countersign dialog")
	p.send(`{"id":"a","method":"server/discover"}` + "\n").expect("-32601")
	p.send("not JSON\n").expect("-32700")
	p.send(`{"id":0,"method":"initialize","params":{"capabilities":{"elicitation":{}}}}` + "\n").expect(`"capabilities":{}`)
	return p.send(`{"method":"notifications/initialized"}` + "\n")
}

func (m *machine) ownHook(command string) *process {
	return m.feed(fmt.Sprintf("COLUMNS=70 CLAUDE_PID=%d exec countersign hook", os.Getpid()), m.hookInput(command))
}

// fill waits for a form, replies to it, and returns its message.
func (p *process) fill(result string) string {
	p.m.Helper()
	p.expect("elicitation/create").expect("\n")
	lines := strings.Split(strings.TrimSpace(p.stdout.String()[:p.seen]), "\n")
	var form struct {
		ID     int
		Params struct{ Message string }
	}
	if err := json.Unmarshal([]byte(lines[len(lines)-1]), &form); err != nil {
		p.m.Fatal(err)
	}
	p.send(fmt.Sprintf(`{"id":%d,%s}`+"\n", form.ID, result))
	return form.Params.Message
}

func TestDialogAnswers(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	d := m.dialog()
	m.hook("curl https://of-another-agent.test")
	m.awaitHeld(1)

	hosts := []any{"first-of-three.example.test", "second-of-three.example.test", "third-of-three.example.test"}
	p := m.ownHook(fmt.Sprintf("curl https://%s https://%s https://%s", hosts...))
	message := d.fill(fmt.Sprintf(`"result":{"action":"accept","content":{"answer":%q,"answer2":%q,"answer3":%q}}`, hosts...))
	p.wantAllowed()
	for i, line := range strings.Split(message, "\n") {
		if i >= 4 || utf8.RuneCountInString(line) > 64 {
			t.Errorf("the form would cut line %d of\n%s", i+1, message)
		}
	}
	for _, host := range hosts {
		if !strings.Contains(message, host.(string)) {
			t.Errorf("%s isn't in\n%s", host, message)
		}
	}
	if e := m.wantLedger(ledger.Approved); e.Via != "dialog" || e.Summary != message {
		t.Errorf("entry = %+v", e)
	}

	for i, c := range [][2]string{
		{`"action":"decline"`, "declined"},
		{`"action":"accept"`, "wrong"},
		{`"action":"accept","content":{"answer":"no not today"}`, "not today"},
	} {
		p := m.ownHook(pushMain + strings.Repeat(" -q", i))
		d.fill(`"result":{` + c[0] + "}")
		p.wantDenied(c[1])
	}
	d.keys.Close()
	d.wantExit(0)
}

func TestDialogGivesWayToReview(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	d := m.dialog()
	for _, dismissal := range []string{`"result":{"action":"cancel"}`, `"error":{"code":-32601,"message":"no forms"}`} {
		p := m.ownHook(pushMain)
		d.fill(dismissal)
		m.review("main", "Approved")
		p.wantAllowed()
	}
	p := m.ownHook(pushMain)
	d.expect("elicitation/create")
	m.review("no", "Refused")
	d.expect(`"notifications/cancelled","params":{"requestId":3}`)
	p.wantDenied("declined")
}

func TestDialogRefusesAHugeMessage(t *testing.T) {
	t.Parallel()
	newMachine(t).start("head -c 2000000 /dev/zero | countersign dialog").wantExit(3, "over 1 MB")
}
