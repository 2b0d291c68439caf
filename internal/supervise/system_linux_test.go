package supervise

import (
	"net"
	"os"
	"testing"
)

func TestMadeBy(t *testing.T) {
	must := func(file *os.File, err error) *os.File {
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { file.Close() })
		return file
	}
	ours, paired, err := pair()
	must(paired, err)
	defer ours.Close()
	pipe, other, err := os.Pipe()
	must(other, err)
	defer pipe.Close()
	// Whoever connects to a process's listener gets a socket with that process as its peer.
	listener, err := net.Listen("unix", "@countersign-test-"+t.TempDir()[len(os.TempDir()):])
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	conn, err := net.Dial("unix", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	connected, self := must(conn.(*net.UnixConn).File()), os.Getpid()

	if !MadeBy(paired, self) {
		t.Error("a pair that this process made isn't taken for its own")
	}
	if MadeBy(paired, os.Getppid()) || MadeBy(paired, 0) || MadeBy(pipe, self) || MadeBy(connected, self) {
		t.Error("a line that another could write to is taken for the process's own")
	}
}
