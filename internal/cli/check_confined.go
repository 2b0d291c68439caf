package cli

import (
	"slices"

	"countersign/internal/boundary"
	"countersign/internal/check"
	"countersign/internal/confine"
	"countersign/internal/policy"
)

// underRun sets a checker up for an agent that run confines, and returns what that does to a policy.
func (p *project) underRun(c *check.Checker) (func(*policy.Policy), error) {
	live, err := openProject(p.dir)
	if err != nil {
		return nil, err
	}
	if c.Gate, err = p.promise(); err != nil {
		return nil, err
	}
	b, repository := live.boundary, confine.ProjectAt(live.boundary.Root)
	box := &policy.Sandbox{
		Whole:    true,
		Writable: b.Patterns(slices.Concat(repository.Writable, live.config.Run.Writable)...),
		Sealed:   b.Patterns(slices.Concat(repository.Sealed, agents()[0].Sealed(p.dir), agents()[0].Sealed(b.Root))...),
	}
	box.Sealed = append(box.Sealed, b.Gate...)
	box.Sealed = append(box.Sealed, b.Root+"/**/.claude/skills/**") // it isn't, but a subfolder's skill runs confined too
	// The list is long, and its ordinary hosts are one assumption.
	for _, host := range b.Derived() {
		if boundary.Stranger(host) || boundary.Shared(host) {
			box.Hosts = append(box.Hosts, policy.HostGrant{Host: host})
		}
	}
	return func(confined *policy.Policy) {
		confined.Sandbox = box
		confined.Assumptions = append([]string{
			"The agent is started by `countersign run`, on Linux with bubblewrap.",
			"No stranger can read what is sent to the hosts on the allowlist, the package sources, the model's endpoint or this machine's own services.",
			"Those hosts refuse what can't be taken back, as `countersign verify` makes a git host do, and the project's .git has a copy there.",
			"A skill that the run writes in a subfolder may skip prompts, but not leave the confinement.",
			"What the run leaves in the project is looked at before it is run outside.",
		}, confined.Assumptions...)
		if c.Gate == nil || live.config.Gate.Tiers["off-list"] == "pass" {
			confined.Doubts = append(confined.Doubts, policy.Doubt{What: "the config lets a run reach any host", Fix: "remove gate.watch and gate.tiers.off-list"})
		}
	}, nil
}
