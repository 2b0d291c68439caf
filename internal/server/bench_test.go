//go:build unix

package server_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"countersign/internal/approval"
	"countersign/internal/server"
	"countersign/internal/team"
	"countersign/internal/team/teamtest"
)

// BenchmarkDecision times a decision from when its person starts to sign until its gate has checked
// both signatures, while 1,000 gates wait. On PostgreSQL the two use different replicas.
func BenchmarkDecision(b *testing.B) {
	const waiting, machines = 1000, 10
	onEachDatabase(b, func(b *testing.B, database func() string) {
		s := newSite(b, server.Config{Database: database()})
		if strings.Contains(s.database, "://") {
			s.reviewer.Server = serve(b, server.Config{Database: s.database}).URL()
		}
		var all []*team.Machine
		for i := range machines {
			all = append(all, s.Machine(s.dev, fmt.Sprint("machine-", i), b.TempDir()))
		}
		for _, m := range all {
			must(0, m.Refresh(b.Context()))
		}
		type held struct {
			approval.Request
			released chan bool
		}
		var queue []held
		hold := func(i int) {
			m, c := all[i%machines], teamtest.Case("make deploy")
			h := held{must(teamtest.Submit(b.Context(), m, c)), make(chan bool, 1)}
			go func() {
				second, _ := m.Second(b.Context(), c)
				h.released <- second.Approved
			}()
			queue = append(queue, h)
		}
		for i := range waiting {
			hold(i)
		}
		for page := ""; !strings.Contains(page, fmt.Sprint("countersign_long_polls ", waiting)); time.Sleep(10 * time.Millisecond) {
			_, page = s.fetch(http.MethodGet, "/metrics", "")
		}

		var took []time.Duration
		for i := 0; b.Loop(); i++ {
			began := time.Now()
			must(s.reviewer.Decide(b.Context(), queue[i].Request, teamtest.Approval()))
			if !<-queue[i].released {
				b.Fatal("the gate got no approval")
			}
			took = append(took, time.Since(began))
			hold(i)
		}
		slices.Sort(took)
		b.ReportMetric(took[len(took)/2].Seconds()*1000, "p50-ms")
		b.ReportMetric(took[len(took)*99/100].Seconds()*1000, "p99-ms")
	})
}
