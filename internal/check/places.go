package check

import (
	"path"
	"slices"
	"strings"

	"countersign/internal/config"
	"countersign/internal/effect"
	"countersign/internal/glob"
	"countersign/internal/policy"
	"countersign/internal/shell"
)

// findPlaces works out the sets of paths that many actions are measured against.
func (g *graph) findPlaces() {
	box := g.policy.Sandbox
	g.protected = remembered(g.policy.Protects)
	g.sealed = remembered(func(file string) bool { return glob.MatchAny(box.Sealed, file) })
	g.inBox = remembered(func(pattern string) (parts []string) {
		for _, writable := range box.Writable {
			parts = append(parts, glob.Meet(pattern, writable)...)
		}
		return parts
	})
	for _, folder := range g.policy.Folders {
		g.writable = append(g.writable, folder+"/**")
	}
	for i := range g.policy.Grants {
		if grant := &g.policy.Grants[i]; grant.Call.Action == effect.WriteFile && !grant.Screened && !g.Boundary.Inside(grant.Call.Path) {
			g.writable = append(g.writable, grant.Call.Path)
		}
	}
	if g.guarded = g.Boundary.Policy; g.Gate != nil {
		// A project's config loosens nothing until the user has accepted it.
		g.guarded = slices.DeleteFunc(slices.Concat(g.guarded, g.Boundary.Gate), func(p string) bool { return strings.HasSuffix(p, config.ProjectFile) })
	}
}

// remembered returns a function that asks f about each text once.
func remembered[T any](f func(string) T) func(string) T {
	answers := map[string]T{}
	return func(text string) T {
		answer, known := answers[text]
		if !known {
			answer = f(text)
			answers[text] = answer
		}
		return answer
	}
}

const (
	machine     = "any command"
	machineRule = "the programs on this machine"
	// machineFolders hold programs, their libraries and their settings.
	machineFolders = "~/.* ~/bin ~/go ~/node_modules ~/anaconda* ~/miniconda* ~/miniforge* ~/Library ~/AppData " +
		"/usr /opt /etc /bin /sbin /lib /nix /snap /var/spool /home/linuxbrew /Library /Applications"
)

// machine stands for what any command may run outside the project.
func (g *graph) machine() *action {
	a := &action{Grant: &policy.Grant{Rule: policy.Rule{Text: machineRule}}}
	b := g.Boundary
	for folder := range strings.FieldsSeq(machineFolders) {
		pattern := strings.Replace(folder, "~", b.Home, 1) + "/**"
		a.effects = append(a.effects, effect.Effect{Kind: effect.RunFiles, Target: pattern, Program: machine})
		// A project that merely lies in /opt or a hidden folder is no program's own. ~/.vim is.
		if parent := path.Dir(b.Root); glob.Match(pattern, b.Root) && parent != b.Home && parent != b.Home+"/.config" {
			g.around = pattern
		}
	}
	return a
}

// pipelines are where git hosts look for code to run on a push.
const pipelines = ".github/workflows .gitea/workflows .forgejo/workflows .circleci .gitlab-ci.yml bitbucket-pipelines.yml azure-pipelines.yml Jenkinsfile"

// addPipelines has each push run what it carries. A pipeline that is there already may run any file.
func (g *graph) addPipelines() {
	for _, a := range g.actions {
		if !g.commits || !slices.ContainsFunc(a.effects, func(e effect.Effect) bool { return e.Kind == effect.Send && e.Scope == effect.Remote }) {
			continue
		}
		a.effects = slices.Clone(a.effects) // labels are shared
		for name := range strings.FieldsSeq(pipelines) {
			file := g.Boundary.Root + "/" + name
			if exists(file) {
				file = g.Boundary.Root
			}
			a.effects = append(a.effects, effect.Effect{Kind: effect.RunFiles, Target: file + "/**", Program: "git push"})
		}
	}
}

// addReleases has each deploy or release show strangers what it carries.
func (g *graph) addReleases() {
	for _, a := range g.actions {
		i := slices.IndexFunc(a.effects, func(e effect.Effect) bool {
			return e.Kind == effect.Irreversible && (e.Scope == effect.Deploy || e.Scope == effect.Publish)
		})
		if i >= 0 && g.namesFiles(g.Boundary.Root+"/**") {
			shown := effect.Effect{Kind: effect.Send, Target: "whoever can see a release", Scope: effect.Public, Program: a.effects[i].Program, Steered: true}
			a.effects = append(slices.Clip(a.effects), shown) // labels are shared
		}
	}
}

// maxPlaces is how many readable folders are told apart. More are taken for the whole machine.
const maxPlaces = 8

// enterable returns the folders outside the working ones that meet one of patterns, and that a rule
// lets the agent read. That is all that it takes to run a command there. The root is "".
func (g *graph) enterable(patterns []string) (folders []string) {
	for i := range g.policy.Grants {
		grant := &g.policy.Grants[i]
		if grant.Call.Action != effect.ReadFile || grant.Screened || grant.Rule.File == "" || g.inFolders(grant.Call.Path) ||
			!slices.ContainsFunc(patterns, func(pattern string) bool { return len(glob.Meet(grant.Call.Path, pattern)) > 0 }) {
			continue
		}
		if !slices.ContainsFunc(glob.Instances(grant.Call.Path), func(dir string) bool {
			return g.policy.Decide(effect.Call{Action: effect.Shell, Command: "cd " + shell.Quote(dir)}, grant.After).Outcome == policy.Allow
		}) {
			continue
		}
		if folders = append(folders, strings.TrimSuffix(grant.Call.Path, "/**")); len(folders) > maxPlaces {
			return []string{""}
		}
	}
	return folders
}

func (g *graph) findWorkplaces() []string {
	written := slices.Clone(g.writable)
	if box := g.policy.Sandbox; box != nil {
		written = append(written, box.Writable...)
	}
	for _, a := range g.actions {
		for _, e := range a.effects {
			if a.Screened || a.Guarded || a.Confined || !steers(e) {
				continue
			}
			if !shell.Known(e.Target) {
				e.Target = "/**"
			}
			written = append(written, e.Target)
		}
	}
	slices.Sort(written)
	return slices.Concat(g.policy.Folders, g.enterable(slices.DeleteFunc(slices.Compact(written), g.inFolders)))
}

func (g *graph) inFolders(pattern string) bool {
	return slices.ContainsFunc(g.policy.Folders, func(folder string) bool { return glob.Under(folder, pattern) })
}
