package codex

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"countersign/internal/agent"
	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/git"
	"countersign/internal/textfile"
)

// config is what one config.toml says that bears on the gate.
type config struct {
	file string
	err  error

	ManagedOnly bool   `toml:"allow_managed_hooks_only"`
	BaseURL     string `toml:"openai_base_url"`
	Providers   map[string]struct {
		BaseURL string `toml:"base_url"`
	} `toml:"model_providers"`
	Plugins, Projects map[string]any
	Features          struct {
		Hooks *bool
		Old   *bool `toml:"codex_hooks"`
	}
	Hooks struct {
		PreToolUse []struct {
			Matcher *string
			Hooks   []map[string]any // any key that init didn't write changes the hook's hash
		}
		State map[string]struct {
			Enabled *bool
			Hash    string `toml:"trusted_hash"`
		}
	}
	Servers map[string]struct {
		Command, URL string
		Args         []string
		Enabled      *bool
	} `toml:"mcp_servers"`
}

// managed reports whether the file is an administrator's that outranks all others.
func (c config) managed() bool {
	return path.Dir(c.file) == systemFolder && path.Base(c.file) != "config.toml"
}

func off(setting *bool) bool { return setting != nil && !*setting }

func parseConfig(text []byte) (c config, _ error) {
	text, err := agent.UTF8(text)
	if err != nil {
		return c, err
	}
	err = toml.Unmarshal(text, &c)
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		err = fmt.Errorf("line %d: %w; mend that line", line, err)
	}
	return c, err
}

func readConfig(file string) config {
	text, err := textfile.ReadBytes(file, agent.MaxSettings)
	c, bad := parseConfig(text)
	c.file = file
	if !agent.Absent(err) {
		c.err = cmp.Or(err, bad)
	}
	return c
}

// configs returns the files that a session in dir may load. A later one wins over an earlier one.
func configs(dir string) (all []config) {
	user := userFolder()
	for top := git.Root(dir); ; dir = path.Dir(dir) {
		if dir+"/.codex" != boundary.RealPath(user) {
			all = append(all, readConfig(dir+"/.codex/config.toml"))
		}
		if len(dir) <= len(top) {
			break
		}
	}
	all = append(all, readConfig(user+"/config.toml"), readConfig(systemFolder+"/config.toml"))
	slices.Reverse(all)
	return append(all, readConfig(systemFolder+"/managed_config.toml"), readConfig(systemFolder+"/requirements.toml"))
}

// findServer takes a server's name as it is in a tool's name, where a hyphen has become an underscore.
func findServer(dir, name string) effect.Server {
	server := effect.Server{Name: name}
	for _, c := range configs(dir) {
		for _, key := range slices.Sorted(maps.Keys(c.Servers)) {
			s := c.Servers[key]
			if launch := strings.TrimSpace(s.URL + s.Command + " " + strings.Join(s.Args, " ")); key == name || strings.ReplaceAll(key, "-", "_") == name {
				server = effect.Server{Name: key, Launch: cmp.Or(launch, server.Launch)}
			}
		}
	}
	return server
}
