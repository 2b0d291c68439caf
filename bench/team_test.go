//go:build linux

package bench

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"countersign/internal/approval"
	"countersign/internal/team"
)

// sitAs puts a person's seat on the machine.
func (s *site) sitAs(person *team.Session) {
	s.must(team.PersonFile(s.state).Update(func(seat **team.Seat) error { *seat = &person.Seat; return nil }))
}

// BenchmarkTeam has keys that the program holds itself, so ssh-keygen's time is no part of it.
func BenchmarkTeam(b *testing.B) {
	onSites(b, func(s *site) (trials []trial) {
		admin, ctx := s.team.Admin, s.team.Context()
		s.sitAs(admin)
		// changing is a job whose last arguments are new for each run.
		changing := func(line, want string, next func() string) job {
			args := append(words(line), words(next())...)
			return job{args: args, want: want, before: func() { copy(args[len(words(line)):], words(next())) }}
		}
		offer := func() approval.Change {
			c := approval.Change{Op: approval.AddPerson, Person: newName()}
			c.Key = s.team.Offer(s.team.Invite(admin, c), s.TempDir(), must(team.NewKey())).Key.Key
			return c
		}
		for _, c := range []struct {
			name string
			job  job
		}{
			{"show", job{args: words("team"), want: "machine laptop"}},
			{"add-person", job{args: words("team add person newcomer"), want: "/join#"}},
			{"add-verifier", job{args: words("team add verifier host"), want: "/join#"}},
			{"waiting", job{args: words("team confirm --format json"), want: "waiting"}},
			{"confirm", changing("team confirm person", "Signed", func() string { c := offer(); return c.Person + " " + c.Key.ID() })},
			{"revoke", changing("team revoke person", "Signed", func() string { c := offer(); s.must(admin.Amend(ctx, c)); return c.Person })},
			{"join", changing("team join", "Offered", func() string {
				return s.team.Invite(admin, approval.Change{Op: approval.AddMachine, Person: "admin", Machine: newName()})
			})},
			{"add-machine", job{args: words("team add machine"), want: "Signed", before: func() { os.Remove(team.MachineFile(s.state).Path) }}},
			{"leave", job{args: words("team leave"), want: "is revoked", before: func() {
				s.sitAs(admin)
				os.Remove(team.MachineFile(s.state).Path)
				s.sh("countersign team add machine")
			}}},
		} {
			trials = append(trials, trial{c.name, func(m *machine) float64 { return m.measure(c.job).time }})
		}
		return append(trials, trial{"verify", func(m *machine) float64 { return m.measure(s.push(1, 0)).time }})
	})
}

// push is the pre-receive hook of a push whose protected branches were signed for, ten to a request.
func (s *site) push(protected, others int) job {
	const repo = "git.example.com/shop"
	commit := approval.Hash(newName())[:40]
	var input strings.Builder
	var updates []approval.Update
	for n := range protected + others {
		ref := fmt.Sprint("refs/heads/work/", n)
		if n < protected {
			ref = fmt.Sprint("refs/heads/release/", n)
			updates = append(updates, approval.Update{Repo: repo, Ref: ref, New: commit})
		}
		fmt.Fprintln(&input, strings.Repeat("0", 40), commit, ref)
	}
	for some := range slices.Chunk(updates, 10) {
		s.approve(s.submit(some...))
	}
	s.write("../link", must(s.team.Admin.AddVerifier(s.team.Context(), "bench")).String())
	j := job{args: words("verify --link-file ../link --repo https://" + repo), stdin: input.String(), before: func() { os.Remove(s.project + "/.git/countersign.json") }}
	if protected > 0 {
		j.want = "signed by dev and admin"
	}
	return j
}

func BenchmarkVerify(b *testing.B) {
	scale(b, "protected-refs", []int{10, 100}, func(m *machine, refs int) job { return newSite(m, m.base+"/server.db").push(refs, 0) })
	scale(b, "other-refs", []int{1000, 10_000}, func(m *machine, refs int) job { return newSite(m, m.base+"/server.db").push(0, refs) })
}
