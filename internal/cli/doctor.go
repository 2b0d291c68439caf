package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"countersign/internal/agent"
	"countersign/internal/safe"
)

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

func (d *diagnosis) add(level agent.Level, name, what, fix string) {
	d.Findings = append(d.Findings, agent.Finding{Level: level, Name: name, What: what, Fix: fix})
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
