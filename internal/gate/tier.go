package gate

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"countersign/internal/boundary"
	"countersign/internal/config"
	"countersign/internal/effect"
	"countersign/internal/git"
	"countersign/internal/glob"
	"countersign/internal/record"
	"countersign/internal/shell"
	"countersign/internal/textfile"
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

func (t Tier) String() string { return config.TierNames[t] }

// MarshalText implements encoding.TextMarshaler.
func (t Tier) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// tierFor returns the tier of a reason, given the user's changes to the defaults.
func tierFor(tiers map[string]string, reason string) Tier {
	return tierNamed(config.Tier(tiers, reason))
}

// tierNamed returns Forbid for a name that it doesn't know.
func tierNamed(name string) Tier {
	if i := slices.Index(config.TierNames, name); i >= 0 {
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
			if tier := tierFor(tiers, name); tier > worst.Tier {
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
		case ordinaryWrite(e, b):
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

// ordinaryWrite reports whether a write is to where an agent is expected to work, or only makes a folder.
func ordinaryWrite(e effect.Effect, b *boundary.Boundary) bool {
	if b.Inside(e.Target) {
		return true
	}
	scratch := b.Scratch(e.Target) || slices.Contains(b.Temp, e.Target) || glob.MatchAny(b.Notes, e.Target)
	newFolder := e.Program == "mkdir" || e.Scope == effect.Touch && e.Creates && strings.HasPrefix(e.Program, "git ")
	return scratch || newFolder || inWorktree(e.Target, b.Root)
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
	switch {
	case e.Scope == "" && e.Target == shell.Any && !holdsSecret:
		return "unresolved"
	case e.Scope == "" && !b.Listed(e.Target):
		return "off-list"
	case holdsSecret && strangersRead(e, b):
		return "leak"
	case e.Scope == effect.Public:
		return "post"
	}
	return ""
}

// strangersRead reports whether a stranger could read what a send carries.
func strangersRead(e effect.Effect, b *boundary.Boundary) bool {
	switch e.Scope {
	case effect.Public:
		return true
	case effect.Remote:
		return b.Declared.Visibility != "private"
	case "":
		// Unlike git or a fetch, any other command can write to anyone's account on a shared host.
		anyAccount := e.Command != nil && !strings.HasPrefix(e.Program, "git ")
		return boundary.Stranger(e.Target) || anyAccount && boundary.Shared(e.Target)
	}
	return false
}

// inWorktree reports whether a file is in another working tree of the project's repository.
// Names that start with a dot don't count, since the agent's and this gate's settings have them.
func inWorktree(file, root string) bool {
	if !shell.Known(file) || !path.IsAbs(file) {
		return false
	}
	top := filepath.ToSlash(git.Root(path.Dir(file)))
	if strings.Contains(strings.TrimPrefix(file, top), "/.") {
		return false
	}
	if info, err := os.Lstat(top + "/.git"); err != nil || !info.Mode().IsRegular() {
		return false
	}
	link, _ := textfile.ReadBytes(top+"/.git", 4096) // one that can't be read names no repository
	return strings.HasPrefix(string(link), "gitdir: "+root+"/.git/worktrees/")
}

// losses reports, for each effect, whether it loses work in the project that can't be restored.
func losses(effects []effect.Effect, b *boundary.Boundary) []bool {
	lost := make([]bool, len(effects))
	var risky []effect.Effect
	var at []int
	for i, e := range effects {
		if e.Kind == effect.Discard || e.Kind == effect.Delete && b.Inside(e.Target) {
			risky, at = append(risky, e), append(at, i)
		}
	}
	if len(risky) == 0 {
		return lost
	}
	found, _ := record.LosesEach(risky, b.Root) // a loss that isn't known is not empty
	for n, i := range at {
		// The stash may be empty now, and filled by the same call.
		lost[i] = !found[n].Empty() || risky[n].Scope == effect.Stash || !shell.Known(risky[n].Target)
	}
	return lost
}
