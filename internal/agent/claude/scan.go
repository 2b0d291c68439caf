// Package claude holds all that is particular to Claude Code: where its policy comes from, and how
// it decides a call. What is stated here about the agent was measured on version 2.1.358.
package claude

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"countersign/internal/agent"
	"countersign/internal/boundary"
	"countersign/internal/policy"
	"countersign/internal/textfile"
	"countersign/internal/wordlist"
)

// Options says where the agent's files are, beyond the project.
type Options struct {
	Home          string
	ConfigDir     string            // Home/.claude if empty
	ManagedDir    string            // the system's folder of managed settings if empty
	SettingsFiles []string          // as given to the agent's --settings
	NoSandbox     bool              // the agent is started with its own sandbox turned off
	Overlay       map[string][]byte // content to read in the place of these files
}

// OptionsFromEnv returns the places that the agent would use in this environment.
func OptionsFromEnv() Options {
	home, _ := os.UserHomeDir() // with no home there are no user settings
	return Options{Home: home, ConfigDir: os.Getenv("CLAUDE_CONFIG_DIR"), ManagedDir: os.Getenv("COUNTERSIGN_MANAGED_DIR")}
}

// scope is where a file stands. A single value from a later scope wins over an earlier one.
type scope int

const (
	userScope scope = iota
	projectScope
	localScope
	flagScope
	managedScope
)

// layer is one settings file that the agent accepts.
type layer struct {
	node
	scope  scope
	anchor string // what a path rule's single leading slash stands for
}

// Settings is all that decides what the agent may do in one folder, as it was when scanned.
// It is safe for concurrent use.
type Settings struct {
	dir, repo  string // the folder, and the top of its repository
	home       string
	configDir  string
	managedDir string
	stateFile  string
	overlay    map[string][]byte

	layers           []layer
	allow, ask, deny ruleSet
	folders          []folder
	sandbox          sandbox
	plugins          []plugin
	servers          []mcpServer
	hooks            []policy.Hook
	extensions       []*extension
	withInline       []*extension // the skills that run commands as they load, whether or not they widen the policy
	unreadExtensions []string     // files and folders of skills and subagents that couldn't be read

	sources     []policy.Source
	doubts      []policy.Doubt
	assumptions []string
	links       boundary.Links
}

// folder is a working folder, and the setting that makes it one.
type folder struct {
	path string
	rule policy.Rule
}

// Scan reads the policy of an agent started in dir. A file that can't be used is not an error,
// unless it was named in opt: it is reported in the policy's sources and doubts.
func Scan(dir string, opt Options) (*Settings, error) {
	s, err := load(dir, opt)
	if err != nil {
		return nil, err
	}
	s.readRules()
	if !opt.NoSandbox {
		s.readSandbox()
	}
	s.readEnv()
	s.readPlugins()
	s.readServers()
	s.readHooks()
	s.readExtensions(false)
	s.unseen("launch flags", "--allowedTools, --add-dir, --mcp-config and the like")
	s.unseen("remote policy", "settings and connectors that come from an account or device management")
	return s, nil
}

// load reads the settings files alone.
func load(dir string, opt Options) (*Settings, error) {
	if info, err := os.Stat(dir); err != nil {
		return nil, err
	} else if !info.IsDir() {
		return nil, fmt.Errorf("%s is not a folder", dir)
	}
	s := &Settings{
		dir: fullPath(dir), home: fullPath(opt.Home), configDir: fullPath(opt.ConfigDir), overlay: opt.Overlay,
		managedDir: fullPath(cmp.Or(opt.ManagedDir, systemManagedDir())),
	}
	s.stateFile = under(cmp.Or(s.configDir, s.home), ".claude.json")
	s.configDir = cmp.Or(s.configDir, under(s.home, ".claude"))
	s.repo = s.dir
	for _, parent := range lineage(s.dir) {
		if _, err := os.Lstat(under(parent, ".git")); err == nil {
			s.repo = parent
			break
		}
	}

	s.addLayer(under(s.configDir, "settings.json"), userScope, s.configDir)
	if under(s.dir, ".claude") != s.configDir {
		s.addLayer(under(s.dir, ".claude/settings.json"), projectScope, s.dir)
	}
	// From a subfolder the agent reads the repository's local settings, but not its shared ones.
	for _, top := range slices.Compact([]string{s.dir, s.repo, mainWorktree(s.repo)}) {
		s.addLayer(under(top, ".claude/settings.local.json"), localScope, s.dir)
	}
	for _, name := range opt.SettingsFiles {
		if _, err := os.Stat(name); err != nil {
			return nil, fmt.Errorf("reading settings: %w", err)
		}
		s.addLayer(fullPath(name), flagScope, path.Dir(fullPath(name)))
	}
	s.addLayer(under(s.managedDir, "managed-settings.json"), managedScope, s.dir)
	for _, entry := range s.list(under(s.managedDir, "managed-settings.d")) {
		if name := entry.Name(); strings.HasSuffix(name, ".json") && name[0] != '.' {
			s.addLayer(under(s.managedDir, "managed-settings.d/"+name), managedScope, s.dir)
		}
	}
	return s, nil
}

func systemManagedDir() string {
	switch runtime.GOOS {
	case "darwin":
		return "/Library/Application Support/ClaudeCode"
	case "windows":
		return `C:\Program Files\ClaudeCode`
	}
	return "/etc/claude-code"
}

// mainWorktree returns the checkout that a linked worktree belongs to, or else repo itself.
func mainWorktree(repo string) string {
	link, _ := textfile.ReadBytes(under(repo, ".git"), maxFileSize) // a folder, in an ordinary checkout
	gitDir, _ := strings.CutPrefix(strings.TrimSpace(string(link)), "gitdir: ")
	if main, _, linked := strings.Cut(absolutePath(gitDir, repo, ""), "/.git/worktrees/"); linked {
		return main
	}
	return repo
}

func fullPath(name string) string {
	if abs, err := filepath.Abs(name); name != "" && err == nil {
		return filepath.ToSlash(abs)
	}
	return name
}

// under joins a name to a folder. With no folder there is no file.
func under(dir, name string) string {
	if dir == "" {
		return ""
	}
	return path.Join(dir, name)
}

// lineage returns dir and the folders above it, nearest first.
func lineage(dir string) []string {
	dirs := []string{dir}
	for parent := path.Dir(dir); parent != dir && parent != "."; dir, parent = parent, path.Dir(parent) {
		dirs = append(dirs, parent)
	}
	return dirs
}

func (s *Settings) addLayer(name string, scope scope, anchor string) {
	raw, ok := s.read(name, maxFileSize)
	if !ok {
		return
	}
	root, err := parseSettings(name, raw)
	if bad, mistyped := errors.AsType[*flaw](err); mistyped && scope == managedScope && root.kind() == '{' {
		s.doubts = append(s.doubts, policy.Doubt{
			Rule: policy.Rule{File: name, Line: bad.line}, Fix: fmt.Sprintf("mend line %d", bad.line),
			What: "the agent keeps this file, but may drop a setting: " + bad.what,
		})
		err = nil
	}
	if s.accept(name, err) {
		s.layers = append(s.layers, layer{root, scope, anchor})
	}
}

// readJSON reads another source of policy. It returns an absent node if the file is missing or unusable.
func (s *Settings) readJSON(name string) node {
	if raw, ok := s.read(name, maxFileSize); ok {
		if root, err := parseJSON(name, trimMark(raw)); s.accept(name, err) {
			return root
		}
	}
	return node{}
}

// accept lists a file among the sources, as skipped if there is an error.
func (s *Settings) accept(name string, err error) bool {
	if err != nil {
		s.skip(name, "the agent skips this whole file", err)
	} else {
		s.sources = append(s.sources, policy.Source{Name: name, Status: "read"})
	}
	return err == nil
}

// read returns a file's bytes. One that is there but can't be read is listed as skipped.
func (s *Settings) read(name string, limit int64) ([]byte, bool) {
	if raw, ok := s.overlay[name]; ok {
		return raw, true
	}
	raw, err := textfile.ReadBytes(name, limit)
	if err != nil && !agent.Absent(err) {
		s.skip(name, "this file can't be read", err)
	}
	return raw, err == nil
}

func (s *Settings) list(dir string) []fs.DirEntry {
	if info, err := os.Stat(dir); agent.Absent(err) || err == nil && !info.IsDir() {
		return nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		s.skip(dir, "this folder can't be read", err)
	}
	return entries
}

func (s *Settings) skip(name, what string, err error) {
	source := policy.Source{Name: name, Status: "skipped", Detail: strings.Replace(err.Error(), name, "it", 1)}
	fix := "make it readable, or remove it"
	if bad, ok := errors.AsType[*flaw](err); ok {
		source.Line, fix = bad.line, fmt.Sprintf("mend line %d", bad.line)
	} else if failed, ok := errors.AsType[*fs.PathError](err); ok {
		source.Detail = failed.Err.Error()
	}
	s.sources = append(s.sources, source)
	s.doubts = append(s.doubts, policy.Doubt{
		Rule: policy.Rule{File: name, Line: source.Line}, What: what + ": " + source.Detail, Fix: fix,
	})
}

func (s *Settings) unseen(name, detail string) {
	s.sources = append(s.sources, policy.Source{Name: name, Status: "unseen", Detail: detail})
}

// setting returns the value that wins among the scopes from lowest up.
func (s *Settings) setting(lowest scope, keys ...string) node {
	for _, l := range slices.Backward(s.layers) {
		if value := l.get(keys...); value.present() && l.scope >= lowest {
			return value
		}
	}
	return node{}
}

// merged returns the items of a list that the scopes from lowest up add to.
func (s *Settings) merged(lowest scope, keys ...string) []node {
	var items []node
	for _, l := range s.layers {
		if l.scope >= lowest {
			items = append(items, l.get(keys...).items()...)
		}
	}
	return items
}

// lowestFor returns the lowest scope that counts, given a managed switch that shuts out the others.
func (s *Settings) lowestFor(managedOnly ...string) scope {
	if s.setting(managedScope, managedOnly...).isTrue() {
		return managedScope
	}
	return userScope
}

func (s *Settings) readRules() {
	lowest := s.lowestFor("allowManagedPermissionRulesOnly")
	s.folders = []folder{{path: s.dir}}
	for _, l := range s.layers {
		for _, item := range l.get("permissions", "additionalDirectories").items() {
			if dir := absolutePath(item.text(), s.dir, s.home); item.text() != "" && !s.inFolders(dir) {
				s.folders = append(s.folders, folder{dir, item.rule("additionalDirectories: " + item.text())})
			}
		}
	}
	for _, l := range s.layers {
		if l.scope < lowest {
			continue
		}
		for list, set := range map[policy.Outcome]*ruleSet{policy.Allow: &s.allow, policy.Ask: &s.ask, policy.Deny: &s.deny} {
			for _, item := range l.get("permissions", string(list)).items() {
				if item.kind() == '"' {
					set.add(item.rule(item.text()), list, anchors{l.anchor, s.dir, s.home})
				}
			}
		}
	}
	for _, f := range s.folders[1:] {
		s.ask.repeatIn(f.path, policy.Ask)
		s.deny.repeatIn(f.path, policy.Deny)
	}
}

// readEnv doubts the variables that make a command run something other than what it names.
func (s *Settings) readEnv() {
	const redirecting = "PATH SHELL BASH_ENV ENV ZDOTDIR HOME XDG_CONFIG_HOME LD_PRELOAD LD_LIBRARY_PATH LD_AUDIT " +
		"DYLD_INSERT_LIBRARIES DYLD_LIBRARY_PATH CLAUDE_CODE_SHELL CLAUDE_CODE_SHELL_PREFIX CLAUDE_ENV_FILE " +
		"GIT_DIR GIT_EXEC_PATH GIT_EXTERNAL_DIFF GIT_SSH GIT_SSH_COMMAND GIT_ASKPASS GIT_CONFIG_GLOBAL " +
		"GIT_CONFIG_SYSTEM GIT_CONFIG_COUNT GIT_CONFIG_PARAMETERS RIPGREP_CONFIG_PATH MANPAGER MANOPT PERL5OPT RUBYOPT"
	for _, l := range s.layers {
		for name, value := range l.get("env").members {
			loads := func(word string) bool {
				option, _, _ := strings.Cut(word, "=")
				return wordlist.Has("-r --require --import --loader --experimental-loader -toolexec -exec", option)
			}
			switch {
			case value.text() == "":
			case wordlist.Has(redirecting, name), strings.HasPrefix(name, "BASH_FUNC_"),
				wordlist.Has("NODE_OPTIONS GOFLAGS", name) && slices.ContainsFunc(strings.Fields(value.text()), loads):
				s.doubts = append(s.doubts, policy.Doubt{
					Rule: value.rule("env." + name),
					What: name + " changes what an allowed command runs",
					Fix:  "remove " + name + ` from "env"`,
				})
			case name == "ANTHROPIC_BASE_URL":
				s.assume("The model's endpoint, which ANTHROPIC_BASE_URL sets, is trusted with all that the agent reads.")
			}
		}
	}
}

func (s *Settings) assume(sentence string) {
	if !slices.Contains(s.assumptions, sentence) {
		s.assumptions = append(s.assumptions, sentence)
	}
}
