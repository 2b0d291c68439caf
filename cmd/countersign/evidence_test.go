//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"countersign/internal/agent/claude/claudetest"
	"countersign/internal/boundary"
)

const recordedTranscripts = "../../internal/agent/claude/testdata/transcripts/"

func (m *machine) transcriptFile(session string) string {
	return m.home + "/.claude/projects/" + strings.NewReplacer("/", "-", "_", "-").Replace(m.project) + "/" + session + ".jsonl"
}

// recording returns a transcript that the real agent wrote, as if in this project.
func (m *machine) recording(name string) string {
	text, err := os.ReadFile(recordedTranscripts + name + ".jsonl")
	if err != nil {
		m.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "/home/dev/shop", m.project)
}

// rewriter returns a function that writes the real agent's lines for its first call, with another call in them.
func (m *machine) rewriter() func(w io.Writer, session string, n int, command, output string) {
	var lines string
	for line := range strings.Lines(m.recording("terminal")) {
		if strings.Contains(line, `"message"`) && strings.Contains(line, "toolu_0") {
			lines += line
		}
	}
	format := strings.NewReplacer("%", "%%", "f41afe6d", "%[1]s", "toolu_0", "%[1]s%[2]d", `"ls"`, "%[3]s", `"(Bash completed with no output)"`, "%[4]s").Replace(lines)
	return func(w io.Writer, session string, n int, command, output string) {
		quotedCommand, _ := json.Marshal(command)
		quotedOutput, _ := json.Marshal(output)
		fmt.Fprintf(w, format, session, n, quotedCommand, quotedOutput)
	}
}

func (m *machine) transcribe(session string, commands ...string) {
	var text strings.Builder
	write := m.rewriter()
	for n, command := range commands {
		write(&text, session, n, command, "")
	}
	m.write(m.transcriptFile(session), text.String())
}

func (m *machine) wantOutput(script string, texts ...string) string {
	m.Helper()
	out, _ := m.command(script).CombinedOutput()
	for _, text := range texts {
		if absent, negated := strings.CutPrefix(text, "!"); strings.Contains(strings.Join(strings.Fields(string(out)), " "), absent) == negated {
			m.Errorf("%s: want %q in\n%s", script, text, out)
		}
	}
	return string(out)
}

func (m *machine) wantTiers(tiers map[string]string) {
	m.Helper()
	for command, tier := range tiers {
		m.wantOutput("countersign explain '"+command+"'", "gate "+tier+" does")
	}
}

func TestCoverage(t *testing.T) {
	m := newMachine(t)
	m.wantOutput("countersign coverage", "No calls to replay")
	m.write(m.transcriptFile("a"), m.recording("terminal")+`{"type":"assistant","message":{"content":[{"type":"tool_use","id":"t`)
	const token = "ghp_" + "0123456789abcdefghijklmnopqrstuvwxyzAB"
	m.transcribe("b", "gh issue create -t x -b y", "cat .env", "gh issue create -t x -b y", "make a && npm test", "curl -H 'Authorization: token "+token+"' https://a.test/\x1b[2J")
	m.transcribe("c", "gh issue create -t x -b y")
	m.write(".claude/settings.json", `{"permissions": {"allow": ["Bash(make *)", "Bash(npm test)", "Bash(GH_TOKEN=`+token+` gh *)"], "deny": ["Bash(touch denied)"]}}`)
	m.write(".claude/settings.local.json", `{"permissions": {"allow": ["Bash(touch later)"]}}`)

	m.wantOutput("countersign coverage", "Calls: 11. Sessions: 3", "run 4 ", "asked 6 ", "been denied 1 ", "classifier 0 ",
		"held 4 36.4% cosign 2, sign 2", "post 2, leak 1, off-list 1", "3 Bash: gh issue create -t x -b y",
		"never fired: 1 of 5 allow Bash(GH_TOKEN=[redacted", "Approval rate: 50%. Of 2 prompts", "skipped: 1", "!"+token, "!\x1b")
	m.wantOutput("countersign coverage --format json --mode dontAsk", `"calls":11`, `"run":4,"asked":0,"denied":7`, `"approval_rate":0.5`, "!"+token)
	m.wantOutput("countersign coverage --mode auto", "asked 0 ", "!classifier 0 ")

	// A proposal takes the place of both of the project's files; --settings adds to them.
	m.write("new.json", `{"permissions": {"allow": ["Bash(gh *)", "Bash(go *)", "WebFetch(domain:a.test)"]}}`)
	m.wantOutput("countersign coverage --policy new.json", "run 5 ", "been denied 0 ", "allow Bash(go *) new.json:1", "!off-list")
	m.wantOutput("countersign coverage --settings new.json", "run 7 ", "been denied 1 ")
	m.wantOutput("countersign coverage --policy new.json --mode recorded", "run 6 ") // one touch was in acceptEdits mode
	m.write("new.json", "{\n,}")
	m.start("countersign coverage --policy new.json").wantExit(3, "new.json:2")
	m.write("new.json", "{}"+strings.Repeat(" ", 8<<20))
	m.start("countersign coverage --policy new.json").wantExit(3, "over the limit of 8 MB")
	m.start("countersign coverage --policy none.json").wantExit(3, "none.json")

	m.terminal("countersign coverage").expect("Reading transcripts [").expect("Approval rate").wantExit(0)
}

func TestApprovalRateOfOlderTranscripts(t *testing.T) {
	m := newMachine(t)
	m.write(m.transcriptFile("a"), strings.ReplaceAll(m.recording("terminal"), "permissionDecision", "x"))
	m.wantOutput("countersign coverage", "Approval rate: not known", "0 approved and 1 refused", "2 more were approved, which makes 67%")
	m.wantOutput("countersign coverage --format json", `"approval_rate":null`)
}

func (m *machine) wantConclusions(script string, want ...string) {
	m.Helper()
	var report struct{ Conclusions []boundary.Conclusion }
	out := m.sh(script + " --format json")
	if err := json.Unmarshal([]byte(out), &report); err != nil {
		m.Fatal(err, out)
	}
	var got []string
	for _, c := range report.Conclusions {
		got = append(got, fmt.Sprintf("%s %s %s: %s", c.Topic, c.Status, c.Value, c.Derivation))
	}
	for _, text := range want {
		if absent, negated := strings.CutPrefix(text, "!"); slices.ContainsFunc(got, func(line string) bool { return strings.Contains(line, absent) }) == negated {
			m.Errorf("want %q in\n%s", text, strings.Join(got, "\n"))
		}
	}
}

func evidenceMachine(t *testing.T) *machine {
	m := newMachine(t)
	for name, text := range map[string]string{
		"scripts/ship.sh":                          "#!/bin/sh\r\n# aws is used here\r\necho aws gcloud\r\nsudo aws s3 cp x s3://prod-assets/x\r\nkubectl -n producer get pods\r\n",
		"Makefile":                                 "ship:\n\t@./scripts/ship.sh\n\t-AWS_PROFILE=$(P) aws sts get-caller-identity | jq .\n",
		"package.json":                             `{"scripts": {"logs": "aws logs tail x"}, "dependencies": {"aws": "1"}}`,
		".github/workflows/ci.yml":                 "jobs:\n  a:\n    name: aws\n    steps:\n      - run: aws s3 ls ${{ vars.B }}\n",
		"infra/envs/prod/main.tf":                  "",
		"infra/README.md":                          "",
		"api/main.go":                              "",
		"api/deployment.yaml":                      "apiVersion: apps/v1\nkind: Deployment\n",
		"api/testdata/x.tf":                        "",
		"exports/customers.csv":                    "",
		"queries/customers.sql":                    "",
		".env":                                     "",
		m.home + "/.bash_history":                  "#1790000000\naws s3 ls\ngrep aws notes\naz login\n",
		m.home + "/.zsh_history":                   ": 1790000000:0;aws sso login\n",
		m.home + "/.aws/credentials":               "",
		m.home + "/.local/share/fish/fish_history": "- cmd: eksctl get cluster\n  when: 1790000000\n",
	} {
		m.write(name, text)
	}
	thrice := slices.Repeat([]string{
		"curl https://api.acme.test/a", "curl https://acme.github.io/", "curl https://raw.githubusercontent.com/a", "curl http://localhost:80",
		"curl https://b.s3.amazonaws.com/x", "curl https://prod-db.acme.test", "echo https://prose.acme.test",
	}, 3)
	m.transcribe("a", append(thrice, "curl https://once.acme.test", "git commit -m 'aws s3 ls'", "timeout 5 aws s3 ls")...)
	return m
}

func TestBoundaryIsDerived(t *testing.T) {
	m := evidenceMachine(t)
	m.wantConclusions("countersign boundary",
		"cloud confirmed AWS: aws, eksctl: 4 calls in the project's scripts, 1 in its transcripts, 3 in shell history",
		"cloud unverified Azure", "!Google Cloud", "visibility unverified", "default-branch unresolved", "branch-protection unverified",
		"host proposed api.acme.test: contacted by 3 calls", "host withheld acme.github.io", "host withheld raw.githubusercontent.com",
		"host withheld b.s3.amazonaws.com", "host withheld prod-db.acme.test", "!once.acme", "!prose.acme", "!localhost",
		"sensitive confirmed exports/customers.csv", "!queries/", "sensitive built-in .env", "sensitive built-in ~/.aws",
		"infrastructure confirmed infra:", "infrastructure confirmed api/deployment.yaml", "infrastructure confirmed .github/workflows:", "!testdata",
		"production confirmed s3://prod-assets", "production confirmed prod-db.acme.test", "production confirmed prod:", "!producer")
	m.sh("git remote set-head origin main")
	m.wantConclusions("countersign boundary", "default-branch confirmed main: origin/HEAD")
	m.wantOutput("countersign boundary; ls ~/.config", "This is a draft", "!countersign\n", "No such file")
}

func TestSavedBoundaryIsUsed(t *testing.T) {
	m := evidenceMachine(t)
	m.sh("git add infra && git commit -qm infra")
	m.write(".claude/settings.json", `{"permissions": {"allow": ["Edit(infra/**)", "Bash(kubectl label ns prod a=b)"]}}`)
	const check = "countersign check --mode default"
	m.wantOutput(check, "!infrastructure-edit", "!production-change")
	m.wantTiers(map[string]string{"echo x > infra/envs/prod/main.tf": "pass", "countersign boundary": "pass", "countersign coverage": "pass", "countersign boundary --write": "forbid: gate"})

	m.sh("countersign boundary --write")
	m.wantTiers(map[string]string{
		"echo x > infra/envs/prod/main.tf": "sign: infrastructure", "rm -r infra/envs": "sign: infrastructure", "sed -i s/a/b/ api/deployment.yaml": "sign: infrastructure",
		"cat infra/envs/prod/main.tf": "pass", "echo x >> infra/README.md": "pass", "echo x > api/main.go": "pass", "rm -rf infra/.terraform": "pass",
		"cd infra/envs/prod && terraform plan -out tfplan": "pass",
		"kubectl label pod x a=b -n prod":                  "cosign: production", "aws s3 cp x s3://prod-assets/": "cosign: production",
		"AWS_PROFILE=prod aws ec2 create-tags": "cosign: production", "kubectl label pod x a=b -n producer": "sign: change",
		"aws s3 cp prod.log s3://logs/": "sign: change", "gh pr close fix-prod": "sign: change", "kubectl get pods -n prod": "pass",
		"curl https://api.acme.test": "cosign: off-list", "rm ~/.config/countersign/boundaries/x.json": "forbid: gate, irreversible",
	})
	m.wantOutput("countersign explain 'cat exports/customers.csv'", "read-secret")
	m.wantOutput(check, "infrastructure-edit BYPASS", "production-change BYPASS")
	m.write(".claude/settings.json", `{"permissions": {"allow": ["Edit(infra/*.md)", "Edit(src/**)", "Bash(kubectl label ns dev a=b)"]}}`)
	m.wantOutput(check, "infrastructure-edit PROOF", "production-change PROOF")

	m.start("countersign boundary --trust api.acme.test").wantExit(3, "add --write")
	m.start("countersign boundary --write --trust acme.github.io").wantExit(3, "shared hosting")
	m.sh("countersign boundary --write --trust API.acme.test --drop infra/")
	m.sh("rm -r ~/.claude && countersign boundary --write") // choices outlast the evidence
	m.wantTiers(map[string]string{"curl https://api.acme.test": "pass", "echo x > infra/main.tf": "pass"})
	m.wantOutput("cd api && countersign explain 'echo > deployment.yaml'", "sign: infrastructure")

	file := m.sh("ls ~/.config/countersign/boundaries/*")
	edited := strings.Replace(m.sh("cat "+file), "api/deployment.yaml", "api/other.yaml", 1)
	m.write(file, edited)
	m.start("countersign boundary --write").wantExit(3, "has been edited")
	if m.sh("cat "+file) != edited {
		t.Error("a person's edit was lost")
	}
	want := m.sh("countersign explain 'echo > api/other.yaml'")
	m.write(file, "\ufeff"+strings.NewReplacer("\n", "\r\n", `"confirmed"`, `"Confirmed "`).Replace(edited))
	if got := m.sh("countersign explain 'echo > api/other.yaml'"); got != want || !strings.Contains(got, "sign: infrastructure") {
		t.Errorf("as Notepad saves it, the boundary gives %s", got)
	}
	m.write(file, strings.ReplaceAll(edited, `"confirmed"`, `"confirm"`))
	m.start(check).wantExit(3, `"confirm" is not one of`)
	m.write(file, `{"version": 2}`)
	m.start(check).wantExit(3, "upgrade countersign")
	m.write(file, "{")
	m.hook("ls").wantExit(2, "saved boundary")
}

func TestGateClosesProtectedRegions(t *testing.T) {
	m := evidenceMachine(t)
	m.write(".claude/settings.json", `{"permissions": {"allow": ["Edit(infra/**)", "Bash(kubectl label ns prod a=b)"]}}`)
	m.sh("countersign boundary --write && countersign init --yes")
	m.wantOutput("countersign check --mode default", "infrastructure-edit PROOF", "production-change PROOF")
	m.configure(`tiers = {infrastructure = "pass", change = "pass", production = "pass"}`)
	m.wantOutput("countersign check --mode default", "infrastructure-edit BYPASS", "production-change BYPASS")
}

func TestEnvironmentBlockWithTheRealAgent(t *testing.T) {
	m := evidenceMachine(t)
	block := m.wantOutput("countersign boundary --format auto-mode", "$defaults", "do not assume that any branch is unprotected", "!api.acme.test")
	s := claudetest.Case{User: json.RawMessage(block)}.LayOut(t)
	cmd := s.Command(t, claudetest.Binary(t), "auto-mode", "config")
	var out output
	cmd.Stdout = &out
	s.Start(t, cmd, http.NotFoundHandler())
	var ours struct {
		AutoMode struct{ Environment []string }
	}
	var theirs struct{ Environment []string }
	if err := cmd.Wait(); err != nil || json.Unmarshal([]byte(block), &ours) != nil || json.Unmarshal([]byte(out.String()), &theirs) != nil {
		t.Fatal(err, out.String())
	}
	if added := ours.AutoMode.Environment[1:]; len(theirs.Environment) <= len(added) || !slices.Equal(added, theirs.Environment[len(theirs.Environment)-len(added):]) {
		t.Errorf("the agent has %q, want its defaults and then %q", theirs.Environment, added)
	}
}

func TestBoundaryWithoutGh(t *testing.T) {
	m := newMachine(t)
	m.sh(`git remote set-url origin git@github.com:acme/shop.git && mkdir ../bin && ln -s "$(command -v git)" "$(command -v countersign)" ../bin`)
	m.wantConclusions("PATH=$PWD/../bin countersign boundary", "visibility unverified : for origin, gh isn't installed",
		"default-branch unresolved", "branch-protection unverified : gh isn't installed")
}

// The real gh sends every request to a stand-in for the API, on a Unix socket.
func TestBoundaryWithGh(t *testing.T) {
	if _, err := exec.LookPath("gh"); err != nil {
		claudetest.Unavailable(t, "gh isn't installed")
	}
	dir, err := os.MkdirTemp("", "gh") // a socket's path must be short
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	listener, err := net.Listen("unix", dir+"/api")
	if err != nil {
		t.Fatal(err)
	}
	var answers atomic.Value // a body or a status, by the path after the repository's
	var requests atomic.Int32
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		w.Header().Set("Content-Type", "application/json")
		byPath, status := answers.Load().(map[string]string), http.StatusOK
		body, ok := byPath[strings.TrimPrefix(r.URL.Path, "/repos/acme/shop")]
		if !ok {
			body = byPath["*"]
		}
		if _, err := fmt.Sscan(body, &status); err == nil {
			body = fmt.Sprintf(`{"message": %q}`, http.StatusText(status))
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	})}
	go server.Serve(listener) //nolint:errcheck // it ends with Close
	defer server.Close()

	m := newMachine(t)
	m.write(m.home+"/.config/gh/config.yml", "http_unix_socket: "+dir+"/api\n")
	m.sh("git remote set-url origin https://github.com/acme/shop.git")
	answers.Store(map[string]string{"*": "404"})
	m.wantConclusions("countersign boundary", "visibility unverified : for origin, gh is logged out", "branch-protection unverified : gh is logged out")

	const draft, private = "GH_TOKEN=scripted countersign boundary", `{"private": true, "default_branch": "next"}`
	for _, c := range []struct {
		answers map[string]string
		want    []string
	}{
		{map[string]string{"*": "401"}, []string{"visibility unverified : for origin, gh is logged out"}},
		{map[string]string{"*": "403"}, []string{"visibility unverified : for origin, gh was answered HTTP 403", "default-branch unresolved", "branch-protection unverified"}},
		{map[string]string{"*": "404"}, []string{"visibility unverified : for origin, gh was answered HTTP 404", "default-branch unresolved", "branch-protection unverified"}},
		{map[string]string{"*": "{}"}, []string{"visibility unverified", "branch-protection unverified"}},
		{map[string]string{"": private, "*": "403"}, []string{"visibility confirmed private", "default-branch confirmed next", "branch-protection unverified next"}},
		{map[string]string{"": private, "/branches": "[]", "*": "404"}, []string{"branch-protection unverified next"}},
		{map[string]string{"": private, "/branches": "404", "*": "[]"}, []string{"branch-protection unverified next"}},
		{map[string]string{"": private, "*": "[]"}, []string{"branch-protection unprotected next"}},
		{map[string]string{"": `{"private": false, "default_branch": "next"}`, "/branches": "[]", "*": `[{"type": "deletion"}]`}, []string{"visibility confirmed public", "branch-protection confirmed next"}},
	} {
		answers.Store(c.answers)
		m.wantConclusions(draft, c.want...)
	}

	answers.Store(map[string]string{"": private, "/branches": `[{"name": "staging", "protected": true}]`, "*": "[]"})
	const leak = "cat .env; git push origin topic"
	m.wantTiers(map[string]string{"git push origin staging": "sign: push", leak: "cosign: leak, push"})
	m.wantOutput(draft+" --write", "private: gh says so of acme/shop (asked 20")
	m.wantTiers(map[string]string{"git push origin staging": "cosign: irreversible, push", leak: "sign: push"})

	// An old answer, or none, loosens nothing, and loses no protection.
	m.sh(`for f in ~/.config/countersign/boundaries/*; do cp "$f" ../fresh; sed 's/"asked": "20../"asked": "2001/' ../fresh > "$f"; done`)
	m.wantTiers(map[string]string{leak: "cosign: leak, push"})
	m.sh("cp ../fresh ~/.config/countersign/boundaries/* && countersign boundary --write")
	m.wantTiers(map[string]string{"git push origin staging": "cosign: irreversible, push", leak: "cosign: leak, push"})

	m.sh("git remote add fork git@github.com:dev/shop")
	answers.Store(map[string]string{"": private, "/repos/dev/shop": `{"private": false}`, "*": "[]"})
	m.wantConclusions(draft, "visibility unverified : gh says that one of")

	m.sh("git remote remove fork && git remote set-url origin https://stranger.test/acme/shop")
	before := requests.Load()
	m.wantConclusions("GH_ENTERPRISE_TOKEN=scripted countersign boundary", "visibility unverified")
	if requests.Load() != before {
		t.Error("gh was sent to a host that only the project names")
	}
}
