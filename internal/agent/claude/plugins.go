package claude

import (
	"maps"
	"os"
	"path"
	"slices"
	"strings"
)

// plugin is one that is both enabled and installed.
type plugin struct {
	name     string
	root     string
	manifest node
	managed  bool // managed settings enable it
}

func (s *Settings) readPlugins() {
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
	installed := s.readJSON(under(s.configDir, "plugins/installed_plugins.json"), nil).get("plugins")
	for _, id := range slices.Sorted(maps.Keys(enabled)) {
		root := s.installPath(installed.get(id))
		if _, err := os.Stat(root); err != nil {
			s.unseen("plugin "+id, "enabled, but not installed here")
			continue
		}
		name, _, _ := strings.Cut(id, "@")
		manifest := s.readJSON(under(root, ".claude-plugin/plugin.json"), nil)
		s.plugins = append(s.plugins, plugin{name, root, manifest, enabled[id].scope == managedScope})
	}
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
	parts := []node{s.readJSON(under(p.root, usual), nil)}
	value := p.manifest.get(key)
	for _, item := range append(value.items(), value) {
		if item.kind() == '{' {
			parts = append(parts, item)
		} else if name := path.Clean(item.text()); item.text() != "" && name != usual {
			parts = append(parts, s.readJSON(under(p.root, name), nil))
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
