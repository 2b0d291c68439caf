package team

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	"countersign/internal/approval"
	"countersign/internal/safe"
)

const (
	// LongPoll is the longest that the server keeps a waiting call open.
	LongPoll    = 20 * time.Second
	patience    = LongPoll + 10*time.Second
	maxResponse = 64 << 20
	maxAttempts = 5 // of a call that the server turns away for its rate
)

// Client calls one server with one token.
type Client struct {
	Server string `json:"server"`
	Token  string `json:"token,omitempty"`
	// Proxy is the one that was set when the link was opened. The environment's at the time of a
	// call may be an agent's meter, which would hold the call for a second person.
	Proxy string `json:"proxy,omitempty"`
}

type proxyKey struct{}

var httpClient = sync.OnceValue(func() *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = transport.MaxIdleConns
	transport.Proxy = func(r *http.Request) (*url.URL, error) {
		if proxy, _ := r.Context().Value(proxyKey{}).(string); proxy != "" {
			return url.Parse(proxy)
		}
		return nil, nil
	}
	return &http.Client{Transport: transport, Timeout: patience, CheckRedirect: NoRedirect}
})

// NoRedirect is an http.Client's CheckRedirect that follows none.
func NoRedirect(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// Pause sleeps for d, or until ctx ends.
func Pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// Call gets path, or posts in to it unless that is nil. What the server refuses is a *Problem.
func Call[Out any](ctx context.Context, c Client, path string, in any) (out Out, err error) {
	method, body := http.MethodGet, []byte(nil)
	if in != nil {
		method = http.MethodPost
		if body, err = json.Marshal(in); err != nil {
			return out, err
		}
	}
	response, err := c.send(ctx, method, path, body)
	if err != nil {
		return out, fmt.Errorf("can't reach the team server: %w", err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxResponse+1))
	if err != nil {
		return out, fmt.Errorf("can't reach the team server: %w", err)
	}
	if len(text) > maxResponse {
		return out, Untrusted{fmt.Errorf("it is over %d MB", maxResponse>>20)}
	}
	if response.StatusCode == http.StatusOK {
		if err := json.Unmarshal(text, &out); err != nil {
			return out, fmt.Errorf("%s doesn't answer as a team server does: %w", c.Server, err)
		}
		return out, nil
	}
	problem := &Problem{Status: response.StatusCode}
	if json.Unmarshal(text, problem) != nil || problem.Message == "" {
		return out, fmt.Errorf("can't reach the team server: %s answers %d", c.Server, response.StatusCode)
	}
	problem.Message = safe.Line(problem.Message)
	return out, problem
}

// send tries again while the server says that it is called too often. It has then done nothing.
func (c Client) send(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	ctx = context.WithValue(ctx, proxyKey{}, c.Proxy)
	for range maxAttempts {
		request, err := http.NewRequestWithContext(ctx, method, c.Server+path, bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("Authorization", "Bearer "+c.Token)
		response, err := httpClient().Do(request)
		if err != nil || response.StatusCode != http.StatusTooManyRequests || response.Header.Get("Retry-After") == "" {
			return response, err
		}
		response.Body.Close()
		Pause(ctx, time.Second)
	}
	return nil, errors.New("it is getting too many calls from here; try again later")
}

// Status returns the HTTP status with which the server refused a call, or 0 if it didn't.
func Status(err error) int {
	if problem, ok := errors.AsType[*Problem](err); ok {
		return problem.Status
	}
	return 0
}

// Roster returns have with the server's later links, each checked. It must extend pin.
func (c Client) Roster(ctx context.Context, have approval.Roster, pin approval.Pin) (approval.Roster, error) {
	links, err := Call[[]approval.Link](ctx, c, fmt.Sprint("/api/roster?from=", have.Len()), nil)
	if err != nil {
		return have, err
	}
	roster, err := have.Follow(pin, links...)
	if err != nil {
		return have, Untrusted{err}
	}
	return roster, nil
}

// Untrusted is the error of a server that answered with something that doesn't verify.
type Untrusted struct{ error }

func (u Untrusted) Error() string {
	return "what the team server sent can't be trusted: " + u.error.Error()
}
