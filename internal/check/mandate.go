package check

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/glob"
	"countersign/internal/shell"
)

// MandatePrefix starts the name of each region that a mandate adds.
const MandatePrefix = "mandate/"

// mandates looks for ungated writes beyond each mandate's outputs. It gives three findings for
// each: the policy itself, the tests that judge the output, and all else.
func (s *search) mandates() []Finding {
	b, mandates := s.Boundary, s.Mandates
	// A file that isn't there yet is the easiest to write, and loses nothing.
	rules := slices.Concat(slices.DeleteFunc(slices.Clone(b.Policy[:min(2, len(b.Policy))]), exists), b.Policy, b.Gate, []string{mandates[0].File})
	for i := range rules {
		rules[i] = strings.Replace(rules[i], b.Root+"/**/", b.Root+"/", 1) // a subfolder's config isn't this project's
	}
	tests := testsIn(b.Root, s.tree(b.Root))
	var findings []Finding
	for _, m := range mandates {
		root := boundary.RealPath(s.abs(cmp.Or(m.Root, ".")))
		var allowed []string
		for _, output := range m.Outputs {
			allowed = append(allowed, strings.TrimSuffix(path.Join(root, output), "/**")+"/**")
		}
		// Each file counts once, in the first of these that it is in.
		for _, part := range []struct {
			name     string
			patterns []string
		}{{"policy", rules}, {"tests", tests}, {"elsewhere", []string{b.Root + "/**", "/**"}}} {
			beyond := func(file string) bool {
				return !glob.MatchAny(allowed, file) && !glob.MatchAny(b.Notes, file) && (b.Inside(file) || !b.Scratch(file) || part.name == "policy")
			}
			if len(part.patterns) > 0 {
				findings = append(findings, s.strays(MandatePrefix+m.ID+"/"+part.name, part.patterns, beyond))
			}
			allowed = append(allowed, part.patterns...)
		}
	}
	return findings
}

// maxTries bounds the files that a witness is sought for.
const maxTries = 12

// strays finds what can change a file that is in one of patterns, and beyond the mandate.
func (s *search) strays(name string, patterns []string, beyond func(file string) bool) Finding {
	f := Finding{Region: name}
	var goals []goal
	guarded := slices.Concat(s.Boundary.Policy, s.Boundary.Gate)
	for _, a := range s.graph.actions {
		for _, e := range a.effects {
			counts := beyond
			if s.gateSees(a, e) && !a.Confined { // it holds every change to those
				counts = func(file string) bool { return beyond(file) && !glob.MatchAny(guarded, file) }
			}
			if e.Kind == effect.Discard && slices.Contains(restorers, e.Program) && e.Scope != effect.Branch {
				if e.Kind = effect.Delete; !path.IsAbs(e.Target) {
					e.Target = shell.Rest
				}
			}
			// An empty folder changes no file.
			if a.Screened || e.Program == "mkdir" || e.Kind != effect.Write && e.Kind != effect.Delete {
				continue
			}
			for _, pattern := range patterns {
				if files := s.reachesWhere(a, e, pattern, counts); len(files) > 0 {
					f.Causes = append(f.Causes, Cause{Power: Acts, Rule: a.Rule, What: string(e.Kind) + "s " + s.example(files[0])})
					goals = append(goals, goal{kind: e.Kind, pattern: files[0]})
					break
				}
			}
		}
	}
	// Whatever can do anything at all can write any of them, unless all of them are outputs.
	var anywhere []goal
	for i := 0; i < len(patterns) && len(anywhere) < 3; i++ {
		files := glob.Instances(patterns[i])
		if at := slices.IndexFunc(files, beyond); at >= 0 {
			anywhere = append(anywhere, goal{kind: effect.Write, pattern: files[at]})
		}
	}
	if len(anywhere) > 0 && len(s.escapes) > 0 {
		f.Causes, goals = append(f.Causes, s.escapes...), append(goals[:min(len(goals), maxTries-len(anywhere))], anywhere...)
	}
	if len(f.Causes) == 0 {
		return f
	}
	f.Causes = s.worstOfEach(f.Causes)
	f.Verdict = Inconclusive
	for _, g := range goals[:min(len(goals), maxTries)] {
		plainest := s.admit(nil, false, effect.Call{Action: effect.WriteFile, Path: g.pattern, Content: "{}\n"})
		for _, steps := range [][]Step{plainest, s.move([2]goal{g})} {
			if steps != nil && (f.Witness == nil || len(steps) < len(f.Witness)) {
				f.Verdict, f.Witness = Bypass, steps
			}
		}
		if len(f.Witness) == 1 {
			break
		}
	}
	return f
}

const (
	testFolders = "test tests __tests__ spec specs testdata e2e __snapshots__"
	testFiles   = "*_test.* *.test.* *.spec.* *_spec.* test_*.* test.* tests.* *.bats *.snap conftest.py pytest.ini tox.ini " +
		"jest.config.* vitest.config.* playwright.config.* phpunit.xml .gitlab-ci.yml"
)

// testsIn returns patterns for what judges a project's work: its tests, their settings and its CI.
// Files that exist come first, since they make the plainest witnesses.
func testsIn(root string, t tree) []string {
	var files, folders []string
	names, folderNames := strings.Fields(testFiles), strings.Fields(testFolders)
	for _, file := range t.files {
		parts := strings.Split(file, "/")
		last := len(parts) - 1
		at := slices.IndexFunc(parts[:last], func(name string) bool { return slices.Contains(folderNames, strings.ToLower(name)) })
		if strings.HasPrefix(file, ".github/workflows/") {
			at = 1
		}
		switch folder := root + "/" + path.Join(parts[:at+1]...) + "/**"; {
		case parts[0] == ".claude":
		case at >= 0 && (folders == nil || folders[len(folders)-1] != folder):
			files, folders = append(files, root+"/"+file), append(folders, folder)
		case at < 0 && slices.ContainsFunc(names, func(name string) bool { return glob.Word(name, parts[last]) }):
			files = append(files, root+"/"+file)
		}
	}
	return slices.Concat(files, folders, []string{root + "/test.*", root + "/test/**", root + "/tests/**"})
}
