//go:build unix

package bench

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"countersign/internal/agent/claude/claudetest"
)

var (
	ruleCounts = []int{30, 300, 3000}
	pastCalls  = []int{5000, 50_000} // 25 MB and 250 MB
)

// onPolicy measures a job on policies of each size.
func onPolicy(b *testing.B, j job) {
	scale(b, "rules", ruleCounts, func(m *machine, rules int) job {
		m.policy(rules)
		return j
	})
}

// onPast measures a job on a policy of 300 rules, with transcripts of each size.
func onPast(b *testing.B, j job) {
	scale(b, "past-calls", pastCalls, func(m *machine, calls int) job {
		m.policy(300)
		m.transcripts(calls)
		return j
	})
}

func BenchmarkCheck(b *testing.B) {
	onPolicy(b, job{args: words("check"), exit: 1, want: "BYPASS"})
	for _, flag := range []string{"format=json", "format=sarif", "format=markdown", "format=html"} {
		once(b, flag, func(m *machine) job {
			m.policy(300)
			return job{args: words("check --" + flag), exit: 1, want: "BYPASS", alone: true}
		})
	}
	once(b, "confined", func(m *machine) job {
		m.policy(300)
		return job{args: words("check --confined"), exit: 2, want: "INCONCLUSIVE", alone: true}
	})
	once(b, "since", func(m *machine) job {
		m.policy(300)
		m.sh("git add . && git commit -qm Policy")
		return job{args: words("check --since HEAD"), want: "BYPASS", alone: true}
	})
	// Of every 20 policies, 17 have 15 rules, two have 120 and one has 300: a little more than public ones have.
	scale(b, "projects", []int{100, 1000}, func(m *machine, projects int) job {
		args := words("check")
		m.sh("rm -r .git/hooks")
		for n := range projects {
			dir := fmt.Sprint(m.base, "/p", n)
			m.must(os.CopyFS(dir, os.DirFS(m.project)))
			m.write(dir+"/.claude/settings.json", grownPolicy(max(15, map[int]int{0: 300, 1: 120, 2: 120}[n%20]), uint64(n)))
			args = append(args, dir)
		}
		return job{args: args, exit: 1, want: "BYPASS", alone: true}
	})
}

func BenchmarkExplain(b *testing.B) {
	onPolicy(b, job{args: []string{"explain", "git -C . push origin main"}, want: "cosign"})
	scale(b, "calls", []int{1000, 10_000}, func(m *machine, calls int) job {
		m.policy(300)
		var lines strings.Builder
		for n := range calls {
			fmt.Fprintf(&lines, `{"tool": "Bash", "input": {"command": %q}}`+"\n", workCommand(n))
		}
		return job{args: words("explain --format json -"), stdin: lines.String(), want: `"decision"`}
	})
}

func BenchmarkFix(b *testing.B) {
	onPolicy(b, job{args: words("fix"), want: "PROOF"})
	onPast(b, job{args: words("fix"), want: "PROOF"})
}

func BenchmarkTidy(b *testing.B) {
	onPolicy(b, job{args: words("tidy"), exit: 1, want: "settings.json"})
}

func BenchmarkCoverage(b *testing.B) { onPast(b, job{args: words("coverage"), want: "Approval rate"}) }

func BenchmarkBoundary(b *testing.B) { onPast(b, job{args: words("boundary"), want: "main"}) }

func BenchmarkReplay(b *testing.B) {
	onPolicy(b, job{args: []string{"replay", "--mode", "default", "--agent", claudetest.Binary(b)}, exit: 1, want: "canary"})
}
