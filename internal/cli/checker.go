package cli

import (
	"encoding/json"
	"io"
	"runtime/debug"

	"countersign/internal/agent/claude"
	"countersign/internal/boundary"
	"countersign/internal/check"
	"countersign/internal/gate"
)

// checker returns the checker for a project that has these settings.
func (p *project) checker(settings *claude.Settings) (*check.Checker, error) {
	debug.SetGCPercent(400) // most checks then end before the first collection
	c := &check.Checker{Labeller: p.labeller, Boundary: p.boundary, Regions: p.config.Regions, Entries: p.config.Entries}
	self, err := selfPath()
	if err != nil {
		return nil, err
	}
	wired := false
	if wired, c.Own = settings.Gated(self); wired {
		c.Gate, err = p.promise()
	}
	return c, err
}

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

// verdictCode is the exit code of a verdict.
func verdictCode(v check.Verdict) int {
	return v.ExitCode()
}

// writeJSON writes a value on one line.
func writeJSON(w io.Writer, value any) error {
	out := json.NewEncoder(w)
	out.SetEscapeHTML(false)
	return out.Encode(value)
}

// stockRegions names the regions that every project has.
func stockRegions() []string { return (&check.Checker{Boundary: &boundary.Boundary{}}).RegionNames() }
