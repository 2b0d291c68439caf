package server

import (
	"bytes"
	"cmp"
	"embed"
	"encoding/json"
	"html/template"
	"math"
	"net/http"
	"strconv"
	"sync"
	"time"

	"countersign/internal/approval"
	"countersign/internal/record"
	"countersign/internal/server/store"
	"countersign/internal/team"
)

const (
	historyPage = 50
	ratePeriod  = 30 * 24 * time.Hour
)

//go:embed web
var web embed.FS

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(viewFuncs()).ParseFS(web, "web/*.html"))
})

// page is what every template is given.
type page struct {
	Name, Title string
	Me          approval.Holding // empty for a stranger
	Tick        int64            // of the database, if the page follows changes
	Body        any
}

func (c *call) render(status int, p page) error {
	if c.kind == store.Session {
		p.Me = c.who
	}
	var out bytes.Buffer
	if err := templates().ExecuteTemplate(&out, p.Name+".html", p); err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	c.w.WriteHeader(status)
	_, _ = out.WriteTo(c.w) // it fails only if the caller has gone
	return nil
}

func serveStatic(c *call) error {
	c.w.Header().Set("Cache-Control", "no-cache")
	http.ServeFileFS(c.w, c.Request, web, "web/static/"+c.PathValue("file"))
	return nil
}

func (s *Server) problemPage(c *call, problem *team.Problem) {
	p := page{Name: "problem", Title: http.StatusText(problem.Status), Body: problem.Message}
	if problem.Status == http.StatusUnauthorized {
		p = page{Name: "signin", Title: "Sign in", Body: struct {
			URL     string
			Unknown bool
		}{s.URL(), problem.Message == unknownKey}}
	}
	if err := c.render(problem.Status, p); err != nil {
		s.config.Log.Error("can't render a page", "error", err)
	}
}

func (s *Server) joinPage(c *call) error {
	return c.render(http.StatusOK, page{Name: "join", Title: "Join", Body: s.URL()})
}

// live returns the database's tick. With ?after=TICK it first waits for a later one.
func (s *Server) live(c *call) (tick int64, err error) {
	after, _ := strconv.ParseInt(c.FormValue("after"), 10, 64) // no tick is 0
	err = s.await(c.ctx, topic{}, func() (bool, error) {
		tick, err = s.store.Tick(c.ctx)
		return tick != after, err
	})
	if err == nil && after != 0 { // whoever waited may have been revoked since
		err = s.admit(c, []store.Kind{store.Session})
	}
	return tick, err
}

func (s *Server) inboxPage(c *call) error {
	tick, err := s.live(c)
	if err != nil {
		return err
	}
	var body struct {
		Theirs, Mine []store.Request
		More         int64
		Proposals    []approval.Change
	}
	waiting, err := s.store.Inbox(c.ctx, c.who.Person, maxListed)
	if err != nil {
		return err
	}
	for _, r := range waiting {
		if r.Person == c.who.Person {
			body.Mine = append(body.Mine, r)
		} else {
			body.Theirs = append(body.Theirs, r)
		}
	}
	if body.More, err = s.store.CountWaiting(c.ctx, ""); err != nil {
		return err
	}
	body.More -= int64(len(waiting))
	if body.Proposals, err = s.proposals(c, none{}); err != nil {
		return err
	}
	title := "Inbox"
	if len(body.Theirs) > 0 {
		title = "(" + strconv.Itoa(len(body.Theirs)) + ") Inbox"
	}
	return c.render(http.StatusOK, page{Name: "inbox", Title: title, Tick: tick, Body: body})
}

func (s *Server) requestPage(c *call) error {
	tick, err := s.live(c)
	if err != nil {
		return err
	}
	var body struct {
		store.Request
		Detail team.Detail
		Record record.Record
		Barred error // why this person can't be its second
	}
	if body.Request, err = s.store.Request(c.ctx, c.PathValue("id")); err != nil {
		return err
	}
	if body.Detail, err = s.describe(c, body.Request); err != nil {
		return err
	}
	if approval.Hash(body.Detail.Record) != body.Shown || json.Unmarshal([]byte(body.Detail.Record), &body.Record) != nil {
		return refuse(http.StatusConflict, "the stored record is not the one that was signed: someone has changed the database")
	}
	body.Barred = c.roster.Apart(body.Person, c.who.Person)
	if !body.Waiting() {
		tick = 0
	}
	return c.render(http.StatusOK, page{Name: "request", Title: body.Title, Tick: tick, Body: body})
}

func (s *Server) historyPage(c *call) (err error) {
	var body struct {
		Requests []store.Request
		Older    int64
		People   []store.Tally
		Team     store.Tally
	}
	before, _ := strconv.ParseInt(c.FormValue("before"), 10, 64) // by default, the newest
	if body.Requests, err = s.store.History(c.ctx, cmp.Or(before, math.MaxInt64), historyPage+1); err != nil {
		return err
	}
	if len(body.Requests) > historyPage {
		body.Requests, body.Older = body.Requests[:historyPage], body.Requests[historyPage-1].Tick
	}
	if body.People, err = s.store.Tallies(c.ctx, time.Now().Add(-ratePeriod)); err != nil {
		return err
	}
	for _, t := range body.People {
		sum := &body.Team
		sum.Approved, sum.Refused, sum.Wrong, sum.TookMS = sum.Approved+t.Approved, sum.Refused+t.Refused, sum.Wrong+t.Wrong, sum.TookMS+t.TookMS
	}
	return c.render(http.StatusOK, page{Name: "history", Title: "History", Body: body})
}

func (s *Server) teamPage(c *call) error {
	tick, err := s.live(c)
	if err != nil {
		return err
	}
	body := struct {
		ID        string
		Members   []*member
		Proposals []approval.Change
		Verifiers []string
		Stops     []store.Stop
	}{ID: c.roster.Team(), Members: members(c.roster)}
	if body.Proposals, err = s.proposals(c, none{}); err != nil {
		return err
	}
	if body.Verifiers, err = s.store.Verifiers(c.ctx); err != nil {
		return err
	}
	if body.Stops, err = s.store.Stops(c.ctx); err != nil {
		return err
	}
	return c.render(http.StatusOK, page{Name: "team", Title: "Team", Tick: tick, Body: body})
}
