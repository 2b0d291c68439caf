//go:build unix

package run

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"countersign/internal/agent"
	"countersign/internal/gate"
	"countersign/internal/ledger"
	"countersign/internal/supervise"
)

const (
	judgeListener = 3                    // the descriptor that listens at the gate's socket
	maxAsking     = 64                   // calls that are being decided, or are held
	maxQuestion   = 2 * agent.MaxPayload // it is encoded
	questionWait  = 20 * time.Second     // for a question to be whole
)

// judge is the gate for one confined run. It is outside the confinement, in a process of its own
// because it has to see the run's /tmp. It decides what is asked, and takes answers from one line only.
type judge struct {
	Judge
	judgeOrders
	run, project string
	patience     time.Duration // questionWait, but for in a test
	asking       atomic.Int32
	hasDialog    atomic.Bool
}

// judgeOrders come from the supervisor, once the command has started.
type judgeOrders struct {
	Agent int // the process whose dialog may carry answers; 0 if there is none
}

// serve returns when the supervisor is gone.
func (j *judge) serve() error {
	file := os.NewFile(judgeListener, "gate")
	listener, err := net.FileListener(file)
	if err != nil {
		return err
	}
	file.Close()
	j.run = supervise.Current()
	if j.project, err = os.Getwd(); err != nil {
		return err
	}
	os.Stdout.WriteString("\n") // it is ready
	if err := json.NewDecoder(os.Stdin).Decode(&j.judgeOrders); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		listener.Close()
	}()
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil
		} else if err != nil {
			return err
		}
		go j.answer(conn.(*net.UnixConn))
	}
}

func (j *judge) answer(conn *net.UnixConn) {
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Now().Add(j.patience))
	purpose, fds, _ := supervise.Receive(conn) // an error has no purpose
	var files []*os.File
	for _, fd := range fds {
		file := os.NewFile(uintptr(fd), "dialog")
		defer file.Close()
		files = append(files, file)
	}
	switch purpose {
	case forDecision:
		_ = json.NewEncoder(conn).Encode(told(j.decide(conn)))
	case forDialog:
		if err := j.dialog(files); err != nil {
			_, _ = io.WriteString(conn, err.Error())
		}
	case forStop:
		entry := ledger.Entry{Outcome: ledger.Halted, Source: "stop", Run: j.run, Note: "from inside the run"}
		unlogged := j.Gate.Log(entry)
		if err := j.Gate.Stop(j.run); err != nil {
			_, _ = io.WriteString(conn, "the run goes on: "+errors.Join(err, unlogged).Error())
			return
		}
		_, _ = io.Copy(io.Discard, conn) // so that whoever asked ends with the run, and does nothing more
	}
}

// decide reads one question, and gives it up if whoever asked hangs up.
func (j *judge) decide(conn net.Conn) gate.Decision {
	defer j.asking.Add(-1)
	if j.asking.Add(1) > maxAsking {
		return unasked(fmt.Errorf("%d calls of this run are waiting for the gate already; try again once they are decided", maxAsking))
	}
	var q Question
	if json.NewDecoder(io.LimitReader(conn, maxQuestion)).Decode(&q) != nil {
		return unasked(fmt.Errorf("the call didn't reach the gate whole, within %d MB and %s", maxQuestion>>20, j.patience))
	}
	_ = conn.SetReadDeadline(time.Time{})
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, conn)
		cancel()
	}()
	d := j.Decide(ctx, q, agent.Surroundings{Inside: true, Run: j.run, Project: j.project, Width: q.Width})
	if d.Outcome == ledger.Approved && slices.Contains(strings.Split(d.Why, ", "), "leak") {
		_ = supervise.Named(j.Gate.Dir, j.run).LeakSigned().Update(func(signed *bool) error { *signed = true; return nil }) // or the proxy asks again
	}
	return d
}

// told returns as much of a decision as its message needs. The record, with its answers, stays outside.
func told(d gate.Decision) ledger.Entry {
	return ledger.Entry{Outcome: d.Outcome, Note: d.Note, Why: d.Why, By: d.By, Second: d.Second}
}

// dialog serves the first line that the agent itself made, and no other, even after that one ends.
// It isn't the process that is trusted: whoever hands the line over, only the agent can write to it.
func (j *judge) dialog(line []*os.File) error {
	agentsOwn := len(line) == 2 && supervise.MadeBy(line[0], j.Agent) && supervise.MadeBy(line[1], j.Agent)
	if !agentsOwn || j.hasDialog.Swap(true) {
		return errors.New("in a confined run, only the dialog that the agent starts at launch, on a terminal, can carry an answer; a person can use `countersign review` outside")
	}
	return j.Dialog(line[0], line[1], j.Agent, j.run)
}
