package check

import (
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func readMandates(t *testing.T, text string) ([]Mandate, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "mandate.json")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return ReadMandates(file)
}

func TestAMandateReadsAlikeHoweverItIsSaved(t *testing.T) {
	const clean = "{\n\"id\": \"é\",\n\"root\": \"a/b\",\n\"outputs\": [\"c/*.md\"]\n}\n"
	want, crlf := []Mandate{{ID: "é", Root: "a/b", Outputs: []string{"c/*.md"}}}, strings.ReplaceAll(clean, "\n", "\r\n")
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(crlf)
	for _, text := range []string{clean, "\ufeff" + crlf, little, big, "\n\n" + clean, strings.ReplaceAll(clean, "/", `\\`), strings.Replace(clean, "root", "Root", 1)} {
		if got, err := readMandates(t, text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
}

func TestMandatesPastTheLimitsAreRefused(t *testing.T) {
	many := func(n int) string {
		return `{"mandates": [` + strings.Repeat(`{"outputs": []},`, n-1) + `{"outputs": []}]}`
	}
	if _, err := readMandates(t, many(maxMandates)); err != nil {
		t.Error(err)
	}
	for text, want := range map[string]string{
		many(maxMandates + 1):                         fmt.Sprint("from 1 to ", maxMandates),
		many(1) + strings.Repeat(" ", maxMandateFile): "over the limit of 1 MB",
	} {
		if _, err := readMandates(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// Whatever is accepted keeps its outputs below its root, and means the same when it is written out again.
func FuzzMandate(f *testing.F) {
	for _, seed := range []string{`{"outputs": ["a/**", ".\\b"]}`, `{"mandates": [{"id": "2", "outputs": []}, {"root": "x", "outputs": ["a/../.."]}]}`, `{"outputs": ["./ a"]}`, `{"outputs": ["./!a"]}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		mandates, err := parseMandates(text)
		if err != nil {
			return
		}
		for _, m := range mandates {
			if slices.ContainsFunc(m.Outputs, func(output string) bool { return !strings.HasPrefix(path.Join("/root", output)+"/", "/root/") }) {
				t.Fatalf("%q leaves the root", m.Outputs)
			}
		}
		text, _ = json.Marshal(map[string][]Mandate{"mandates": mandates})
		if again, err := parseMandates(text); err != nil || !reflect.DeepEqual(again, mandates) {
			t.Fatalf("%v became %v, %v", mandates, again, err)
		}
	})
}
