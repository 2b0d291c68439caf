package team

import (
	"context"
	"fmt"
	"slices"
	"time"

	"countersign/internal/ledger"
)

const (
	watchPause = 5 * time.Second
	quickLimit = 500 * time.Millisecond
	keptStops  = 100
)

// Anchor implements gate.Team.
func (m *Machine) Anchor() {
	ctx, cancel := context.WithTimeout(context.Background(), quickLimit)
	defer cancel()
	_, _ = m.sync(ctx, Sync{}) // the next head that gets through vouches for this one too
}

func (m *Machine) sync(ctx context.Context, s Sync) (_ []Stop, err error) {
	if s.Head, err = m.Ledger.Head(); err != nil {
		return nil, err
	}
	return Call[[]Stop](ctx, m.Client, "/api/sync", s)
}

// Watch sends the ledger's head now and then, and calls stop for each stop that is ordered, until
// ctx ends. Of several processes that watch, one gets each stop.
func (m *Machine) Watch(ctx context.Context, stop func(Stop)) {
	for ctx.Err() == nil {
		if m.obey(ctx, true, stop) != nil {
			Pause(ctx, watchPause)
		}
	}
}

// Obey is one quick round of Watch.
func (m *Machine) Obey(ctx context.Context, stop func(Stop)) {
	ctx, cancel := context.WithTimeout(ctx, quickLimit)
	defer cancel()
	_ = m.obey(ctx, false, stop) // a stop stays at the server until it is taken
}

func (m *Machine) obey(ctx context.Context, wait bool, stop func(Stop)) error {
	stops, err := m.sync(ctx, Sync{Done: m.Done, Wait: wait})
	for _, s := range stops {
		// It is noted and acknowledged first, since stopping may end this process.
		taken := false // by another process
		err = m.update(func(stored *Seat) {
			if taken = slices.Contains(stored.Done, s.ID); !taken {
				stored.Done = remember(stored.Done, s.ID)
			}
		})
		m.Done = remember(m.Done, s.ID)
		if !taken {
			limit, cancel := context.WithTimeout(ctx, quickLimit)
			_, _ = m.sync(limit, Sync{Done: m.Done}) // if this is lost, the next call says it again
			cancel()
			stop(s)
		}
	}
	return err
}

func remember(ids []string, id string) []string { return append(ids[max(0, len(ids)-keptStops):], id) }

// Anchors returns every head that the server was sent.
func (m *Machine) Anchors(ctx context.Context) (all []ledger.Anchor, _ error) {
	for {
		page, err := Call[[]ledger.Anchor](ctx, m.Client, fmt.Sprint("/api/anchors?from=", len(all)), nil)
		if all = append(all, page...); err != nil || len(page) < AnchorPage {
			return all, err
		}
	}
}

// CheckLedger compares the ledger with every head that the server was sent. It returns the number
// of the last entry that one vouches for, and then, if all is well, sends the present head.
func (m *Machine) CheckLedger(ctx context.Context) (anchored int64, err error) {
	anchors, err := m.Anchors(ctx)
	if err != nil {
		return 0, err
	}
	if err := m.Ledger.Holds(anchors); err != nil {
		return 0, err
	}
	for _, anchor := range anchors {
		anchored = max(anchored, anchor.Seq)
	}
	m.Anchor()
	return anchored, nil
}
