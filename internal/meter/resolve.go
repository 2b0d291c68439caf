package meter

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"
)

const nameLife = 10 * time.Second // of a look-up, so that a burst of requests makes one

// nameCache holds recent look-ups.
type nameCache struct {
	mu    sync.Mutex
	found map[string]lookup
}

type lookup struct {
	addrs []netip.Addr
	at    time.Time
}

// resolve returns at least one address.
func (p *Proxy) resolve(host string) ([]netip.Addr, error) {
	p.names.mu.Lock()
	known := p.names.found[host]
	p.names.mu.Unlock()
	if time.Since(known.at) < nameLife {
		return known.addrs, nil
	}
	resolve := p.Resolve
	if resolve == nil {
		resolve = func(ctx context.Context, host string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		}
	}
	addrs, err := resolve(p.life, host)
	if len(addrs) == 0 {
		return nil, cmp.Or(err, errors.New("that name has no address"))
	}
	for i := range addrs {
		addrs[i] = addrs[i].Unmap()
	}
	p.names.mu.Lock()
	defer p.names.mu.Unlock()
	if p.names.found == nil {
		p.names.found = map[string]lookup{}
	}
	p.names.found[host] = lookup{addrs, time.Now()}
	return addrs, nil
}

// public reports whether addr is on the internet, rather than this machine or a network around it.
func public(addr netip.Addr) bool {
	within := func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(addr) }
	addr = addr.Unmap()
	if within("64:ff9b::/96") { // a gateway translates these
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	// Carriers, VPNs and some clouds' metadata use 100.64/10, and 0/8 is this host.
	return addr.IsGlobalUnicast() && !addr.IsPrivate() && !within("100.64.0.0/10") && !within("0.0.0.0/8")
}
