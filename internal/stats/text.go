package stats

import (
	"fmt"
	"strings"
	"time"
)

const (
	chartDays  = 14
	chartWidth = 40
)

// String is the summary for a terminal.
func (s Summary) String() string {
	var out strings.Builder
	row := func(name, format string, args ...any) {
		fmt.Fprintf(&out, "%-16s%s\n", name, fmt.Sprintf(format, args...))
	}
	row("Calls", "%d", s.Calls)
	if s.PerHundred != nil {
		row("Interruptions", "%d (%.1f per hundred calls), %d unanswered", s.Interruptions, *s.PerHundred, s.Unanswered)
	}
	if s.ApprovalRate != nil {
		row("Approval rate", "%.0f%% (%d of %d answered), %d signed alone", 100**s.ApprovalRate, s.Approved, s.Approved+s.Refused, s.Alone)
		row("Time to answer", "median %s, nine in ten within %s", seconds(s.Answer.MedianMS), seconds(s.Answer.P90MS))
	}
	row("Refusals", "%d by a person, %d without asking again, %d forbidden", s.Refused, s.Unasked, s.Forbidden)
	if s.Failed > 0 {
		row("Gate failures", "%d; see `countersign log --outcome failed`", s.Failed)
	}
	if s.Watched > 0 {
		row("Watched", "%d would have been stopped (%.1f per hundred calls)", s.Watched, *ratio(100*s.Watched, s.Calls))
	}
	row("Drills", "%s", s.Drills)
	return out.String() + chart(s.Days[max(0, len(s.Days)-chartDays):])
}

func (d Drills) String() string {
	if d.CatchRate == nil {
		return "none answered"
	}
	return fmt.Sprintf("%d of %d caught (%.0f%%)", d.Caught, d.Shown, 100**d.CatchRate)
}

func seconds(ms int64) time.Duration {
	return (time.Duration(ms) * time.Millisecond).Round(100 * time.Millisecond)
}

func chart(days []Day) string {
	if len(days) == 0 {
		return ""
	}
	most := chartWidth
	for _, d := range days {
		most = max(most, d.Approved+d.Refused+d.Unanswered)
	}
	// It rounds up, so that one refusal among hundreds still shows.
	bar := func(mark string, n int) string { return strings.Repeat(mark, (n*chartWidth+most-1)/most) }
	text := "\nInterruptions by day (# approved, x refused, . unanswered)\n"
	for _, d := range days {
		text += fmt.Sprintf("%s %5d  %s\n", d.Date, d.Approved+d.Refused+d.Unanswered, bar("#", d.Approved)+bar("x", d.Refused)+bar(".", d.Unanswered))
	}
	return text
}
