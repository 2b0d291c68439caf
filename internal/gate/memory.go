package gate

import (
	"maps"
	"slices"

	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/shell"
)

// Memory is what a run has done that bears on its later calls.
type Memory struct {
	Secrets   []string          `json:"secrets,omitempty"`   // the secrets that it has read
	Untrusted []string          `json:"untrusted,omitempty"` // where it has read strangers' content
	Copies    map[string]string `json:"copies,omitempty"`    // files that it wrote from a secret, and that secret
	Signed    []string          `json:"signed,omitempty"`    // off-list hosts that a person has signed for
	// Opened are those of Signed that an approved call contacts. The others were only acknowledged, so a proxy still holds them.
	Opened []string `json:"opened,omitempty"`
}

// maxRemembered bounds each list in a Memory. The first entries are enough to mark a run.
const maxRemembered = 100

// Add merges more into m.
func (m *Memory) Add(more Memory) {
	union := func(have, more []string) []string {
		for _, item := range more {
			if len(have) < maxRemembered && !slices.Contains(have, item) {
				have = append(have, item)
			}
		}
		return have
	}
	m.Secrets, m.Untrusted, m.Signed = union(m.Secrets, more.Secrets), union(m.Untrusted, more.Untrusted), union(m.Signed, more.Signed)
	m.Opened = union(m.Opened, more.Opened)
	if m.Copies == nil && len(more.Copies) > 0 {
		m.Copies = map[string]string{}
	}
	maps.Copy(m.Copies, more.Copies)
}

// Empty reports whether there is nothing to remember.
func (m Memory) Empty() bool {
	return len(m.Secrets)+len(m.Untrusted)+len(m.Copies)+len(m.Signed) == 0
}

// seeThroughCopies makes a read of a copy into a read of the secret that it was copied from.
func seeThroughCopies(effects []effect.Effect, copies map[string]string) []effect.Effect {
	all := slices.Clip(effects)
	for _, e := range effects {
		if secret, ok := copies[e.Target]; ok && (e.Kind == effect.ReadSource || e.Kind == effect.ReadOther) {
			e.Kind, e.Target = effect.ReadSecret, secret
			all = append(all, e)
		}
	}
	return all
}

// learn returns what a run knows once these effects have happened.
func learn(effects []effect.Effect, b *boundary.Boundary) (m Memory) {
	secret := ""
	for _, e := range effects {
		switch {
		case e.Kind == effect.ReadSecret:
			m.Add(Memory{Secrets: []string{e.Target}})
			if e.Scope != effect.Environment {
				secret = e.Target
			}
		case e.Kind == effect.ReadUntrusted:
			m.Add(Memory{Untrusted: []string{e.Target}})
		case e.Kind == effect.Send && e.Scope == "" && shell.Known(e.Target) && !b.Listed(e.Target):
			m.Add(Memory{Signed: []string{e.Target}, Opened: []string{e.Target}})
		}
	}
	for _, e := range effects {
		if secret != "" && e.Kind == effect.Write && e.Scope != effect.Touch {
			m.Add(Memory{Copies: map[string]string{e.Target: secret}})
		}
	}
	return m
}
