//go:build unix

package run

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"countersign/internal/ledger"
	"countersign/internal/meter"
	"countersign/internal/safe"
	"countersign/internal/supervise"
)

const (
	summaryHosts = 8
	signalled    = 128 // plus the signal, is a shell's exit code
	// plainScreen undoes what a full-screen program leaves when it is killed: the second screen, a hidden
	// cursor, reports of the mouse, focus and theme, bracketed paste and extended keys. It enters that
	// screen before it leaves it, so that the cursor stays where it is if the program never did.
	plainScreen = "\x1b[<u\x1b[?1049h\x1b[?1049l\x1b[?25h\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1004l\x1b[?1006l\x1b[?2004l\x1b[?2031l\x1b[<u\x1b[0m"
)

// end kills what is left of the run, and removes what was made for it.
func (s *supervisor) end() {
	s.stopped = s.Gate.Stopped(s.live.Name) // while stop still waits: a resume may follow at once
	s.proxy.Close()
	var left []string
	if s.tree != nil {
		left = s.tree.End()
	}
	for _, process := range left {
		s.warn("could not end " + process)
	}
	s.mu.Lock()
	s.ended = true
	s.mu.Unlock()
	supervise.Release(s.lock, left)
	s.tidy()
}

// report says what the run did, and returns the command's exit code. Status is nil if it was cut short.
func (s *supervisor) report(took time.Duration, status *syscall.WaitStatus) int {
	code, how := Failed, "was cut short, because one of its own processes was killed"
	switch {
	case status != nil && status.Exited():
		code, how = status.ExitStatus(), fmt.Sprint("ended with exit code ", status.ExitStatus())
	case s.stopped:
		code, how = signalled+int(syscall.SIGKILL), "was stopped"
	case status != nil:
		code, how = signalled+int(status.Signal()), "ended on a signal ("+status.Signal().String()+")"
	}
	killed := status == nil || code == signalled+int(syscall.SIGKILL) // so it couldn't put the terminal back
	if killed && s.modes != nil && supervise.Foreground() {
		_ = term.Restore(int(os.Stdin.Fd()), s.modes)
		fmt.Fprintln(os.Stderr, plainScreen)
	}
	lines := s.summary(how + " after " + took.Round(100*time.Millisecond).String())
	_, unvoided := s.Gate.Void(s.live.Name)
	if err := cmp.Or(s.Gate.Log(s.event(ledger.Ended, strings.Join(lines, "; "))), unvoided); err != nil {
		lines = append(lines, err.Error())
	}
	fmt.Fprintln(os.Stderr, "countersign: "+strings.Join(lines, "\n  "))

	// A shell tells a command that was interrupted from one that exited. Other signals would make Go print its stacks.
	if status != nil && status.Signaled() && slices.Contains([]syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL}, status.Signal()) {
		supervise.Raise(status.Signal())
	}
	return code
}

// tidy removes what was made for the run.
func (s *supervisor) tidy() {
	s.live.Remove()
	c := s.confinement
	if c == nil || c.unsealed == nil {
		return
	}
	s.tendRepository()
	for _, path := range c.unsealed() {
		s.warn(path + " was made or replaced during the run, so the run could write it: check it")
	}
	if len(supervise.List(s.Gate.Dir)) == 0 { // another run may have them sealed
		for _, dir := range c.made {
			os.Remove(dir)
		}
	}
}

// summary has a line for the run, then for each warning, then for the hosts: off-list ones first, then by bytes sent.
func (s *supervisor) summary(how string) []string {
	traffic := s.traffic()
	offList := func(h meter.Host) int {
		if traffic.Flows[h.Name].Expected || s.Boundary.Listed(h.Name) {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(traffic.Hosts, func(a, b meter.Host) int {
		return cmp.Or(offList(b)-offList(a), cmp.Compare(traffic.Flows[b.Name].Sent, traffic.Flows[a.Name].Sent))
	})
	head := fmt.Sprintf("%s %s; hosts: %d", s.live.Name, how, len(traffic.Hosts))
	if traffic.Unknown != "" {
		head += ", which may be incomplete"
	}
	lines := []string{head}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, warning := range s.warnings {
		lines = append(lines, "WARNING: "+safe.Line(warning))
	}
	for _, h := range traffic.Hosts[:min(len(traffic.Hosts), summaryHosts)] {
		flow := traffic.Flows[h.Name]
		flow.Open = 0
		lines = append(lines, fmt.Sprintf("%s%s  (%s)", h.Name, [...]string{"", ", OFF-LIST"}[offList(h)], h.Describe(&flow)))
	}
	if more := len(traffic.Hosts) - summaryHosts; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return lines
}

func onTerminal() bool { return term.IsTerminal(int(os.Stdin.Fd())) }

// terminalWidth is 0 if there is no terminal.
func terminalWidth() int {
	width, _, _ := term.GetSize(int(os.Stdin.Fd()))
	return max(width, 0)
}
