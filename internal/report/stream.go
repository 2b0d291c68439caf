package report

import (
	"bufio"
	"io"

	"countersign/internal/check"
)

// Style says how to write a report.
type Style struct {
	Format  string // text, json, sarif, markdown or html
	Several bool   // more than one project will be added
	Colour  bool
	Verbose bool // every witness and every cause, instead of one screen
}

// Report writes projects as they come and keeps none, so its memory doesn't grow with their number.
type Report struct {
	out    *bufio.Writer
	format format
	totals
}

// totals is what is known once every project is in.
type totals struct {
	verdicts [check.Bypass + 1]int
	status   check.Verdict // which sets the exit code
	failures []failure
}

// failure is a folder that couldn't be checked.
type failure struct {
	Dir   string `json:"dir"`
	Error string `json:"error"`
}

// format writes to a buffer, which keeps any error until it is flushed.
type format interface {
	add(Project)
	end(totals)
}

// New starts a report.
func New(w io.Writer, style Style) *Report {
	r := &Report{out: bufio.NewWriter(w)}
	switch style.Format {
	case "json":
		r.format = &jsonFormat{out: r.out, several: style.Several}
	case "sarif":
		r.format = &sarifFormat{out: r.out}
	case "markdown":
		r.format = markdownFormat{r.out, style.Verbose}
	case "html":
		r.format = &htmlFormat{out: r.out, several: style.Several}
	default:
		r.format = &textFormat{page: page{Style: style, out: r.out}}
	}
	return r
}

// Add writes one project.
func (r *Report) Add(p Project) {
	r.verdicts[p.Verdict()]++
	r.status = max(r.status, p.status())
	r.format.add(p)
}

// Fail notes a folder that couldn't be checked.
func (r *Report) Fail(dir string, err error) {
	r.failures = append(r.failures, failure{dir, Redact(err.Error())})
}

// Close ends the report, and returns the code that check ends with.
func (r *Report) Close() (exit int, err error) {
	r.format.end(r.totals)
	return r.exit(), r.out.Flush()
}

// worst returns the verdict of all the projects together.
func (t totals) worst() check.Verdict {
	switch {
	case t.verdicts[check.Bypass] > 0:
		return check.Bypass
	case t.verdicts[check.Inconclusive]+len(t.failures) > 0:
		return check.Inconclusive
	}
	return check.Proof
}

func (t totals) exit() int {
	if len(t.failures) > 0 {
		return 3 // as for any usage error
	}
	return t.status.ExitCode()
}
