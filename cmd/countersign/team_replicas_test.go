//go:build unix

package main

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"countersign/internal/approval"
	"countersign/internal/team"
	"countersign/internal/team/teamtest"
)

// TestKilledReplica has two people race to decide each request, through different replicas, and
// kills one replica part of the way through.
func TestKilledReplica(t *testing.T) {
	const workers, each = 8, 40
	flags := "--database '" + teamtest.Postgres(t)() + "'"
	m := newMachine(t)
	var replicas [2]served
	for i := range replicas {
		replicas[i] = m.serve(flags)
	}
	tm := teamtest.Found(t, replicas[0].link)
	laptop := tm.Machine(tm.Person("dev"), "laptop", t.TempDir()) // the first colleague, for whom nobody need vouch
	people := []*team.Session{tm.Admin, tm.Person("reviewer")}

	type history struct {
		id           string
		acknowledged []team.Decision
	}
	var mu sync.Mutex
	var submitted []*history
	var rounds, cutOff atomic.Int32
	// through makes a call at one replica and, if that doesn't answer, at the survivor.
	through := func(i int, call func(url string) error) error {
		err := call(replicas[i%2].url)
		if err != nil && team.Status(err) == 0 {
			cutOff.Add(1)
			err = call(replicas[1].url)
		}
		if err != nil && team.Status(err) != http.StatusConflict {
			t.Error(err)
		}
		return err
	}
	var load sync.WaitGroup
	for w := range workers {
		load.Go(func() {
			for i := range each {
				if rounds.Add(1) == workers*each/2 {
					_ = replicas[0].cmd.Process.Kill()
				}
				c, q := teamtest.Case("make deploy"), approval.Request{}
				h := &history{id: c.Request}
				_ = through(w+i, func(url string) (err error) { // a conflict means that the killed one had stored it
					at := *laptop.Session
					at.Server = url
					q, err = teamtest.Submit(t.Context(), &team.Machine{Session: &at}, c)
					return err
				})
				var race sync.WaitGroup
				for n, answer := range []team.Answer{teamtest.Approval(), {Verdict: approval.Refuse, Reason: fmt.Sprint(w, i)}} {
					race.Go(func() {
						_ = through(w+i+n, func(url string) error {
							at := *people[n]
							at.Server = url
							d, err := at.Decide(t.Context(), q, answer)
							if mu.Lock(); err == nil {
								h.acknowledged = append(h.acknowledged, d)
							}
							mu.Unlock()
							return err
						})
					})
				}
				race.Wait()
				mu.Lock()
				submitted = append(submitted, h)
				mu.Unlock()
			}
		})
	}
	began := time.Now()
	load.Wait()

	laptop.Server = m.serve(flags).url // which knows only what the database does
	unacknowledged, approved := 0, 0
	for _, h := range submitted {
		o, err := team.Call[team.Outcome](t.Context(), laptop.Client, "/api/requests/"+h.id+"/outcome", nil)
		switch {
		case err != nil || o.Decision == nil:
			t.Fatalf("%s is lost: %v, %+v", h.id, err, o)
		case len(h.acknowledged) == 0: // it was killed between its commit and its answer
			unacknowledged++
		case len(h.acknowledged) > 1 || h.acknowledged[0] != *o.Decision:
			t.Fatalf("%s is %+v, but these were acknowledged: %+v", h.id, o.Decision, h.acknowledged)
		case o.Decision.Outcome == team.Approved:
			approved++
		}
	}
	if approved == 0 || cutOff.Load() == 0 || unacknowledged > workers {
		t.Error("approved:", approved, "calls cut off:", cutOff.Load(), "decisions not acknowledged:", unacknowledged)
	}
	t.Logf("%d requests in %s, %d approved; %d calls cut off; %d decisions stored but not acknowledged", len(submitted), time.Since(began), approved, cutOff.Load(), unacknowledged)
}
