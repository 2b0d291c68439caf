//go:build unix

package run

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"countersign/internal/boundary"
	"countersign/internal/confine"
	"countersign/internal/effect"
	"countersign/internal/gate"
	"countersign/internal/meter"
	"countersign/internal/supervise"
)

// doorman says which hosts a run's proxy may contact. It goes by the project as that was at the
// start, since the run can change it.
type doorman struct {
	Options
	run        string
	confined   bool
	model      boundary.Hosts
	registries func() boundary.Hosts // slow at first
	closed     func(port uint16) bool
	traffic    func() meter.Traffic
	expected   sync.Map // the hosts that were opened without being listed or signed for

	mu sync.Mutex
	// hosts has the decision that all requests for a host share. One that was granted stays for the run.
	hosts map[entrance]func() error
}

// entrance is a host before, or after, sending to it could leak a secret.
type entrance struct {
	host string
	leak bool
}

func (d *doorman) admit(ctx context.Context, t meter.Target) error {
	if boundary.Loopback(t.Host) {
		if d.closed(t.Port) {
			return fmt.Errorf("port %d of this machine is closed to a confined run", t.Port)
		}
		return nil
	}
	key := entrance{t.Host, d.couldLeak(t.Host)}
	d.mu.Lock()
	decision := d.hosts[key]
	if decision == nil {
		decision = sync.OnceValue(func() error {
			err := d.decide(ctx, t, key.leak)
			if err != nil {
				d.mu.Lock()
				defer d.mu.Unlock()
				delete(d.hosts, key) // the gate knows whether to ask again
			}
			return err
		})
		d.hosts[key] = decision
	}
	d.mu.Unlock()
	return decision()
}

func (d *doorman) decide(ctx context.Context, t meter.Target, leak bool) error {
	switch {
	case leak:
		return d.hold(ctx, t, effect.Public)
	case d.Boundary.Listed(t.Host):
		return nil
	case d.model.Covers(t.Host) || d.registries().Covers(t.Host):
		d.expected.Store(t.Host, true)
		return nil
	case d.Gate.Opened(d.run, t.Host):
		return nil
	}
	return d.hold(ctx, t, "")
}

// couldLeak reports whether a host is one where a stranger can have an account, that was listed for
// the user rather than by them, in a confined run that has read a secret. The proxy can't see
// whose token is sent there. A leak that was signed for at the hook settles it for the run.
func (d *doorman) couldLeak(host string) bool {
	shared := boundary.Shared(host) || boundary.Stranger(host)
	if !d.confined || !shared || d.declared(host) {
		return false
	}
	signed, _ := supervise.Named(d.Gate.Dir, d.run).LeakSigned().Load() // if it can't be read, the host is held
	return !signed && d.Boundary.Listed(host) && d.Gate.HoldsSecret(d.run)
}

// declared reports whether the user has listed a host by name.
func (d *doorman) declared(host string) bool {
	return boundary.Hosts(d.Boundary.Declared.Hosts).Covers(host)
}

// hold puts a host to the gate as a call of its own.
func (d *doorman) hold(ctx context.Context, t meter.Target, scope effect.Scope) error {
	// The hosts are taken once, so that a request to another doesn't void the approval of this one.
	// Its own count is left out, so that a refusal is recognised when the request comes again.
	traffic := d.traffic()
	traffic.Hosts = slices.DeleteFunc(traffic.Hosts, func(h meter.Host) bool { return h.Name == t.Host })
	scene := gate.Scene{
		Label: effect.Label{Effects: []effect.Effect{{Kind: effect.Send, Target: t.Host, Scope: scope}}}, Boundary: d.Boundary, Tiers: d.Config.Gate.Tiers,
		Traffic: func(time.Time) meter.Traffic { return traffic },
	}
	decision, held := d.Gate.Examine(&gate.Call{
		Call:   effect.Call{Action: effect.Fetch, Tool: "connect to", URL: t.String(), Dir: d.Dir},
		Source: "proxy", Name: "connect", Run: d.run, Width: terminalWidth(), Watch: d.Config.Gate.Watch,
		Scene: scene, Again: func() (gate.Scene, error) { return scene, nil },
	})
	if held != nil {
		if d.Agent == nil { // an agent has the screen, and a form of its own
			fmt.Fprintf(os.Stderr, "countersign: %s is held; answer it with `countersign review` in another terminal\n", t.Host)
		}
		decision = held.Wait(ctx, d.Wait, nil)
	}
	if !decision.Outcome.Ran() {
		return errors.New(decision.ForAgent())
	}
	return nil
}

// private lets a name lead to an address that the user has listed or signed for. Loopback is no
// exception, but the model is, since the user chose where that is.
func (d *doorman) private(t meter.Target, addr netip.Addr) bool {
	if boundary.Loopback(addr.String()) && d.closed(t.Port) {
		return false
	}
	return d.model.Covers(t.Host) || d.declared(addr.String()) || d.Gate.Opened(d.run, addr.String())
}

// mark says which hosts were expected.
func (d *doorman) mark(traffic meter.Traffic) {
	for name, flow := range traffic.Flows {
		_, flow.Expected = d.expected.Load(name)
		traffic.Flows[name] = flow
	}
}

// closedPorts returns which loopback ports a confined run can't reach. An upstream proxy there would be a way round.
func closedPorts(more []uint16) func(uint16) bool {
	for _, scheme := range []string{"http", "https"} {
		via, _ := http.ProxyFromEnvironment(&http.Request{URL: &url.URL{Scheme: scheme, Host: "example.invalid"}})
		if via != nil && boundary.Loopback(via.Hostname()) {
			port, _ := strconv.ParseUint(via.Port(), 10, 16) // the usual ones are closed already
			more = append(more, uint16(port))
		}
	}
	return func(port uint16) bool { return confine.ClosedPort(port) || slices.Contains(more, port) }
}
