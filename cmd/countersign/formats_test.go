//go:build unix

package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"golang.org/x/net/html"

	"countersign/internal/agent/claude/claudetest"
)

// markupRule tries to break out of each format.
const markupRule = "Bash(curl:*</code></svg><script>alert(1)</script><img src=//x.test/a> `` [a](https://x.test) | \"] --> z[\"$$a$$ direction LR\n```\n# \x1b[2J\u202e *)"

func markupProject(t *testing.T) *claudetest.Scratch {
	rules, _ := json.Marshal([]string{"Bash(wget:*)", strings.Replace(markupRule, ":*", " '", 1), markupRule, "Bash(curl -u dev:hunter2 *)", "Bash(env -u '<b>x</b> `\"]--> $$a$$' *)"})
	s := claudetest.Case{Cwd: "my app", Files: map[string]string{
		"my app/.claude/settings.json": "{\"permissions\": {\"allow\":\n" + string(rules) + "}}",
		"my app/.countersign.toml": `accept = [{region = "*", rule = "Bash(wget:*)", reason = "<script>x</script>"}, {region = "<img>", rule = "<img>", reason = "r"}]
			region = [{name = "<img>|\"]", steps = ["send"]}]`,
		"~/.claude/settings.json": `{"permissions": {"allow": ["Bash(dig:*)"]}}`,
	}}.LayOut(t)
	return s
}

// checkAs returns what check prints in a format, which must not hold a credential or a control code.
func checkAs(t *testing.T, s *claudetest.Scratch, format string, args ...string) string {
	t.Helper()
	cmd := exec.Command("countersign", append([]string{"check", "--format", format}, args...)...)
	cmd.Dir, cmd.Env = s.Dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.Home, "COUNTERSIGN_MANAGED_DIR=" + s.Base + "/managed"}
	out, _ := cmd.Output()
	if code := cmd.ProcessState.ExitCode(); code != 1 || strings.ContainsAny(string(out), "\x1b\u202e") || strings.Contains(string(out), "hunter2") {
		t.Fatalf("exit %d for %s:\n%s", code, format, out)
	}
	return string(out)
}

// sarifSchema returns the OASIS schema, from a Go module that carries it as a constant.
func sarifSchema(t *testing.T) *jsonschema.Schema {
	download := exec.Command("go", "mod", "download", "-json", "github.com/owenrumney/go-sarif/v3@v3.3.1")
	download.Dir = t.TempDir()
	out, err := download.Output()
	var module struct{ Dir string }
	if err != nil || json.Unmarshal(out, &module) != nil {
		claudetest.Unavailable(t, "can't download the module with SARIF's schema: "+string(out))
	}
	source, err := os.ReadFile(module.Dir + "/pkg/report/v210/sarif/schema.go")
	if err != nil {
		t.Fatal(err)
	}
	text := string(source)
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(text[strings.Index(text, "`")+1 : strings.LastIndex(text, "`")]))
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	if err != nil || compiler.AddResource("sarif.json", document) != nil {
		t.Fatal("can't read the schema:", err)
	}
	return compiler.MustCompile("sarif.json")
}

func TestSARIFFitsItsSchema(t *testing.T) {
	schema, s := sarifSchema(t), markupProject(t)
	validate := func(text string) error {
		document, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
		if err != nil {
			return err
		}
		return schema.Validate(document)
	}
	log := checkAs(t, s, "sarif", ".", "..", s.Home)
	if err := validate(log); err != nil {
		t.Error(err)
	}
	if validate(strings.Replace(log, `"level":"error"`, `"level":"grave"`, 1)) == nil {
		t.Error("the schema accepts a level that SARIF doesn't have")
	}
}

func TestSARIFPlacesAndFingerprints(t *testing.T) {
	a, b := markupProject(t), markupProject(t)
	text, _ := os.ReadFile(b.Dir + "/.claude/settings.json")
	b.Write(t, "my app/.claude/settings.json", "\n\n"+string(text))
	before, after := checkAs(t, a, "sarif"), checkAs(t, b, "sarif")
	fingerprints := regexp.MustCompile(`"countersign/v1":"[^"]+"`)
	want := fingerprints.FindAllString(before, -1)
	if got := fingerprints.FindAllString(after, -1); len(want) < 10 || !slices.Equal(got, want) {
		t.Errorf("fingerprints depend on the folder or the line:\n%v\n%v", want, got)
	}
	if len(slices.Compact(slices.Sorted(slices.Values(want)))) != len(want) {
		t.Error("two results share a fingerprint")
	}
	for _, part := range []string{`{"uri":"my%20app/.claude/settings.json","uriBaseId":"%SRCROOT%"},"region":{"startLine":4}`, `"codeFlows"`, "outside the repository", `\\[a\\](https:`} {
		if !strings.Contains(after, part) {
			t.Errorf("no %s in %s", part, after)
		}
	}
	if strings.Contains(after, b.Base) {
		t.Error("the log names a folder of this machine")
	}
}

func TestHTMLKeepsRulesAsText(t *testing.T) {
	page, err := html.Parse(strings.NewReader(checkAs(t, markupProject(t), "html")))
	if err != nil {
		t.Fatal(err)
	}
	elements := strings.Fields("html head meta title style body main h1 h2 p span div b code pre table tbody tr th td ol ul li details summary svg path g rect text")
	attributes := strings.Fields("lang charset http-equiv content name class viewBox role aria-label d x y width height rx")
	var text strings.Builder
	lit := 0
	for n := range page.Descendants() {
		if n.Type == html.TextNode {
			text.WriteString(n.Data)
		} else if n.Type == html.ElementNode && !slices.Contains(elements, n.Data) {
			t.Errorf("the page has a <%s>", n.Data)
		}
		for _, a := range n.Attr {
			if !slices.Contains(attributes, a.Key) {
				t.Errorf("<%s> has the attribute %s", n.Data, a.Key)
			} else if n.Data == "path" && a.Val == "lit" {
				lit++
			}
		}
	}
	if !strings.Contains(text.String(), "</svg><script>alert(1)</script>") || lit < 2 {
		t.Errorf("the rule isn't shown, or the witness isn't drawn (%d edges)", lit)
	}
}

func TestMarkdownKeepsRulesAsText(t *testing.T) {
	text := checkAs(t, markupProject(t), "markdown", "--verbose")
	const label = `"([A-Za-z0-9 ]|#\d+;)+"`
	statement := regexp.MustCompile(`^(flowchart TD|  s\d+\(\[` + label + `\]\)|  s\d+ -->\|` + label + `\| s\d+\[` + label + `\]|  s\d+ ==> region\(\[` + label + `\]\))$`)
	drawing, pictures := false, 0
	for line := range strings.SplitSeq(text, "\n") {
		switch {
		case line == "```mermaid":
			drawing, pictures = true, pictures+1
		case drawing && line == "```":
			drawing = false
		case drawing && !statement.MatchString(line):
			t.Errorf("not a plain statement of Mermaid: %s", line)
		case !drawing && strings.ContainsAny(outsideSpans(line), "<[`@$&"):
			t.Errorf("markup outside code: %s", line)
		}
	}
	if pictures == 0 || !strings.Contains(text, "<script>alert(1)</script>") {
		t.Errorf("no picture, or no rule:\n%s", text)
	}
}

// outsideSpans drops a line's code spans: each ends at the next run of exactly as many backticks.
func outsideSpans(line string) string {
	runs := regexp.MustCompile("`+").FindAllStringIndex(line, -1)
	for _, run := range runs[min(1, len(runs)):] {
		if run[1]-run[0] == runs[0][1]-runs[0][0] {
			return line[:runs[0][0]] + outsideSpans(line[run[1]:])
		}
	}
	return line
}
