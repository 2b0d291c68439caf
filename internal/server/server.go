// Package server is where a team's second people read held calls and sign for them. It relays
// signatures and can make none, so the gate and the git host needn't trust it.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"countersign/internal/approval"
	"countersign/internal/server/store"
)

const shutdownLimit = 10 * time.Second

// Server is one replica.
type Server struct {
	config   Config
	url      *url.URL
	listener net.Listener
	store    *store.Store
	known    atomic.Pointer[approval.Roster] // as last read
	changes  *changes
	metrics  metrics
	throttle throttle
	closing  chan struct{} // closed when waiting calls are to return
}

// Listen opens the database and the port. The caller must then call Serve.
func Listen(ctx context.Context, c Config) (_ *Server, err error) {
	s := &Server{config: c, changes: newChanges(), closing: make(chan struct{})}
	s.known.Store(&approval.Roster{})
	if s.url, err = c.check(); err != nil {
		return nil, err
	}
	var certificate tls.Certificate
	if c.Cert != "" {
		if certificate, err = tls.LoadX509KeyPair(c.Cert, c.Key); err != nil {
			return nil, fmt.Errorf("can't load the certificate: %w", err)
		}
	}
	if s.listener, err = net.Listen("tcp", c.Listen); err != nil {
		return nil, fmt.Errorf("%w; give another address with --listen", err)
	}
	if c.URL == "" {
		_, port, _ := net.SplitHostPort(s.listener.Addr().String())
		s.url.Host = "localhost:" + port // a passkey needs a name, not an address
	}
	if c.Cert != "" {
		s.listener = tls.NewListener(s.listener, &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1"}})
	}
	if s.store, err = store.Open(ctx, c.Database); err != nil {
		s.listener.Close()
		return nil, err
	}
	return s, nil
}

// URL returns where people reach the server.
func (s *Server) URL() string { return s.url.String() }

// FoundingLink returns a link that enrols the first administrator, or "" if there is one. Once any
// such link is used, none works.
func (s *Server) FoundingLink(ctx context.Context) (link string, err error) {
	err = s.write(ctx, func(tx store.Tx, roster approval.Roster) error {
		if roster.Len() == 0 {
			link, err = s.issueInvitation(ctx, tx, roster, approval.Change{Op: approval.AddPerson, Admin: true})
		}
		return err
	})
	return link, err
}

// Serve answers until ctx ends. Then it finishes the calls that are under way, and closes the database.
func (s *Server) Serve(ctx context.Context) error {
	defer s.store.Close()
	ctx, cancel := context.WithCancel(ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer cancel()
	tick, err := s.store.Tick(ctx)
	if err != nil {
		return errors.Join(err, s.listener.Close())
	}
	workers.Go(func() { s.follow(ctx, tick) })
	if s.config.Webhook != "" {
		workers.Go(func() { s.announce(ctx) })
	}

	httpServer := s.httpServer()
	failed := make(chan error, 1)
	go func() { failed <- httpServer.Serve(s.listener) }()
	s.config.Log.Info("listening", "address", s.listener.Addr().String(), "url", s.URL())
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	close(s.closing)
	limit, stop := context.WithTimeout(context.WithoutCancel(ctx), shutdownLimit)
	defer stop()
	defer s.config.Log.Info("stopped")
	return httpServer.Shutdown(limit)
}

func (s *Server) httpServer() *http.Server {
	return &http.Server{
		Handler: s.routes(), ErrorLog: slog.NewLogLogger(s.config.Log.Handler(), slog.LevelWarn), MaxHeaderBytes: 64 << 10,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
	}
}

// roster returns the roster as the database has it now. Only links that are new are checked.
func (s *Server) roster(ctx context.Context, q store.Queries) (approval.Roster, error) {
	known := s.known.Load()
	links, err := q.Links(ctx, known.Len())
	if err != nil || len(links) == 0 {
		return *known, err
	}
	roster, err := known.Extend(links...)
	if err == nil {
		s.known.CompareAndSwap(known, &roster)
	}
	return roster, err
}

// write runs work under the roster of that moment, so that nothing is signed just after a revocation.
func (s *Server) write(ctx context.Context, work func(store.Tx, approval.Roster) error) error {
	defer s.changes.nudge()
	return s.store.Write(ctx, func(tx store.Tx) error {
		roster, err := s.roster(ctx, tx.Queries)
		if err != nil {
			return err
		}
		return work(tx, roster)
	})
}
