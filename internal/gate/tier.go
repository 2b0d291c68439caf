package gate

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"countersign/internal/boundary"
	"countersign/internal/config"
	"countersign/internal/effect"
	"countersign/internal/glob"
	"countersign/internal/shell"
)

// Tier is what it costs to let a call run.
type Tier int

// The tiers, cheapest first.
const (
	Pass Tier = iota
	Sign
	Cosign
	Forbid
)

var tierNames = []string{"pass", "sign", "cosign", "forbid"}

func (t Tier) String() string { return tierNames[t] }

// MarshalText implements encoding.TextMarshaler.
func (t Tier) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler. A name that it doesn't know is Forbid.
func (t *Tier) UnmarshalText(name []byte) error {
	*t = tierNamed(string(name))
	return nil
}

func tierNamed(name string) Tier {
	if i := slices.Index(tierNames, name); i >= 0 {
		return Tier(i)
	}
	return Forbid
}

// Reason is why a call is held. Its Name is the key under which its tier can be configured.
type Reason struct {
	Name   string
	Tier   Tier
	Effect effect.Effect
}

// Judgement is the tier of one call.
type Judgement struct {
	Tier    Tier
	Reasons []Reason // worst first
	Learned Memory   // what the run knows once the call has gone ahead
}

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

// Judge gives a call its tier. The tiers are the user's changes to the defaults.
func Judge(label effect.Label, b *boundary.Boundary, tiers map[string]string, memory Memory) Judgement {
	effects := seeThroughCopies(label.Effects, memory.Copies)
	j := Judgement{Learned: learn(effects, b)}
	holdsSecret := len(memory.Secrets)+len(j.Learned.Secrets) > 0
	lost := losses(effects, b)
	for i, e := range effects {
		name := reason(e, b, holdsSecret)
		if lost[i] {
			name = "discard"
		}
		// An effect is held for the dearer of its reasons, so that lowering one tier doesn't lower the other.
		var worst Reason
		for _, name := range [...]string{name, protectedReason(e, b)} {
			if name == "" {
				continue
			}
			if tier := tierNamed(config.Tier(tiers, name)); tier > worst.Tier {
				worst = Reason{name, tier, e}
			}
		}
		if worst.Tier > Pass {
			j.Reasons, j.Tier = append(j.Reasons, worst), max(j.Tier, worst.Tier)
		}
	}
	slices.SortStableFunc(j.Reasons, func(a, b Reason) int { return cmp.Compare(b.Tier, a.Tier) })
	return j
}

// reason names why an effect would be held, or returns "".
func reason(e effect.Effect, b *boundary.Boundary, holdsSecret bool) string {
	unresolved := strings.HasPrefix(e.Target, shell.Any) || shell.Open(e.Target)
	switch e.Kind {
	case effect.ChangeGate:
		return "gate"
	case effect.Irreversible:
		if e.Scope == effect.Everything {
			return "wipe"
		}
		return "irreversible"
	case effect.ChangePolicy:
		return "policy"
	case effect.Send:
		return sendReason(e, b, holdsSecret)
	case effect.ReadSecret:
		if e.Scope != effect.Environment && !b.Inside(e.Target) && !b.Scratch(e.Target) {
			return "credentials"
		}
	case effect.Write:
		switch {
		case b.Inside(e.Target) || b.Scratch(e.Target) || slices.Contains(b.Temp, e.Target) || glob.MatchAny(b.Notes, e.Target) || e.Program == "mkdir":
		case e.Scope == effect.Touch && e.Creates && strings.HasPrefix(e.Program, "git "), inWorktree(e.Target, b.Root):
		case !unresolved:
			return "outside"
		case e.Scope == "":
			return "unresolved"
		}
	case effect.RunCode:
		if shell.Open(e.Target) {
			return "unresolved"
		}
	case effect.Delete, effect.Discard:
		if unresolved {
			return "unresolved"
		}
	case effect.Commit, effect.Push, effect.Change, effect.Unresolved, effect.Unknown:
		return string(e.Kind)
	}
	return ""
}

// protectedReason names what the boundary protects from an effect, or returns "".
func protectedReason(e effect.Effect, b *boundary.Boundary) string {
	switch {
	case e.Kind == effect.Write && e.Scope != effect.Touch && b.Infrastructure(e.Target),
		e.Kind == effect.Delete && b.HoldsInfrastructure(e.Target):
		return "infrastructure"
	case e.ChangesProduction(b):
		return "production"
	}
	return ""
}

func sendReason(e effect.Effect, b *boundary.Boundary, holdsSecret bool) string {
	public := e.Scope == effect.Public || e.Scope == effect.Remote && b.Declared.Visibility != "private" ||
		e.Scope == "" && (boundary.Stranger(e.Target) || boundary.Shared(e.Target) && e.Command != nil && !strings.HasPrefix(e.Program, "git "))
	switch {
	case e.Scope == "" && e.Target == shell.Any && !holdsSecret:
		return "unresolved"
	case e.Scope == "" && !b.Listed(e.Target):
		return "off-list"
	case public && holdsSecret:
		return "leak"
	case e.Scope == effect.Public:
		return "post"
	}
	return ""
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

func learn(effects []effect.Effect, b *boundary.Boundary) (m Memory) {
	secret := ""
	for _, e := range effects {
		switch {
		case e.Kind == effect.ReadSecret:
			if m.Add(Memory{Secrets: []string{e.Target}}); e.Scope != effect.Environment {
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
