package glob

import (
	"flag"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"pgregory.net/rapid"
)

func init() { _ = flag.Set("rapid.seed", "1") }

func paths(names ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(names), 1, 3), func(s []string) string { return "/" + strings.Join(s, "/") })
}

var (
	somePattern = paths("a", "b", "ab", "*", "a*", "*b", "*a*", "**")
	somePath    = paths("a", "b", "ab", "ba", "aab", "c")
)

func TestMatchAgreesWithDoublestar(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern, path := somePattern.Draw(t, "pattern")+"/*", somePath.Draw(t, "path")
		if got, want := Match(pattern, path), doublestar.MatchUnvalidated(pattern, path); got != want {
			t.Fatalf("Match = %v, want %v", got, want)
		}
	})
}

func TestMeetIsTheIntersection(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b := somePattern.Draw(t, "a"), somePattern.Draw(t, "b")
		both := Meet(a, b)
		for _, path := range rapid.SliceOfN(somePath, 30, 30).Draw(t, "paths") {
			if got, want := MatchAny(both, path), Match(a, path) && Match(b, path); got != want {
				t.Fatalf("%s in %q = %v, want %v", path, both, got, want)
			}
		}
	})
}

func TestInstancesStandForTheWholePattern(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern, rule := somePattern.Draw(t, "pattern")+"/*", somePattern.Draw(t, "rule")
		for _, path := range Instances(pattern) {
			if !Match(pattern, path) {
				t.Fatalf("%s is no instance", path)
			}
			if !Match(rule, path) {
				return
			}
		}
		for _, path := range rapid.SliceOfN(somePath, 30, 30).Draw(t, "paths") {
			if Match(pattern, path) && !Match(rule, path) {
				t.Fatalf("the rule matches every instance, but not %s", path)
			}
		}
	})
}

func TestMeetSaysTooMuchPastItsLimit(t *testing.T) {
	a, b := "/"+strings.Repeat("a*", 9), "/"+strings.Repeat("*b", 8)+"/c"
	if got := Meet(a, b); len(got) != 1 || got[0] != a {
		t.Errorf("got %q, want %q", got, a)
	}
}
