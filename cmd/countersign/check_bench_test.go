//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// grownPolicy returns rules such as pile up from "always allow": wildcards on everyday tools, one-off
// commands, hosts, paths and MCP tools.
func grownPolicy(n int) []string {
	tools := strings.Split(`git add,git commit,git diff,git log,git push,git stash,git checkout,gh pr view,gh run list,gh api,npm run,npm test,`+
		`npm install,npx tsc,npx jest,pnpm build,node,python3,pytest,pip install,uv run,go test,go build,cargo test,make,docker compose,`+
		`docker logs,kubectl get,aws s3 ls,psql,curl,ls,cat,grep,find,mkdir,cp,mv,rm,chmod,sed,jq,lsof,kill,timeout,echo,tail,wc,tree,brew list`, ",")
	forms := []string{
		"Bash(%[1]s:*)", "Bash(%[1]s w%[2]d *)", "Bash(%[1]s --verbose src/w%[2]d)", "Bash(npm run task%[2]d:*)", "Bash(./scripts/s%[2]d.sh)",
		`Bash(curl -s -H "Accept: application/json" http://localhost:%[2]d/api)`, "Bash(tool%[2]d:*)", "WebFetch(domain:docs%[2]d.example.com)",
		"Read(//srv/data%[2]d/**)", "mcp__playwright__browser_t%[2]d",
	}
	random, rules := rand.New(rand.NewPCG(1, 1)), []string{"Edit(src/**)"}
	for len(rules) < n {
		form := forms[max(0, random.IntN(len(forms)+3)-3)]
		rules = append(rules, fmt.Sprintf(form, tools[random.IntN(len(tools))], 1000+len(rules)))
	}
	return rules
}

// BenchmarkCheck reports the median time of a check, in both default and auto mode, as a multiple of
// an empty Go program's.
func BenchmarkCheck(b *testing.B) {
	m := newMachine(b)
	binary, empty := m.build()
	timed := func(name string) time.Duration {
		cmd, start := exec.Command(name, "check"), time.Now()
		cmd.Dir, cmd.Env = m.project, m.env
		if _ = cmd.Run(); cmd.ProcessState.ExitCode() > 1 {
			b.Fatalf("exit %d", cmd.ProcessState.ExitCode())
		}
		return time.Since(start)
	}
	for _, n := range []int{30, 300, 3000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			rules, _ := json.Marshal(grownPolicy(n))
			m.write(".claude/settings.json", `{"permissions": {"deny": ["Read(.env)", "Bash(sudo:*)"], "allow": `+string(rules)+"}}")
			var base, times []time.Duration
			for b.Loop() {
				base, times = append(base, timed(empty)), append(times, timed(binary))
			}
			b.ReportMetric(median(times), "ns/op")
			b.ReportMetric(median(times)/median(base), "x-empty")
		})
	}
}
