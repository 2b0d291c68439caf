package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"countersign/internal/agent"
	"countersign/internal/config"
	"countersign/internal/ledger"
	"countersign/internal/safe"
	"countersign/internal/team"
)

const teamPatience = 10 * time.Second

// anchoring is how the ledger compares with the heads that the team's server holds.
type anchoring struct {
	Entries   int64  `json:"entries"`             // that a head there vouches for
	Unchecked string `json:"unchecked,omitempty"` // why the server couldn't be asked
}

func (a *anchoring) String() string {
	switch {
	case a == nil:
		return ""
	case a.Unchecked != "":
		return "It could have been rewritten whole, since it wasn't compared with the team server's anchors: " + a.Unchecked + ".\n"
	}
	return fmt.Sprintf("Entries that the team server's anchors vouch for: %d.\n", a.Entries)
}

// checkAnchors returns nil if this machine has joined no team. Its only error is ledger.Damage.
func checkAnchors() (*anchoring, error) {
	m, err := team.OpenMachine(config.StateDir())
	if m == nil && err == nil {
		return nil, nil
	}
	a := &anchoring{}
	if err == nil {
		ctx, cancel := context.WithTimeout(context.Background(), teamPatience)
		defer cancel()
		a.Entries, err = m.CheckLedger(ctx)
	}
	if _, damaged := errors.AsType[ledger.Damage](err); err != nil && !damaged {
		a.Unchecked, err = safe.Line(err.Error()), nil
	}
	return a, err
}

// checkTeam says whether a cosign could be cleared now, on a machine that has joined a team.
func (d *diagnosis) checkTeam(m *team.Machine) {
	ctx, cancel := context.WithTimeout(context.Background(), teamPatience)
	defer cancel()
	if err := m.Refresh(ctx); err != nil {
		d.add(agent.Warning, "cosign", "every cosign is denied: "+err.Error(), "")
		return
	}
	if m.Roster.CanBeSeconded(m.Person) {
		d.seconded = true
		d.add(agent.Fine, "cosign", fmt.Sprintf("a cosign needs %s and a second person at %s", m.Person, m.Server), "")
	} else {
		d.add(agent.Warning, "cosign", "every cosign is denied, since the team has no second person for "+m.Person, "invite a second person at "+m.Server)
	}
	if _, err := checkAnchors(); err != nil {
		d.add(agent.Broken, "ledger", err.Error(), "see `countersign log verify`")
	}
}
