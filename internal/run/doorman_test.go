//go:build unix

package run

import (
	"net/netip"
	"testing"

	"countersign/internal/boundary"
	"countersign/internal/confine"
	"countersign/internal/gate"
	"countersign/internal/meter"
)

func TestWhichNamesMayLeadToPrivateAddresses(t *testing.T) {
	d := doorman{model: boundary.Hosts{"model.test"}, closed: confine.ClosedPort}
	d.Gate, d.Boundary = &gate.Gate{Dir: t.TempDir()}, &boundary.Boundary{Declared: boundary.Declared{Hosts: []string{"listed.test", "10.9.9.9"}}}
	for _, c := range []struct {
		host, addr string
		port       uint16
		want       bool
	}{
		{"listed.test", "10.1.2.3", 443, false},
		{"listed.test", "127.0.0.1", 8080, false},
		{"listed.test", "10.9.9.9", 443, true},
		{"model.test", "10.1.2.3", 443, true},
		{"model.test", "127.0.0.1", 2375, false},
	} {
		if got := d.private(meter.Target{Host: c.host, Port: c.port}, netip.MustParseAddr(c.addr)); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
