package check_test

import (
	"fmt"
	"strings"
	"testing"

	"countersign/internal/check"
)

func TestAFolderThatIsTooLargeToListGetsNoProof(t *testing.T) {
	p, rules := newProject(t), permissions{[]string{"Bash(make build)"}, []string{}, []string{}}
	if got := p.check(t, rules, "default").Verdict(); got != check.Proof {
		t.Fatal(got)
	}
	defer func(limit int) { *check.MaxWalked = limit }(*check.MaxWalked)
	*check.MaxWalked = 5
	if f := p.check(t, rules, "default").Findings[1]; f.Verdict != check.Inconclusive || !strings.Contains(f.Causes[0].What, "over 5 files") {
		t.Error(f)
	}
}

func TestTheLastOfManyReadableFoldersCounts(t *testing.T) {
	p, rules := newProject(t), permissions{[]string{"Bash(make build)"}, []string{}, []string{}}
	for i := range 12 {
		rules.Allow = append(rules.Allow, fmt.Sprintf("Read(~/w%d/**)", i), fmt.Sprintf("Edit(~/w%d/*.png)", i))
	}
	rules.Allow = append(rules.Allow, "Read(~/z/**)", "Edit(~/z/Makefile)")
	f := p.check(t, rules, "default").Findings[1]
	if !strings.Contains(fmt.Sprint(f.Causes), "~/z/Makefile") {
		t.Error(f)
	}
}
