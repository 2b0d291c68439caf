package cli

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"countersign/internal/agent"
	"countersign/internal/agent/claude"
	"countersign/internal/agent/codex"
	"countersign/internal/agent/gemini"
	"countersign/internal/policy"
	"countersign/internal/supervise"
)

// agents returns every agent that the gate can be wired into. The first is the default.
func agents() []agent.Agent {
	return []agent.Agent{claude.Agent{Options: claude.OptionsFromEnv()}, codex.Agent{}, gemini.Agent{}}
}

// agentNamed returns nil if there is none.
func agentNamed(id string) agent.Agent {
	for _, a := range agents() {
		if a.ID() == id {
			return a
		}
	}
	return nil
}

// agentFlag is the agents that --agent names.
type agentFlag []agent.Agent

func agentIDs(list []agent.Agent) string {
	ids := make([]string, len(list))
	for i, a := range list {
		ids[i] = a.ID()
	}
	return strings.Join(ids, ", ")
}

func (f *agentFlag) addTo(cmd *cobra.Command, without string) {
	cmd.Flags().Var(f, "agent", agentIDs(agents())+" (default: "+without+")")
	suggest(cmd, "agent", strings.Split(agentIDs(agents()), ", ")...)
}

func (f *agentFlag) String() string { return agentIDs(*f) }
func (f *agentFlag) Type() string   { return "name" }

func (f *agentFlag) Set(ids string) error {
	for id := range strings.SplitSeq(ids, ",") {
		a := agentNamed(strings.ToLower(strings.TrimSpace(id)))
		if a == nil {
			return errors.New("it takes " + agentIDs(agents()))
		}
		if !slices.ContainsFunc(*f, func(have agent.Agent) bool { return have.ID() == a.ID() }) {
			*f = append(*f, a)
		}
	}
	return nil
}

// one returns the last agent named, or nil.
func (f agentFlag) one() agent.Agent {
	if len(f) == 0 {
		return nil
	}
	return f[len(f)-1]
}

// orFound returns the agents named, or else those that the user has, or else the default.
func (f agentFlag) orFound() []agent.Agent {
	if len(f) > 0 {
		return f
	}
	if found := slices.DeleteFunc(agents(), func(a agent.Agent) bool { return !a.Found() }); len(found) > 0 {
		return found
	}
	return agents()[:1]
}

// sender returns the client that a payload is from. The default agent comes last, since others copy its form.
func sender(p *agent.Payload) agent.Client {
	for _, a := range slices.Backward(agents()) {
		if a.Sent(p) {
			return a
		}
	}
	return agent.Stranger{}
}

// surroundings is what the agent that started this process says of it. Under run, all its conversations are one run.
func surroundings() (s agent.Surroundings) {
	for i, a := range agents() {
		if said := a.Surroundings(); i == 0 || said.Inside && !s.Inside {
			s = said
		}
	}
	if name := supervise.Current(); name != "" {
		s.Run, s.Inside = name, true
	}
	return s
}

// uncheckedPolicies returns the configuration in dir of the agents whose policies check doesn't model.
func uncheckedPolicies(dir string) (sources []policy.Source) {
	for _, a := range agents()[1:] {
		if folder := a.Sealed(dir)[0]; isFolder(folder) {
			name := filepath.Base(folder) + " (" + a.Name() + ": not checked)"
			sources = append(sources, policy.Source{Name: name, Status: "unseen", Detail: "that agent's policy isn't modelled"})
		}
	}
	return sources
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
