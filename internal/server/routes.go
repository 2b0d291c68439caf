package server

import (
	"log/slog"
	"net/http"
	"time"

	"countersign/internal/server/store"
	"countersign/internal/team"
)

func (s *Server) routes() http.Handler {
	const person, machine, verifier = store.Session, store.Machine, store.Verifier
	mux := http.NewServeMux()
	route := func(pattern string, handle func(*call) error, kinds ...store.Kind) {
		mux.Handle(pattern, s.handler(handle, kinds))
	}
	route("GET /healthz", s.health)
	route("GET /metrics", s.serveMetrics)

	route("POST /auth/invitation", api(s.invitation))
	route("POST /auth/join", api(s.join))
	route("POST /auth/sign-in", api(s.signIn))
	route("POST /auth/sign-out", api(s.signOut))

	route("GET /api/requests", api(s.inbox), person)
	route("POST /api/requests", api(s.submit), machine)
	route("GET /api/requests/{id}", api(s.detail), person)
	route("GET /api/requests/{id}/outcome", api(s.outcome), machine)
	route("POST /api/requests/{id}/decision", api(s.decide), person)
	route("GET /api/approvals", api(s.approvals), person, verifier)
	route("GET /api/roster", api(s.links), person, machine, verifier)
	route("POST /api/roster", api(s.amend), person)
	route("POST /api/invitations", api(s.invite), person)
	route("GET /api/proposals", api(s.proposals), person)
	route("POST /api/proposals/dismiss", api(s.dismiss), person)
	route("POST /api/verifiers", api(s.addVerifier), person)
	route("POST /api/verifiers/revoke", api(s.revokeVerifier), person)
	route("POST /api/stops", api(s.stop), person)
	route("POST /api/sync", api(s.sync), machine)
	route("GET /api/anchors", api(s.anchors), machine)
	missing := func(*call) error { return store.ErrNotFound }
	route("/api", missing, person, machine, verifier)
	route("/api/", missing, person, machine, verifier)

	route("GET /{$}", s.inboxPage, person)
	route("GET /requests/{id}", s.requestPage, person)
	route("GET /history", s.historyPage, person)
	route("GET /team", s.teamPage, person)
	route("GET /join", s.joinPage)
	route("GET /static/{file}", serveStatic)
	route("/", missing)
	return mux
}

// handler lets those of the given kinds call handle, or anyone if there are none.
func (s *Server) handler(handle func(*call) error, kinds []store.Kind) http.Handler {
	sameSite := http.NewCrossOriginProtection()
	_ = sameSite.AddTrustedOrigin(s.URL()) // for a proxy that rewrites Host; the URL was checked
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c, began := &call{Request: r, ctx: r.Context(), w: w, secret: s.secret(r)}, time.Now()
		s.protect(w.Header())
		if !s.throttle.allow(s.address(r), c.secret) { // with no page and no line in the log, so a flood costs little
			w.Header().Set("Retry-After", "1")
			c.reply(http.StatusTooManyRequests, team.Problem{Message: "too many calls; wait a second, and try again"})
			s.metrics.count(r.Pattern, http.StatusTooManyRequests)
			return
		}
		var err error
		switch {
		case sameSite.Check(r) != nil:
			err = refuse(http.StatusForbidden, "a request from another site is refused")
		case len(kinds) > 0:
			err = s.admit(c, kinds)
		}
		if err == nil {
			err = handle(c)
		}
		status, level := http.StatusOK, slog.LevelDebug
		if err != nil && c.ctx.Err() == nil {
			// Each gate looks for its request before it submits it, and each page asks what to sign.
			if status = s.fail(c, err); status != http.StatusNotFound && status != http.StatusPreconditionRequired {
				level = slog.LevelInfo
			}
		}
		s.metrics.count(r.Pattern, status)
		s.config.Log.Log(c.ctx, level, "call", "route", r.Pattern, "status", status, "person", c.who.Person, "machine", c.who.Machine, "ms", time.Since(began).Milliseconds())
	})
}

func (s *Server) protect(h http.Header) {
	h.Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; form-action 'none'; frame-ancestors 'none'; base-uri 'none'")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
	if s.url.Scheme == "https" && s.url.Hostname() != "localhost" {
		h.Set("Strict-Transport-Security", "max-age=31536000")
	}
}
