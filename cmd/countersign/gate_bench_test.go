//go:build unix

package main

import (
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"countersign/internal/ledger"
)

// BenchmarkHook reports the median time of a passing call as a multiple of an empty Go program's,
// with a new ledger and with one of a million entries. The three take turns, so load falls on all alike.
func BenchmarkHook(b *testing.B) {
	fresh, old := newMachine(b), newMachine(b)
	binary, empty := fresh.build()
	for range 1_000_000 {
		if _, err := (ledger.Ledger{Dir: old.state}).Append(ledger.Entry{Outcome: ledger.Passed, Call: "ls"}); err != nil {
			b.Fatal(err)
		}
	}

	for name, command := range map[string]string{"read": "cat README", "build": "git status --short && go test ./... 2>&1 | tail -20"} {
		b.Run(name, func(b *testing.B) {
			fresh.write("../input", fresh.hookInput(command))
			old.write("../input", old.hookInput(command))
			var base, small, large []time.Duration
			for b.Loop() {
				base, small, large = append(base, fresh.timeHook(empty)), append(small, fresh.timeHook(binary)), append(large, old.timeHook(binary))
			}
			b.ReportMetric(median(small), "ns/op")
			b.ReportMetric(median(small)/median(base), "x-empty")
			b.ReportMetric(median(large)/median(base), "x-empty-at-a-million")
		})
	}
}

// build returns the product, built as the README says, and an empty Go program.
func (m *machine) build() (binary, empty string) {
	binary, empty = m.home+"/countersign", m.home+"/empty"
	m.write(empty+".go", "package main\n\nfunc main() {}\n")
	for target, source := range map[string]string{binary: ".", empty: empty + ".go"} {
		build := exec.Command("go", "build", "-o", target, source)
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if out, err := build.CombinedOutput(); err != nil {
			m.Fatalf("%v\n%s", err, out)
		}
	}
	return binary, empty
}

func median(times []time.Duration) float64 {
	return float64(slices.Sorted(slices.Values(times))[len(times)/2])
}

func (m *machine) timeHook(binary string, flags ...string) time.Duration {
	input, err := os.Open(m.project + "/../input")
	if err != nil {
		m.Fatal(err)
	}
	defer input.Close()
	cmd, start := exec.Command(binary, append([]string{"hook"}, flags...)...), time.Now()
	cmd.Env, cmd.Stdin = m.env, input
	if err := cmd.Run(); err != nil {
		m.Fatal(err)
	}
	return time.Since(start)
}
