package server

import (
	"net/http"
	"slices"

	"countersign/internal/approval"
	"countersign/internal/ledger"
	"countersign/internal/server/store"
	"countersign/internal/team"
)

// stop needs no signature: it can only make less happen. It also ends the run's waiting requests.
func (s *Server) stop(c *call, in team.Stop) (none, error) {
	if _, ok := c.roster.Machine(in.Machine); !ok || !plain(in.Run) {
		return none{}, refuse(http.StatusNotFound, "the team has no such machine")
	}
	in.By = c.who.Person
	err := s.write(c.ctx, func(tx store.Tx, _ approval.Roster) error {
		waiting, err := tx.WaitingOn(c.ctx, in.Machine)
		if err != nil {
			return err
		}
		for _, r := range waiting {
			if in.Run != "" && r.Run != in.Run {
				continue
			}
			if err := tx.Decide(c.ctx, r.ID, team.Decision{Outcome: team.Stopped, By: in.By}, 0); err != nil {
				return err
			}
		}
		return tx.AddStop(c.ctx, in)
	})
	if err == nil {
		s.config.Log.Info("stop ordered", "machine", in.Machine, "run", in.Run, "by", in.By)
	}
	return none{}, err
}

// sync keeps a machine's head, and returns the stops that it has yet to act on.
func (s *Server) sync(c *call, in team.Sync) (stops []team.Stop, err error) {
	if !plain(in.Head.Hash) {
		return nil, refuse(http.StatusBadRequest, "that is not a ledger's head")
	}
	if in.Head.Seq > 0 {
		if err := s.store.AddAnchor(c.ctx, c.who.Machine, in.Head); err != nil {
			return nil, err
		}
	}
	err = s.await(c.ctx, topic{machine: c.who.Machine}, func() (bool, error) {
		undelivered, err := s.store.Undelivered(c.ctx, c.who.Machine)
		for _, stop := range undelivered {
			if !slices.Contains(in.Done, stop.ID) {
				stops = append(stops, stop)
			} else if err == nil {
				err = s.write(c.ctx, func(tx store.Tx, _ approval.Roster) error { return tx.Delivered(c.ctx, stop) })
			}
		}
		return len(stops) > 0 || !in.Wait, err
	})
	return stops, err
}

func (s *Server) anchors(c *call, _ none) ([]ledger.Anchor, error) {
	return s.store.Anchors(c.ctx, c.who.Machine, c.from())
}
