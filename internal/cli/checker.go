package cli

import (
	"encoding/json"
	"io"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"countersign/internal/agent/claude"
	"countersign/internal/boundary"
	"countersign/internal/check"
	"countersign/internal/coverage"
	"countersign/internal/gate"
	"countersign/internal/policy"
)

// policyFlags are the flags of the commands that read an agent's policy.
type policyFlags struct {
	mode     string
	format   format
	settings []string
	confined bool // the agent is started by run
}

func (f *policyFlags) add(cmd *cobra.Command, moreFormats ...string) {
	cmd.Flags().StringVar(&f.mode, "mode", "", "permission `mode`: "+strings.Join(claude.Modes, ", ")+" (default: what the settings select)")
	suggest(cmd, "mode", claude.Modes...)
	f.format.addTo(cmd, moreFormats...)
	cmd.Flags().StringArrayVar(&f.settings, "settings", nil, "a settings `file` that the agent is started with")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if f.mode == "" || f.mode == coverage.Recorded && cmd.Name() == "coverage" {
			return nil
		}
		return claude.CheckMode(f.mode)
	}
}

// scan reads the policy of dir, and returns the modes to judge it in.
func (f *policyFlags) scan(dir string) (*claude.Settings, []string, error) {
	settings, err := claude.Scan(realPath(dir), f.options())
	if err != nil {
		return nil, nil, err
	}
	if f.mode != "" {
		return settings, []string{f.mode}, nil
	}
	return settings, settings.Modes(), nil
}

// inProject returns the RunE of a command about one folder, which is the current one unless it is given.
func inProject(live bool, run func(*cobra.Command, *project) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) (err error) {
		dir := append(args, ".")[0]
		defer survive(dir, &err)
		p, err := loadProject(dir, live)
		if err != nil {
			return err
		}
		return run(cmd, p)
	}
}

// wiredPath is selfPath for a command that only reads settings, and may read those of many projects.
var wiredPath = sync.OnceValues(selfPath)

// checker returns the checker for a project that has these settings.
func (p *project) checker(settings *claude.Settings) (*check.Checker, error) {
	self, err := wiredPath()
	if err != nil {
		return nil, err
	}
	wired, own := settings.Gated(self)
	c := p.checkerWith(nil, own)
	if wired {
		c.Gate, err = p.promise()
	}
	return c, err
}

func (p *project) checkerWith(g check.Gate, own []policy.Rule) *check.Checker {
	collectLess()
	return &check.Checker{Labeller: p.labeller, Boundary: p.boundary, Regions: p.config.Regions, Entries: p.config.Entries, Gate: g, Own: own}
}

// collectLess lets most checks end before the first garbage collection.
var collectLess = sync.OnceFunc(func() { debug.SetGCPercent(400) })

// promise says what the gate would hold in this project, by the config that the hook would use.
// A gate that only watches is none.
func (p *project) promise() (check.Gate, error) {
	live, err := openProject(p.dir)
	if err != nil || live.config.Gate.Watch {
		return nil, err
	}
	return gate.Promise{Labeller: live.labeller, Boundary: live.boundary, Tiers: live.config.Gate.Tiers}, nil
}

func (f *policyFlags) options() claude.Options {
	options := claude.OptionsFromEnv()
	options.SettingsFiles, options.NoSandbox = f.settings, f.confined
	return options
}

// writeJSON writes a value on one line.
func writeJSON(w io.Writer, value any) error {
	out := json.NewEncoder(w)
	out.SetEscapeHTML(false)
	return out.Encode(value)
}

// stockRegions names the regions that every project has.
func stockRegions() []string { return (&check.Checker{Boundary: &boundary.Boundary{}}).RegionNames() }
