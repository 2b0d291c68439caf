package wordlist

import (
	"flag"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func init() { _ = flag.Set("rapid.seed", "1") }

func TestHasAgreesWithFields(t *testing.T) {
	letters := rapid.SampledFrom([]rune("ab \n\t"))
	rapid.Check(t, func(t *rapid.T) {
		list := rapid.StringOf(letters).Draw(t, "list")
		for _, word := range rapid.SliceOfN(rapid.StringOfN(letters, 0, 3, -1), 20, 20).Draw(t, "words") {
			if got, want := Has(list, word), slices.Contains(strings.Fields(list), word); got != want {
				t.Fatalf("%q: got %v, want %v", word, got, want)
			}
		}
	})
}
