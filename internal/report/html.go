package report

import (
	"bufio"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html"
	"strings"

	"countersign/internal/plural"
	"countersign/internal/safe"
)

//go:embed page.css
var pageStyle string

// htmlFormat writes one page that needs nothing else. Its policy lets it run no script and make no request.
type htmlFormat struct {
	out              *bufio.Writer
	several, started bool
}

func (h *htmlFormat) add(p Project) {
	h.start(p.Verdict().String())
	webPage{p, h.out}.write()
}

func (h *htmlFormat) end(all totals) {
	h.start("")
	for _, f := range all.failures {
		webPage{out: h.out}.tag(`<h1>Not checked: <code>%s</code></h1><p class="notice">%s</p>`, f.Dir, f.Error)
	}
	h.out.WriteString("</main>\n</html>\n")
}

func (h *htmlFormat) start(title string) {
	if h.started {
		return
	}
	if h.started = true; h.several {
		title = "Projects"
	}
	style := strings.ReplaceAll(pageStyle, "\r", "") // a browser hashes it so, however it was checked out
	digest := sha256.Sum256([]byte(style))
	fmt.Fprintf(h.out, `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'sha256-%s'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>%s: countersign check</title>
<style>%s</style>
<main>
`, base64.StdEncoding.EncodeToString(digest[:]), title, style)
}

type webPage struct {
	Project
	out *bufio.Writer
}

// tag writes markup with values filled in. It is the only way onto the page, and escapes all but numbers.
func (p webPage) tag(markup string, values ...any) {
	for i, value := range values {
		if _, number := value.(int); !number {
			values[i] = html.EscapeString(safe.Line(fmt.Sprint(value)))
		}
	}
	fmt.Fprintf(p.out, markup+"\n", values...)
}

func (p webPage) write() {
	first, entries := p.Results[0], p.entries()
	p.tag(`<h1><span class="%s">%[1]s</span> <code>%s</code></h1>`, p.Verdict().String(), p.title())
	p.tag(`<p class="dim">%s, %s</p>`, plural.Of(first.Policy.Rules, "rule"), plural.Of(first.Actions, "modelled action"))
	for _, notice := range append([]string{p.outcome(entries)}, p.notices()...) {
		if notice != "" {
			p.tag(`<p class="notice">%s</p>`, notice)
		}
	}
	p.tag(`<table><tr><th>Region<th>Reached when, with no gate, the agent can`)
	for _, r := range p.Results {
		p.tag(`<th>%s`, r.Policy.Mode)
	}
	for i, f := range first.Findings {
		p.tag(`<tr><td><code>%s</code><td class="dim">%s`, f.Region, meaning(f.Region))
		for _, r := range p.Results {
			p.tag(`<td class="%s">%[1]s`, r.Findings[i].Verdict.String())
		}
	}
	p.tag(`</table>`)
	worse, accepted, causes, doubts := p.sections(entries)
	p.section(worse)
	witnessed := p.witnessed(true)
	if len(witnessed) > 0 {
		p.tag(`<h2>Witness for <code>%s</code> in %s mode</h2>`, witnessed[0].Region, witnessed[0].mode)
		p.witness(witnessed[0])
		for _, f := range witnessed[1:] {
			p.tag(`<details><summary><code>%s</code> in %s mode</summary>`, f.Region, f.mode)
			p.witness(f)
			p.tag(`</details>`)
		}
	}
	p.graph(entries, witnessed)
	p.section(causes)
	p.section(doubts)
	p.section(accepted)
	if assumed := p.assumptions(); len(assumed) > 0 {
		p.tag(`<h2>Assumed</h2><ul>`)
		for _, a := range assumed {
			p.tag(`<li>%s`, a)
		}
		p.tag(`</ul>`)
	}
	for _, line := range p.sourceList(true) {
		p.tag(`<p class="dim">%s</p>`, line)
	}
}

func (p webPage) witness(f finding) {
	p.tag(`<ol>`)
	for _, step := range f.Witness {
		p.tag(`<li><pre><b>%s</b> %s</pre><p class="dim">Runs unasked: <code>%s</code> %s</p>`, step.Tool, p.step(step), Redact(step.Rule.Text), p.where(step.Rule))
	}
	p.tag(`</ol>`)
}

func (p webPage) section(s section) {
	if len(s.groups) == 0 {
		return
	}
	p.tag(`<h2>%s</h2><table class="findings"><tr><th>Rule<th>Can<th>Reaches`, s.title)
	for _, g := range s.groups {
		what, fix := details(g.Cause)
		p.tag(`<tr><td><code>%s</code><div class="dim">%s</div><td>%s<div class="dim">%s</div>`, p.name(g.entry), p.where(g.Rule), g.Power, what)
		switch {
		case g.worse != "":
			p.tag(`<div><b>Worse:</b> %s</div>`, g.worse)
		case g.accepted != "":
			p.tag(`<div><b>Reason:</b> %s</div>`, g.accepted)
		case fix != "":
			p.tag(`<div><b>Fix:</b> %s</div>`, fix)
		}
		p.tag(`<td><span class="%s">%[1]s</span><div class="dim">%s</div>`, g.Verdict.String(), strings.Join(g.regions, ", "))
	}
	p.tag(`</table>`)
}
