package cli

import (
	"context"
	"fmt"
	"os"

	"countersign/internal/config"
	"countersign/internal/gate"
	"countersign/internal/safe"
	"countersign/internal/team"
)

// joinedTeam is a machine that also heeds the page's stop button while a call waits.
type joinedTeam struct{ *team.Machine }

func openTeam() (gate.Team, error) {
	m, err := team.OpenMachine(config.StateDir())
	if m == nil {
		return nil, err
	}
	return joinedTeam{m}, nil
}

func (t joinedTeam) Second(ctx context.Context, c gate.Case) (gate.Second, error) {
	t.Obey(ctx, obeyStop)
	second, err := t.Machine.Second(ctx, c)
	if err == nil && !second.Approved { // as it is when its run was stopped
		t.Obey(ctx, obeyStop)
	}
	return second, err
}

// watchTeam sends the ledger's head to the team's server, and obeys its stop button, until ctx ends.
// It returns at once if this machine has joined no team.
func watchTeam(ctx context.Context) {
	if m, _ := team.OpenMachine(config.StateDir()); m != nil { // the next cosign reports a damaged seat
		m.Watch(ctx, obeyStop)
	}
}

func obeyStop(s team.Stop) {
	if err := stopRun(s.Run, safe.Line(s.By)); err != nil {
		fmt.Fprintln(os.Stderr, "countersign:", err)
	}
}
