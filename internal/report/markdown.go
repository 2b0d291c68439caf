package report

import (
	"bufio"
	"fmt"
	"strings"

	"countersign/internal/check"
	"countersign/internal/safe"
)

// maxListed keeps a report within what a comment on a pull request may hold.
const maxListed = 40

// markdownFormat writes a report for a pull request. All text from a project's files goes in code spans,
// where nothing is markup, a link or a mention.
type markdownFormat struct {
	out     *bufio.Writer
	verbose bool
}

func (m markdownFormat) add(p Project) { markdown{page{p, Style{Verbose: m.verbose}, m.out}}.write() }

func (m markdownFormat) end(all totals) {
	for _, f := range all.failures {
		fmt.Fprintf(m.out, "## Not checked: %s\n\n%s\n\n", span(f.Dir), span(f.Error))
	}
}

type markdown struct{ page }

func (m markdown) write() {
	m.line("## %s: %s\n", m.Verdict(), span(m.title()))
	entries := m.entries()
	if outcome := m.outcome(entries); outcome != "" {
		head, rest, _ := strings.Cut(outcome, ": ")
		m.line("**%s:** %s\n", head, span(rest))
	}
	for _, notice := range m.notices() {
		m.line("> %s\n", span(notice))
	}
	head, rule := "| Region |", "|---|"
	for _, r := range m.Results {
		head, rule = head+" "+cell(r.Policy.Mode)+" |", rule+"---|"
	}
	m.line("%s\n%s", head, rule)
	for i, f := range m.Results[0].Findings {
		row := "| " + cell(f.Region) + " |"
		for _, r := range m.Results {
			row += " " + r.Findings[i].Verdict.String() + " |"
		}
		m.line("%s", row)
	}
	worse, accepted, causes, doubts := m.sections(entries)
	m.section(worse)
	for _, f := range m.witnessed(m.Verbose) {
		m.witness(f)
	}
	m.section(causes)
	m.section(doubts)
	m.section(accepted)
	if assumed := m.assumptions(); len(assumed) > 0 {
		m.line("\n### Assumed\n")
		for _, a := range assumed {
			m.line("- %s", span(a))
		}
	}
	m.line("")
	for _, line := range m.sourceList(false) {
		m.line("%s\n", span(line))
	}
}

func (m markdown) section(s section) {
	if len(s.groups) > 0 {
		m.line("\n### %s\n", s.title)
	}
	for i, g := range s.groups {
		if i == maxListed && !m.Verbose && g.accepted == "" {
			m.line("- and %d more; `--verbose` has all", len(s.groups)-i)
			break
		}
		what, fix := details(g.Cause)
		m.line("- %s %s can %s %s", span(m.fit(m.name(g.entry), 2*maxWidth)), span(m.where(g.Rule)), g.Power, span(m.fit(what, 2*maxWidth)))
		m.line("  - %s in %s", g.Verdict, span(strings.Join(g.regions, ", ")))
		switch {
		case g.worse != "":
			m.line("  - **Worse:** %s", g.worse)
		case g.accepted != "":
			m.line("  - Reason: %s", span(g.accepted))
		case fix != "":
			m.line("  - Fix: %s", span(fix))
		}
	}
}

func (m markdown) witness(f finding) {
	m.line("\n### Witness for %s in %s mode\n\n```mermaid\nflowchart TD", span(f.Region), span(f.mode))
	m.line(`  s0(["The agent"])`)
	for i, step := range f.Witness {
		m.line(`  s%d -->|"%s"| s%d["%s"]`, i, label(Cut(Redact(step.Rule.Text), 60)), i+1, label(Cut(step.Tool+": "+m.step(step), 160)))
	}
	m.line("  s%d ==> region([\"%s\"])\n```\n", len(f.Witness), label(f.Region+" "+check.Bypass.String()))
	for i, step := range f.Witness {
		m.line("%d. %s %s, allowed by %s %s", i+1, span(step.Tool), span(m.fit(m.step(step), 10*maxWidth)), span(m.fit(Redact(step.Rule.Text), 2*maxWidth)), span(m.where(step.Rule)))
	}
}

// span returns text as a code span, fenced by more backticks than it holds in a row.
func span(text string) string {
	if text = safe.Line(text); strings.TrimSpace(text) == "" {
		return ""
	}
	longest := 0
	for run := range strings.FieldsFuncSeq(text, func(r rune) bool { return r != '`' }) {
		longest = max(longest, len(run))
	}
	if longest > 0 {
		text = " " + text + " "
	}
	fence := strings.Repeat("`", longest+1)
	return fence + text + fence
}

// cell is span for a table, which a bar would split even inside code.
func cell(text string) string { return span(strings.ReplaceAll(text, "|", `\x7c`)) }

// label returns text for a quoted Mermaid label. Mermaid reads HTML, Markdown and formulas there, so
// all but letters and digits become its entity codes.
func label(text string) string {
	var out strings.Builder
	for _, r := range text {
		// Mermaid takes "direction LR" for a statement even inside quotes.
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == ' ' && !strings.HasSuffix(out.String(), "direction") && out.Len() > 0 {
			out.WriteRune(r)
		} else {
			fmt.Fprintf(&out, "#%d;", r)
		}
	}
	if out.Len() == 0 {
		return "#32;"
	}
	return out.String()
}
