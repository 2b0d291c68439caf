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
	"countersign/internal/wordlist"
)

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
	if wordlist.Has("status diff", strings.TrimPrefix(s.program, "git ")) {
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
		if !wordlist.Has("commit push checkout switch", strings.TrimPrefix(s.program, "git ")) || wordlist.Has("post-rewrite reference-transaction", name) {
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
	case strings.HasPrefix(key, "alias.") && !strings.HasPrefix(value, "!"), wordlist.Has("true false cat less", value):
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
	if len(operands) > 0 && wordlist.Has("set unset", operands[0]) {
		operands = operands[1:]
	}
	reads := s.inv.has("--get", "--get-all", "--get-regexp", "-l", "--list") || len(operands) > 0 && wordlist.Has("get list", operands[0])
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
