package report

import (
	"bufio"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"countersign/internal/check"
	"countersign/internal/plural"
	"countersign/internal/policy"
	"countersign/internal/safe"
)

// Limits that keep a report on one screen.
const (
	maxRules   = 9 // of those that cause a BYPASS
	maxDoubts  = 6
	maxAssumed = 8
	maxWidth   = 100
	ruleWidth  = 48
	maxLines   = 4 // of one paragraph
)

type page struct {
	Project
	Style
	out *bufio.Writer
}

func (p page) write() {
	first := p.Results[0]
	p.line("%s  %s: %s, %s", p.verdict(p.Verdict(), 0), safe.Line(p.Dir), plural.Of(first.Policy.Rules, "rule"), plural.Of(first.Actions, "modelled action"))
	p.table()
	var entries []entry
	if p.Since != nil || len(p.Accepted) > 0 {
		entries = p.entries()
	}
	worse, accepted, _, _ := p.sections(entries)
	p.section(worse)
	// In a comparison, what was there before isn't the news.
	if p.Since == nil || p.Verbose || len(worse.groups) > 0 {
		for _, f := range p.witnessed(p.Verbose) {
			p.witness(f)
		}
	}
	if p.Since == nil || p.Verbose {
		p.explain()
	}
	p.section(accepted)
	p.line("")
	for _, line := range p.sourceList(p.Verbose) {
		p.paragraph("", "2", line)
	}
	for _, notice := range append(p.notices(), p.outcome(entries)) {
		if notice != "" {
			p.line("%s", safe.Line(notice))
		}
	}
}

func (p page) section(s section) {
	if len(s.groups) > 0 {
		p.heading(s.title)
	}
	for i, g := range s.groups {
		if i == maxRules && !p.Verbose && g.accepted == "" {
			p.line("  and %d more; --verbose has all", len(s.groups)-i)
			break
		}
		what, _ := details(g.Cause)
		p.line("  %s  can %s  %s", p.rule(g.Rule), g.Power, p.paint("2", p.fit(what, 60)))
		p.line("    %s in %s: %s", p.verdict(g.Verdict, 0), safe.Line(strings.Join(g.regions, ", ")), safe.Line(g.worse+g.accepted))
	}
}

// unsettled returns the causes that haven't been accepted: those of a BYPASS, and then the rest.
func (p page) unsettled() (blamed, doubted []check.Cause) {
	var bypassing, others []*check.Cause
	for _, f := range p.findings() {
		// Where auto mode is checked only because it isn't disabled, to disable it settles all that it adds.
		aside := !p.Verbose && f.mode != p.Results[0].Policy.Mode && (f.Verdict != check.Bypass || p.Results[0].Verdict() == check.Bypass) &&
			slices.ContainsFunc(f.Causes, func(c check.Cause) bool { return c.Power == check.Screened && p.reason(f.Region, c.Rule) == "" })
		for i := range f.Causes {
			switch c := &f.Causes[i]; {
			case aside && c.Power != check.Screened, p.reason(f.Region, c.Rule) != "":
			case f.Verdict == check.Bypass && c.Power < check.Screened:
				bypassing = append(bypassing, c)
			default:
				others = append(others, c)
			}
		}
	}
	seen := map[policy.Rule]bool{}
	blamed, doubted = distinct(bypassing, seen), distinct(others, seen)
	// A file that was skipped comes first, since none of its rules are in force, and the mode last.
	rank := func(c check.Cause) int {
		if c.Power == check.Screened {
			return 2
		}
		return min(len(c.Rule.Text), 1)
	}
	slices.SortStableFunc(doubted, func(a, b check.Cause) int { return cmp.Compare(rank(a), rank(b)) })
	return blamed, doubted
}

// explain lists the causes that haven't been accepted, and what a proof rests on.
func (p page) explain() {
	blamed, doubted := p.unsettled()
	p.causes(blamed)
	p.doubts(doubted)
	if assumed := p.assumptions(); len(assumed) > 0 && (p.Verdict() != check.Bypass || p.Verbose) {
		p.list("Assumed", assumed, maxAssumed)
	}
}

func (p page) line(format string, args ...any) {
	fmt.Fprintln(p.out, strings.TrimRight(fmt.Sprintf(format, args...), " "))
}

// paragraph writes text in lines that fit the screen, and in at most maxLines unless all was asked for.
func (p page) paragraph(indent, colour, text string) {
	text = safe.Line(text)
	for n, lead := 1, indent; text != ""; n, lead = n+1, indent+"    " {
		line := text
		if room := maxWidth - len(lead); len(text) > room {
			if end := strings.LastIndexByte(text[:room+1], ' '); end > 0 {
				line = text[:end]
			}
		}
		if text = strings.TrimLeft(text[len(line):], " "); n > maxLines && !p.Verbose {
			line, text = "and more; --verbose has all", ""
		}
		p.line("%s%s", lead, p.paint(colour, line))
	}
}

func (p page) paint(code, text string) string {
	if !p.Colour || code == "0" || text == "" {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}

func (p page) heading(text string) { p.line("\n%s", p.paint("1", text)) }

func (p page) verdict(v check.Verdict, width int) string {
	return p.paint([...]string{"1;32", "1;33", "1;31"}[v], v.String()) + strings.Repeat(" ", max(0, width-len(v.String())))
}

// fit makes text one harmless line, and cuts it short unless all was asked for.
func (p page) fit(text string, width int) string {
	if p.Verbose {
		return safe.Line(text)
	}
	return Cut(text, width)
}

func (p page) table() {
	width := 0
	for _, f := range p.Results[0].Findings {
		width = max(width, len(f.Region))
	}
	row := fmt.Sprintf("\n  %-*s  ", width, "")
	for _, r := range p.Results {
		row += p.paint("2", r.Policy.Mode) + strings.Repeat(" ", max(1, 14-len(r.Policy.Mode)))
	}
	p.line("%s", row)
	for i, f := range p.Results[0].Findings {
		row = fmt.Sprintf("  %-*s  ", width, safe.Line(f.Region))
		for _, r := range p.Results {
			row += p.verdict(r.Findings[i].Verdict, 14)
		}
		p.line("%s", row)
	}
}

func (p page) witness(f finding) {
	steps := "each of these"
	if len(f.Witness) == 1 {
		steps = "this"
	}
	p.heading(fmt.Sprintf("Witness for %s in %s mode: the agent runs %s unasked", safe.Line(f.Region), f.mode, steps))
	for i, step := range f.Witness {
		p.line("  %d. %s  %s", i+1, safe.Line(step.Tool), p.paint("36", p.fit(p.step(step), 4*maxWidth)))
		p.line("     %s", p.paint("2", p.fit(strings.TrimSpace(Redact(step.Rule.Text)+"  "+p.where(step.Rule)), maxWidth)))
	}
}

// distinct keeps the worst cause of each rule that hasn't been seen.
func distinct(causes []*check.Cause, seen map[policy.Rule]bool) (worst []check.Cause) {
	for power := range check.Unknown + 1 {
		for _, c := range causes {
			if c.Power != power {
				continue
			}
			key := c.Rule
			if key.Text == "" || c.Power == check.Screened {
				key = policy.Rule{Text: c.What}
			}
			if !seen[key] {
				seen[key], worst = true, append(worst, *c)
			}
		}
	}
	slices.SortStableFunc(worst, func(a, b check.Cause) int {
		return cmp.Or(cmp.Compare(a.Power, b.Power), cmp.Compare(cmp.Or(a.Rule.File, "~"), cmp.Or(b.Rule.File, "~")), cmp.Compare(a.Rule.Line, b.Rule.Line))
	})
	return worst
}

func (p page) causes(causes []check.Cause) {
	if len(causes) == 0 {
		return
	}
	groups := map[check.Power][]check.Cause{}
	for _, c := range causes {
		groups[c.Power] = append(groups[c.Power], c)
	}
	p.heading("Causes, worst first")
	room, left := maxRules, len(groups)
	for power := range check.Screened {
		group := groups[power]
		if len(group) == 0 {
			continue
		}
		shown, more := group, ""
		if !p.Verbose {
			left--
			shown = group[:min(len(group), max(1, room-left))] // the worst get the most room
			room -= len(shown)
		}
		if len(shown) < len(group) {
			more = ", such as"
		}
		p.line("  %s can %s%s", plural.Of(len(group), "rule"), power, more)
		for _, c := range shown {
			rule := p.rule(c.Rule)
			p.line("    %s  %s", rule, p.paint("2", p.fit(means(c), max(12, maxWidth-6-utf8.RuneCountInString(rule)))))
		}
	}
	p.heading("Fix")
	switch {
	case len(groups) == 2 && len(groups[check.WritesCode]) > 0 && len(groups[check.RunsWritten]) > 0:
		p.line("  Gate what writes those files or what runs them: each is harmless alone.")
	case slices.ContainsFunc(causes, func(c check.Cause) bool { return p.advice(c) == usualFix }):
		p.line(`  Narrow each such rule to the exact calls that you use, or move it from "allow" to "ask".`)
	default:
		p.line("  %s: %s", p.fit(Redact(causes[0].Rule.Text), 40), p.fit(p.advice(causes[0]), 2*maxWidth))
	}
	if len(causes) > maxRules && !p.Verbose {
		p.line("  `countersign fix` finds the cheapest edit, and --verbose lists all %d causes.", len(causes))
	} else {
		p.line("  `countersign fix` finds the cheapest edit, and can make it.")
	}
}

// means says how a rule comes by its power, unless the rule itself shows that.
func means(c check.Cause) string {
	what, _ := details(c)
	switch said := strings.Contains(c.Rule.Text, what); {
	case said && c.Power <= check.Sends && strings.HasPrefix(c.Rule.Text, "Bash(") && strings.Contains(c.Rule.Text, "*"):
		return "by the arguments that * admits"
	case said:
		return ""
	case c.Power <= check.WritesPolicy:
		return "through " + what
	}
	return what
}

func (p page) rule(r policy.Rule) string {
	return strings.TrimSpace(p.fit(p.where(r), 50) + "  " + p.fit(Redact(r.Text), ruleWidth))
}

func (p page) doubts(causes []check.Cause) {
	if len(causes) == 0 {
		return
	}
	shown, title := causes, "Not established"
	if room := maxDoubts; !p.Verbose {
		if p.Verdict() == check.Bypass {
			room = 1
		}
		if last := causes[len(causes)-1]; len(causes) > room {
			shown, title = slices.Clone(causes[:room]), fmt.Sprintf("Not established (%d of %d; --verbose has all)", room, len(causes))
			if room > 1 && last.Power == check.Screened {
				shown[room-1] = last
			}
		}
	}
	p.heading(title)
	for _, c := range shown {
		p.paragraph("  ", "0", p.rule(c.Rule)+": "+doubt(c))
		p.line("    → %s", p.fit(p.advice(c), 2*maxWidth))
	}
}

// doubt says why a cause rules out a proof.
func doubt(c check.Cause) string {
	what, _ := details(c)
	if c.Power < check.Screened {
		return "may " + c.Power.String() + strings.TrimSuffix(" ("+what+")", " ()") + ", but no witness was found"
	}
	if why, name, ok := strings.Cut(what, ": "); ok && len(c.Rule.Text) <= ruleWidth && strings.Contains(c.Rule.Text, name) {
		return why // the rule is beside it
	}
	return what
}

func (p page) list(title string, items []string, limit int) {
	p.heading(title)
	for i, item := range items {
		if i == limit && !p.Verbose {
			p.line("  and %d more; --verbose has all", len(items)-i)
			break
		}
		p.paragraph("  ", "0", item)
	}
}
