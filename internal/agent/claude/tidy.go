package claude

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"countersign/internal/boundary"
	"countersign/internal/policy"
	"countersign/internal/safe"
	"countersign/internal/wordlist"
)

// The names of findings. Each is an anchor in docs/reference/tidy.md.
const (
	duplicateRule    = "duplicate-rule"
	coveredRule      = "covered-rule"
	shadowedAllow    = "shadowed-allow"
	neverMatches     = "never-matches"
	protectsNothing  = "protects-nothing"
	credentialInRule = "credential-in-rule"
)

// Finding is a rule that is dead weight, or worse.
type Finding struct {
	Name    string
	List    policy.Outcome
	Rule    policy.Rule
	Why     string
	By      policy.Rule // the rule that makes it needless, if one does
	Instead string      // the spelling that would work, if one is known
	// Removable means that taking it out was shown to change no decision.
	Removable bool

	parsed *rule
}

// entry is a rule as it stands in a list, whether or not it means anything.
type entry struct {
	policy.Rule
	list   policy.Outcome
	parsed *rule // nil if no call can match it
	scope  scope
}

// Tidy returns what is wrong with the rules in the project's and the user's settings, in order of place.
func (s *Settings) Tidy() []Finding {
	entries := s.entries()
	covering := indexEntries(entries)
	var findings []Finding
	for i, e := range entries {
		if e.scope > localScope || strings.HasPrefix(e.Text, "//") || strings.HasPrefix(e.Text, "#") {
			continue // people write comments as rules, since JSON has none
		}
		found := Finding{List: e.list, Rule: e.Rule, parsed: e.parsed}
		if _, categories := safe.Redact(e.Text); len(categories) > 0 {
			secret := found
			secret.Name, secret.Why = credentialInRule, "it holds a credential ("+strings.Join(categories, ", ")+"): replace the credential, and delete the rule"
			findings = append(findings, secret)
		}
		if s.findDead(&found, e) || findNeedless(&found, entries, i, covering.candidates(e.parsed)) {
			found.Removable = e.scope != userScope && found.Name != protectsNothing
			findings = append(findings, found)
		}
	}
	s.keepWhatMatters(findings)
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Rule.File, b.Rule.File), cmp.Compare(a.Rule.Line, b.Rule.Line))
	})
	return findings
}

func (s *Settings) entries() (entries []entry) {
	for _, l := range s.layers {
		for _, list := range []policy.Outcome{policy.Deny, policy.Ask, policy.Allow} {
			for _, item := range l.get("permissions", string(list)).items() {
				if item.kind() != '"' {
					continue
				}
				var alone ruleSet
				e := entry{Rule: item.rule(item.text()), list: list, scope: l.scope}
				if alone.add(e.Rule, list, anchors{l.anchor, s.dir, s.home}); len(alone.rules) > 0 {
					e.parsed = alone.rules[0]
				}
				entries = append(entries, e)
			}
		}
	}
	return entries
}

// findDead describes a rule that no call can match, or that misses what it was surely meant for.
func (s *Settings) findDead(f *Finding, e entry) bool {
	tool, content, _ := strings.Cut(strings.TrimSuffix(strings.TrimSpace(e.Text), ")"), "(")
	proper := strings.TrimSpace(tool)
	for known := range strings.FieldsSeq("Bash Read Edit Write WebFetch WebSearch Skill Agent") {
		if strings.EqualFold(known, proper) {
			proper = known
		}
	}
	spelled := func(tool, content string) string { return strings.TrimSuffix(tool+"("+content+")", "()") }
	isPath := proper == "Read" || proper == "Edit"
	switch r := e.parsed; {
	case proper != tool || e.Text != strings.TrimSpace(e.Text):
		f.Why, f.Instead = "a tool's name must be exact, with no space around it", spelled(proper, content)
	case r == nil && wordlist.Has("Write MultiEdit NotebookEdit", tool) && content != "":
		f.Why, f.Instead = "paths are only looked up in Read and Edit rules", spelled("Edit", content)
	case r == nil && wordlist.Has("Glob Grep LS", tool) && content != "":
		f.Why, f.Instead = "paths are only looked up in Read and Edit rules", spelled("Read", content)
	case r == nil && tool == "WebFetch" && content != "":
		f.Why, f.Instead = "a fetch is matched by its host alone", spelled(tool, "domain:"+boundary.Host(strings.TrimPrefix(content, "domain:")))
	case r == nil:
		f.Why = "it isn't in a form that the agent reads"
	case r.content == "" && strings.Contains(r.tool, " "):
		f.Why, f.Instead = "it names no tool", spelled("Bash", e.Text)
	case isPath && strings.Contains(content, "{") && strings.Contains(content, ",") && e.list != policy.Allow:
		f.Why = "braces aren't expanded: write one rule for each alternative"
	case isPath && s.meansAbsolute(content):
		f.Why, f.Instead = "one leading slash starts at the settings file's project, not at the root", spelled(tool, "/"+content)
		if rest, ok := strings.CutPrefix(content, s.home+"/"); ok {
			f.Instead = spelled(tool, "~/"+rest)
		}
	case r.tool == "Bash" && r.content != "" && e.list == policy.Allow:
		if _, runs := shellFamily(r); runs {
			return false
		}
		f.Why = "it is a fragment of shell, and rules are matched against whole commands"
	default:
		return false
	}
	if f.Name = protectsNothing; e.list == policy.Allow {
		f.Name = neverMatches
	}
	return true
}

// meansAbsolute reports whether a path that the agent takes to be in the project starts as a system's do.
func (s *Settings) meansAbsolute(content string) bool {
	top, _, _ := strings.Cut(strings.TrimPrefix(content, "/"), "/")
	return strings.HasPrefix(content, "/") && fileSize(under(s.dir, top)) < 0 &&
		(wordlist.Has("home Users root etc usr var opt private mnt proc", top) || strings.HasPrefix(content, s.home+"/") || strings.HasPrefix(content, s.dir+"/"))
}

// coverIndex files the places of entries under text that begins a key of every rule that they cover.
type coverIndex map[string][]int

func indexEntries(entries []entry) coverIndex {
	index := coverIndex{}
	for i, e := range entries {
		if e.parsed != nil {
			for _, key := range e.parsed.keys() {
				index[key] = append(index[key], i)
			}
		}
	}
	return index
}

func (r *rule) keys() []string {
	switch {
	case r.content == "":
		return []string{r.pattern.head()}
	case r.path.base != "":
		return []string{r.tool + "(" + strings.TrimSuffix(r.content, "**"), r.tool + "=" + strings.Join(r.path.folded, "/")}
	}
	return []string{r.tool + "(" + r.pattern.head()}
}

// candidates returns, in order, the entries that may cover r.
func (index coverIndex) candidates(r *rule) (places []int) {
	for _, key := range r.keys() {
		for n := range len(key) + 1 {
			places = append(places, index[key[:n]]...)
		}
	}
	slices.Sort(places)
	return slices.Compact(places)
}

// findNeedless looks for another rule that does all that entry i does. It counts only one that
// everyone who has this rule has too: in the same file or, for a local rule, in the shared one.
func findNeedless(f *Finding, entries []entry, i int, candidates []int) bool {
	e := entries[i]
	for _, j := range candidates {
		other := entries[j]
		if i == j || other.parsed.tool != e.parsed.tool && !strings.HasPrefix(other.Text, "mcp__") ||
			other.File != e.File && (e.scope != localScope || other.scope != projectScope) || !other.parsed.covers(e.parsed) {
			continue
		}
		switch same := e.parsed.covers(other.parsed); {
		case other.list != e.list && e.list == policy.Allow:
			f.Name, f.Why = shadowedAllow, "a rule in \""+string(other.list)+"\" covers it, and wins"
		case other.list != e.list || same && j > i:
			continue
		case same:
			f.Name, f.Why = duplicateRule, "it means the same as another rule"
		default:
			f.Name, f.Why = coveredRule, "another rule covers it"
		}
		f.By = other.Rule
		return true
	}
	return false
}

// covers reports whether r matches all that other does, going by their patterns alone.
func (r *rule) covers(other *rule) bool {
	switch {
	case r.content == "" && other.content != "":
		return r.tool == "Bash" || r.tool == "WebFetch"
	case r.content != "" && other.content == "":
		return false
	case r.tool == "Read" || r.tool == "Edit":
		// What a negation takes out depends on the order of the rules, and what ** adds on their list.
		if r.content == "" || r.path.negated || other.path.negated {
			return r.Text == other.Text && !r.path.negated
		}
		return r.path.whole == other.path.whole && r.path.onlyDirs == other.path.onlyDirs && slices.Equal(r.path.folded, other.path.folded) ||
			r.path.whole && !strings.ContainsAny(r.content[:len(r.content)-2], "*?[") && strings.HasPrefix(other.content, r.content[:len(r.content)-2])
	}
	return !slices.ContainsFunc(other.pattern.instances(), func(text string) bool { return !r.pattern.match(text) })
}

// instances returns texts that only a pattern which covers w matches all of.
func (w wildcard) instances() []string {
	texts := []string{strings.Join(w.parts, "ǂ")}
	if w.bare {
		texts = append(texts, w.head())
	}
	return texts
}

// Without returns the changes that take out every removable rule.
func (s *Settings) Without(findings []Finding) []Change {
	type place struct {
		file string
		list policy.Outcome
		text string
	}
	drop, keep := map[place]int{}, map[place]int{}
	for _, e := range s.entries() {
		keep[place{e.File, e.list, e.Text}]++
	}
	lists := map[place]bool{}
	for _, f := range findings {
		if at := (place{f.Rule.File, f.List, f.Rule.Text}); f.Removable {
			drop[at]++
			lists[place{at.file, at.list, ""}] = true
		}
	}
	files := editing{}
	for list := range maps.Keys(lists) {
		files.open(list.file).Replace(func(text string) []string {
			at := place{list.file, list.list, text}
			if keep[at]--; keep[at] < drop[at] { // of equal rules, the last ones go
				return nil
			}
			return []string{text}
		}, "permissions", string(list.list))
	}
	return files.changes()
}
