package cli

import (
	"cmp"
	"os/exec"
	"runtime"
	"time"

	"countersign/internal/config"
	"countersign/internal/effect"
	"countersign/internal/gate"
	"countersign/internal/meter"
	"countersign/internal/run"
)

// openGate returns this user's gate.
func openGate() *gate.Gate {
	return &gate.Gate{Dir: config.StateDir(), Notify: notifyDesktop, Team: openTeam, Decided: raiseAlert}
}

// notifyDesktop shows fixed text, so nothing of a call reaches a lock screen or a script. Without
// a desktop it does nothing.
func notifyDesktop(*gate.Request) {
	const text = "A call is waiting for your signature. Run: countersign review"
	cmd := exec.Command("notify-send", "countersign", text)
	if runtime.GOOS == "darwin" {
		cmd = exec.Command("osascript", "-e", `display notification "`+text+`" with title "countersign"`)
	}
	go cmd.Run() //nolint:errcheck // the request waits in the inbox either way
}

// scene labels a call in this project. The proxy's log is read from since, or else from the run's start.
func (p *project) scene(call effect.Call, since time.Time) gate.Scene {
	return gate.Scene{
		Label: p.labeller.Label(call), Boundary: p.boundary, Tiers: p.config.Gate.Tiers,
		Traffic: func(began time.Time) meter.Traffic {
			if p.config.Gate.ProxyLog == "" {
				return run.Metered(meter.Traffic{})
			}
			traffic, err := meter.ReadSquid(p.config.Gate.ProxyLog, cmp.Or(since, began))
			if err != nil {
				traffic.Unknown = err.Error()
			}
			return run.Metered(traffic)
		},
	}
}
