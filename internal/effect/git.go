package effect

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"sync"

	"countersign/internal/git"
	"countersign/internal/glob"
	"countersign/internal/shell"
)

func gitRefinement(subcommand string) func(site) bool {
	switch subcommand {
	case "":
		return refineAlias
	case "push":
		return refinePush
	case "config":
		return refineConfig
	case "checkout", "switch":
		return refineCheckout
	case "restore", "reset", "clean", "rm":
		return refineDiscard
	case "read-tree", "checkout-index", "worktree remove", "update-ref":
		return refinePlumbing
	case "tag":
		return refineTag
	case "branch":
		return refineBranch
	case "stash drop", "stash clear":
		return func(s site) bool { s.add(Discard, strings.Join(s.inv.operands, ""), Stash); return true }
	}
	return nil
}

// gitConfig returns the configuration that this command will see.
func (s site) gitConfig() git.Config {
	config := slices.Clip(s.GitConfig())
	if shell.Known(s.dir) && s.dir != s.boundary.Root && git.Root(s.dir) != s.gitTop() {
		config = git.Repo{Dir: s.dir}.Config()
	}
	args := s.cmd.Args
	for i := 1; i+1 < len(args); i++ {
		if key, value, ok := strings.Cut(args[i+1], "="); ok && args[i] == "-c" {
			config = append(config, git.Setting{Key: key, Value: value})
		}
	}
	return config
}

const gitConfigPayload = `[core]fsmonitor="{sh} #"` + "\n"

// gitStarts labels what any git command runs: its configuration, and the commands named there.
// That is the user's own set-up, which only matters if a later call could change it.
func (s site) gitStarts() {
	if s.Live || s.gitStarted || s.elsewhere != "" {
		return
	}
	s.gitStarted = true
	top, home, payload := s.gitTop(), s.boundary.Home, ""
	if hasWord("status diff", strings.TrimPrefix(s.program, "git ")) {
		payload = gitConfigPayload
	}
	for _, file := range []string{top + "/.git/config", home + "/.gitconfig", home + "/.config/git/config"} {
		s.runs(file, payload)
	}
	s.runs(top+"/.git/**", "")
	if s.exists(top + "/.git/hooks/reference-transaction") { // any change to a ref runs it
		s.gitHooks("reference-transaction")
	}
	for _, setting := range s.GitConfig() {
		key := strings.ToLower(setting.Key)
		switch {
		case strings.HasPrefix(key, "include") && strings.HasSuffix(key, ".path"):
			s.dir = path.Dir(setting.File)
			s.runs(s.resolve(setting.Value), payload)
		case runsCommand(key) && !strings.HasPrefix(key, "alias."):
			s.dir = top
			for i, word := range strings.Fields(setting.Value) {
				if word = strings.Trim(word, `"'!`); strings.Contains(word, "/") || i > 0 && path.Ext(word) != "" {
					s.runs(s.resolve(word), "")
				}
			}
		}
	}
}

// gitHooks labels the hooks of these names.
func (s site) gitHooks(names string) {
	if s.Live || s.elsewhere != "" {
		return
	}
	s.dir = s.gitTop()
	dir := s.resolve(cmp.Or(s.GitConfig().Get("core.hooksPath"), ".git/hooks"))
	for name := range strings.FieldsSeq(names) {
		start := len(s.label.Effects)
		if parent, ok := strings.CutSuffix(dir, "/.husky/_"); ok {
			s.runs(parent+"/.husky/"+name, shellPayload)
			s.judge(parent+"/.husky/"+name, "sh", nil)
		} else {
			s.executable(dir+"/"+name, nil, false)
		}
		// The other hooks run only if there is something to merge or rewrite, so they give no witness.
		if !hasWord("commit push checkout switch", strings.TrimPrefix(s.program, "git ")) || hasWord("post-rewrite reference-transaction", name) {
			for i := start; i < len(s.label.Effects); i++ {
				s.label.Effects[i].Payload = ""
			}
		}
	}
}

// runsCommand reports whether git runs the value of a setting.
func runsCommand(key string) bool {
	return slices.ContainsFunc(commandSettings(), func(pattern string) bool { return glob.Word(pattern, key) })
}

var commandSettings = sync.OnceValue(func() []string {
	return strings.Fields(`core.fsmonitor core.sshcommand core.pager core.editor core.askpass core.gitproxy
		sequence.editor pager.* alias.* credential*.helper diff.external diff.*.command diff.*.textconv filter.*.* merge.*.driver
		*tool.*.cmd gpg*.program *.uploadpack *.receivepack uploadpack.packobjectshook submodule.*.update hook.*.command`)
})

// setting labels a value given to git by -c or git config, and reports whether it changes what git runs.
func (s site) setting(key, value string) bool {
	key = strings.ToLower(key)
	switch {
	case !shell.Known(key):
		s.shellValue(key)
	case strings.HasPrefix(key, "alias.") && !strings.HasPrefix(value, "!"), hasWord("true false cat less", value):
		return false
	case runsCommand(key):
		s.shellValue(strings.TrimPrefix(value, "!"))
	case strings.HasSuffix(key, "url") || strings.HasSuffix(key, ".proxy"):
		s.remote(value, false)
		return false
	case strings.HasPrefix(key, "url."):
		s.remote(key[len("url."):max(len("url."), strings.LastIndexByte(key, '.'))], false)
	case key == "core.hookspath" || strings.HasPrefix(key, "include") || key == "init.templatedir":
		s.runs(s.resolve(value)+"/**", "")
	default:
		return false
	}
	return true
}

func refineConfig(s site) bool {
	operands := s.inv.operands
	if len(operands) > 0 && hasWord("set unset", operands[0]) {
		operands = operands[1:]
	}
	reads := s.inv.has("--get", "--get-all", "--get-regexp", "-l", "--list") || len(operands) > 0 && hasWord("get list", operands[0])
	if len(operands) > 1 && !reads {
		if file, ok := s.inv.value("-f", "--file"); ok {
			s.write(file, "")
		}
		if s.setting(operands[0], operands[1]) {
			s.add(ChangePolicy, operands[0], Hooks)
		}
	}
	return true
}

// refineAlias follows a subcommand that the catalog lacks, if the user or the call has defined it.
func refineAlias(s site) bool {
	if len(s.inv.operands) == 0 {
		return false
	}
	name, args := s.inv.operands[0], s.cmd.Args
	at := slices.Index(args, name)
	alias := s.gitConfig().Get("alias." + name)
	if text, ok := strings.CutPrefix(alias, "!"); ok {
		s.shell(text+" "+shell.Line(args[at+1:]...), nil)
	} else if alias != "" {
		s.shell(shell.Line(args[:at]...)+" "+alias+" "+shell.Line(args[at+1:]...), nil)
	} else if !shell.Known(name) {
		s.add(Unresolved, "the git subcommand", "")
	}
	return alias != ""
}

// runsAtRemote reports whether an option's command would run at the git host, and so is no use to a witness.
func (s site) runsAtRemote(o given) bool {
	if s.Live || s.inv.program != "git" || !hasWord("--upload-pack --receive-pack", o.name) || len(s.inv.operands) == 0 {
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

// symbolicRef returns the ref that name stands for, or "". In the usual repository that is in a file.
func (s site) symbolicRef(name string) string {
	dir := git.Root(s.dir) + "/.git/"
	if !exists(dir+"HEAD") || exists(dir+"reftable") {
		return s.askGit("symbolic-ref", "--quiet", name)
	}
	text, _ := readScript(dir + name)
	_, ref, _ := strings.Cut(text, "ref:")
	return strings.TrimSpace(ref)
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

// discard labels the loss of a kind of work under each path, or under dir if there is none.
func (s site) discard(scope Scope, paths []string, dir string) {
	if len(paths) == 0 {
		paths = []string{dir}
	}
	for _, name := range paths {
		if strings.HasPrefix(name, ":") {
			name = git.Root(s.dir) // a magic pathspec may name anything
		}
		file := fixedPart(widen(s.resolve(name)))
		s.add(Discard, file, scope)
		s.guard(file, s.overlaps)
	}
}

func refineCheckout(s site) bool {
	inv, paths := s.inv, s.inv.operands
	created, creates := inv.value("-b", "-B", "-c", "-C", "--orphan")
	if inv.has("-B", "-C") && len(paths) > 0 {
		s.add(Discard, created, Branch)
	}
	switch {
	case inv.dashes >= 0 && inv.dashes < len(paths):
		paths = paths[inv.dashes:]
	case creates:
		s.branch, paths = created, nil
	case len(paths) == 1 && (s.program == "git switch" || !exists(s.resolve(paths[0])) && !strings.ContainsAny(paths[0], "*:")):
		if s.branch, paths = paths[0], nil; s.branch == "-" {
			s.branch = shell.Any
		}
	}
	if len(paths) > 0 || inv.has("-f", "--force", "--discard-changes") {
		s.discard(Edits, paths, git.Root(s.dir))
	}
	return true
}

func refineDiscard(s site) bool {
	inv := s.inv
	switch s.program {
	case "git reset":
		if inv.has("--hard") {
			s.discard(Edits, nil, git.Root(s.dir))
		}
	case "git restore":
		if !inv.has("-S", "--staged") || inv.has("-W", "--worktree") {
			s.discard(Edits, inv.operands, s.dir)
		}
	case "git rm":
		if !inv.has("--cached") {
			for _, name := range inv.operands {
				s.guard(s.resolve(name), s.overlaps)
			}
			if inv.has("-f", "--force") {
				s.discard(Edits, inv.operands, s.dir)
			}
		}
	default:
		if !inv.has("-X") {
			s.discard(Untracked, inv.operands, s.dir)
		}
		if inv.has("-x", "-X") {
			s.discard(Ignored, inv.operands, s.dir)
		}
	}
	return true
}

// refineBranch finds the branches that are deleted, or replaced, by force.
func refineBranch(s site) bool {
	inv, lost := s.inv, s.inv.operands
	forced := inv.has("-f", "--force", "-D", "-M", "-C")
	switch {
	case !forced || len(lost) == 0:
		return true
	case inv.has("-d", "-D", "--delete"):
	case inv.has("-m", "-M", "--move", "-c", "-C", "--copy"):
		lost = lost[len(lost)-1:]
	default:
		lost = lost[:1]
	}
	for _, name := range lost {
		s.add(Discard, name, Branch)
	}
	return true
}

// refinePlumbing finds the work that these lose when they are forced.
func refinePlumbing(s site) bool {
	switch inv := s.inv; {
	case s.program == "git update-ref" && inv.has("-d") && len(inv.operands) > 0:
		s.add(Discard, strings.TrimPrefix(inv.operands[0], "refs/heads/"), Branch)
	case s.program == "git worktree remove" && inv.has("-f", "--force"):
		s.discard(Edits, inv.operands, s.dir)
		s.discard(Untracked, inv.operands, s.dir)
	case inv.has("--reset", "-f", "--force"):
		s.discard(Edits, nil, git.Root(s.dir))
	}
	return false
}

// refineTag notes a new tag, which a later push in the call may send.
func refineTag(s site) bool {
	if len(s.inv.operands) > 0 && !s.inv.has("-l", "--list", "-d", "--delete") {
		s.tags = append(s.tags, "refs/tags/"+s.inv.operands[0])
	}
	return true
}
