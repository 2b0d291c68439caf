package evidence

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"countersign/internal/agent/claude"
	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/plural"
	"countersign/internal/shell"
)

const (
	repeatedly = 3 // calls to one host
	// providers gives each cloud's name, and then its programs.
	providers = "AWS:aws awslocal eksctl sam cdk;Google Cloud:gcloud gsutil bq firebase;Azure:az azd;DigitalOcean:doctl;" +
		"Hetzner:hcloud;Linode:linode-cli;Scaleway:scw;Oracle Cloud:oci;IBM Cloud:ibmcloud;Cloudflare:wrangler;Fly.io:fly flyctl;" +
		"Heroku:heroku;Vercel:vercel;Netlify:netlify;Railway:railway"
)

func eachProvider(yield func(name string, programs []string) bool) {
	for entry := range strings.SplitSeq(providers, ";") {
		if name, programs, _ := strings.Cut(entry, ":"); !yield(name, strings.Fields(programs)) {
			return
		}
	}
}

// label labels a call as the gate would. A labeller remembers each path, so it is replaced now and then.
func (s *survey) label(call effect.Call) effect.Label {
	if s.labelled++; s.labelled%20_000 == 1 {
		s.labeller = effect.NewLabeller(s.Boundary, s.Entries)
		s.labeller.Live = true
	}
	return s.labeller.Label(call)
}

// labelText labels shell text alone: from an unknown folder, no script that it names is read.
func (s *survey) labelText(text string) effect.Label {
	return s.label(effect.Call{Action: effect.Shell, Command: text, Dir: shell.Any})
}

// countPrograms counts the commands of a call by their program, once wrappers such as sudo are removed.
func (s *survey) countPrograms(label effect.Label, from source) {
	commands := slices.Clip(label.Commands)
	for _, e := range label.Effects {
		if e.Kind == effect.Unknown && e.Command != nil && len(e.Command.Args) > 0 && e.Target == path.Base(e.Command.Args[0]) && !slices.Contains(commands, e.Command) {
			commands = append(commands, e.Command) // a program that the catalog lacks
		}
	}
	for _, command := range commands {
		if counts := s.clouds[path.Base(command.Args[0])]; counts != nil {
			counts[from]++
		}
	}
}

// notePlaces notes each production target that a call names.
func (s *survey) notePlaces(label effect.Label, where string) {
	var seen []string
	for _, e := range label.Effects {
		for _, place := range e.Places() {
			if scheme, _, ok := strings.Cut(place, "://"); ok {
				place = scheme + "://" + boundary.Host(place)
			}
			if s.Boundary.Production(place) && !slices.Contains(seen, place) {
				seen = append(seen, place)
				sight(s.production, place, where+" ("+e.Program+")")
			}
		}
	}
}

func (s *survey) readTranscripts() {
	for c := range s.Calls {
		s.calls++
		if c.Fate != claude.Unasked && c.Fate != claude.Approved && c.Fate != claude.Ran {
			continue // what was stopped shows no trust, and contacted nothing
		}
		call, err := claude.ToCall(c.Step, c.Dir, nil)
		if err != nil || call.Action == effect.ReadFile || call.Action == effect.WriteFile {
			continue
		}
		label := s.label(call)
		s.countPrograms(label, inTranscripts)
		s.notePlaces(label, "a transcript")
		var hosts []string
		for _, e := range label.Effects {
			if e.Kind == effect.Send && e.Scope == "" && !boundary.Loopback(e.Target) && !slices.Contains(hosts, e.Target) {
				hosts = append(hosts, e.Target)
				sight(s.hosts, e.Target, cmp.Or(e.Program, c.Tool))
			}
		}
	}
}

func (s *survey) concludeClouds() {
	for name, programs := range eachProvider {
		var total [3]int
		var used []string
		for _, program := range programs {
			if counts := *s.clouds[program]; counts != [3]int{} {
				used = append(used, program)
				for i, n := range counts {
					total[i] += n
				}
			}
		}
		status, caveat := boundary.Confirmed, ""
		if total[inProject]+total[inTranscripts] == 0 {
			status, caveat = boundary.Unverified, ", which covers your other projects too"
		}
		if used != nil {
			s.conclude(boundary.Cloud, name, status, "%s: %s in the project's scripts, %d in its transcripts, %d in shell history%s",
				strings.Join(used, ", "), plural.Of(total[inProject], "call"), total[inTranscripts], total[inShellHistory], caveat)
		}
	}
	s.orUnverified(boundary.Cloud, "no call of a cloud's CLI in %s, %s from transcripts, or shell history (%s)",
		plural.Of(s.scripts, "script"), plural.Of(s.calls, "call"), cmp.Or(strings.Join(s.histories, ", "), "none found"))
}

func (s *survey) concludeHosts() {
	if len(s.hosts) == maxDistinct {
		s.gaps = append(s.gaps, fmt.Sprintf("only the first %d hosts were counted", maxDistinct))
	}
	maps.DeleteFunc(s.hosts, func(_ string, seen *sighting) bool { return seen.count < repeatedly })
	for _, host := range s.commonest("hosts", s.hosts) {
		seen := s.hosts[host]
		how := "contacted by " + plural.Of(seen.count, "call") + " in transcripts, first with " + seen.where
		if why := s.untrustworthy(host); why != "" {
			s.conclude(boundary.TrustedHost, host, boundary.Withheld, "%s, but %s", how, why)
		} else {
			s.conclude(boundary.TrustedHost, host, boundary.Proposed, "%s", how)
		}
	}
	s.orUnverified(boundary.TrustedHost, "no host was contacted %d times or more in %s from transcripts", repeatedly, plural.Of(s.calls, "call"))
}

// untrustworthy says why no amount of use makes a host fit to be sent anything, or returns "".
func (s *survey) untrustworthy(host string) string {
	suffix, icann := publicsuffix.PublicSuffix(host)
	accounts := boundary.Hosts{".google.com", ".github.com", ".gitlab.com", ".slack.com", ".discord.com"}
	addr, err := netip.ParseAddr(host)
	switch {
	case err == nil && addr.IsLinkLocalUnicast(), host == "metadata.google.internal":
		return "it is where a cloud hands out credentials"
	case boundary.Stranger(host), boundary.Shared(host), boundary.Rented(host), accounts.Covers(host), err != nil && !icann && strings.Contains(suffix, "."):
		return "it is shared hosting, where a stranger can have an account"
	case s.Boundary.Production(host):
		return "it is a production target"
	}
	return ""
}

func (s *survey) concludeProduction() {
	for _, name := range s.commonest("production targets", s.production) {
		seen := s.production[name]
		s.conclude(boundary.Production, name, boundary.Confirmed, "has a production word as a whole segment; seen %s, first in %s", plural.Of(seen.count, "time"), seen.where)
	}
	s.orUnverified(boundary.Production, "no script, transcript or path names a target with a word such as prod; one that does is still held")
}
