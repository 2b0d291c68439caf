//go:build unix

package run

import (
	"context"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"countersign/internal/agent"
	"countersign/internal/gate"
	"countersign/internal/ledger"
)

// lenient returns a judge that holds a call in the folder "held" until it is given up, and lets all others pass.
func lenient() *judge {
	return &judge{patience: questionWait, Judge: Judge{Decide: func(ctx context.Context, q Question, _ agent.Surroundings) gate.Decision {
		if q.Dir == "held" {
			<-ctx.Done()
		}
		return gate.Decision{Entry: ledger.Entry{Outcome: ledger.Passed, Record: "the answer"}}
	}}}
}

// dial connects to j, and sends it first.
func dial(t *testing.T, j *judge, first string) net.Conn {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	var ends [2]net.Conn
	for i, fd := range fds {
		file := os.NewFile(uintptr(fd), "")
		ends[i], err = net.FileConn(file)
		if file.Close(); err != nil {
			t.Fatal(err)
		}
	}
	t.Cleanup(func() { ends[0].Close() })
	_ = ends[0].SetDeadline(time.Now().Add(time.Minute))
	_, _ = io.WriteString(ends[0], first)
	go j.answer(ends[1].(*net.UnixConn))
	return ends[0]
}

func wantDecision(t *testing.T, j *judge, q Question, outcome ledger.Outcome, note string) {
	t.Helper()
	if d := exchange(dial(t, j, string(forDecision)), q); d.Outcome != outcome || !strings.Contains(d.Note, note) || d.Record != "" {
		t.Errorf("got %+v, want %s and %q", d.Entry, outcome, note)
	}
}

func TestJudgeTakesBoundedQuestions(t *testing.T) {
	wantDecision(t, lenient(), Question{Argv: []string{"true"}}, ledger.Passed, "")
	wantDecision(t, lenient(), Question{Dir: strings.Repeat("x", maxQuestion)}, ledger.Failed, "within 32 MB and 20s")
}

func TestJudgeTakesSoManyAtOnce(t *testing.T) {
	j := lenient()
	awaitAsking := func(n int32) {
		for deadline := time.Now().Add(time.Minute); j.asking.Load() != n; time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("calls at the gate:", j.asking.Load())
			}
		}
	}
	var last net.Conn
	for range maxAsking {
		last = dial(t, j, string(forDecision)+`{"dir": "held"}`)
	}
	awaitAsking(maxAsking)
	wantDecision(t, j, Question{Dir: strings.Repeat("x", 1<<20)}, ledger.Failed, "64 calls of this run are waiting")
	last.Close()
	awaitAsking(maxAsking - 1)
	wantDecision(t, j, Question{}, ledger.Passed, "")
}

func TestJudgeHangsUpOnSilence(t *testing.T) {
	j := lenient()
	j.patience = 50 * time.Millisecond
	for first, want := range map[string]string{"": "", string(forDecision) + `{"dir": `: "didn't reach the gate whole"} {
		if said, err := io.ReadAll(dial(t, j, first)); err != nil || !strings.Contains(string(said), want) {
			t.Errorf("after %q: %s, %v", first, said, err)
		}
	}
	// A call that was whole in time may be held for longer.
	held := dial(t, j, string(forDecision)+`{"dir": "held"}`)
	_ = held.SetDeadline(time.Now().Add(4 * j.patience))
	if said, err := io.ReadAll(held); !os.IsTimeout(err) {
		t.Errorf("a held call got %s, %v", said, err)
	}
}
