package claude

import (
	"cmp"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
)

// plugin is one that the agent loads.
type plugin struct {
	name     string
	root     string
	manifest node
	managed  bool // managed settings enable it
}

func (s *Settings) readPlugins() {
	// A plugin among the skills needs no installing, and is on unless it is turned off.
	for _, skills := range slices.Compact([]string{under(s.configDir, "skills"), under(s.dir, ".claude/skills")}) {
		for _, entry := range s.list(skills) {
			root := under(skills, entry.Name())
			manifest := s.readJSON(under(root, ".claude-plugin/plugin.json"))
			name := cmp.Or(manifest.get("name").text(), entry.Name())
			if manifest.present() && !s.setting(userScope, "enabledPlugins", name+"@skills-dir").isFalse() {
				s.plugins = append(s.plugins, plugin{name, root, manifest, false})
			}
		}
	}
	enabled := map[string]layer{}
	for _, l := range s.layers {
		for id, value := range l.get("enabledPlugins").members {
			if enabled[id] = l; value.isFalse() {
				delete(enabled, id)
			}
		}
	}
	if len(enabled) == 0 {
		return
	}
	installed := s.readJSON(under(s.configDir, "plugins/installed_plugins.json")).get("plugins")
	for _, id := range slices.Sorted(maps.Keys(enabled)) {
		name, market, _ := strings.Cut(id, "@")
		root := cmp.Or(s.inMarketplace(name, market), s.installPath(installed.get(id)))
		if _, err := os.Stat(root); err != nil {
			s.unseen("plugin "+id, "enabled, but not installed here")
			continue
		}
		manifest := s.readJSON(under(root, ".claude-plugin/plugin.json"))
		s.plugins = append(s.plugins, plugin{name, root, manifest, enabled[id].scope == managedScope})
	}
}

// inMarketplace returns a plugin's folder if its marketplace is a folder too, from where it runs uninstalled.
func (s *Settings) inMarketplace(name, market string) string {
	source := s.setting(userScope, "extraKnownMarketplaces", market, "source")
	if source.get("source").text() != "directory" {
		return ""
	}
	dir := absolutePath(source.get("path").text(), s.dir, s.home)
	for _, entry := range s.readJSON(under(dir, ".claude-plugin/marketplace.json")).get("plugins").items() {
		if folder := entry.get("source").text(); folder != "" && entry.get("name").text() == name {
			return under(dir, folder)
		}
	}
	return ""
}

// installPath picks this project's installation of a plugin, or else the first.
func (s *Settings) installPath(entry node) string {
	root := entry.get("installPath").text() // the first format had one installation, not a list
	for _, install := range entry.items() {
		if root == "" || inside(s.dir, fullPath(install.get("projectPath").text())) {
			root = install.get("installPath").text()
		}
	}
	return fullPath(root)
}

// parts returns a plugin's usual file for one kind of component, and whatever its manifest adds
// under key: an object, a file's name, or a list of either.
func (p plugin) parts(s *Settings, key, usual string) []node {
	parts := []node{s.readJSON(under(p.root, usual))}
	value := p.manifest.get(key)
	for _, item := range append(value.items(), value) {
		if item.kind() == '{' {
			parts = append(parts, item)
		} else if name := path.Clean(item.text()); item.text() != "" && name != usual {
			parts = append(parts, s.readJSON(under(p.root, name)))
			usual = name // a lone name comes up twice
		}
	}
	return parts
}

// folders returns a plugin's usual folder for skills or commands, and those that its manifest adds.
func (p plugin) folders(key string) []string {
	dirs := []string{under(p.root, key)}
	for _, name := range p.manifest.get(key).texts() {
		if dir := under(p.root, name); !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}
