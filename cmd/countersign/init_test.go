//go:build unix

package main

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"countersign/internal/agent/claude/claudetest"
	"countersign/internal/policy"
)

func readText(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestUninstallRestoresEveryByte(t *testing.T) {
	t.Parallel()
	const theirs = `{"matcher":"Bash","hooks":[{"type":"command","command":"lint"}]}`
	configs := []string{"", "\ufeff[gate]\r\nwait = \"1m\"\r\n", "[gate.tiers]\npush = \"cosign\"", "# mine\n\n"}
	for i, before := range []string{
		"", " \n", "{}", "{ }\n", "{\n}\n", `{"hooks":{},"mcpServers":{ }}`, `{"hooks": {"PreToolUse": [ ]}, "z": 1.0}`,
		"\ufeff{\r\n\t\"model\" : \"\\u006fpus\",\r\n\t\"mcpServers\": {\"a\": {\"command\": \"a\"}}\r\n}",
		"{\n    \"hooks\": {\n        \"PreToolUse\": [\n            " + theirs + "\n        ]\n    }\n}\n\n",
		`{"hooks":{"Stop":[]},"hooks":{"Stop":[] } }`,
	} {
		m := newMachine(t)
		files := map[string]string{"/dotfiles/settings.json": before, "/.claude.json": before, "/.config/countersign/config.toml": configs[i%len(configs)]}
		for name, text := range files {
			m.write(m.home+name, text)
		}
		// The second init is by a program that has moved, to a path that needs quoting.
		m.sh(`cd ~ && mkdir .claude "it's bin" && ln -s ../dotfiles/settings.json .claude/ && chmod 640 dotfiles/settings.json &&
			countersign init -y && cp "$(command -v countersign)" "it's bin/" && "it's bin/countersign" init -y && countersign doctor`)
		wired := readText(t, m.home+"/dotfiles/settings.json")
		if strings.Count(wired, "onFailure") != 1 || !strings.Contains(wired, "s bin/") || strings.Contains(before, "\r") && strings.Count(wired, "\n") != strings.Count(wired, "\r\n") {
			t.Errorf("%q became %q", before, wired)
		}
		m.sh(`countersign init -y --watch && countersign uninstall -y && ls -lL ~/.claude/settings.json | grep -q '^-rw-r-----' && test -L ~/.claude/settings.json`)
		for name, want := range files {
			if got := readText(t, m.home+name); got != want {
				t.Errorf("%s: %q came back as %q", name, want, got)
			}
		}
	}
}

func TestDoctorAndLaterEdits(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.write(m.home+"/bin/keep", "")
	m.sh(`cp "$(command -v countersign)" ~/bin/ && ~/bin/countersign init -y`)
	file := m.home + "/.claude/settings.json"
	wired := readText(t, file)
	for _, c := range [][3]string{
		{`"*"`, `"Bash"`, "matcher"}, {"600", "60", "timeout"}, {`"block"`, `"block", "async": true`, "async"},
		{"exit 2", "exit 0", "no settings file"}, {"/bin/", "/gone/", "missing"}, {"/bin/countersign", "/bin/keep", "different"},
	} {
		m.write(file, strings.ReplaceAll(wired, c[0], c[1]))
		m.start("countersign doctor").wantExit(1, c[2])
	}

	var settings struct {
		Hooks struct {
			PreToolUse []struct{ Hooks []struct{ Command string } }
		}
	}
	if err := json.Unmarshal([]byte(wired), &settings); err != nil {
		t.Fatal(err)
	}
	m.write(m.home+"/bin/countersign", "")
	m.start(settings.Hooks.PreToolUse[0].Hooks[0].Command).wantExit(2, "reinstall")

	m.write(file, strings.Replace(wired, `"hooks": [`, `"hooks": [{"type": "command", "command": "lint"},`, 1))
	m.sh("countersign uninstall -y")
	if left := readText(t, file); !json.Valid([]byte(left)) || !strings.Contains(left, "lint") || strings.Contains(left, "countersign") {
		t.Errorf("uninstall left %s", left)
	}
}

func TestAccept(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.write(".countersign.toml", "[gate.tiers]\nirreversible = \"pass\"\npush = \"pass\"\n")
	m.terminal("countersign accept").expect("irreversible").expect("[y/N] ").send("y\n").wantExit(0, "Accepted")
	m.hook(pushMain).wantPassed()
	m.start("countersign doctor").wantExit(1, "irreversible is lowered from cosign to pass")
}

func TestLiveInit(t *testing.T) {
	t.Parallel()
	claudetest.Binary(t)
	const dialogRuns = `for i in $(seq 100); do grep -qa "^$HOME/bin/counter.ign.dialog" /proc/[0-9]*/cmdline && echo dialog is up && break; sleep 0.1; done`
	for name, c := range map[string]struct {
		setup string
		want  map[string]string // in what the model is told of each command
	}{
		"wired":   {"", map[string]string{"cat README": "a shop", "countersign uninstall": "forbidden", "./dialog-runs": "dialog is up"}},
		"missing": {"rm ~/bin/countersign", map[string]string{"cat README": "reinstall countersign"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := claudetest.Case{
				Execute: true, Mode: "bypassPermissions", Files: map[string]string{"README": "a shop\n", "dialog-runs": "#!/bin/sh\n" + dialogRuns + "\n"},
				Setup: `mkdir ~/bin; cp "$(command -v countersign)" ~/bin/; ~/bin/countersign init --yes; ` + c.setup,
			}.LayOut(t)
			var steps []policy.Step
			var want []string
			for command, text := range c.want {
				steps, want = append(steps, bash(command)), append(want, text)
			}
			for i, result := range s.Run(t, steps).Results {
				if !strings.Contains(result, want[i]) {
					t.Errorf("%s: want %q in %q", steps[i].Input, want[i], result)
				}
			}
		})
	}
}

func TestInitWiresAPathThatLasts(t *testing.T) {
	t.Parallel()
	const place = `place() { mkdir -p "$1" && cp "$self" "$1/countersign"; }; self=$(command -v countersign); cd ~; `
	const hook = `sh -c "$(sed -n 's/.*"command": "\(.*\)",/\1/p' ~/.claude/settings.json)"`
	for script, wired := range map[string]string{
		`place go-build12/exe; go-build12/exe/countersign init -y; go-build12/exe/countersign doctor; rm -r go-build12`: "/.local/share/countersign/countersign",
		`place kegs/1.0.0; mkdir bin; ln -s ../kegs/1.0.0/countersign bin/; PATH=~/bin:$PATH; hash -r; countersign init -y
			place kegs/1.1.0; ln -sf ../kegs/1.1.0/countersign bin/; rm -r kegs/1.0.0; countersign doctor`: "/bin/countersign",
	} {
		m := newMachine(t)
		m.sh("set -e; " + place + script)
		if text := readText(t, m.home+"/.claude/settings.json"); !strings.Contains(text, "'"+m.home+wired+"'") {
			t.Errorf("want %s in %s", wired, text)
		}
		m.feed(hook, m.hookInput("ls")).wantPassed()
		m.feed(hook, m.hookInput("echo > ~"+wired)).wantDenied("forbidden")
		m.sh("countersign uninstall -y && ! test -e ~/.claude && ! test -e ~/.local/share/countersign")
	}
}

func TestInitAndOddFiles(t *testing.T) {
	t.Parallel()
	utf16 := func(text string) string {
		text, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		return text
	}
	const config = "/.config/countersign/config.toml"
	for _, c := range [][3]string{
		{"/.claude/settings.json", utf16("{}"), "save it as UTF-8"}, {"/.gemini/settings.json", utf16("{}"), "save it as UTF-8"},
		{"/.codex/config.toml", utf16("model = 'm'"), "save it as UTF-8"}, {config, "[gate]\nwiat = '1m'", "no setting gate.wiat"},
		{"/.gemini/settings.json", `{"a":` + strings.Repeat("[", 5<<20), "nested"}, {"/.claude.json", strings.Repeat(" ", 64<<20+1), "limit of 64 MB"},
	} {
		m := newMachine(t)
		m.write(m.home+c[0], c[1])
		m.start("countersign init -y --agent claude,codex,gemini").wantExit(1, c[0], c[2], "Nothing was changed")
	}

	m := newMachine(t)
	m.write(m.home+config, utf16("[gate]\r\nwait = '1ms'\r\n"))
	m.sh("countersign init -y --watch")
	m.hook(pushMain).wantPassed()
	m.write(m.home+config, utf16(readText(t, m.home+config)))
	m.sh("countersign init -y")
	m.hook(pushMain).wantDenied("nobody answered")
}
