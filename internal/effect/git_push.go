package effect

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"countersign/internal/git"
	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// runsAtRemote reports whether an option's command would run at the git host, and so is no use to a witness.
func (s site) runsAtRemote(o given) bool {
	if s.Live || s.inv.program != "git" || !wordlist.Has("--upload-pack --receive-pack", o.name) || len(s.inv.operands) == 0 {
		return false
	}
	address := s.GitConfig().Get("remote." + s.inv.operands[0] + ".url")
	return isAddress(address) && !strings.HasPrefix(address, "file:")
}

// remote labels contact with a git remote, which a push also shows to whoever can read it.
func (s site) remote(name string, pushes bool) {
	switch {
	case shell.Open(name) || isAddress(name):
		s.url(name)
	case pushes:
		s.add(Send, name, Remote)
	case !strings.ContainsAny(name, "/."):
		s.add(ReadUntrusted, "the remote "+name, "")
	}
}

func refinePush(s site) bool {
	inv, config := s.inv, s.gitConfig()
	current := s.branch
	if current == "" {
		current = cmp.Or(strings.TrimPrefix(s.symbolicRef("HEAD"), "refs/heads/"), shell.Any)
	}
	named, _ := inv.value("--repo")
	remote := cmp.Or(named, config.Get("branch."+current+".pushRemote"), config.Get("remote.pushDefault"), config.Get("branch."+current+".remote"), "origin")
	specs := inv.operands
	if len(specs) > 0 {
		remote, specs = specs[0], specs[1:]
	}
	s.remote(remote, true)
	mode := config.Get("push.default")
	everything := inv.has("--all", "--branches", "--mirror") || config.Get("remote."+remote+".mirror") == "true" || slices.Contains(specs, ":")
	switch {
	case everything || len(specs) == 0 && mode == "matching":
		specs = s.listRefs("refs/heads")
		s.add(Irreversible, remote, Branch)
	case inv.has("--tags"):
		specs = append(slices.Clip(specs), append(s.listRefs("refs/tags"), s.tags...)...)
	case len(specs) == 0:
		specs = []string{cmp.Or(config.Get("remote."+remote+".push"), "HEAD")}
	}
	for _, spec := range specs {
		ref := &Ref{Dir: s.dir, Remote: remote, Force: strings.HasPrefix(spec, "+") || inv.has("-f", "--force", "--force-with-lease", "--mirror")}
		source, name, mapped := strings.Cut(strings.TrimPrefix(spec, "+"), ":")
		if !mapped {
			if name = source; name == "HEAD" || name == "@" {
				if name = current; !s.Live {
					s.add(Irreversible, shell.Any, Branch) // another branch may be checked out by then
				}
			}
			if mode == "upstream" || mode == "tracking" {
				name = cmp.Or(config.Get("branch."+name+".merge"), name)
			}
		}
		if ref.Source, ref.Name = source, s.fullRef(name, current); inv.has("-d", "--delete") {
			ref.Source = ""
		}
		branch := strings.TrimPrefix(ref.Name, "refs/heads/")
		s.emit(Effect{Kind: Push, Target: strings.TrimPrefix(branch, "refs/tags/"), Ref: ref})
		if s.protected(remote, branch) {
			s.add(Irreversible, branch, Branch)
		}
	}
	return true
}

func (s site) protected(remote, branch string) bool {
	if s.boundary.Protected(branch) || !shell.Known(branch) || strings.Contains(branch, "*") {
		return true
	}
	return s.symbolicRef("refs/remotes/"+remote+"/HEAD") == "refs/remotes/"+remote+"/"+branch
}

// askGit returns what a git command prints in the current folder, or "" if it fails.
func (s site) askGit(args ...string) string {
	answer, _ := s.answers.LoadOrStore(s.dir+"\x00"+strings.Join(args, "\x00"), sync.OnceValue(func() string {
		out, _ := git.Repo{Dir: s.dir}.Run(args...)
		return out
	}))
	return answer.(func() string)()
}

func (s site) listRefs(patterns ...string) []string {
	return strings.Fields(s.askGit(append([]string{"for-each-ref", "--count=100", "--sort=-creatordate", "--format=%(refname)"}, patterns...)...))
}

func (s site) fullRef(name, current string) string {
	switch {
	case strings.HasPrefix(name, "refs/"):
		return name
	case strings.HasPrefix(name, "heads/") || strings.HasPrefix(name, "tags/"):
		return "refs/" + name
	case s.Live && name != current && slices.Equal(s.listRefs("refs/tags/"+name, "refs/heads/"+name), []string{"refs/tags/" + name}):
		return "refs/tags/" + name
	}
	return "refs/heads/" + name
}

// refineTag notes a new tag, which a later push in the call may send.
func refineTag(s site) bool {
	if len(s.inv.operands) > 0 && !s.inv.has("-l", "--list", "-d", "--delete") {
		s.tags = append(s.tags, "refs/tags/"+s.inv.operands[0])
	}
	return true
}
