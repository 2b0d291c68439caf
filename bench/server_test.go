//go:build linux

package bench

import (
	"crypto/rand"
	"database/sql"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	_ "github.com/ncruces/go-sqlite3/driver" // registers "sqlite3"

	"countersign/internal/approval"
	"countersign/internal/ledger"
	"countersign/internal/team"
	"countersign/internal/team/teamtest"
)

func must[T any](value T, err error) T { return teamtest.Must(value, err) }

// site is a running server. Its team has an administrator, and dev, whose laptop is the machine.
type site struct {
	*machine
	team     *teamtest.Team
	database string
	dev      *team.Session
	laptop   *team.Machine
}

func newSite(m *machine, database string) *site {
	link, _ := m.begin("/join#", "serve", "--listen", "127.0.0.1:0", "--database", database)
	s := &site{machine: m, team: teamtest.Found(m.B, link), database: database}
	s.dev = s.team.Person("dev")
	s.laptop = s.team.Machine(s.dev, "laptop", m.state)
	return s
}

func (s *site) submit(updates ...approval.Update) approval.Request {
	return must(teamtest.Submit(s.team.Context(), s.laptop, teamtest.Case("git push", updates...)))
}

func (s *site) approve(q approval.Request) {
	must(s.team.Admin.Decide(s.team.Context(), q, teamtest.Approval()))
}

// grow gives each of some people a machine, a waiting request, 200 that were approved this month and 1,000 anchors.
func (s *site) grow(people int) {
	for n := range people {
		m := s.team.Machine(s.team.Person(fmt.Sprint("person-", n)), fmt.Sprint("machine-", n), s.TempDir())
		must(teamtest.Submit(s.Context(), m, teamtest.Case("make deploy")))
	}
	model := s.submit(approval.Update{Ref: "refs/heads/main", New: "old"})
	s.approve(model)
	db := must(sql.Open("sqlite3", s.database))
	defer db.Close()
	for _, copies := range []string{
		`requests SELECT 'old-' || i, -i, machine, person, run, i, title, command, request, first_signature, challenge, created, created - 1, 0 FROM n, requests WHERE id = ?2`,
		`records SELECT 'old-' || i, record FROM n, records WHERE request = ?2`,
		`updates SELECT 'old-' || i, ref, i FROM n, updates WHERE request = ?2`,
		`decisions SELECT 'old-' || i, -i, outcome, 'person-' || (i % (?1 / 200)), reason, signature, took_ms, decided - i FROM n, decisions WHERE request = ?2`,
		`anchors SELECT 'laptop', 5 * i + column1, hex(randomblob(32)) FROM n, (VALUES (0), (1), (2), (3), (4)) WHERE ?2 <> ''`,
	} {
		must(db.Exec("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?1) INSERT INTO "+copies, 200*people, model.ID))
	}
}

// trial measures one thing on a site, and returns its median time.
type trial struct {
	name    string
	measure func(m *machine) float64
}

// onSites runs each trial on a small team's store, and on one ten times its size.
func onSites(b *testing.B, trials func(*site) []trial) {
	last := map[string]float64{}
	for _, people := range []int{10, 100} {
		if testing.Short() && people > 10 {
			break
		}
		b.Run(fmt.Sprint("people=", people), func(b *testing.B) {
			m := newMachine(b)
			s := newSite(m, m.base+"/server.db")
			s.grow(people)
			for _, t := range trials(s) {
				b.Run(t.name, func(b *testing.B) {
					m.B = b
					took := t.measure(m)
					if last[t.name] > 0 {
						b.ReportMetric(took/last[t.name], "time-growth")
					}
					last[t.name] = took
				})
				m.B = b
			}
		})
	}
}

// timed is a trial whose work says how long it took.
func timed(name string, work func(*machine) time.Duration) trial {
	return trial{name, func(m *machine) float64 {
		work(m) // to warm the caches
		var times []time.Duration
		for m.Loop() {
			times = append(times, work(m))
		}
		m.ReportMetric(0, "ns/op")
		m.ReportMetric(median(times)/1e6, "ms")
		return median(times)
	}}
}

// endpoint times one call. Prepare isn't timed, and returns the path and the body, which is nil for a GET.
func endpoint(name string, as team.Client, prepare func() (string, any)) trial {
	var call func(*machine) time.Duration
	call = func(m *machine) time.Duration {
		path, body := prepare()
		request := must(http.NewRequest(http.MethodGet, as.Server+path, nil))
		if body != nil {
			request = must(http.NewRequest(http.MethodPost, as.Server+path, strings.NewReader(quoted(body))))
		}
		request.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + as.Token}}
		start := time.Now()
		response, err := http.DefaultClient.Do(request)
		m.must(err)
		defer response.Body.Close()
		said := must(io.ReadAll(response.Body))
		if response.Header.Get("Retry-After") != "" { // the server limits the rate of calls
			time.Sleep(time.Second)
			return call(m)
		}
		if response.StatusCode != http.StatusOK {
			m.Fatalf("%s answers %d: %s", path, response.StatusCode, said)
		}
		return time.Since(start)
	}
	return timed(name, call)
}

// startUp lasts until another server on the same store says that it is serving.
func (s *site) startUp(m *machine) time.Duration {
	start := time.Now()
	_, cmd := m.begin("Serving", "serve", "--listen", "127.0.0.1:0", "--database", s.database)
	defer cmd.Process.Kill() //nolint:errcheck // the clean-up tries again
	return time.Since(start)
}

func newName() string { return strings.ToLower(rand.Text()) }

func BenchmarkServer(b *testing.B) {
	onSites(b, func(s *site) []trial {
		return slices.Concat([]trial{timed("start-up", s.startUp)}, s.reads(), s.writes(), s.enrolments())
	})
}

func (s *site) reads() (trials []trial) {
	admin, waiting := s.team.Admin.Client, s.submit(approval.Update{Ref: "refs/heads/main", New: "new"}).ID
	for _, get := range []struct {
		name, path string
		as         team.Client
	}{
		{"healthz", "/healthz", admin}, {"metrics", "/metrics", admin}, {"static", "/static/page.js", admin}, {"join-page", "/join", admin},
		{"inbox-page", "/", admin}, {"request-page", "/requests/" + waiting, admin}, {"history-page", "/history", admin}, {"team-page", "/team", admin},
		{"requests", "/api/requests", admin}, {"request", "/api/requests/" + waiting, admin}, {"roster", "/api/roster", admin},
		{"proposals", "/api/proposals", s.dev.Client}, {"approvals", "/api/approvals?ref=refs/heads/main&new=old", admin},
		{"outcome", "/api/requests/" + waiting + "/outcome", s.laptop.Client}, {"anchors", "/api/anchors", s.laptop.Client},
	} {
		trials = append(trials, endpoint(get.name, get.as, func() (string, any) { return get.path, nil }))
	}
	return trials
}

func (s *site) writes() []trial {
	admin, ctx := s.team.Admin, s.team.Context()
	var last approval.Request
	return []trial{
		endpoint("submit", s.laptop.Client, func() (string, any) {
			if last.ID != "" { // a machine may have only so many waiting
				s.approve(last)
			}
			submission := must(s.laptop.Sign(teamtest.Case("make deploy")))
			last = submission.Request
			return "/api/requests", submission
		}),
		endpoint("decision", admin.Client, func() (string, any) {
			q, answer := s.submit(), teamtest.Approval()
			answer.Signature = new(must(admin.Key.Sign(q.Statement(admin.Pin.Team, approval.Approve, ""))))
			return "/api/requests/" + q.ID + "/decision", answer
		}),
		endpoint("sync", s.laptop.Client, func() (string, any) { return "/api/sync", team.Sync{Head: ledger.Anchor{Seq: 1, Hash: newName()}} }),
		endpoint("stop", admin.Client, func() (string, any) { return "/api/stops", team.Stop{Machine: "machine-0", Run: newName()} }),
		endpoint("add-verifier", admin.Client, func() (string, any) { return "/api/verifiers", team.Named{Name: "host"} }),
		endpoint("revoke-verifier", admin.Client, func() (string, any) {
			must(admin.AddVerifier(ctx, "host"))
			return "/api/verifiers/revoke", team.Named{Name: "host"}
		}),
	}
}

func (s *site) enrolments() []trial {
	admin, ctx, stranger := s.team.Admin, s.team.Context(), team.Client{Server: s.dev.Server}
	person := func() approval.Change { return approval.Change{Op: approval.AddPerson, Person: newName()} }
	offered := func() approval.Change {
		c := person()
		c.Key = must(must(admin.Invite(ctx, c)).Join(ctx, c, must(team.NewKey()))).Key.Key
		return c
	}
	return []trial{
		endpoint("sign-in", stranger, func() (string, any) {
			nonce := newName()
			return "/auth/sign-in", team.SignIn{Nonce: nonce, Signature: new(must(admin.Key.Sign(approval.SignIn(admin.Pin.Team, admin.Server, nonce))))}
		}),
		endpoint("sign-out", stranger, func() (string, any) { return "/auth/sign-out", struct{}{} }),
		endpoint("invite", admin.Client, func() (string, any) { return "/api/invitations", person() }),
		endpoint("invitation", stranger, func() (string, any) {
			return "/auth/invitation", team.Token{Token: must(admin.Invite(ctx, person())).Token}
		}),
		endpoint("join", stranger, func() (string, any) {
			c, key := person(), must(team.NewKey())
			c.Key = key.Key
			return "/auth/join", team.Join{Token: must(admin.Invite(ctx, c)).Token, Key: c.Key, Signature: new(must(key.Sign(approval.Joining(admin.Pin.Team, c))))}
		}),
		endpoint("dismiss", admin.Client, func() (string, any) { return "/api/proposals/dismiss", team.Amendment{Change: offered()} }),
		endpoint("amend", admin.Client, func() (string, any) {
			c := offered()
			s.must(admin.Refresh(ctx))
			return "/api/roster", team.Amendment{Change: c, Signature: new(must(admin.Key.Sign(admin.Roster.Statement(c))))}
		}),
	}
}

// BenchmarkDecision lasts from when a person starts to sign until the gate has checked both
// signatures, while other gates wait. On PostgreSQL the two use different replicas.
func BenchmarkDecision(b *testing.B) {
	for _, waiting := range []int{100, 1000} {
		b.Run(fmt.Sprint("sqlite/waiting=", waiting), func(b *testing.B) {
			m := newMachine(b)
			newSite(m, m.base+"/server.db").decideAmong(waiting)
		})
		if testing.Short() {
			return
		}
	}
	b.Run("postgres/waiting=100", func(b *testing.B) {
		s := newSite(newMachine(b), teamtest.Postgres(b)())
		other, _ := s.begin("Serving", "serve", "--listen", "127.0.0.1:0", "--database", s.database)
		s.team.Admin.Server = strings.TrimPrefix(other, "Serving ")
		s.decideAmong(100)
	})
}

func (s *site) decideAmong(waiting int) {
	machines := make([]*team.Machine, waiting/100)
	for i := range machines {
		machines[i] = s.team.Machine(s.dev, fmt.Sprint("machine-", i), s.TempDir())
		s.must(machines[i].Refresh(s.Context()))
	}
	type held struct {
		approval.Request
		released chan bool
	}
	var queue []held
	hold := func() {
		m, c := machines[len(queue)%len(machines)], teamtest.Case("make deploy")
		h := held{must(teamtest.Submit(s.Context(), m, c)), make(chan bool, 1)}
		go func() {
			second, _ := m.Second(s.Context(), c)
			h.released <- second.Approved
		}()
		queue = append(queue, h)
	}
	for range waiting {
		hold()
	}
	for page := ""; !strings.Contains(page, fmt.Sprint("countersign_long_polls ", waiting)); time.Sleep(10 * time.Millisecond) {
		response, err := http.Get(s.dev.Server + "/metrics")
		s.must(err)
		page = string(must(io.ReadAll(response.Body)))
		response.Body.Close()
	}
	var times []time.Duration
	for s.Loop() {
		h, start := queue[len(times)], time.Now()
		if s.approve(h.Request); !<-h.released {
			s.Fatal("the gate got no approval")
		}
		times = append(times, time.Since(start))
		hold()
	}
	s.ReportMetric(0, "ns/op")
	s.ReportMetric(median(times)/1e6, "ms")
	s.ReportMetric(slices.Sorted(slices.Values(times))[len(times)*99/100].Seconds()*1000, "p99-ms")
}
