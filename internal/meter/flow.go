package meter

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// maxTallied bounds the hosts of one run. Past it, new ones are refused, since they couldn't be shown.
const maxTallied = 10_000

// Flow is what only our own proxy can say of a host.
type Flow struct {
	First    time.Time `json:"first"`
	Last     time.Time `json:"last"` // of the latest request
	Sent     int64     `json:"sent"`
	Received int64     `json:"received"`
	Open     int64     `json:"open,omitempty"` // connections
	// Expected means that the run opened the host by itself, as it does the agent's model.
	Expected bool `json:"expected,omitempty"`
}

// Add returns the hosts of both. They are two views of one run, so of two counts the larger stands.
func (t Traffic) Add(more Traffic) Traffic {
	hosts := map[string]Host{}
	for _, h := range slices.Concat(t.Hosts, more.Hosts) {
		have := hosts[h.Name]
		hosts[h.Name] = Host{h.Name, max(have.Reached, h.Reached), max(have.Blocked, h.Blocked), max(have.Failed, h.Failed)}
	}
	t.Hosts = slices.SortedFunc(maps.Values(hosts), func(a, b Host) int { return strings.Compare(a.Name, b.Name) })
	if t.Unknown != "" && more.Unknown != "" {
		t.Unknown += "; "
	}
	t.Unknown += more.Unknown
	return t
}

// tally counts one host. The proxy's lock guards all but the atomic fields.
type tally struct {
	host                 Host
	first, last          time.Time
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
	t, now := ts.hosts[name], time.Now()
	if t == nil {
		if len(ts.hosts) >= maxTallied {
			return nil
		}
		if ts.hosts == nil {
			ts.hosts = map[string]*tally{}
		}
		t = &tally{host: Host{Name: name}, first: now}
		ts.hosts[name] = t
	}
	t.last = now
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
			traffic.Flows[name] = Flow{First: t.first, Last: t.last, Sent: t.sent.Load(), Received: t.received.Load(), Open: t.open.Load()}
		}
	}
	return traffic
}

// Describe says how the requests to a host ended and, given its flow, what they carried.
func (h Host) Describe(f *Flow) string {
	var parts []string
	for i, n := range []int{h.Reached, h.Blocked, h.Failed} {
		if n > 0 {
			parts = append(parts, fmt.Sprint(n, [...]string{" reached", " blocked", " failed"}[i]))
		}
	}
	if f == nil {
		return strings.Join(parts, ", ")
	}
	if h.Reached > 0 {
		parts = append(parts, size(f.Sent)+" sent", size(f.Received)+" received")
	}
	if f.Open > 0 {
		parts = append(parts, fmt.Sprint(f.Open, " still open"))
	}
	return strings.Join(append(parts, "last at "+f.Last.Local().Format(time.TimeOnly)), ", ")
}

func size(bytes int64) string {
	switch {
	case bytes < 1e4:
		return fmt.Sprint(bytes, " B")
	case bytes < 1e7:
		return fmt.Sprint(bytes/1e3, " kB")
	}
	return fmt.Sprint(bytes/1e6, " MB")
}
