package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"countersign/internal/boundary"
	"countersign/internal/effect"
)

// validate refuses what would protect less, or trust more, than its writer is likely to think.
// It also puts values in their usual form.
func (c *Config) validate(users bool) error {
	switch {
	case c.Version > version:
		return fmt.Errorf("this is version %d of the format, and this program reads %d; upgrade countersign", c.Version, version)
	case !users && len(c.Alerts) > 0:
		return fmt.Errorf("a project can't set alerts; move [[alert]] to %s", UserFile())
	case !users && len(c.Run.Writable)+len(c.Run.ClosedPorts) > 0:
		return fmt.Errorf("a project can't say how a run is confined; move [run] to %s", UserFile())
	}
	return cmp.Or(validateBoundary(&c.Boundary), validateRegions(c.Regions), validateTiers(c.Gate.Tiers),
		validateAccepted(c.Accepted), validateAlerts(c.Alerts), c.Validate())
}

func validateBoundary(b *boundary.Declared) error {
	b.Visibility = strings.ToLower(b.Visibility)
	if !slices.Contains([]string{"", "public", "private"}, b.Visibility) {
		return errors.New(`boundary.visibility must be "public" or "private"`)
	}
	for _, list := range []struct {
		name    string
		items   []string
		mistake func(string) string
	}{
		{"hosts", b.Hosts, hostMistake}, {"secrets", b.Secrets, pathMistake}, {"inert", b.Inert, pathMistake},
		{"infrastructure", b.Infrastructure, pathMistake}, {"branches", b.Branches, wordMistake}, {"production", b.Production, wordMistake},
	} {
		for i, item := range list.items {
			list.items[i] = strings.TrimSpace(item)
			if list.items[i] == "" {
				return fmt.Errorf("boundary.%s has an empty item; remove it", list.name)
			}
			if fix := list.mistake(list.items[i]); fix != "" {
				return fmt.Errorf("boundary.%s has %.80q; %s", list.name, item, fix)
			}
		}
	}
	b.Hosts = boundary.ParseHosts(strings.Join(b.Hosts, "\n"))
	return nil
}

func wordMistake(word string) string {
	switch {
	case strings.ContainsAny(word, " \t\r\n,;|"):
		return `give each its own quotes, as in ["a", "b"]`
	case strings.ContainsAny(word, `?[{^\`):
		return "the only wildcard is *"
	}
	return ""
}

func hostMistake(host string) string {
	if _, rest, ok := strings.Cut(host, "://"); ok {
		host = rest
	}
	switch {
	case strings.ContainsAny(strings.TrimSuffix(host, "/"), "/@"):
		return "that would trust the whole host, whatever the path or user; if you mean to, give the host alone"
	case len(host) > 1 && host[0] == '*' && host[1] != '.' && host[1] != '-':
		return "that would trust names that only end alike; for a domain and all below it, start with a dot"
	}
	return wordMistake(strings.TrimPrefix(host, "[")) // as an IPv6 address starts
}

func pathMistake(path string) string {
	switch {
	case strings.Contains(path, `\`):
		return "write it with forward slashes"
	case strings.ContainsAny(path[:1], "$%") || path[0] == '~' && !strings.HasPrefix(path, "~/"):
		return "variables aren't expanded, so start it with ~/ or /, or at the project"
	case strings.Contains(path, ",") && !strings.Contains(path, "{"):
		return `give each path its own quotes, as in ["a", "b"], and write * for a comma in a name`
	case path[0] == '!' || strings.ContainsAny(path, "?{"):
		return "the only wildcards are * and **"
	}
	return ""
}

var regionKinds = []effect.Kind{
	effect.ReadUntrusted, effect.ReadSecret, effect.ReadSource, effect.Send, effect.Write, effect.Delete, effect.RunCode,
	effect.Commit, effect.Push, effect.Discard, effect.Change, effect.Irreversible, effect.ChangePolicy,
}

func validateRegions(regions []Region) error {
	for _, r := range regions {
		if r.Name == "" || len(r.Steps) == 0 {
			return errors.New("each [[region]] needs a name and steps")
		}
		for _, step := range r.Steps {
			if kind, _, _ := strings.Cut(step, " "); !slices.Contains(regionKinds, effect.Kind(kind)) {
				return fmt.Errorf("region %s: a step starts with one of %v, not %q", r.Name, regionKinds, kind)
			}
		}
	}
	return nil
}
