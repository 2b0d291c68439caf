package jsonedit

import "testing"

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
