// Package config reads the user's and the project's settings. Nothing needs them.
package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"countersign/internal/boundary"
	"countersign/internal/effect"
)

const (
	// ProjectFile is the name of a project's config, at its root.
	ProjectFile = ".countersign.toml"
	version     = 1
	maxSize     = 1 << 20
)

// Config is the user's file with the project's laid over it. docs/configuration.md is its manual.
type Config struct {
	Version int `toml:"version"`
	effect.Entries
	Boundary boundary.Declared `toml:"boundary"`
	Regions  []Region          `toml:"region"`
	Gate     Gate              `toml:"gate"`
	Run      Run               `toml:"run"`
	Accepted []AcceptedFinding `toml:"accept"`
	Alerts   []Alert           `toml:"alert"`

	Files []string `toml:"-"` // the files that were read
	// Unaccepted means that the project's file would loosen the gate, and the user hasn't accepted it.
	Unaccepted bool `toml:"-"`
}

// Region is a sequence of effects that a user wants check to rule out.
type Region struct {
	Name string `toml:"name"`
	// Steps are each a kind of effect and, after a space, an optional pattern for its target.
	Steps []string `toml:"steps"`
}

// Gate is how the gate behaves.
type Gate struct {
	Watch    bool              `toml:"watch"` // record what would be held, and block nothing
	Wait     Duration          `toml:"wait"`  // for an answer; 0 is the command's default
	ProxyLog string            `toml:"proxy_log"`
	Tiers    map[string]string `toml:"tiers"`
}

// Duration is a length of time, written as "90s" or "5m".
type Duration struct{ time.Duration }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	d.Duration, err = time.ParseDuration(string(text))
	return err
}

// Home returns the user's home folder.
func Home() string {
	home, _ := os.UserHomeDir()
	return cmp.Or(home, "/nonexistent")
}

// UserFile returns the path of the user's config.
func UserFile() string {
	return filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(Home(), ".config")), "countersign", "config.toml")
}

// StateDir returns the folder of the ledger and of all else that the gate keeps. It may not exist yet.
func StateDir() string {
	return filepath.Join(cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(Home(), ".local", "state")), "countersign")
}

// Load reads the config for the project at root. What in the project's file would loosen the gate
// counts only if trusted is set, or the user has accepted that version of the file.
func Load(root string, trusted bool) (*Config, error) {
	c, _, err := read(UserFile())
	if err != nil {
		return nil, err
	}
	project, text, err := read(filepath.Join(root, ProjectFile))
	if err != nil || text == nil {
		return c, err
	}
	c.tighten(project)
	if project.loosens(c) {
		if c.Unaccepted = !accepted(root, text); trusted || !c.Unaccepted {
			c.loosen(project)
		}
	}
	return c, nil
}

// read returns an empty Config for a file that isn't there.
func read(file string) (*Config, []byte, error) {
	c := &Config{}
	info, err := os.Stat(file)
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil, nil
	}
	if err == nil && (!info.Mode().IsRegular() || info.Size() > maxSize) {
		return nil, nil, fmt.Errorf("%s is not a plain file of at most 1 MB; replace or remove it", file)
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, nil, fmt.Errorf("%w; make it readable, or remove it", err)
	}
	if slices.Contains(text, 0) {
		return nil, nil, fmt.Errorf("%s is UTF-16, or is not text; save it as UTF-8", file)
	}
	err = toml.NewDecoder(bytes.NewReader(bytes.TrimPrefix(text, []byte("\ufeff")))).DisallowUnknownFields().Decode(c)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return nil, nil, fmt.Errorf("%s:%d: there is no setting %s; correct or remove it", file, line, strings.Join(unknown.Errors[0].Key(), "."))
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		return nil, nil, fmt.Errorf("%s:%d: %w; correct that line", file, line, err)
	}
	if err = cmp.Or(err, c.validate(), c.validateAlerts(file)); err != nil {
		return nil, nil, fmt.Errorf("%s: %w", file, err)
	}
	c.Files = []string{file}
	return c, text, nil
}

func (c *Config) validate() error {
	if c.Version > version {
		return fmt.Errorf("this is version %d of the format, and this program reads %d; upgrade countersign", c.Version, version)
	}
	c.Boundary.Visibility = strings.ToLower(c.Boundary.Visibility)
	if !slices.Contains([]string{"", "public", "private"}, c.Boundary.Visibility) {
		return errors.New(`boundary.visibility must be "public" or "private"`)
	}
	c.Boundary.Hosts = boundary.ParseHosts(strings.Join(c.Boundary.Hosts, "\n"))
	for _, r := range c.Regions {
		if r.Name == "" || len(r.Steps) == 0 {
			return errors.New("each [[region]] needs a name and steps")
		}
		for _, step := range r.Steps {
			if kind, _, _ := strings.Cut(step, " "); !slices.Contains(regionKinds, effect.Kind(kind)) {
				return fmt.Errorf("region %s: a step starts with one of %v, not %q", r.Name, regionKinds, kind)
			}
		}
	}
	return cmp.Or(validateTiers(c.Gate.Tiers), validateAccepted(c.Accepted), c.Validate())
}

var regionKinds = []effect.Kind{
	effect.ReadUntrusted, effect.ReadSecret, effect.ReadSource, effect.Send, effect.Write, effect.Delete, effect.RunCode,
	effect.Commit, effect.Push, effect.Discard, effect.Change, effect.Irreversible, effect.ChangePolicy,
}

// tighten takes all from a project's file that can only make the gate stricter. Catalog entries are
// among that, since they add effects and remove none that the gate holds.
func (c *Config) tighten(p *Config) {
	c.Files = append(c.Files, p.Files...)
	c.Programs, c.Servers, c.Payloads = append(c.Programs, p.Programs...), append(c.Servers, p.Servers...), append(c.Payloads, p.Payloads...)
	c.Regions, c.Accepted = append(c.Regions, p.Regions...), append(c.Accepted, p.Accepted...) // only check reads these
	b := &c.Boundary
	b.Secrets, b.Production, b.Branches = append(b.Secrets, p.Boundary.Secrets...), append(b.Production, p.Boundary.Production...), append(b.Branches, p.Boundary.Branches...)
	b.Inert, b.Infrastructure = append(b.Inert, p.Boundary.Inert...), append(b.Infrastructure, p.Boundary.Infrastructure...)
	if p.Boundary.Visibility == "public" {
		b.Visibility = "public"
	}
	if c.Labels == nil {
		c.Labels = map[string]string{}
	}
	for name, does := range p.Labels {
		c.Labels[name] += ";" + does
	}
	if c.Gate.Tiers == nil {
		c.Gate.Tiers = map[string]string{}
	}
	for name, tier := range p.Gate.Tiers {
		if rank(tier) > rank(Tier(c.Gate.Tiers, name)) {
			c.Gate.Tiers[name] = tier
		}
	}
}

// loosens reports whether c holds anything that tighten left out of merged.
func (c *Config) loosens(merged *Config) bool {
	for name, tier := range c.Gate.Tiers {
		if tier != Tier(merged.Gate.Tiers, name) {
			return true
		}
	}
	return len(c.Boundary.Hosts) > 0 || c.Boundary.Visibility == "private" || c.Gate.Watch || c.Gate.ProxyLog != "" || c.Gate.Wait.Duration != 0
}

func (c *Config) loosen(p *Config) {
	c.Boundary.Hosts = append(c.Boundary.Hosts, p.Boundary.Hosts...)
	c.Boundary.Visibility = cmp.Or(p.Boundary.Visibility, c.Boundary.Visibility)
	c.Gate.Watch = c.Gate.Watch || p.Gate.Watch
	c.Gate.Wait, c.Gate.ProxyLog = cmp.Or(p.Gate.Wait, c.Gate.Wait), cmp.Or(p.Gate.ProxyLog, c.Gate.ProxyLog)
	maps.Copy(c.Gate.Tiers, p.Gate.Tiers)
}
