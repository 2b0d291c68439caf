package cli

import (
	"context"
	"fmt"
	"os"
	"sync"

	"countersign/internal/config"
	"countersign/internal/gate"
	"countersign/internal/run"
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

// watchTeam starts to send the ledger's head to the team's server, if there is one, and to obey its
// stop button. What it returns ends that, but lets a stop finish: it may be why the caller is leaving.
func watchTeam(ctx context.Context) (end func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	if m, _ := team.OpenMachine(config.StateDir()); m != nil { // the next cosign reports a damaged seat
		watching.Go(func() { m.Watch(ctx, obeyStop) })
	}
	return func() {
		cancel()
		watching.Wait()
	}
}

func obeyStop(s team.Stop) {
	if h, err := run.Halt(openGate(), s.Run, safe.Line(s.By)); err != nil {
		fmt.Fprintln(os.Stderr, "countersign:", err)
	} else if len(h.Unreached) > 0 {
		fmt.Fprint(os.Stderr, "countersign: ", h)
	}
}
