package server

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// metrics are this replica's counters. They are written in Prometheus's text format directly: its
// client library does work at start-up, which the hook would pay for before every tool call.
type metrics struct {
	mu               sync.Mutex
	calls, decisions map[string]int64 // by their labels
}

func (m *metrics) add(counts *map[string]int64, labels string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if *counts == nil {
		*counts = map[string]int64{}
	}
	(*counts)[labels]++
}

func (m *metrics) count(route string, status int) {
	m.add(&m.calls, fmt.Sprintf(`{route=%q,status="%d"}`, route, status))
}

func (m *metrics) decided(outcome string) { m.add(&m.decisions, fmt.Sprintf("{outcome=%q}", outcome)) }

// serveMetrics names no person, machine or call, so it needs no token.
func (s *Server) serveMetrics(c *call) error {
	waiting, err := s.store.CountWaiting(c.ctx, "")
	if err != nil {
		return err
	}
	var out strings.Builder
	family := func(name, kind, help string, values map[string]int64) {
		fmt.Fprintf(&out, "# HELP countersign_%s %s\n# TYPE countersign_%[1]s %[3]s\n", name, help, kind)
		for _, labels := range slices.Sorted(maps.Keys(values)) {
			fmt.Fprintf(&out, "countersign_%s%s %d\n", name, labels, values[labels])
		}
	}
	family("requests_waiting", "gauge", "Requests that wait for a second person, in the whole team.", map[string]int64{"": waiting})
	family("long_polls", "gauge", "Calls that this replica is keeping open.", map[string]int64{"": int64(s.changes.count())})
	s.metrics.mu.Lock()
	family("decisions_total", "counter", "Answers that this replica took.", s.metrics.decisions)
	family("http_requests_total", "counter", "Calls that this replica answered.", s.metrics.calls)
	s.metrics.mu.Unlock()
	c.w.Header().Set("Content-Type", "text/plain; version=0.0.4")
	_, _ = io.WriteString(c.w, out.String()) // it fails only if the caller has gone
	return nil
}

// health succeeds while the database answers.
func (s *Server) health(c *call) error {
	if _, err := s.store.Tick(c.ctx); err != nil {
		return err
	}
	c.reply(http.StatusOK, struct {
		Status string `json:"status"`
	}{"ok"})
	return nil
}
