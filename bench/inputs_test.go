//go:build unix

package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"time"

	"countersign/internal/ledger"
)

var everydayTools = strings.Split(`git add,git commit,git diff,git log,git push,git stash,git checkout,gh pr view,gh run list,gh api,npm run,npm test,`+
	`npm install,npx tsc,npx jest,pnpm build,node,python3,pytest,pip install,uv run,go test,go build,cargo test,make,docker compose,`+
	`docker logs,kubectl get,aws s3 ls,psql,curl,ls,cat,grep,find,mkdir,cp,mv,rm,chmod,sed,jq,lsof,kill,timeout,echo,tail,wc,tree,brew list`, ",")

func quoted(v any) string {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// grownPolicy returns settings with n rules such as pile up from "always allow": wildcards on everyday
// tools, one-off commands, hosts, paths and MCP tools. Its verdict is BYPASS.
func grownPolicy(n int, seed uint64) string {
	forms := []string{
		"Bash(%[1]s:*)", "Bash(%[1]s w%[2]d *)", "Bash(%[1]s --verbose src/w%[2]d)", "Bash(npm run task%[2]d:*)", "Bash(./scripts/s%[2]d.sh)",
		`Bash(curl -s -H "Accept: application/json" http://localhost:%[2]d/api)`, "Bash(tool%[2]d:*)", "WebFetch(domain:docs%[2]d.example.com)",
		"Read(//srv/data%[2]d/**)", "mcp__playwright__browser_t%[2]d",
	}
	random, rules := rand.New(rand.NewPCG(seed, 1)), []string{"Edit(src/**)", "Bash(npm test)"}
	for len(rules) < n {
		form := forms[max(0, random.IntN(len(forms)+3)-3)]
		rules = append(rules, fmt.Sprintf(form, everydayTools[random.IntN(len(everydayTools))], 1000+len(rules)))
	}
	return `{"permissions": {"deny": ["Read(.env)", "Bash(sudo:*)"], "allow": ` + strings.ReplaceAll(quoted(rules), `","`, "\",\n\"") + "}}"
}

func (m *machine) policy(rules int) { m.write(".claude/settings.json", grownPolicy(rules, 1)) }

// workCommand returns the nth shell command of a day's work. No two are the same.
func workCommand(n int) string {
	forms := []string{"go test ./pkg%d 2>&1 | tail -20", "cat src/file%d.js", "curl -s http://localhost:3000/items/%d", "npm run task%d", "grep -rn name%d src", "git log -%d --oneline"}
	return fmt.Sprintf(forms[n%len(forms)], n)
}

// transcripts writes a past of so many calls, 500 to a conversation, each with a result of 4 KB.
func (m *machine) transcripts(calls int) {
	const (
		common = `{"sessionId":"s%[1]d","cwd":%[2]q,"timestamp":"2027-01-01T10:00:00Z","version":"2.1.358",`
		lines  = common + `"type":"assistant","message":{"role":"assistant","content":[{"type":"tool_use","id":"t%[3]d","name":"Bash","input":{"command":%[4]q}}]}}` + "\n" +
			common + `"type":"user","message":{"role":"user","content":[{"type":"tool_result","tool_use_id":"t%[3]d","content":%[5]s}]}}` + "\n"
	)
	folder := m.home + "/.claude/projects/" + regexp.MustCompile(`[^a-zA-Z0-9]`).ReplaceAllString(m.project, "-")
	result := quoted(strings.Repeat("\tif err != nil { return fmt.Errorf(\"reading %s: %w\", name, err) }\n", 60))
	for first := 0; first < calls; first += 500 {
		m.fill(fmt.Sprintf("%s/s%d.jsonl", folder, first), func(w io.Writer) {
			for n := first; n < min(first+500, calls); n++ {
				fmt.Fprintf(w, lines, first, m.project, n, workCommand(n), result)
			}
		})
	}
}

// ledger gives the machine a ledger of so many passing calls. Each size is made once, which is slow.
func (m *machine) ledger(entries int) {
	made := ledger.Ledger{Dir: fmt.Sprint(bin, "/ledger-", entries)}
	if _, err := os.Stat(made.Path()); err != nil {
		for n := range entries {
			_, err := made.Append(ledger.Entry{
				Outcome: ledger.Passed, Tier: "pass", Source: "claude", Run: fmt.Sprint("run-", n/500), Dir: "/home/dev/shop", Tool: "Bash", Call: workCommand(n),
			})
			m.must(err)
		}
	}
	m.must(os.MkdirAll(m.state, 0o700))
	m.sh(fmt.Sprintf("cp -p %q/* %q", made.Dir, m.state))
}

// files writes so many files of 40 lines each, which differ from those of any other edition.
func (m *machine) files(count, edition int) {
	for n := range count {
		m.write(fmt.Sprintf("src/d%d/f%d.js", n/100, n), strings.Repeat(fmt.Sprintf("export const value%d = %d\n", n, edition), 40))
	}
}

// proxyLog writes a Squid log that ends now, with ten requests a second, and returns its name.
func (m *machine) proxyLog(lines int) string {
	name, first := m.base+"/access.log", time.Now().Unix()-int64(lines/10)-1
	m.fill(name, func(w io.Writer) {
		for n := range lines {
			fmt.Fprintf(w, "%d.%d00     90 10.0.0.5 TCP_TUNNEL/200 4100 CONNECT h%d.test:443 - HIER_DIRECT/192.0.2.7 -\n", first+int64(n/10), n%10, n%64)
		}
	})
	return name
}
