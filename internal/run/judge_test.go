//go:build unix

package run

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"countersign/internal/agent"
	"countersign/internal/gate"
	"countersign/internal/ledger"
)

// ask puts one question to a judge that lets every call pass, and returns what it says.
func ask(t *testing.T, q Question) string {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), ""), os.NewFile(uintptr(fds[1]), "")
	defer ours.Close()
	conn, err := net.FileConn(theirs)
	if theirs.Close(); err != nil {
		t.Fatal(err)
	}
	j := judge{Judge: Judge{Decide: func(context.Context, Question, agent.Surroundings) gate.Decision {
		return gate.Decision{Entry: ledger.Entry{Outcome: ledger.Passed, Record: "the answer"}}
	}}}
	go func() {
		j.answer(conn.(*net.UnixConn))
		conn.Close()
	}()
	_, _ = ours.Write([]byte{forDecision})
	_ = json.NewEncoder(ours).Encode(q) // the judge may hang up first
	said, _ := io.ReadAll(ours)
	return string(said)
}

func TestJudgeTakesBoundedQuestions(t *testing.T) {
	if said := ask(t, Question{Argv: []string{"true"}}); !strings.Contains(said, string(ledger.Passed)) || strings.Contains(said, "the answer") {
		t.Error(said)
	}
	if said := ask(t, Question{Dir: strings.Repeat("x", maxQuestion)}); said != "" {
		t.Error(said)
	}
}
