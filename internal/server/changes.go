package server

import (
	"context"
	"sync"
	"time"

	"countersign/internal/team"
)

// clockPoll is how soon a replica learns of another's write. Of its own it learns at once.
const clockPoll = 20 * time.Millisecond

// topic is what a call waits for: a request's decision, a machine's stop or, if empty, any write.
type topic struct{ request, machine string }

// changes wakes the calls that wait. However many there are, a replica asks the database one question.
type changes struct {
	nudged  chan struct{}
	mu      sync.Mutex
	waiters map[topic]map[chan struct{}]bool
}

func newChanges() *changes {
	return &changes{nudged: make(chan struct{}, 1), waiters: map[topic]map[chan struct{}]bool{}}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (c *changes) nudge() { signal(c.nudged) }

func (c *changes) subscribe(t topic) (woken chan struct{}, cancel func()) {
	woken = make(chan struct{}, 1)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waiters[t] == nil {
		c.waiters[t] = map[chan struct{}]bool{}
	}
	c.waiters[t][woken] = true
	return woken, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.waiters[t], woken)
		if len(c.waiters[t]) == 0 {
			delete(c.waiters, t)
		}
	}
}

func (c *changes) wake(t topic) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for woken := range c.waiters[t] {
		signal(woken)
	}
}

func (c *changes) count() (n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, waiters := range c.waiters {
		n += len(waiters)
	}
	return n
}

// follow wakes waiters as the database changes after the tick seen, until ctx ends.
func (s *Server) follow(ctx context.Context, seen int64) {
	for tick := time.Tick(clockPoll); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		case <-s.changes.nudged:
		}
		if s.changes.count() == 0 {
			continue
		}
		var err error
		if seen, err = s.wakeSince(ctx, seen); err != nil && ctx.Err() == nil {
			s.config.Log.Error("can't follow the database", "error", err)
			team.Pause(ctx, time.Second)
		}
	}
}

func (s *Server) wakeSince(ctx context.Context, seen int64) (int64, error) {
	now, err := s.store.Tick(ctx)
	if err != nil || now == seen {
		return seen, err
	}
	requests, machines, err := s.store.Touched(ctx, seen)
	if err != nil {
		return seen, err
	}
	for _, id := range requests {
		s.changes.wake(topic{request: id})
	}
	for _, name := range machines {
		s.changes.wake(topic{machine: name})
	}
	s.changes.wake(topic{})
	return now, nil
}

// await calls look now and after each change to t, until it is satisfied or the long poll is over.
func (s *Server) await(ctx context.Context, t topic, look func() (bool, error)) error {
	woken, cancel := s.changes.subscribe(t)
	defer cancel()
	for over := time.After(team.LongPoll); ; {
		if done, err := look(); done || err != nil {
			return err
		}
		select {
		case <-woken:
		case <-over:
			return nil
		case <-s.closing:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
