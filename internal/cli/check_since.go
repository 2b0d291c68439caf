package cli

import (
	"os"
	"slices"
	"strings"

	"countersign/internal/check"
	"countersign/internal/earlier"
	"countersign/internal/effect"
	"countersign/internal/report"
	"countersign/internal/textfile"
)

// since compares the result for a folder with that for the same folder at an earlier commit.
func (f *checkFlags) since(now report.Project) (*report.Since, error) {
	scratch, err := os.MkdirTemp("", "countersign-since-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	used := slices.Concat(now.Scripts, now.Config)
	for _, source := range now.Results[0].Policy.Sources {
		used = append(used, source.Name)
	}
	past, err := earlier.Export(now.Boundary.Root, f.ref, realPath(scratch), used)
	if err != nil {
		return nil, err
	}
	old, err := loadProject(past.Of(now.Boundary.Root), false)
	if err != nil {
		return nil, err
	}
	flags, mandates := f.policyFlags, slices.Clone(f.mandates)
	flags.settings = past.Settings(f.settings, used)
	for i := range mandates {
		mandates[i].File, mandates[i].Root = past.Of(mandates[i].File), past.Of(mandates[i].Root)
	}
	before, err := checkProject(old, &flags, mandates)
	if err != nil {
		return nil, err
	}
	baseline := check.Baseline{Results: before.Results, Accepted: old.config.Accepted, Copy: past.Dir, Real: past.Top}
	since := &report.Since{Ref: f.ref, Worse: baseline.Regressions(now.Results)}
	if since.ConfigChanged = configText(before.Config) != configText(now.Config); !since.ConfigChanged {
		return since, nil
	}
	// A change mustn't vouch for itself, so its files are also judged by the config that was there before it.
	p, err := loadProject(now.Dir, false)
	if err != nil {
		return nil, err
	}
	p.config, p.boundary.Declared = old.config, old.config.Boundary
	p.labeller = effect.NewLabeller(p.boundary, p.config.Entries)
	unvouched, err := checkProject(p, &f.policyFlags, f.mandates)
	since.Hidden = slices.DeleteFunc(baseline.Regressions(unvouched.Results), func(hidden check.Regression) bool {
		return slices.ContainsFunc(since.Worse, func(r check.Regression) bool {
			return r.Region == hidden.Region && r.Rule == hidden.Rule && r.Verdict >= hidden.Verdict
		})
	})
	return since, err
}

func configText(files []string) (all string) {
	for _, file := range files {
		text, _ := textfile.Read(file, maxProposal) // it has just been read
		all += strings.ReplaceAll(string(text), "\r\n", "\n")
	}
	return all
}
