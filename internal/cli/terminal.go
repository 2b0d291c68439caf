package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"countersign/internal/gate"
	"countersign/internal/record"
)

// errSkipped is the error of a challenge that was left for later.
var errSkipped = errors.New("skipped")

// terminal is where a person reads a record and types the answer.
type terminal struct {
	in, out *os.File
	via     string // its name in the ledger
	canSkip bool   // an empty line leaves the call unanswered, rather than refusing it
}

// ask shows a record and puts its questions. It stops at the first wrong answer.
func (t terminal) ask(ctx context.Context, p gate.Prompt) (gate.Reply, error) {
	reply, shown := gate.Reply{By: signer(), Via: t.via}, time.Now()
	help := "To approve, answer from the record above. A wrong answer refuses.\nOr type d for the full diff, or no and a reason to refuse."
	if t.canSkip {
		help += " Enter skips."
	}
	page := strings.TrimRight(p.Record, "\n") + "\n\n" + help + "\n"
	fmt.Fprint(t.out, page)
	if err := discardInput(int(t.in.Fd())); err != nil {
		return reply, fmt.Errorf("can't discard what was typed ahead: %w", err)
	}
	for i := 0; i < len(p.Challenge.Questions); {
		fmt.Fprintf(t.out, "%s: ", p.Challenge.Questions[i].Prompt)
		typed, err := t.readLine(ctx)
		reply.Took = time.Since(shown)
		switch {
		case err != nil:
			fmt.Fprintln(t.out)
			return reply, err
		case p.Challenge.Accepts(i, typed):
			reply.Typed = append(reply.Typed, typed)
			i++
		case strings.EqualFold(typed, "d"):
			fmt.Fprint(t.out, diffText(p), "\n\n", page)
		case typed == "" && t.canSkip:
			return reply, errSkipped
		default:
			if _, refuses := record.Refusal(typed); !refuses && typed != "" {
				fmt.Fprintln(t.out, "That is not the fact that was asked for.")
			}
			reply.Typed = append(reply.Typed, typed)
			return reply, nil
		}
	}
	return reply, nil
}

func diffText(p gate.Prompt) string {
	diff, err := p.Diff()
	switch {
	case err != nil:
		return "The diff can't be shown: " + err.Error()
	case diff == "":
		return "This call has no diff."
	}
	return strings.TrimRight(diff, "\n")
}

// readLine reads no further than the line's end, since the rest may be the command's input.
func (t terminal) readLine(ctx context.Context) (string, error) {
	var line []byte
	done := make(chan error, 1)
	go func() {
		for b := make([]byte, 1); ; line = append(line, b[0]) {
			if _, err := io.ReadFull(t.in, b); err != nil || b[0] == '\n' || b[0] == '\r' {
				done <- err
				return
			}
		}
	}()
	select {
	case err := <-done:
		return strings.TrimSpace(string(line)), err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// signer is the name under which this process's answers are logged.
func signer() string {
	for _, name := range []string{"USER", "LOGNAME"} {
		if user := os.Getenv(name); user != "" {
			return user
		}
	}
	return "unknown"
}

// interruptible returns a context that ends when the process is told to. A signal that the process
// inherited as ignored stays so, for a command that it may become.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	signals := []os.Signal{syscall.SIGTERM}
	for _, s := range []os.Signal{os.Interrupt, syscall.SIGHUP} {
		if !signal.Ignored(s) {
			signals = append(signals, s)
		}
	}
	return signal.NotifyContext(ctx, signals...)
}

// atTerminal reports whether a person is at this process's input and output.
func atTerminal() bool {
	return !surroundings().Inside && term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd()))
}

// confirm reads a line from a terminal or a pipe. The end of input is a no.
func confirm(question string) bool {
	fd := int(os.Stdin.Fd())
	if !term.IsTerminal(fd) {
		defer fmt.Println()
	} else if discardInput(fd) != nil {
		return false
	}
	fmt.Print(question, " [y/N] ")
	line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
	line = strings.ToLower(strings.TrimSpace(line))
	return line == "y" || line == "yes"
}

// personsTerminal returns nil if there is none. Inside an agent, a terminal is one that the agent made.
func personsTerminal() *os.File {
	if surroundings().Inside {
		return nil
	}
	tty, _ := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	return tty
}
