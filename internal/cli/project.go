package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"countersign/internal/agent/claude"
	"countersign/internal/boundary"
	"countersign/internal/config"
	"countersign/internal/effect"
	"countersign/internal/git"
)

// project is what every command needs to know about the folder that it works in.
type project struct {
	dir      string // where the agent starts
	config   *config.Config
	boundary *boundary.Boundary
	labeller *effect.Labeller
}

// openProject opens the project that holds dir, to judge calls that are about to run.
func openProject(dir string) (*project, error) { return loadProject(dir, true) }

// loadProject opens a project for live calls, or else for a check. A check is a question about the
// project's files as they are, so it takes the project's config at its word.
func loadProject(dir string, live bool) (*project, error) {
	info, err := os.Stat(dir)
	if err != nil || !info.IsDir() {
		return nil, fmt.Errorf("%s is not a folder; give the folder that the agent works in", dir)
	}
	b := &boundary.Boundary{}
	realPath := func(name string) string { return b.Real(absolute(name)) }
	dir, home := realPath(dir), realPath(config.Home())
	root := filepath.ToSlash(git.Root(dir))
	if root == home || root == "/" {
		root = dir // a repository of dotfiles doesn't make all below it one project
	}
	configured := root
	if _, err := os.Lstat(dir + "/" + config.ProjectFile); err == nil {
		configured = dir
	}
	p := &project{dir: dir}
	if p.config, err = config.Load(configured, !live); err != nil {
		return nil, err
	}
	if err := p.config.AddSaved(root); err != nil {
		return nil, err
	}
	if !live {
		root = dir // the agent's own rules go by the folder that it starts in
	}
	p.boundary, b.Root, b.Home, b.Declared, b.Temp = b, root, home, p.config.Boundary, []string{realPath("/tmp"), realPath("/var/tmp")}
	if temp := os.Getenv("TMPDIR"); live && temp != "" {
		p.boundary.Temp = append(p.boundary.Temp, realPath(temp))
	}
	p.deriveHosts(claude.OptionsFromEnv())
	p.boundary.Gate = []string{root + "/**/" + config.ProjectFile, realPath(filepath.Dir(config.UserFile())) + "/**", realPath(config.StateDir()) + "/**"}
	if self, err := os.Executable(); err == nil {
		p.boundary.Gate = append(p.boundary.Gate, realPath(self))
	}
	for i, a := range agents() {
		if i == 0 || live { // a check is about the first agent's policy alone
			a.Guard(p.boundary, dir)
		}
	}
	p.labeller = effect.NewLabeller(p.boundary, p.config.Entries)
	p.labeller.Live = live
	return p, nil
}

// deriveHosts lists the hosts that the user has shown trust in without being asked.
func (p *project) deriveHosts(options claude.Options) {
	allowed := func() boundary.Hosts { return claude.Hosts(p.dir, options) }
	packages := func() boundary.Hosts { return boundary.PackageSources(p.boundary.Home) }
	remotes := func() (hosts boundary.Hosts) {
		for _, s := range p.labeller.GitConfig() {
			if strings.HasPrefix(s.Key, "remote.") && strings.HasSuffix(s.Key, "url") && strings.Contains(s.Value, ":") {
				hosts = append(hosts, boundary.Host(s.Value))
			}
		}
		return hosts
	}
	p.boundary.HostSources = []func() boundary.Hosts{sync.OnceValue(packages), sync.OnceValue(allowed), sync.OnceValue(remotes)}
}

func realPath(name string) string { return boundary.RealPath(absolute(name)) }

func absolute(name string) string {
	abs, _ := filepath.Abs(name)
	return abs
}
