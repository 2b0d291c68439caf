package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"strconv"
	"strings"

	"countersign/internal/approval"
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

func forbidden(err error) error { return refuse(http.StatusForbidden, "%v", err) }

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
