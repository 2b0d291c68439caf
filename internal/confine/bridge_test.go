//go:build linux

package confine

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"testing"
)

// TestBridgeIsBounded has a pretended machine with more services than are bridged.
func TestBridgeIsBounded(t *testing.T) {
	tables, table := t.TempDir(), "header\n"
	for i := range maxBridges + 10 {
		table += fmt.Sprintf("0: 00000000:%04X 00000000:0000 0A\n", 20000+i)
	}
	if err := os.WriteFile(tables+"/tcp", []byte(table), 0o600); err != nil {
		t.Fatal(err)
	}
	var mirrors []net.Listener
	b := Bridge{
		Closed: ClosedPort,
		Outside: Network{Tables: tables, Dial: func(netip.AddrPort) (net.Conn, error) {
			ours, theirs := net.Pipe()
			go func() {
				_, _ = io.WriteString(theirs, "served")
				theirs.Close()
			}()
			return ours, nil
		}},
		Inside: Network{Tables: t.TempDir(), Listen: func(at netip.AddrPort) (net.Listener, error) {
			if at.Addr().Is6() {
				return nil, errors.ErrUnsupported
			}
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			mirrors = append(mirrors, listener)
			return listener, err
		}},
	}
	if b.Update(t.Context()); len(mirrors) != maxBridges {
		t.Fatal("ports bridged:", len(mirrors))
	}
	for _, want := range []string{"served", ""} {
		conn, err := net.Dial("tcp", mirrors[0].Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		if got, _ := io.ReadAll(conn); string(got) != want {
			t.Errorf("with %d connections, got %q", b.crossed.Load(), got)
		}
		b.crossed.Add(maxCrossed)
	}
}
