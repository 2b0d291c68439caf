package claude

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"countersign/internal/boundary"
	"countersign/internal/shell"
)

// Guard tells a boundary which files are this agent's, for a session that starts in dir.
func Guard(b *boundary.Boundary, dir string, opt Options) {
	// A file or folder that is a link can be changed where it leads.
	user := b.Real(cmp.Or(opt.ConfigDir, b.Home+"/.claude"))
	for _, folder := range []string{b.Real(dir + "/.claude"), user} {
		for name := range strings.FieldsSeq("settings.json settings.local.json") {
			b.Policy = append(b.Policy, b.Real(folder+"/"+name))
		}
		for name := range strings.FieldsSeq("skills commands agents hooks") {
			b.Policy = append(b.Policy, folder+"/"+name+"/**")
			for _, link := range linksIn(folder + "/" + name) {
				b.Policy = append(b.Policy, b.Real(link)+"/**")
			}
		}
	}
	b.Policy = append(b.Policy, b.Real(dir+"/.mcp.json"), b.Home+"/.claude.json", user+"/.claude.json", user+"/plugins/**", dir+nestedSkills)
	// The gate is wired into the user's settings, and a managed file can overrule those.
	managed := b.Real(cmp.Or(opt.ManagedDir, systemManagedDir())) + "/**"
	b.Policy = append(b.Policy, managed)
	b.Gate = append(b.Gate, b.Real(user+"/settings.json"), managed)
	b.Switches = append(b.Switches, "disableAllHooks", "allowManagedHooksOnly", "Elicitation", "countersign", "XDG_", "CLAUDE_CODE_SIMPLE")
	b.Notes = append(b.Notes, user+"/projects/*/memory/**", user+"/plans/**", dir+"/.claude/launch.json", dir+"/.claude/agent-memory*/**")
}

// linksIn returns the links among a folder of extensions, its entries and their SKILL.md.
func linksIn(dir string) []string {
	names := []string{dir}
	entries, _ := os.ReadDir(dir) // Scan reports a folder that can't be read
	for _, entry := range entries {
		if name := dir + "/" + entry.Name(); entry.IsDir() {
			names = append(names, name+"/SKILL.md")
		} else if !entry.Type().IsRegular() {
			names = append(names, name)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool {
		_, err := os.Readlink(name)
		return err != nil
	})
}

// Hosts returns the hosts that the settings for dir let the agent contact. A wildcard that would
// cover strangers' hosts vouches for none, nor do settings that can't be read.
func Hosts(dir string, opt Options) boundary.Hosts {
	s, err := load(dir, opt)
	if err != nil {
		return nil
	}
	s.readRules()
	if !opt.NoSandbox {
		s.readSandbox()
	}
	var hosts boundary.Hosts
	add := func(host string) {
		if !shell.Open(host) || !boundary.Stranger(host) {
			hosts = append(hosts, shell.Show(host))
		}
	}
	for place := range strings.FieldsSeq(documentation) {
		if !strings.Contains(place, "/") { // a part of a site vouches for no more than that part
			add(place)
		}
	}
	for _, r := range s.allow.rules {
		if r.tool == "WebFetch" && r.content != "" {
			add(boundary.Host(r.fetchFamily()))
		}
	}
	if s.sandbox.on {
		box, _ := s.judge(modeDefault).reach()
		for _, h := range box.Hosts {
			add(h.Host)
		}
	}
	return hosts
}

// Personal reports whether a file holds one person's settings for a project, which aren't meant to be committed.
func Personal(file string) bool { return strings.HasSuffix("/"+file, "/.claude/settings.local.json") }
