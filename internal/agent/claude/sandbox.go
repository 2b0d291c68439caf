package claude

import (
	"cmp"
	"path"
	"runtime"
	"slices"
	"strings"

	"countersign/internal/policy"
	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// sandbox is the settings that decide which commands run confined.
type sandbox struct {
	on        bool
	autoAllow bool // only where it is written out, although the agent's manual gives it as the default
	leavable  bool // through dangerouslyDisableSandbox
	excluded  ruleSet
}

func (s *Settings) readSandbox() {
	box := &s.sandbox
	if box.on = s.setting(userScope, "sandbox", "enabled").isTrue(); !box.on {
		return
	}
	box.autoAllow = s.setting(userScope, "sandbox", "autoAllowBashIfSandboxed").isTrue()
	box.leavable = !s.setting(userScope, "sandbox", "allowUnsandboxedCommands").isFalse()
	if !s.setting(flagScope, "sandbox", "allowUnsandboxedCommands").present() && s.layers[0].scope == userScope &&
		s.layers[0].get("sandbox", "allowUnsandboxedCommands").isFalse() {
		box.leavable = false // a project can't reopen what the user has shut
	}
	for _, item := range s.merged(userScope, "sandbox", "excludedCommands") {
		r := &rule{Rule: item.rule("excludedCommands: " + item.text()), tool: "Bash", content: item.text()}
		r.pattern = parseCommandPattern(r.content)
		box.excluded.commands.add(r)
		box.excluded.rules = append(box.excluded.rules, r)
	}
	// On Linux a confined command has a network of its own, and the setting does nothing.
	if binding := s.setting(userScope, "sandbox", "network", "allowLocalBinding"); binding.isTrue() && runtime.GOOS == "darwin" {
		s.doubts = append(s.doubts, policy.Doubt{
			Rule: binding.rule("sandbox.network.allowLocalBinding"), Fix: "remove sandbox.network.allowLocalBinding",
			What: "a confined command can listen for connections, and reach this machine's services",
		})
	} else if binding.isTrue() {
		s.assume("The agent doesn't run on macOS, where allowLocalBinding lets a confined command listen for connections.")
	}
	if !s.setting(userScope, "sandbox", "failIfUnavailable").isTrue() {
		s.assume("The sandbox starts. Without failIfUnavailable, commands run unconfined where it can't.")
	}
}

// excludes reports whether a script runs outside the sandbox: every command in it must be listed.
func (box *sandbox) excludes(s *script) bool {
	return len(s.commands) > 0 && s.opaque == "" && !slices.ContainsFunc(s.commands, func(c simpleCommand) bool {
		return !slices.ContainsFunc(c.spellings(), func(text string) bool { return box.excluded.commands.find(text, nil) != nil })
	})
}

// suitsSandbox reports whether a script has none of the forms that auto-allow leaves to the rules.
func suitsSandbox(s *script) bool {
	return !s.loops && !slices.ContainsFunc(s.redirects, func(r fileRedirect) bool { return strings.HasPrefix(r.target.value, "/dev/tcp/") }) &&
		!slices.ContainsFunc(s.commands, func(c simpleCommand) bool {
			return wordlist.Has(evaluators+" export", c.words[0].value) || c.words[0].value == "find" && riskyForm(c.words) != "" ||
				slices.ContainsFunc(c.env, func(assignment string) bool { return !harmlessAssignment(assignment) })
		})
}

// mayExclude reports whether some command that matches a pattern might be listed as excluded.
func (box *sandbox) mayExclude(pattern wildcard) bool {
	return slices.ContainsFunc(box.excluded.rules, func(r *rule) bool {
		a, b := r.pattern.head(), pattern.head()
		program, _, _ := strings.Cut(b, " ")
		return strings.HasPrefix(a, b) || strings.HasPrefix(b, a) || wordlist.Has(plainWrappers, program) || strings.Contains(program, "=")
	})
}

// reach says what a confined command can still get at, and what makes that uncertain.
func (j judge) reach() (*policy.Sandbox, []policy.Doubt) {
	box := &policy.Sandbox{}
	host := func(name string, cited policy.Rule) {
		box.Hosts = append(box.Hosts, policy.HostGrant{Host: strings.ReplaceAll(name, "*", shell.Rest), Rule: cited})
	}
	lowest := j.lowestFor("sandbox", "network", "allowManagedDomainsOnly")
	denied := j.merged(userScope, "sandbox", "network", "deniedDomains")
	for _, item := range j.merged(lowest, "sandbox", "network", "allowedDomains") {
		if !slices.ContainsFunc(denied, func(d node) bool { return d.text() == item.text() }) {
			host(plainHost(item.text()), item.rule("allowedDomains: "+item.text()))
		}
	}
	if j.mode == modeBypass && lowest == userScope {
		host("*", j.byMode().rule) // nobody is asked about a new host
	}
	for _, f := range j.folders {
		box.Writable = append(box.Writable, path.Join(f.path, "**"))
	}
	for _, r := range j.allow.rules {
		switch {
		case r.content == "":
		case r.tool == "WebFetch" && (lowest == userScope || inside(r.File, j.managedDir)):
			host(strings.Join(r.pattern.parts, "*"), r.Rule)
		case r.tool == "Edit" && !r.path.negated:
			box.Writable = append(box.Writable, r.path.globs()...)
		}
	}
	for _, l := range j.layers {
		for _, name := range l.get("sandbox", "filesystem", "allowWrite").texts() {
			name = widen(absolutePath(name, l.anchor, j.home))
			box.Writable = append(box.Writable, name, path.Join(name, "**"))
		}
		for _, name := range l.get("sandbox", "filesystem", "denyWrite").texts() {
			if name = absolutePath(name, l.anchor, j.home); !strings.ContainsAny(name, "*?[") { // Linux ignores patterns
				box.Sealed = append(box.Sealed, name, path.Join(name, "**"))
			}
		}
	}
	for _, r := range j.deny.rules {
		if name := path.Join(r.path.written...); r.tool == "Edit" && name != "" && !r.path.negated {
			if name = path.Join(r.path.base, strings.TrimPrefix(name, "**/")); !strings.ContainsAny(name, "*?[") {
				box.Sealed = append(box.Sealed, name, path.Join(name, "**"))
			}
		}
	}
	for name := range strings.FieldsSeq(sealed) {
		box.Sealed = append(box.Sealed, path.Join(j.dir, name))
	}
	if !j.mayInvokeSkills() { // a skill that is planted there needs a person's yes
		box.Sealed = append(box.Sealed, j.dir+nestedSkills)
	}

	var doubts []policy.Doubt
	for key := range strings.FieldsSeq("network.allowAllUnixSockets network.allowUnixSockets network.httpProxyPort " +
		"network.socksProxyPort filesystem.disabled allowAppleEvents") {
		keys := strings.Split("sandbox."+key, ".")
		if value := cmp.Or(append(j.merged(userScope, keys...), j.setting(userScope, keys...))...); value.isTrue() || value.text() != "" || value.number() > 0 {
			doubts = append(doubts, policy.Doubt{
				Rule: value.rule("sandbox." + key), What: "this opens a way out of the sandbox that isn't modelled", Fix: "remove sandbox." + key,
			})
		}
	}
	return box, doubts
}

// sealed is what the sandbox keeps read-only in the project.
const sealed = ".claude/settings.json .claude/settings.local.json .claude/skills/** .claude/commands/** .claude/agents/** " +
	".claude/hooks/** .mcp.json .git/config .git/hooks/** .gitconfig .gitmodules .bashrc .bash_profile .zshrc .zprofile " +
	".profile .ripgreprc .vscode/** .idea/**"
