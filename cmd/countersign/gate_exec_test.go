//go:build unix

package main

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"countersign/internal/ledger"
)

const execPush = "exec countersign exec -- " + pushMain

func TestExecRunsAfterTheRightFact(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.terminal(execPush).expect("signed alone").answer("d").expect("+// cart.js").answer("  MAIN ").wantExit(0)
	m.wantPushed(true)
	if e := m.wantLedger(ledger.Approved); e.By != "dev" || e.Via != "terminal" || !e.Alone || e.Tier != "cosign" || !strings.Contains(e.Record, "cart.js") {
		t.Errorf("entry = %+v", e)
	}
}

func TestExecRefuses(t *testing.T) {
	for name, c := range map[string]struct{ keys, note string }{
		"y":            {"y\n", "wrong"},
		"wrong fact":   {"master\n", "wrong"},
		"nothing":      {"\n", "wrong"},
		"end of input": {"\x04", "no answer"},
		"unfinished":   {"main\x04\x04", "no answer"},
		"Ctrl-C":       {"main\x03", "no answer"},
		"a reason":     {"no, the tests fail\n", "the tests fail"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			m.terminal(execPush).expect("Type the").send(c.keys).wantExit(1, c.note)
			m.wantPushed(false)
			m.wantLedger(ledger.Refused)
		})
	}
}

func TestExecDiscardsTypedAhead(t *testing.T) {
	for _, ahead := range []string{"main\n", "main"} {
		m := newMachine(t)
		m.terminal("read go; " + execPush).send("\n" + ahead).answer("").wantExit(1)
		m.wantPushed(false)
	}
}

func TestExecIsVoidedByAChange(t *testing.T) {
	t.Parallel()
	for command, file := range map[string]string{"git commit -am x": "cart.js", "sh ../ship.sh": "../ship.sh", "touch ran": "cart.js"} {
		m := newMachine(t)
		m.write("cart.js", "one\n")
		m.write("../ship.sh", "touch ran\n")
		p := m.terminal("countersign exec -- " + command).expect("Type the")
		m.write(file, "two\n")
		p.send("cart.js\n").wantExit(1, "void")
		m.wantLedger(ledger.Voided)
		m.sh("test ! -e ran && ! git diff --quiet")
	}
}

func TestExecBecomesTheCommand(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.write("cart.js", "changed\n")
	run := func(script string) *process { return m.terminal(script).answer("cart.js") }

	run("echo piped | countersign exec -- tr a-z A-Z").wantExit(0, "PIPED")
	run("countersign exec -- sh -c 'exit 7'").wantExit(7)
	run("countersign exec -- no-such-program").wantExit(127)
	run(`countersign exec printf '<%s>' '' 'a b' --since '$HOME'`).wantExit(0, "<><a b><--since><$HOME>")
	run("trap '' HUP; countersign exec -- sh -c 'kill -HUP $$; exit 5'").wantExit(5)
	m.write("../plain", "exit 9\n")
	run("countersign exec -- ../plain").wantExit(9)

	p := run("exec countersign exec -- sh -c 'echo pid $$; exec sleep 60'")
	p.expect(fmt.Sprint("pid ", p.cmd.Process.Pid)).send("\x03").wait()
	if status := p.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGINT {
		t.Errorf("after Ctrl-C: %v", p.cmd.ProcessState)
	}
}

func TestExecUsage(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	for script, cause := range map[string]string{
		"countersign exec":                                                       "needs a command",
		"countersign exec --nope -- true":                                        "unknown flag",
		"countersign exec --since soon -- true":                                  "not a time",
		"countersign exec --since 99999999999999 -- true":                        "future",
		"countersign exec --allowlist gone -- true":                              "allowlist",
		"countersign exec --proxy-log gone -- true":                              "proxy's log",
		"COUNTERSIGN_LOG=no/such countersign exec -- true":                       "COUNTERSIGN_LOG",
		"echo | countersign.sh README /dev/stdin 0 true":                         "pipe",
		"yes a.test | countersign exec --allowlist /dev/stdin -- true":           "limit of 4 MB",
		"printf 'a\\0' >l; countersign.sh l README 0 true":                       "save it as UTF-8",
		"mkdir d; cd d; printf 'a\\0' >.countersign.toml; countersign exec true": "save it as UTF-8",
		"countersign.sh README README 0":                                         "usage",
	} {
		m.start(script).wantExit(2, cause)
	}
}

func TestScriptName(t *testing.T) {
	t.Parallel()
	m, now := newMachine(t), time.Now().Unix()
	line := func(at int64, host string) string {
		return fmt.Sprintf("%d.000 5 10.0.0.5 TCP_TUNNEL/200 9 CONNECT %s:443 - HIER_DIRECT/192.0.2.7 -\n", at, host)
	}
	m.write("../access.log", line(now-900, "old.test")+line(now-9, "api.good.test")+line(now-8, "drop.test"))
	m.write("../allow", "\ufeff\".Good.test\", other.test\r\n")
	m.write("new.js", "new\n")
	script := fmt.Sprintf("countersign.sh ../allow ../access.log %d -- echo 'a\tb\nc' --password=hunter2hunter2", now-60)
	m.terminal(script).answer("new.js").wantExit(1)
	m.terminal(script).answer("drop.test").wantExit(0)

	lines := strings.Split(m.sh("cat ~/.countersign.log"), "\n")
	for i, verdict := range []string{"REFUSED", "APPROVED"} {
		want := "Z\tdev\t" + verdict + "\tfiles=1\toff-list=drop.test\t" + `echo a\tb\nc --password=[redacted: password]`
		if len(lines) != 2 || !strings.HasSuffix(lines[i], want) {
			t.Fatalf("log = %q, want a line that ends %q", lines, want)
		}
	}
	if e := m.wantLedger(ledger.Refused, ledger.Approved); e.Tier != "sign" {
		t.Errorf("a host that was contacted earlier made the tier %s", e.Tier)
	}
	m.sh("! grep -r hunter2 ~")
}

func TestExecWithNoTerminal(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.configure(`wait = "100ms"`)
	p := m.feed("COUNTERSIGN_LOG=../audit "+execPush, "main\n").wantExit(1, "countersign review", "nobody answered")
	if out := p.stdout.String() + p.stderr.String(); strings.Contains(out, "main") {
		t.Errorf("the answer is in %q", out)
	}
	m.sh("grep -c REFUSED ../audit")
	m.terminal("CLAUDECODE=1 "+execPush).send("main\n").wantExit(1, "nobody answered")
	m.wantPushed(false)

	m.configure("")
	p = m.start(execPush)
	m.awaitHeld(1)
	m.review("main", "Approved")
	p.wantExit(0)
	m.wantPushed(true)
	m.wantLedger(ledger.Unanswered, ledger.Unanswered, ledger.Approved)
}

func TestPushOfWhatTheRemoteHas(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.terminal("countersign exec -- git push origin HEAD~:refs/heads/prod").answer("no").wantExit(1, m.sh("git rev-parse HEAD~")[:8]+", which the remote has")
}
