package jsonedit

import (
	"encoding/json"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"countersign/internal/textfile"

	"github.com/tailscale/hujson"
)

func TestEditsKeepTheLayout(t *testing.T) {
	for before, want := range map[string]string{
		"":                                  "{\n  \"p\": {\n    \"ask\": [\n      \"b\"\n    ]\n  },\n  \"on\": true\n}\n",
		`{"p":{"allow":["a", "b"]}, "z":1}`: `{"p":{"allow":["a1", "a2"], "ask": ["b"]}, "z":1, "on": true}`,
		"\ufeff{\r\n\t\"on\" : false,\r\n\t\"p\": {\r\n\t\t\"allow\": [\r\n\t\t\t\"b\",\r\n\t\t\t\"\\u0063\"\r\n\t\t],\r\n\t\t\"ask\": [\"x\"]\r\n\t}\r\n}": "\ufeff{\r\n\t\"on\" : true,\r\n\t\"p\": {\r\n\t\t\"allow\": [\r\n\t\t\t\"\\u0063\"\r\n\t\t],\r\n\t\t\"ask\": [\"x\", \"b\"]\r\n\t}\r\n}",
		`{"p": {"allow": ["c" , "b"], "ask": []}}`: `{"p": {"allow": ["c"], "ask": ["b"]}, "on": true}`,
	} {
		f, err := Parse([]byte(before))
		if err != nil {
			t.Fatal(err)
		}
		f.Replace(func(item string) []string {
			return map[string][]string{"a": {"a1", "a2"}, "c": {"c"}}[item]
		}, "p", "allow")
		f.Append("b", "p", "ask")
		f.Set(true, "on")
		if got := string(f.Bytes()); got != want {
			t.Errorf("%q\n got %q\nwant %q", before, got, want)
		}
	}
}

// FuzzEdits checks that an item is added where a reader will find it, that nothing else changes, and
// that taking it out again gives back every byte.
func FuzzEdits(f *testing.F) {
	for _, text := range []string{
		"{}", "\ufeff{\r\n\t\"a\": {\"b\": [1, 2]}\r\n}", `{"a":{"b":[ ]},"a":{ }}`, "{ // mine\n  \"z\": 1 // last\n}", `{"a":{"b":[1,],},}`,
		"{\n/* one */ \"z\": 1\n}", "{\"a\": {\"b\": [ // none\n]}}", "{/*\n*/\"z\":1}", `{"a":{"b":[0,/* why */1]}}`,
	} {
		f.Add(text)
	}
	decode := func(text []byte) (value map[string]any, err error) {
		if text, err = hujson.Standardize(textfile.Decode(text)); err == nil {
			err = json.Unmarshal(text, &value)
		}
		return value, err
	}
	f.Fuzz(func(t *testing.T, text string) {
		file, err := Parse([]byte(text))
		want, bad := decode([]byte(text))
		if err != nil || bad != nil {
			return
		}
		a, isObject := want["a"].(map[string]any)
		_, hasA := want["a"]
		list, isList := a["b"].([]any)
		if _, hasB := a["b"]; hasA && !isObject || hasB && !isList {
			return // callers refuse these
		}
		if !hasA {
			a = map[string]any{}
		}
		want["a"], a["b"] = a, append(list, map[string]any{"new": true})

		vacancy := file.Vacancy("a", "b")
		file.Append(map[string]bool{"new": true}, "a", "b")
		edited := file.Bytes()
		if got, err := decode(edited); err != nil || !reflect.DeepEqual(got, want) || strings.Count(string(edited), "/") != strings.Count(text, "/") {
			t.Fatalf("%q became %q: %v", text, edited, err)
		}
		if json.Valid([]byte(text)) && !json.Valid(edited) {
			t.Fatalf("%q became %q, which isn't plain JSON", text, edited)
		}
		if file, err = Parse(edited); err != nil {
			t.Fatal(err)
		}
		if file.Remove(vacancy, "a", "b", strconv.Itoa(len(list))); string(file.Bytes()) != text {
			t.Fatalf("%q came back as %q, by way of %q", text, file.Bytes(), edited)
		}
	})
}

func TestNestingIsBounded(t *testing.T) {
	if _, err := Parse([]byte(`{"a":` + strings.Repeat("[", 20<<20))); err == nil || !strings.Contains(err.Error(), "nested") {
		t.Errorf("Parse: %v", err)
	}
}
