package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"countersign/internal/approval"
	"countersign/internal/safe"
	"countersign/internal/server/store"
	"countersign/internal/team"
)

// Bounds on a body. Only a machine's record is large.
const (
	maxBody       = 64 << 10
	maxSubmission = 8 << 20
)

// call is one HTTP request, and who made it.
type call struct {
	*http.Request
	ctx    context.Context
	w      http.ResponseWriter
	secret string
	kind   store.Kind       // empty for a stranger
	who    approval.Holding // a person's key, or a machine's
	roster approval.Roster
}

type none = struct{}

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

// api makes a handler of a function from JSON to JSON.
func api[In, Out any](work func(*call, In) (Out, error)) func(*call) error {
	return func(c *call) error {
		var in In
		if c.Method == http.MethodPost {
			if err := c.decode(&in); err != nil {
				return err
			}
		}
		out, err := work(c, in)
		if err != nil {
			return err
		}
		c.reply(http.StatusOK, out)
		return nil
	}
}

func (c *call) decode(in any) error {
	// No form can send this type, and no other site's script can without asking first.
	if kind, _, _ := mime.ParseMediaType(c.Header.Get("Content-Type")); kind != "application/json" {
		return refuse(http.StatusUnsupportedMediaType, "the body must be application/json")
	}
	limit := int64(maxBody)
	if c.URL.Path == "/api/requests" {
		limit = maxSubmission
	}
	err := json.NewDecoder(http.MaxBytesReader(c.w, c.Body, limit)).Decode(in)
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return refuse(http.StatusRequestEntityTooLarge, "the body is over %d KB", limit>>10)
	} else if err != nil {
		return refuse(http.StatusBadRequest, "the body is not the JSON that this call takes: %v", err)
	}
	return nil
}

// from returns how many items of a list the caller has already.
func (c *call) from() int {
	n, _ := strconv.Atoi(c.FormValue("from")) // by default, none
	return max(n, 0)
}

func (c *call) reply(status int, body any) {
	c.w.Header().Set("Content-Type", "application/json")
	c.w.WriteHeader(status)
	_ = json.NewEncoder(c.w).Encode(body) // it fails only if the caller has gone
}

func refuse(status int, format string, args ...any) *team.Problem {
	return &team.Problem{Status: status, Message: fmt.Sprintf(format, args...)}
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

// admit finds out who is calling. A token counts only while its key is on the roster.
func (s *Server) admit(c *call, kinds []store.Kind) error {
	stranger := refuse(http.StatusUnauthorized, "sign in, or send a token")
	if c.secret == "" {
		return stranger
	}
	token, err := s.store.Token(c.ctx, c.secret)
	if errors.Is(err, store.ErrNotFound) {
		stranger.Message = "the token is unknown, expired or revoked"
		return stranger
	} else if err != nil {
		return err
	}
	if c.roster, err = s.roster(c.ctx, s.store.Queries); err != nil {
		return err
	}
	var who approval.Holding
	known := token.Kind == store.Verifier
	switch token.Kind {
	case store.Session:
		who, known = c.roster.Key(token.Subject)
		stranger.Message = unknownKey
	case store.Machine:
		name, key, _ := strings.Cut(token.Subject, " ")
		who, known = c.roster.Machine(name)
		known = known && who.ID == key
		stranger.Message = "this machine is revoked, or its person has yet to confirm it on the team's page"
	}
	if !known {
		return stranger
	}
	c.kind, c.who = token.Kind, who
	s.throttle.admitted(c.secret)
	if !slices.Contains(kinds, c.kind) {
		return refuse(http.StatusForbidden, "a %s's token can't do that", c.kind)
	}
	if safe.Line(c.URL.Path) != c.URL.Path { // no name of ours has such bytes, and PostgreSQL takes some as an error
		return store.ErrNotFound
	}
	return nil
}

const unknownKey = "this key is revoked, or is not confirmed yet"

func (s *Server) secret(r *http.Request) string {
	if secret, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok {
		return secret
	}
	if cookie, err := r.Cookie(s.cookie("").Name); err == nil {
		return cookie.Value
	}
	return ""
}

// cookie is Lax, so that a link from a chat opens signed in. No GET changes anything.
func (s *Server) cookie(secret string) *http.Cookie {
	c := &http.Cookie{Name: "countersign", Value: secret, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode, MaxAge: int(sessionLife.Seconds())}
	if s.url.Scheme == "https" {
		c.Name, c.Secure = "__Host-"+c.Name, true
	}
	if secret == "" {
		c.MaxAge = -1
	}
	return c
}

// fail answers with an error, and returns its status. A fault of the server's is logged, and not shown.
func (s *Server) fail(c *call, err error) int {
	problem, ok := errors.AsType[*team.Problem](err)
	switch {
	case ok:
	case errors.Is(err, store.ErrNotFound):
		problem = refuse(http.StatusNotFound, "there is nothing here")
	default:
		s.config.Log.Error("call failed", "route", c.Pattern, "error", err)
		problem = refuse(http.StatusServiceUnavailable, "the server can't do that now; its log says why")
	}
	if problem.Status == http.StatusUnauthorized {
		c.w.Header().Set("WWW-Authenticate", "Bearer")
	}
	if c.Method == http.MethodGet && !strings.HasPrefix(c.URL.Path, "/api") && c.URL.Path != "/healthz" {
		s.problemPage(c, problem)
	} else {
		c.reply(problem.Status, problem)
	}
	return problem.Status
}

// demand returns a fresh signature. If there is none, it tells a browser what to sign.
func (s *Server) demand(statement approval.Statement, sig *approval.Signature) (approval.Signature, error) {
	if sig == nil {
		problem := refuse(http.StatusPreconditionRequired, "this needs a signature")
		problem.At = time.Now().Unix()
		problem.Challenge = approval.Challenge(statement.Message(problem.At))
		return approval.Signature{}, problem
	}
	if time.Since(time.Unix(sig.At, 0)).Abs() > approval.Skew {
		return *sig, refuse(http.StatusForbidden, "the signature is stale, or the signer's clock is wrong; sign again")
	}
	if sig.Passkey != nil && sig.Passkey.Origin() != s.URL() { // such as a dev server on another port of localhost
		return *sig, refuse(http.StatusForbidden, "the passkey was used on another page than %s", s.URL())
	}
	return *sig, nil
}
