// Package meter says which hosts a run has contacted: it is a proxy, and it reads other proxies' logs.
package meter

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Traffic is what a run has contacted. Its zero value means that nothing was watching.
type Traffic struct {
	// Source names where this comes from, such as a log's path.
	Source string
	Hosts  []Host // in order of name
	// Unknown is why Hosts may not be all of them. Only when it is empty does an empty list mean "no hosts".
	Unknown string
	// Flows has more on each host that went through our own proxy.
	Flows map[string]Flow
}

// Host counts the requests to one host, by how they ended.
type Host struct {
	Name    string `json:"name"`
	Reached int    `json:"reached,omitempty"`
	Blocked int    `json:"blocked,omitempty"`
	Failed  int    `json:"failed,omitempty"`
}

// Count returns the number of requests.
func (h Host) Count() int { return h.Reached + h.Blocked + h.Failed }

// Flow is what only our own proxy can say of a host.
type Flow struct {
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
