package config

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"countersign/internal/effect"
)

// Proposal is one version of a project's file.
type Proposal struct {
	File string
	Text []byte
}

// mark returns the file whose presence says that the user accepted p.
func (p Proposal) mark() string {
	return filepath.Join(StateDir(), "accepted", fmt.Sprintf("v1-%x", sha256.Sum256(append([]byte(p.File+"\x00"), p.Text...))))
}

// Accept records that the user has read p, and lets it loosen the gate.
func (p Proposal) Accept() error {
	if err := os.MkdirAll(filepath.Dir(p.mark()), 0o700); err != nil {
		return err
	}
	return os.WriteFile(p.mark(), []byte(p.File+"\n"), 0o600)
}

// lay adds a project's config, which was read from source.
func (c *Config) lay(p *Config, source Proposal, trusted bool) {
	clearing := c.takeClearing(&p.Entries)
	c.tighten(p)
	if !p.loosens(c) && len(clearing.Programs)+len(clearing.Servers)+len(clearing.Labels) == 0 {
		return
	}
	if _, err := os.Stat(source.mark()); err != nil {
		c.Unaccepted = append(c.Unaccepted, source)
		if !trusted {
			return
		}
	}
	c.addEntries(clearing)
	c.loosen(p)
}

// takeClearing moves out of a project's entries those that could clear a call that c holds.
func (c *Config) takeClearing(e *effect.Entries) (clearing effect.Entries) {
	// An entry for a program settles that it is unknown, and takes the place of a less exact one.
	program := func(name string) bool {
		overlaps := func(own string) bool {
			return slices.ContainsFunc(programsOf(own), func(word string) bool { return strings.Contains(strings.ToLower(name), word) })
		}
		return Tier(c.Gate.Tiers, "unknown") != "pass" || slices.ContainsFunc(slices.Collect(maps.Keys(c.Labels)), overlaps) ||
			slices.ContainsFunc(c.Programs, func(p effect.Program) bool { return overlaps(p.Name) })
	}
	// One for an MCP tool takes the place of all that its name and arguments suggest.
	tool := func(does string) bool { return !strings.HasPrefix(does, "irreversible ") }

	clearing.Labels = map[string]string{}
	for name, does := range e.Labels {
		if mcp := strings.HasPrefix(name, "mcp__"); mcp && tool(does) || !mcp && program(name) {
			clearing.Labels[name] = does
			delete(e.Labels, name)
		}
	}
	e.Programs, clearing.Programs = split(e.Programs, func(p effect.Program) bool { return program(p.Name) })
	e.Servers, clearing.Servers = split(e.Servers, func(s effect.ServerEntry) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(s.Tools)), tool)
	})
	return clearing
}

// programsOf returns the programs that an entry's name is for, as in "a|b run, c".
func programsOf(name string) (programs []string) {
	for full := range strings.SplitSeq(strings.ToLower(name), ",") {
		first, _, _ := strings.Cut(strings.TrimSpace(full), " ")
		programs = append(programs, strings.Split(first, "|")...)
	}
	return programs
}

func split[T any](items []T, takes func(T) bool) (left, taken []T) {
	for _, item := range items {
		if takes(item) {
			taken = append(taken, item)
		} else {
			left = append(left, item)
		}
	}
	return left, taken
}

func (c *Config) addEntries(e effect.Entries) {
	c.Programs, c.Servers, c.Payloads = append(c.Programs, e.Programs...), append(c.Servers, e.Servers...), append(c.Payloads, e.Payloads...)
	for name, does := range e.Labels {
		if c.Labels == nil {
			c.Labels = map[string]string{}
		}
		c.Labels[name] += ";" + does
	}
}

// tighten takes all from a project's file that can only make the gate stricter.
func (c *Config) tighten(p *Config) {
	c.Files = append(c.Files, p.Files...)
	c.addEntries(p.Entries)
	c.Regions, c.Accepted = append(c.Regions, p.Regions...), append(c.Accepted, p.Accepted...) // only check reads these
	b, more := &c.Boundary, p.Boundary
	b.Secrets, b.Production = append(b.Secrets, more.Secrets...), append(b.Production, more.Production...)
	b.Branches, b.Infrastructure = append(b.Branches, more.Branches...), append(b.Infrastructure, more.Infrastructure...)
	if more.Visibility == "public" {
		b.Visibility = "public"
	}
	for name, tier := range p.Gate.Tiers {
		if c.Gate.Tiers == nil {
			c.Gate.Tiers = map[string]string{}
		}
		if rank(tier) > rank(Tier(c.Gate.Tiers, name)) {
			c.Gate.Tiers[name] = tier
		}
	}
}

// loosens reports whether c holds a setting that tighten left out of merged.
func (c *Config) loosens(merged *Config) bool {
	for name, tier := range c.Gate.Tiers {
		if tier != Tier(merged.Gate.Tiers, name) {
			return true
		}
	}
	b := c.Boundary // an inert file isn't protected as infrastructure
	return len(b.Hosts)+len(b.Inert) > 0 || b.Visibility == "private" || c.Gate.Watch || c.Gate.ProxyLog != "" || c.Gate.Wait.Duration != 0
}

func (c *Config) loosen(p *Config) {
	b := &c.Boundary
	b.Hosts, b.Inert = append(b.Hosts, p.Boundary.Hosts...), append(b.Inert, p.Boundary.Inert...)
	b.Visibility = cmp.Or(p.Boundary.Visibility, b.Visibility)
	c.Gate.Watch = c.Gate.Watch || p.Gate.Watch
	c.Gate.Wait, c.Gate.ProxyLog = cmp.Or(p.Gate.Wait, c.Gate.Wait), cmp.Or(p.Gate.ProxyLog, c.Gate.ProxyLog)
	maps.Copy(c.Gate.Tiers, p.Gate.Tiers)
}
