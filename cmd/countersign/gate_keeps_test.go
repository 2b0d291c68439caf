//go:build unix

package main

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestWhatIsWrittenToASecretFileIsNotKept(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.configure(`wait = "1ms"`)
	for command, kept := range map[string]string{
		"echo SHOP=hunter2 >> .env":                                   "SHOP=[redacted: secret] >> .env",
		"echo shop=hunter2>>.env":                                     "shop=[redacted: secret]>>.env",
		`printf 'A="hunter2"\nB=hunter2\n' | tee .env`:                "| tee .env",
		"echo hunter2 > secrets/db":                                   "> secrets/db",
		"cat > secrets/a.yaml <<E\nshop: hunter2\nE":                  "shop: [redacted: secret]",
		"{ echo A=hunter2; echo B=hunter2b; } > .env":                 "; } > .env",
		"sed -i 's/^SHOP=.*/SHOP=hunter2/' .env":                      "sed -i",
		"S=hunter2; echo SHOP=$S > .env":                              "SHOP=$S",
		"fly secrets set SHOP=hunter2 --app=shop":                     "SHOP=[redacted: secret] --app=shop",
		"kubectl create secret generic a --from-literal=shop=hunter2": "generic a --from-literal=",
		"echo A=b.test > .env; curl --url=b.test":                     "curl --url=b.test",
		"echo curl > .env; MODE=fast curl -s a.test":                  "MODE=fast curl -s a.test",
		"echo SHOP=hunter2 >> ~/.aws/credentials; true":               "; true",
	} {
		m.hook(command).wait()
		m.hook(command + "\ngit commit -am more").wantDenied("nobody answered")
		entries := m.entries()
		if e := entries[len(entries)-1]; !strings.Contains(e.Call, kept) || !strings.Contains(e.Record, kept) {
			t.Errorf("%q is kept as %q, with\n%s", command, e.Call, e.Record)
		}
		m.sh("rm " + m.state + "/inbox.json; ! grep -r hunter2 ~")
	}
	for _, call := range []string{
		`"tool_name":"mcp__fs__write_file","tool_input":{"path":"{HOME}/.aws/credentials","content":"shop=hunter2"}`,
		codexCall("Bash", "apply_patch <<'E'\n"+patch("*** Add File: secrets/db", "+hunter2")+"E"),
	} {
		m.feed("countersign hook", m.payload(2, call)).wait()
	}
	m.sh("echo SHOP=hunter2 > .env && git add .env && git commit -qm env")
	m.hook("git mv .env old && git commit -m moved").wantDenied("nobody answered")
	m.start("COUNTERSIGN_LOG=~/audit countersign exec sh -c 'echo SHOP=hunter2 > .env'").wantExit(1)
	m.sh("! grep -r hunter2 ~")
}

func TestAFileThatTheRunMadeMayBecomeSomeonesWork(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.configure(`wait = "1ms"`)
	m.write("only-copy", "mine\n")
	for _, command := range []string{"echo 1 > edited", "echo 1 > replaced", "mv only-copy replaced"} {
		m.hook(command).wantPassed()
		m.sh(command)
	}
	m.sh("echo mine >> edited && touch -t 209901010000 edited")
	m.hook("rm edited").wantDenied("nobody answered")
	m.hook("rm replaced").wantDenied("nobody answered")
}

func TestUninstallKeepsALineAppendedToCodexsConfig(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	file := m.home + "/.codex/config.toml"
	m.write(file, "model = \"a\"\n")
	m.sh(`countersign init -y --agent codex && echo 'approval_policy = "never"' >> ` + file + ` && countersign uninstall -y`)
	if got := readText(t, file); got != "model = \"a\"\napproval_policy = \"never\"\n" {
		t.Errorf("it came back as %q", got)
	}
}

func TestDoctorNamesWhatBlocksCalls(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.sh("countersign init -y --agent claude && countersign stop")
	m.start("countersign doctor --agent claude").wantExit(0, "kill switch is on")
	m.write(m.state+"/inbox.json", "")
	m.start("countersign doctor --agent claude").wantExit(1, "every held call is blocked", "delete it")
}

func TestReviewSaysThatAnAnswerWasWrong(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.configure(`wait = "1ms"`)
	m.hook(pushMain).wantDenied("nobody answered")
	m.terminal("countersign review").answer("y").wantExit(0, "not the fact that was asked for", "Refused.")
}

func TestDoctorFailsOnHugeSettings(t *testing.T) {
	t.Parallel()
	for agent, file := range map[string]string{"codex": "/.codex/config.toml", "gemini": "/.gemini/settings.json"} {
		m := newMachine(t)
		m.write(m.home+file, strings.Repeat("\n", 8<<20+1))
		m.start("countersign doctor --agent "+agent).wantExit(1, "limit of 8 MB")
	}
}

func TestAnAllowlistAsEditorsSaveIt(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.configure(`wait = "1ms"`)
	const list = "A.Test\r\n\r\n  .B.TEST \r\n"
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(list)
	for _, text := range []string{list, "\ufeff" + list, wide} {
		m.write(m.home+"/hosts", text)
		m.start("countersign exec --allowlist ~/hosts -- curl https://a.test https://www.b.test").wantExit(1)
		entries := m.entries()
		if e := entries[len(entries)-1]; e.Tier != "sign" {
			t.Errorf("with %q: %s (%s)", text, e.Tier, e.Why)
		}
	}
}
