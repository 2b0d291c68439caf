package server

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"testing/synctest"
	"time"
)

func TestRateIsLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// It has no database, so a call that got as far as that would panic.
		s := &Server{url: &url.URL{Scheme: "http", Host: "localhost"}, config: Config{Log: slog.New(slog.DiscardHandler)}}
		handler := s.routes()
		call := func(method, path, from, token string) *httptest.ResponseRecorder {
			request, answer := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
			request.RemoteAddr = from + ":1"
			request.Header.Set("Authorization", "Bearer "+token)
			handler.ServeHTTP(answer, request)
			return answer
		}
		want := func(calls int, from, token string) {
			t.Helper()
			got := 0
			for got <= calls && call(http.MethodGet, "/static/icon.svg", from, token).Code == http.StatusOK {
				got++
			}
			if got != calls {
				t.Errorf("%s with the token %q made %d calls, not %d", from, token, got, calls)
			}
		}
		want(1000, "192.0.2.1", "")
		for _, c := range [][2]string{{"POST", "/auth/sign-in"}, {"POST", "/auth/join"}, {"GET", "/healthz"}, {"GET", "/metrics"}, {"GET", "/api/roster"}, {"GET", "/"}} {
			if answer := call(c[0], c[1], "192.0.2.1", "made-up"); answer.Code != http.StatusTooManyRequests || answer.Header().Get("Retry-After") != "1" {
				t.Errorf("%s got %d, %v", c, answer.Code, answer.Header())
			}
		}
		want(1000, "192.0.2.2", "")
		s.throttle.admitted("member")
		want(10_000, "192.0.2.1", "member")
		time.Sleep(time.Second)
		want(100, "192.0.2.1", "")
		want(1000, "192.0.2.1", "member")
	})
}

func TestWhoseAllowanceACallUses(t *testing.T) {
	for _, c := range []struct {
		behindProxy           bool
		peer, forwarded, want string
	}{
		{false, "192.0.2.1:1", "198.51.100.1", "192.0.2.1"},
		{false, "[::ffff:192.0.2.1]:1", "", "192.0.2.1"},
		{false, "[2001:db8::1:2:3:4]:1", "", "2001:db8::/64"},
		{true, "192.0.2.1:1", "203.0.113.9, 198.51.100.1", "198.51.100.1"},
		{true, "192.0.2.1:1", "unknown", "192.0.2.1"},
	} {
		s := &Server{config: Config{BehindProxy: c.behindProxy}}
		if got := s.address(&http.Request{RemoteAddr: c.peer, Header: http.Header{"X-Forwarded-For": {c.forwarded}}}); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestBucketsAreBounded(t *testing.T) {
	var b buckets
	busy := b.open("busy", 1)
	for i := range 5 * maxBuckets {
		if b.open(fmt.Sprint(i), 1); b.find("busy") != busy {
			t.Fatal("a caller who kept calling was forgotten")
		}
	}
	if n := len(b.recent) + len(b.older); n > 2*maxBuckets {
		t.Error("buckets:", n)
	}
}
