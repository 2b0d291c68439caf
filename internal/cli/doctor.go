package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"countersign/internal/agent"
	"countersign/internal/alert"
	"countersign/internal/config"
	"countersign/internal/safe"
	"countersign/internal/team"
)

// doctorLedger is how much of the ledger's end doctor verifies: some weeks of work.
const doctorLedger = 64 << 20

// diagnosis is doctor's result.
type diagnosis struct {
	Schema   int             `json:"schema"`
	Gate     bool            `json:"gate"`
	Promise  string          `json:"promise"`
	Findings []agent.Finding `json:"findings"`

	seconded bool // a second person could sign now
}

func doctorCommand() *cobra.Command {
	var output format
	var named agentFlag
	cmd := &cobra.Command{
		Use:   "doctor [DIR]",
		Short: "Prove that the gate is alive, and name what would turn it off",
		Long: `Doctor runs the hook as the agent would, and says what this set-up holds against.
It exits 0 if the gate is alive, and 1 if it is not.`,
		Example: examples("countersign doctor", "countersign doctor ~/src/shop --agent claude --format json"),
		Args:    cobra.MaximumNArgs(1),
	}
	output.addTo(cmd)
	named.addTo(cmd, "those that you have")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		d, err := diagnose(realPath(append(args, ".")[0]), named)
		if err != nil {
			return err
		}
		if err := output.print(d); err != nil || d.Gate {
			return err
		}
		return exitError{code: 1}
	}
	return cmd
}

func diagnose(dir string, named agentFlag) (*diagnosis, error) {
	self, err := selfPath()
	if err != nil {
		return nil, err
	}
	d := &diagnosis{Schema: 1}
	if err := d.checkAgents(self, dir, named); err != nil {
		return nil, err
	}
	d.checkConfig(dir)
	d.checkState()
	d.checkSecond()
	for i := range d.Findings {
		d.Findings[i].What, _ = safe.Redact(d.Findings[i].What)
	}
	d.Gate, d.Promise = !slices.ContainsFunc(d.Findings, func(f agent.Finding) bool { return f.Level == agent.Broken }), "none"
	if d.Gate && d.seconded {
		d.Promise = "hook and team server"
	} else if d.Gate {
		d.Promise = "hook alone"
	}
	return d, nil
}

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
		if len(named) == 0 && len(chosen) > 1 && slices.ContainsFunc(w.Findings, func(f agent.Finding) bool { return f.Name == agent.Unwired && f.Level == agent.Broken }) {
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

func (d *diagnosis) add(level agent.Level, name, what, fix string) {
	d.Findings = append(d.Findings, agent.Finding{Level: level, Name: name, What: what, Fix: fix})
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
	if chain, err := userLedger().VerifyEnd(doctorLedger); err != nil {
		d.add(agent.Broken, "ledger", err.Error(), "see `countersign log verify`")
	} else if chain.Skipped > 0 {
		d.add(agent.Fine, "ledger", fmt.Sprintf("the chain's last %d entries are intact, and `countersign log verify` checks all %d", chain.Entries-chain.Skipped, chain.Entries), "")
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

func (d *diagnosis) String() string {
	var out strings.Builder
	for _, f := range d.Findings {
		fmt.Fprintf(&out, "%-6s%s\n", f.Level, safe.Line(f.What))
		if place := f.File; place != "" {
			if f.Line > 0 {
				place += fmt.Sprint(":", f.Line)
			}
			fmt.Fprintf(&out, "      in %s\n", safe.Line(place))
		}
		if f.Fix != "" {
			fmt.Fprintf(&out, "      fix: %s\n", safe.Line(f.Fix))
		}
	}
	if !d.Gate {
		return out.String() + "\nNOT A GATE until each line marked fail is mended.\n"
	}
	host := ""
	if d.seconded {
		host = "Where the git host runs `countersign verify`, which can't be seen from here, protected branches\nhold against both, and against a machine that lies.\n"
	}
	return out.String() + `
The gate is alive. Set-up: ` + d.Promise + `.
It holds against mistakes, inattention, and whatever is visible in a tool call. It doesn't hold
against code that the agent writes and then runs, or an agent that is started without its hooks.
` + host + confinementOffer()
}
