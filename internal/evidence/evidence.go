// Package evidence drafts a project's boundary from what can be observed, and says how it came to each part.
package evidence

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"countersign/internal/agent/claude"
	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/safe"
)

const (
	maxDistinct = 10_000 // hosts, or production names, that are counted
	maxListed   = 50     // of each, the commonest
)

// Sources are where evidence comes from.
type Sources struct {
	Boundary *boundary.Boundary // with nothing saved in it
	Entries  effect.Entries
	Calls    iter.Seq[claude.PastCall]
}

// source is a place where calls are counted.
type source int

const (
	inProject source = iota
	inTranscripts
	inShellHistory
)

// survey gathers the evidence for one draft.
type survey struct {
	Sources
	labeller    *effect.Labeller
	labelled    int
	clouds      map[string]*[3]int // calls by program, then by source
	hosts       map[string]*sighting
	production  map[string]*sighting
	conclusions []boundary.Conclusion
	gaps        []string // what couldn't be looked at
	scripts     int
	calls       int
	histories   []string
}

// sighting is how often a name came up, and where it first did.
type sighting struct {
	count int
	where string
}

// Draft returns a conclusion on every topic, and the things that couldn't be looked at.
// It runs nothing from the project, and only gh uses the network.
func Draft(from Sources) ([]boundary.Conclusion, []string) {
	s := &survey{Sources: from, clouds: map[string]*[3]int{}, hosts: map[string]*sighting{}, production: map[string]*sighting{}}
	for _, programs := range eachProvider {
		for _, program := range programs {
			s.clouds[program] = &[3]int{}
		}
	}
	forge := make(chan []boundary.Conclusion)
	go func() { forge <- askForge(from.Boundary.Root, from.Boundary.Home) }()
	tree := s.walk()
	s.readTranscripts()
	s.readShellHistory()

	s.concludeClouds()
	s.conclusions = append(s.conclusions, <-forge...)
	s.concludeHosts()
	s.concludeSensitive(tree)
	s.concludeInfrastructure(tree)
	s.concludeProduction()
	for i := range s.conclusions {
		s.conclusions[i].Derivation, _ = safe.Redact(s.conclusions[i].Derivation)
	}
	return s.conclusions, s.gaps
}

func (s *survey) conclude(topic boundary.Topic, value string, status boundary.Status, format string, args ...any) {
	s.conclusions = append(s.conclusions, boundary.Conclusion{Topic: topic, Value: value, Status: status, Derivation: fmt.Sprintf(format, args...)})
}

// orUnverified says that nothing was found, if nothing was. That is no proof that there is nothing.
func (s *survey) orUnverified(topic boundary.Topic, format string, args ...any) {
	if !slices.ContainsFunc(s.conclusions, func(c boundary.Conclusion) bool { return c.Topic == topic }) {
		s.conclude(topic, "", boundary.Unverified, format, args...)
	}
}

func sight(names map[string]*sighting, name, where string) {
	if safe.HoldsSecret(name) || !plainName(name) {
		return
	}
	if names[name] == nil && len(names) < maxDistinct {
		names[strings.Clone(name)] = &sighting{where: strings.Clone(where)}
	}
	if seen := names[name]; seen != nil {
		seen.count++
	}
}

// plainName rules out patterns, prose and markup, since names end up in an allowlist and in a model's prompt.
func plainName(name string) bool {
	return name != "" && len(name) <= 200 && name[0] != '.' && !strings.ContainsFunc(strings.ToLower(name), func(r rune) bool {
		return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyz0123456789._-:/", r)
	})
}

// commonest returns the names to list, and notes it if that isn't all.
func (s *survey) commonest(what string, names map[string]*sighting) []string {
	if len(names) > maxListed {
		s.gaps = append(s.gaps, fmt.Sprintf("only the commonest %d %s are listed", maxListed, what))
	}
	sorted := slices.SortedFunc(maps.Keys(names), func(a, b string) int { return cmp.Or(names[b].count-names[a].count, cmp.Compare(a, b)) })
	return sorted[:min(len(sorted), maxListed)]
}
