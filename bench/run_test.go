//go:build linux

package bench

import (
	"bufio"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"countersign/internal/confine"
)

// bothWays measures with and without confinement. It is given the start of run's command line.
func bothWays(b *testing.B, measure func(b *testing.B, run string)) {
	b.Run("unconfined", func(b *testing.B) { measure(b, "run --no-confine -- ") })
	b.Run("confined", func(b *testing.B) {
		if _, err := confine.Bubblewrap(); err != nil {
			b.Skip(err)
		}
		measure(b, "run --confine -- ")
	})
}

// begin starts countersign, and returns the first line of its output that holds want. It is ended with the benchmark.
func (m *machine) begin(want string, args ...string) (line string, cmd *exec.Cmd) {
	m.Helper()
	cmd = m.command(bin+"/countersign", args...)
	out, err := cmd.StdoutPipe()
	m.must(err)
	m.must(cmd.Start())
	m.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if strings.Contains(lines.Text(), want) {
			return strings.TrimSpace(lines.Text()), cmd
		}
	}
	m.Fatalf("%s ended without printing %q", args, want)
	return "", nil
}

// BenchmarkRun is the whole of a run whose command does nothing.
func BenchmarkRun(b *testing.B) {
	bothWays(b, func(b *testing.B, run string) {
		scale(b, "rules", []int{300, 3000}, func(m *machine, rules int) job {
			m.policy(rules)
			return job{args: words(run + "true"), want: "exit code 0"}
		})
	})
}

// BenchmarkStop lasts until every process of a run is gone. Each child has left the run's session.
func BenchmarkStop(b *testing.B) {
	bothWays(b, func(b *testing.B, run string) {
		scale(b, "children", []int{20, 200}, func(m *machine, children int) job {
			script := fmt.Sprintf("for i in $(seq %d); do (setsid sleep 600 &); done; echo asleep; exec sleep 600", children)
			return job{args: words("stop"), want: "Stopped run-", before: func() {
				m.sh("countersign resume")
				m.begin("asleep", append(words(run+"sh -c"), script)...)
			}}
		})
	})
	once(b, "list", func(m *machine) job {
		m.begin("asleep", "run", "--no-confine", "sh", "-c", "echo asleep; exec sleep 600")
		return job{args: words("stop --list"), want: "run-"}
	})
}

func BenchmarkResume(b *testing.B) {
	once(b, "all", func(m *machine) job {
		return job{args: words("resume"), want: "Resumed", before: func() { m.sh("countersign stop") }}
	})
}

// BenchmarkHookUnderRun is Hook/build, timed from inside a run.
func BenchmarkHookUnderRun(b *testing.B) {
	bothWays(b, func(b *testing.B, run string) {
		m := newMachine(b)
		m.must(exec.Command("go", "build", "-o", bin, "./testdata/timer").Run())
		m.policy(300)
		m.write("call", m.shellCall(buildAndTest))
		var ms, ratio float64
		for b.Loop() {
			_, err := fmt.Sscan(m.sh("countersign "+run+"timer call 2>/dev/null"), &ms, &ratio)
			m.must(err)
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(ms, "ms")
		b.ReportMetric(ratio, "x-empty")
	})
}
