//go:build unix

package run

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/url"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"countersign/internal/gate"
	"countersign/internal/meter"
	"countersign/internal/supervise"
)

// This file is what hook, exec, dialog and stop do in a confined run, where the gate's state is hidden.

// The first byte on a connection to the judge says what it is for.
const (
	forDecision = 'q'
	forDialog   = 'd'
	forStop     = 's'
)

const (
	roleKeeper  = "keeper"
	roleJudge   = "judge"
	roleConnect = "connect"
)

// Play is the work of a process that a run starts for itself, as `countersign run --as ROLE`.
func Play(role string, args []string, j Judge) error {
	switch {
	case role == roleKeeper:
		return supervise.Keep()
	case role == roleJudge:
		return (&judge{Judge: j, patience: questionWait}).serve()
	case role == roleConnect && len(args) == 3:
		return connectStdio(args[0], net.JoinHostPort(args[1], args[2]))
	}
	return errors.New("--as is for the processes that run starts for itself")
}

func dialJudge(purpose byte, fds ...int) (*net.UnixConn, error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: supervise.GateSocket})
	if err == nil {
		err = supervise.Send(conn, purpose, fds...)
	}
	return conn, err
}

// Ask waits for the gate's decision, for at most limit. The judge takes a closed connection as an interruption.
func Ask(q Question, limit time.Duration) gate.Decision {
	conn, err := dialJudge(forDecision)
	if err != nil {
		return unasked(errNoJudge)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(limit))
	return exchange(conn, q)
}

var errNoJudge = errors.New("the supervisor of this run doesn't answer, so the agent has to be started again")

func exchange(conn net.Conn, q Question) (d gate.Decision) {
	_ = json.NewEncoder(conn).Encode(q) // the judge may refuse it unread, and says why
	if json.NewDecoder(conn).Decode(&d.Entry) != nil {
		return unasked(errNoJudge)
	}
	return d
}

// HandOverDialog hands the agent's line to the judge, and keeps no copy that could be taken from it.
func HandOverDialog() error {
	conn, err := dialJudge(forDialog, unix.Stdin, unix.Stdout)
	if err != nil {
		return err
	}
	os.Stdin.Close()
	os.Stdout.Close()
	return complaint(conn)
}

// complaint waits for the judge to hang up. It says something first only if it failed.
func complaint(conn net.Conn) error {
	if why, _ := io.ReadAll(conn); len(why) > 0 {
		return errors.New(string(why))
	}
	return nil
}

// StopFromInside ends this run, and so this process. It has no say over other runs.
func StopFromInside() error {
	conn, err := dialJudge(forStop)
	if err != nil {
		return err
	}
	return complaint(conn)
}

// connectStdio is ssh's ProxyCommand.
func connectStdio(proxy, address string) error {
	conn, err := net.Dial("tcp", proxy)
	if err == nil {
		err = meter.Connect(conn, &url.URL{Host: proxy}, address)
	}
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(conn, os.Stdin)
		_ = conn.(*net.TCPConn).CloseWrite()
	}()
	_, err = io.Copy(os.Stdout, conn)
	return err
}
