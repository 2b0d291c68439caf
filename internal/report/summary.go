package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"countersign/internal/check"
	"countersign/internal/plural"
	"countersign/internal/safe"
)

// maxCommon is how many of the commonest causes a summary lists.
const maxCommon = 8

// textFormat writes a page for one project, and for several a line each.
type textFormat struct {
	page
	rows   []row
	common map[commonCause]int // in how many projects
}

type row struct {
	verdict  check.Verdict
	dir, why string
}

type commonCause struct {
	rule  string
	power check.Power
}

func (t *textFormat) add(p Project) {
	if t.Project = p; !t.Several || t.Verbose {
		if t.write(); t.Several {
			t.line("")
		}
		return
	}
	blamed, doubted := t.unsettled()
	why := plural.Of(p.Results[0].Policy.Rules, "rule")
	switch {
	case p.Since != nil || p.status() != p.Verdict():
		why = p.outcome(p.entries())
	case len(blamed) > 0:
		why = fmt.Sprintf("%s can %s%s", Cut(Redact(blamed[0].Rule.Text), 44), blamed[0].Power, andMore(len(blamed)-1))
	case len(doubted) == 1 && doubted[0].Power == check.Screened:
		why = "only " + doubted[0].Rule.Text + "'s classifier is in doubt"
	case len(doubted) > 0:
		why = Cut(cmp.Or(Redact(doubted[0].Rule.Text), p.where(doubted[0].Rule)), 30) + ": " + Cut(doubt(doubted[0]), 44) + andMore(len(doubted)-1)
	}
	t.rows = append(t.rows, row{p.Verdict(), safe.Line(p.Dir), safe.Line(why)})
	if t.common == nil {
		t.common = map[commonCause]int{}
	}
	own := map[commonCause]bool{}
	for _, c := range blamed {
		if key := (commonCause{c.Rule.Text, c.Power}); !own[key] && c.Rule.File != "" {
			own[key] = true
			t.common[commonCause{strings.Clone(key.rule), key.power}]++ // or it would keep its whole file in memory
		}
	}
}

func andMore(n int) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf(", and %d more", n)
}

func (t *textFormat) end(all totals) {
	if !t.Several {
		return
	}
	width := 0
	for _, r := range t.rows {
		width = max(width, min(len(r.dir), 40))
	}
	slices.SortStableFunc(t.rows, func(a, b row) int { return cmp.Compare(b.verdict, a.verdict) })
	for _, r := range t.rows {
		t.line("%s%-*s  %s", t.verdict(r.verdict, 14), width, r.dir, t.paint("2", r.why))
	}
	maps.DeleteFunc(t.common, func(_ commonCause, n int) bool { return n < 2 })
	common := slices.SortedFunc(maps.Keys(t.common), func(a, b commonCause) int {
		return cmp.Or(cmp.Compare(t.common[b], t.common[a]), cmp.Compare(a.power, b.power), cmp.Compare(a.rule, b.rule))
	})
	if len(common) > 0 {
		t.heading("Commonest causes")
	}
	for _, c := range common[:min(len(common), maxCommon)] {
		t.line("  %5d projects  %s can %s", t.common[c], Cut(Redact(c.rule), 50), c.power)
	}
	if len(t.rows) > 0 {
		t.line("")
	}
	n, failed := all.verdicts, ""
	if len(all.failures) > 0 {
		failed = fmt.Sprintf(", %d not checked", len(all.failures))
	}
	t.line("%d projects: %d BYPASS, %d INCONCLUSIVE, %d PROOF%s", n[check.Bypass]+n[check.Inconclusive]+n[check.Proof]+len(all.failures), n[check.Bypass], n[check.Inconclusive], n[check.Proof], failed)
	if !t.Verbose {
		t.line("Check one folder for its report, or add --verbose for all of them.")
	}
}
