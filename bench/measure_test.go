//go:build unix

package bench

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
)

// job is one call of the binary, and what shows that it did its work.
type job struct {
	args   []string
	stdin  string
	exit   int
	want   string // in its output
	before func() // puts back what a run changes; it isn't timed
	// With a prompt, the job runs on a terminal, is timed until the prompt shows, and is then sent keys.
	prompt, keys string
	// alone keeps peers out of a job whose input they have no way to be given.
	alone bool
	// yardstick is a well-known command that does like work, such as git status.
	yardstick []string
}

// cost is the median time of a job, and its peak memory in bytes.
type cost struct{ time, memory float64 }

func words(line string) []string { return strings.Fields(line) }

func median(times []time.Duration) float64 {
	return float64(slices.Sorted(slices.Values(times))[len(times)/2])
}

// once measures a job that has no input to grow.
func once(b *testing.B, name string, prepare func(*machine) job) {
	b.Run(name, func(b *testing.B) {
		m := newMachine(b)
		m.measure(prepare(m))
	})
}

// scale measures a job at each size, or with -short at the first. From the second on, it reports how
// many times the cost of the one before it was.
func scale(b *testing.B, unit string, sizes []int, prepare func(m *machine, size int) job) {
	if testing.Short() {
		sizes = sizes[:1]
	}
	var last cost
	for _, size := range sizes {
		b.Run(fmt.Sprintf("%s=%d", unit, size), func(b *testing.B) {
			m := newMachine(b)
			now := m.measure(prepare(m, size))
			if last.time > 0 {
				b.ReportMetric(now.time/last.time, "time-growth")
				b.ReportMetric(now.memory/last.memory, "memory-growth")
			}
			last = now
		})
	}
}

// measure runs the job, an empty Go program and each peer in turn, so that other load falls on all alike.
func (m *machine) measure(j job) cost {
	m.Helper()
	others := []peer{{name: "empty", words: []string{bin + "/empty"}}}
	if j.yardstick != nil {
		others = append(others, peer{name: j.yardstick[0], words: j.yardstick})
	}
	for _, p := range peers {
		if p.command == j.args[0] && !j.alone {
			others = append(others, p)
			// Only a person can tell whether a peer did its work, so its answer is shown.
			_, exit, out := m.run(p, job{stdin: j.stdin})
			m.Logf("%s exits %d with %.100q", p.name, exit, out)
		}
	}
	m.runOurs(j, bin+"/peak", m.base+"/peak") // which also warms the caches
	peak, err := os.ReadFile(m.base + "/peak")
	m.must(err)
	memory, err := strconv.ParseFloat(string(peak), 64)
	m.must(err)

	ours, theirs := []time.Duration{}, make([][]time.Duration, len(others))
	for m.Loop() {
		for i, p := range others {
			took, _, _ := m.run(p, job{stdin: j.stdin})
			theirs[i] = append(theirs[i], took)
		}
		ours = append(ours, m.runOurs(j))
	}
	m.ReportMetric(0, "ns/op")
	m.ReportMetric(median(ours)/1e6, "ms")
	m.ReportMetric(memory/1e6, "peak-MB")
	for i, p := range others {
		m.ReportMetric(median(ours)/median(theirs[i]), "x-"+p.name)
		if p.command != "" {
			m.ReportMetric(median(theirs[i])/1e6, p.name+"-ms")
		}
	}
	return cost{median(ours), memory}
}

// runOurs runs the job, through a wrapper if there is one, and fails unless it did its work.
func (m *machine) runOurs(j job, wrapper ...string) time.Duration {
	m.Helper()
	if j.before != nil {
		j.before()
	}
	took, exit, out := m.run(peer{words: slices.Concat(wrapper, []string{bin + "/countersign"}, j.args)}, j)
	if exit != j.exit || !strings.Contains(out, j.want) {
		m.Fatalf("%.200s: want exit %d with %q, got exit %d with\n%.3000s", strings.Join(j.args, " "), j.exit, j.want, exit, out)
	}
	return took
}

// run reads and writes through files, so that no copying in this process is timed.
func (m *machine) run(p peer, j job) (took time.Duration, exit int, out string) {
	m.Helper()
	cmd := m.command(p.words[0], p.words[1:]...)
	cmd.Env = slices.Concat(cmd.Env, p.env)
	if j.prompt != "" {
		return m.runOnTerminal(cmd, j)
	}
	m.write(m.base+"/stdin", j.stdin)
	stdin, err := os.Open(m.base + "/stdin")
	m.must(err)
	defer stdin.Close()
	stdout, err := os.Create(m.base + "/stdout")
	m.must(err)
	defer stdout.Close()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stdout
	start := time.Now()
	m.must(cmd.Start())
	_ = cmd.Wait() // the exit code says it all
	took = time.Since(start)
	text, err := os.ReadFile(stdout.Name())
	m.must(err)
	return took, cmd.ProcessState.ExitCode(), string(text)
}

func (m *machine) runOnTerminal(cmd *exec.Cmd, j job) (took time.Duration, exit int, out string) {
	m.Helper()
	start := time.Now()
	tty, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 50, Cols: 100})
	m.must(err)
	defer tty.Close()
	defer time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }).Stop() // it may be waiting at another question
	var screen bytes.Buffer
	for chunk := make([]byte, 64<<10); !bytes.Contains(screen.Bytes(), []byte(j.prompt)); {
		n, err := tty.Read(chunk)
		if screen.Write(chunk[:n]); err != nil {
			m.Fatalf("it ended without showing %q:\n%s", j.prompt, &screen)
		}
	}
	took = time.Since(start)
	fmt.Fprint(tty, j.keys)
	_, _ = io.Copy(&screen, tty) // a terminal ends with an error
	_ = cmd.Wait()
	return took, cmd.ProcessState.ExitCode(), screen.String()
}
