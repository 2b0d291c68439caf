package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"countersign/internal/agent"
	"countersign/internal/alert"
	"countersign/internal/config"
	"countersign/internal/team"
)

// checkAgents only warns of an agent that has no hook at all, if it wasn't named and another has one.
func (d *diagnosis) checkAgents(self, dir string, named agentFlag) error {
	chosen := named.orFound()
	var unwired []agent.Finding
	for _, a := range chosen {
		w, err := a.Inspect(self, dir)
		if err != nil {
			return fmt.Errorf("%w; give the folder that the agent works in", err)
		}
		first := len(d.Findings)
		noHook := slices.ContainsFunc(w.Findings, func(f agent.Finding) bool { return f.Name == agent.Unwired && f.Level == agent.Broken })
		if noHook && len(named) == 0 && len(chosen) > 1 {
			unwired = append(unwired, agent.Finding{
				Level: agent.Warning, Agent: a.ID(), Name: agent.Unwired, What: a.Name() + " is here but has no hook, so none of its calls is gated",
				Fix: "run `countersign init --agent " + a.ID() + "`",
			})
			continue
		}
		d.Findings = append(d.Findings, w.Findings...)
		if err := d.probe(a, w, dir); err != nil {
			return err
		}
		for i := first; i < len(d.Findings); i++ {
			d.Findings[i].Agent = a.ID()
			if len(chosen) > 1 {
				d.Findings[i].What = a.Name() + ": " + d.Findings[i].What
			}
		}
	}
	for _, f := range unwired {
		if len(unwired) == len(chosen) {
			f.Level = agent.Broken
		}
		d.Findings = append(d.Findings, f)
	}
	return nil
}

func (d *diagnosis) checkConfig(dir string) {
	p, err := openProject(dir)
	if err != nil {
		d.add(agent.Broken, "config", "every call is blocked: "+err.Error(), "")
		return
	}
	c := p.config
	if c.Gate.Watch {
		d.add(agent.Broken, "watch-only", "watch-only mode is on, so nothing is blocked",
			"run `countersign init`, or remove gate.watch from "+strings.Join(c.Files, " or "))
	}
	for _, proposal := range c.Unaccepted {
		d.add(agent.Warning, "config", proposal.File+" would loosen the gate, and that part is ignored until it is accepted", "read it with `countersign accept`")
	}
	for _, stray := range config.Strays(p.boundary.Root) {
		d.add(agent.Warning, "config", stray+" is not read, so nothing in it is in force", "a project's config is "+config.ProjectFile+", and yours is "+config.UserFile())
	}
	for _, reason := range config.Lowered(c.Gate.Tiers) {
		d.add(agent.Warning, "tiers", fmt.Sprintf("gate.tiers.%s is lowered from %s to %s", reason, config.Tier(nil, reason), c.Gate.Tiers[reason]), "")
	}
	failed, err := alert.Failures(config.StateDir(), c.Alerts)
	if err != nil {
		d.add(agent.Warning, "alerts", err.Error(), "")
	}
	for _, f := range failed {
		what := fmt.Sprintf("%s failed at %s (%d in a row): %s", f.Name, f.Time.Local().Format(time.DateTime), f.Count, f.Cause)
		d.add(agent.Warning, "alerts", what, "mend that [[alert]] in "+config.UserFile())
	}
}

func (d *diagnosis) checkState() {
	if err := stateWritable(); err != nil {
		d.add(agent.Broken, "state", "the state folder can't be written, so every call is blocked: "+err.Error(), "free some disk space, or make it writable")
	}
	g := openGate()
	if _, err := g.Pending(); err != nil {
		d.add(agent.Broken, "state", "every held call is blocked: "+err.Error(), "")
	}
	if g.Stopped("") {
		d.add(agent.Warning, "stopped", "the kill switch is on, so every call is denied", "run `countersign resume`")
	}
	if chain, err := userLedger().Verify(); err != nil {
		d.add(agent.Broken, "ledger", err.Error(), "see `countersign log verify`")
	} else {
		d.add(agent.Fine, "ledger", fmt.Sprintf("the chain is intact (entries: %d)", chain.Entries), "")
	}
}

func (d *diagnosis) checkSecond() {
	switch machine, err := team.OpenMachine(config.StateDir()); {
	case err != nil:
		d.add(agent.Broken, "cosign", "every cosign is blocked: "+err.Error(), "")
	case machine == nil:
		what, fix := "no second person is enrolled, so a cosign is signed alone", ""
		if person, _ := team.Open(team.PersonFile(config.StateDir())); person != nil {
			what = "you are in a team but this machine isn't, so a cosign is signed alone"
			fix = "run `countersign team add machine NAME`, and `countersign team join` with its link"
		}
		d.add(agent.Warning, "cosign", what, fix)
	default:
		d.checkTeam(machine)
	}
}

func stateWritable() error {
	if err := os.MkdirAll(config.StateDir(), 0o700); err != nil {
		return err
	}
	if log, err := os.OpenFile(userLedger().Path(), os.O_WRONLY|os.O_APPEND, 0); err == nil {
		log.Close()
	} else if !os.IsNotExist(err) {
		return err
	}
	file, err := os.CreateTemp(config.StateDir(), "doctor")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	_, err = file.WriteString("a full disk still takes an empty file")
	return err
}
