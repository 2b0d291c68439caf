package claude

import (
	"bytes"
	"maps"
	"os"
	"slices"
	"strings"

	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/jsonedit"
	"countersign/internal/policy"
)

// Edit is a change to a project's own settings files. Its zero value changes nothing.
type Edit struct {
	// Replace gives, for rules in those files, the ones that stand in their place. None removes it.
	Replace map[policy.Rule][]string
	Ask     []policy.Rule // rules, from any file, whose text is added to "ask"
	Protect []string      // paths in the project that nothing may edit
	// NoAuto and NoBypass disable those modes, and DefaultMode selects the one that asks.
	NoAuto, NoBypass, DefaultMode bool
	Sandbox                       bool // turns it on, with no way out
	NoAutoAllow                   bool // the sandbox no longer stands in for a rule
}

// Answer sets what takes away a grant of the agent's own, such as a mode's. It reports whether that
// changed e. A mode that was asked for by name stays, unless it can be disabled.
func (e *Edit) Answer(grant policy.Rule, modeIsNamed bool) bool {
	setting := map[string]*bool{
		modeAuto + " mode": &e.NoAuto, modePlan + " mode": &e.NoAuto, modeBypass + " mode": &e.NoBypass,
		modeAcceptEdits + " mode": &e.DefaultMode, bySandbox: &e.NoAutoAllow,
	}[grant.Text]
	if setting == nil || *setting || setting == &e.DefaultMode && modeIsNamed {
		return false
	}
	*setting = true
	return true
}

// Change is the content of a file before and after an edit. Old is nil if there was no such file.
type Change struct {
	File     string
	Old, New []byte
}

func (s *Settings) ownFiles() (shared, local string) {
	return under(s.dir, ".claude/settings.json"), under(s.dir, ".claude/settings.local.json")
}

// Owns reports whether a rule is an entry of "allow" in one of the project's own settings files.
func (s *Settings) Owns(cited policy.Rule) bool {
	shared, local := s.ownFiles()
	return (cited.File == shared || cited.File == local) && s.IsAllow(cited)
}

// IsAllow reports whether a rule is an allow rule, of a settings file or a skill, rather than a hook or a mode.
func (s *Settings) IsAllow(cited policy.Rule) bool {
	has := func(set *ruleSet) bool {
		return slices.ContainsFunc(set.rules, func(r *rule) bool { return r.Rule == cited })
	}
	return has(&s.allow) || slices.ContainsFunc(s.extensions, func(e *extension) bool { return has(&e.allow) })
}

// Allows returns the allow rules of the settings files.
func (s *Settings) Allows() []policy.Rule {
	rules := make([]policy.Rule, len(s.allow.rules))
	for i, r := range s.allow.rules {
		rules[i] = r.Rule
	}
	return rules
}

// Changes returns what an edit does to each file. It never touches one that the agent skips.
func (s *Settings) Changes(e Edit) []Change {
	files := editing{}
	shared, local := s.ownFiles()
	for _, source := range s.sources {
		if source.Status == "skipped" && source.Name == shared {
			shared = local
		} else if source.Status == "skipped" && source.Name == local {
			local = shared
		}
	}
	files.replace("allow", e.Replace)
	for _, r := range e.Ask {
		// What answers a rule in someone's own file is theirs, and not for the whole team.
		if r.File == local || !inside(r.File, s.dir) {
			files.open(local).Append(r.Text, "permissions", "ask")
		} else {
			files.open(shared).Append(r.Text, "permissions", "ask")
		}
	}
	for _, name := range e.Protect {
		files.open(shared).Append("Edit(**/"+name+")", "permissions", "deny")
	}
	if e.NoAuto {
		files.open(shared).Set("disable", "permissions", "disableAutoMode")
	}
	if e.NoBypass {
		files.open(shared).Set("disable", "permissions", "disableBypassPermissionsMode")
	}
	// A single value has to be changed in the file whose value wins.
	set := func(value any, keys ...string) {
		file := shared
		if n := s.setting(localScope, keys...); n.present() && n.doc.name == local {
			file = local
		}
		files.open(file).Set(value, keys...)
	}
	if e.DefaultMode {
		set(modeDefault, "permissions", "defaultMode")
	}
	if e.Sandbox {
		set(true, "sandbox", "enabled")
		set(true, "sandbox", "failIfUnavailable")
		set(false, "sandbox", "allowUnsandboxedCommands")
	}
	if e.NoAutoAllow || e.Sandbox && s.setting(userScope, "sandbox", "autoAllowBashIfSandboxed").isTrue() {
		set(false, "sandbox", "autoAllowBashIfSandboxed")
	}
	return files.changes()
}

// editing is the files that an edit has opened.
type editing map[string]*openFile

type openFile struct {
	*jsonedit.File
	old []byte
}

func (files editing) open(name string) *openFile {
	if files[name] == nil {
		old, _ := os.ReadFile(name) // one that is missing is made
		file, err := jsonedit.Parse(old)
		if err != nil { // UTF-16 is written back as UTF-8
			file, err = jsonedit.Parse(settingsText(old))
		}
		if err != nil {
			// Its edits go nowhere, and the check that follows shows that they achieved nothing.
			file, _ = jsonedit.Parse(nil)
			return &openFile{File: file}
		}
		files[name] = &openFile{file, old}
	}
	return files[name]
}

func (files editing) replace(list string, rules map[policy.Rule][]string) {
	byFile := map[string]map[string][]string{}
	for r, with := range rules {
		if byFile[r.File] == nil {
			byFile[r.File] = map[string][]string{}
		}
		if byFile[r.File][r.Text] == nil {
			byFile[r.File][r.Text] = append([]string{}, with...)
		}
	}
	for name, texts := range byFile {
		files.open(name).Replace(func(text string) []string {
			with, replaced := texts[text]
			if !replaced {
				return []string{text}
			}
			texts[text] = nil // a repeat of the rule just goes
			return with
		}, "permissions", list)
	}
}

func (files editing) changes() (changes []Change) {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if f := files[name]; !bytes.Equal(f.old, f.Bytes()) {
			changes = append(changes, Change{name, f.old, f.Bytes()})
		}
	}
	return changes
}

// With returns the options under which Scan sees changes as if they had been written.
func (opt Options) With(changes []Change) Options {
	opt.Overlay = map[string][]byte{}
	for _, c := range changes {
		opt.Overlay[c.File] = c.New
	}
	return opt
}

// Exactly returns, for the parts of a call that a wildcard rule lets through, rules that admit no
// more than those parts. Each is kept only if the wildcard allowed as much in every mode.
func (s *Settings) Exactly(step policy.Step) map[policy.Rule][]string {
	call, err := ToCall(step, s.dir, nil)
	if err != nil {
		return nil
	}
	exact := map[policy.Rule][]string{}
	note := func(part policy.Step, text string) {
		d, auto := s.Decide(modeDefault, part), s.Decide(modeAuto, part)
		kept := parseRule(policy.Rule{Text: text})
		kept.pattern = parseCommandPattern(kept.content)
		if d.Outcome == policy.Allow && d.Rule.Text != text && (auto.Outcome == policy.Allow || kept.tooBroadForAuto() || !slices.Contains(s.Modes(), modeAuto)) {
			exact[d.Rule] = append(exact[d.Rule], text)
		}
	}
	switch call.Action {
	case effect.Shell:
		for _, c := range parseScript(call.Command, s.home).commands {
			if c.text != "" && !strings.ContainsAny(c.text, "*\n\\") {
				note(toolArgs{Command: c.text}.step("Bash"), "Bash("+strings.NewReplacer("(", `\(`, ")", `\)`).Replace(c.text)+")")
			}
		}
	case effect.Fetch:
		note(step, "WebFetch(domain:"+boundary.Host(call.URL)+")")
	case effect.MCP:
		note(step, step.Tool)
	}
	return exact
}
