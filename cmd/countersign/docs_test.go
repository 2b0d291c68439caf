package main

import (
	"io/fs"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"countersign/internal/cli"
)

var checkout = os.DirFS("../..")

func readPage(t *testing.T, name string) string {
	text, err := fs.ReadFile(checkout, name)
	if err != nil {
		t.Error(err)
	}
	return string(text)
}

// TestLinks follows each link between pages, to its heading if it names one.
func TestLinks(t *testing.T) {
	link, heading, dropped := regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`), regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md"} {
		names, _ := fs.Glob(checkout, pattern)
		for _, name := range names {
			for _, found := range link.FindAllStringSubmatch(readPage(t, name), -1) {
				target := name
				if found[1] != "" {
					target = path.Join(path.Dir(name), found[1])
				}
				if _, err := fs.Stat(checkout, target); err != nil {
					t.Errorf("%s links to %s, which isn't there", name, target)
				} else if found[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(readPage(t, target), -1), func(h []string) bool {
					return strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == found[2]
				}) {
					t.Errorf("%s links to #%s, which %s lacks", name, found[2], target)
				}
			}
		}
	}
}

// TestImportsPointDown holds the packages to the order in which docs/architecture.md lists them.
func TestImportsPointDown(t *testing.T) {
	row := map[string]int{}
	for i, cell := range regexp.MustCompile("(?m)^\\| (`[^|]*)").FindAllStringSubmatch(readPage(t, "docs/architecture.md"), -1) {
		for name := range strings.SplitSeq(cell[1], ",") {
			row[strings.Trim(name, "` ")] = i + 1
		}
	}
	out, err := exec.Command("go", "list", "-deps", "-f", `{{if .Module}}{{if .Module.Main}}{{.ImportPath}} {{join .Imports " "}}{{end}}{{end}}`, "../../internal/cli").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(out)) {
		names := regexp.MustCompile(`countersign/internal/(\S+)`).FindAllStringSubmatch(line, -1)
		from := names[0][1]
		if row[from] == 0 {
			t.Errorf("the page doesn't list %s", from)
			continue
		}
		for _, to := range names[1:] {
			if row[to[1]] != 0 && row[to[1]] <= row[from] {
				t.Errorf("%s imports %s, which isn't below it", from, to[1])
			}
		}
	}
}

func TestChangelogHasThisVersion(t *testing.T) {
	if newest := regexp.MustCompile(`(?m)^## (\S+)`).FindStringSubmatch(readPage(t, "CHANGELOG.md")); newest == nil || newest[1] != cli.Version {
		t.Errorf("the newest entry is %q, and the version is %s", newest, cli.Version)
	}
}
