package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"countersign/internal/agent/claude"
	"countersign/internal/effect"
	"countersign/internal/gate"
	"countersign/internal/policy"
	"countersign/internal/report"
	"countersign/internal/textfile"
)

// maxCallSize bounds one line of explain's input.
const maxCallSize = 16 << 20

// explanation is what the agent and the gate each make of one call.
type explanation struct {
	Decision policy.Outcome  `json:"decision"`
	Rule     string          `json:"rule"`
	File     string          `json:"file,omitempty"`
	Line     int             `json:"line,omitempty"`
	Why      string          `json:"why"`
	Mode     string          `json:"mode"`
	Tier     gate.Tier       `json:"tier"`
	Held     []string        `json:"held_for,omitempty"`
	Effects  []effect.Effect `json:"effects"`
}

func explainCommand() *cobra.Command {
	var flags policyFlags
	var dir string
	cmd := &cobra.Command{
		Use:   "explain COMMAND | -",
		Short: "Say which rule decides a call, what the call does, and its tier",
		Long: `Explain judges a shell command without running it. With -, it judges the tool calls on
standard input instead, one {"tool": ..., "input": ...} a line.`,
		Example: `  countersign explain 'git -C . push'
  echo '{"tool": "WebFetch", "input": {"url": "https://example.com"}}' | countersign explain --format json -`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("give one command, in quotes: countersign explain 'git push'")
			}
			p, err := openProject(dir)
			if err != nil {
				return err
			}
			settings, modes, err := flags.scan(dir)
			if err != nil {
				return err
			}
			show := func(step policy.Step) error {
				x, err := p.explain(settings, modes[0], realPath(dir), step)
				if err != nil {
					return err
				}
				return x.write(cmd.OutOrStdout(), flags.format.name, p)
			}
			if args[0] == "-" {
				return eachCall(cmd.InOrStdin(), show)
			}
			return show(settings.Policy(modes[0]).Spell(effect.Call{Action: effect.Shell, Command: args[0]}, nil)[0])
		},
	}
	flags.add(cmd)
	cmd.Flags().StringVar(&dir, "dir", ".", "the `folder` that the agent works in")
	return cmd
}

func eachCall(in io.Reader, f func(policy.Step) error) error {
	lines := bufio.NewScanner(textfile.NewReader(in))
	lines.Buffer(nil, maxCallSize)
	for n := 1; lines.Scan(); n++ {
		line := bytes.TrimSpace(lines.Bytes())
		if len(line) == 0 {
			continue
		}
		var step policy.Step
		if err := json.Unmarshal(line, &step); err != nil || step.Tool == "" {
			return fmt.Errorf(`line %d is not a call; give one {"tool": "Bash", "input": {"command": "ls"}} a line`, n)
		}
		if err := f(step); err != nil {
			return fmt.Errorf("line %d: %w", n, err)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("a line is over %d MB; give one call a line", maxCallSize>>20)
	}
	return lines.Err()
}

func (p *project) explain(settings *claude.Settings, mode, dir string, step policy.Step) (explanation, error) {
	call, err := settings.GateCall(step, dir)
	if err != nil {
		return explanation{}, err
	}
	d, label := settings.Decide(mode, step), p.labeller.Label(call)
	judgement := gate.Judge(label, p.boundary, p.config.Gate.Tiers, gate.Memory{})
	x := explanation{
		Decision: d.Outcome, Rule: report.Redact(d.Rule.Text), File: d.Rule.File, Line: d.Rule.Line, Why: report.Redact(d.Why),
		Mode: mode, Tier: judgement.Tier, Effects: []effect.Effect{},
	}
	for _, r := range judgement.Reasons {
		if !slices.Contains(x.Held, r.Name) {
			x.Held = append(x.Held, r.Name)
		}
	}
	for _, e := range label.Effects {
		e.Target, e.Program, e.Command, e.Ref = report.Redact(e.Target), report.Redact(e.Program), nil, nil
		if !slices.Contains(x.Effects, e) {
			x.Effects = append(x.Effects, e)
		}
	}
	return x, nil
}

func (x explanation) write(w io.Writer, format string, p *project) error {
	if format == "json" {
		return writeJSON(w, x)
	}
	lines := []string{fmt.Sprintf("agent  %s, in %s mode: %s", x.Decision, x.Mode, x.Why)}
	if x.File != "" {
		lines = append(lines, fmt.Sprintf("rule   %s  %s:%d", x.Rule, p.boundary.Short(x.File), x.Line))
	}
	lines = append(lines, strings.TrimSuffix(fmt.Sprintf("gate   %s: %s", x.Tier, strings.Join(x.Held, ", ")), ": "))
	title := "does "
	for _, e := range x.Effects {
		source := strings.Join(strings.Fields(e.Program+" "+e.Option+" "+string(e.Scope)), " ")
		lines = append(lines, strings.TrimSuffix(fmt.Sprintf("%s  %-14s %s  (%s)", title, e.Kind, cmp.Or(p.boundary.Short(e.Target), "-"), source), "  ()"))
		title = "     "
	}
	if len(x.Effects) == 0 {
		lines = append(lines, "does   nothing of note")
	}
	return writeLines(w, lines)
}
