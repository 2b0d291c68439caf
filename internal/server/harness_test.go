//go:build unix

package server_test

import (
	"context"
	"database/sql"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"countersign/internal/approval"
	"countersign/internal/gate"
	"countersign/internal/server"
	"countersign/internal/team"
	"countersign/internal/team/teamtest"
)

func must[T any](value T, err error) T { return teamtest.Must(value, err) }

// replica is a running server.
type replica struct {
	*server.Server
	link string
	stop func()
}

func serve(t testing.TB, c server.Config) replica {
	t.Helper()
	c.Log = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
	if c.Listen == "" {
		c.Listen = "127.0.0.1:0"
	}
	ctx, cancel := context.WithCancel(context.Background())
	s := must(server.Listen(ctx, c))
	link, ended := must(s.FoundingLink(ctx)), make(chan error)
	go func() { ended <- s.Serve(ctx) }()
	stop := sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			t.Error("the shutdown wasn't clean:", err)
		}
	})
	t.Cleanup(stop)
	return replica{s, link, stop}
}

// site is a server whose team has an administrator, a developer with a laptop, and a reviewer.
type site struct {
	*teamtest.Team
	replica
	database      string
	dev, reviewer *team.Session
	laptop        *team.Machine
}

func newSite(t testing.TB, c server.Config) *site {
	s := &site{replica: serve(t, c), database: c.Database}
	s.Team = teamtest.Found(t, s.link)
	s.dev, s.reviewer = s.Person("dev"), s.Person("reviewer")
	s.laptop = s.Machine(s.dev, "laptop", t.TempDir())
	return s
}

func (s *site) submit(c gate.Case) approval.Request {
	return must(teamtest.Submit(s.Context(), s.laptop, c))
}

// second returns what the laptop's gate makes of a case.
func (s *site) second(c gate.Case, patience time.Duration) (gate.Second, error) {
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	return s.laptop.Second(ctx, c)
}

// wantWaiting checks that nothing has decided a request.
func (s *site) wantWaiting(q approval.Request) {
	s.Helper()
	if o := must(team.Call[team.Outcome](s.Context(), s.laptop.Client, "/api/requests/"+q.ID+"/outcome", nil)); o.Decision != nil {
		s.Fatalf("the request was decided: %+v", o.Decision)
	}
}

func (s *site) want(err error, status int, text string) {
	s.Helper()
	if err == nil || team.Status(err) != status || !strings.Contains(err.Error(), text) {
		s.Fatalf("got %d, %v; want %d, %q", team.Status(err), err, status, text)
	}
}

func (s *site) post(as team.Client, path string, body any) error {
	_, err := team.Call[struct{}](s.Context(), as, path, body)
	return err
}

// fetch makes a call as a browser might. Each of headers is "Name: value".
func (s *site) fetch(method, path, body string, headers ...string) (int, string) {
	request := must(http.NewRequest(method, s.URL()+path, strings.NewReader(body)))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

func cookie(s *team.Session) string { return "Cookie: countersign=" + s.Token }

// wantPage returns a page as the reviewer sees it, which must hold each of texts.
func (s *site) wantPage(path string, texts ...string) string {
	s.Helper()
	status, page := s.fetch(http.MethodGet, path, "", cookie(s.reviewer))
	for _, text := range texts {
		if status != http.StatusOK || !strings.Contains(page, text) {
			s.Fatalf("%s: status %d, and want %q in\n%s", path, status, text, page)
		}
	}
	return page
}

// tamper changes the database, as whoever runs the server could.
func (s *site) tamper(query string, args ...any) {
	driver, address := "postgres", s.database
	if !strings.Contains(address, "://") {
		driver, query = "sqlite3", strings.ReplaceAll(query, "$", "?")
	}
	db := must(sql.Open(driver, address))
	defer db.Close()
	if must(must(db.Exec(query, args...)).RowsAffected()) == 0 {
		s.Fatal("nothing was changed by", query)
	}
}

// onEachDatabase runs test for SQLite and for PostgreSQL, with a source of new databases.
func onEachDatabase[T interface {
	testing.TB
	Run(string, func(T)) bool
}](t T, test func(T, func() string)) {
	t.Run("sqlite", func(t T) { test(t, func() string { return t.TempDir() + "/a folder?/server.db" }) })
	t.Run("postgres", func(t T) { test(t, teamtest.Postgres(t)) })
}
