package meter

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// maxTallied bounds the hosts of one run. Past it, new ones are refused, since they couldn't be shown.
const maxTallied = 10_000

// tally counts one host. The proxy's lock guards all but the atomic fields.
type tally struct {
	host                 Host
	last                 time.Time
	sent, received, open atomic.Int64
}

type tallies struct {
	mu    sync.Mutex
	hosts map[string]*tally
}

// of returns a host's tally, or nil if there is no room for it.
func (ts *tallies) of(name string) *tally {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.hosts[name]
	if t == nil {
		if len(ts.hosts) >= maxTallied {
			return nil
		}
		if ts.hosts == nil {
			ts.hosts = map[string]*tally{}
		}
		t = &tally{host: Host{Name: name}}
		ts.hosts[name] = t
	}
	t.last = time.Now()
	return t
}

// count adds one to a counter of a tally's host, and reports whether it is the first.
func (ts *tallies) count(counter *int) bool {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	*counter++
	return *counter == 1
}

// Traffic returns what has been contacted so far. A host that is still held isn't part of that.
func (p *Proxy) Traffic() Traffic {
	p.tallies.mu.Lock()
	defer p.tallies.mu.Unlock()
	traffic := Traffic{Source: "this run's proxy", Flows: map[string]Flow{}}
	for _, name := range slices.Sorted(maps.Keys(p.tallies.hosts)) {
		if t := p.tallies.hosts[name]; t.host.Count() > 0 {
			traffic.Hosts = append(traffic.Hosts, t.host)
			traffic.Flows[name] = Flow{Last: t.last, Sent: t.sent.Load(), Received: t.received.Load(), Open: t.open.Load()}
		}
	}
	return traffic
}
