package report

import (
	"cmp"
	"fmt"
	"slices"

	"countersign/internal/check"
)

// The graph has three columns: rules, what they can do, and the regions that this leads to.
const (
	rowHeight  = 34
	boxHeight  = 26
	graphWidth = 1000
	charWidth  = 7.3 // of the 12px monospace font
	maxDrawn   = 24  // rules; the tables below the graph have all
)

// column is one column of the graph.
type column struct {
	x, width int
	nodes    []*node
}

type node struct {
	text, class string
	y           int
	lit         bool // it is on the witness's path
}

func (c *column) node(text string) *node {
	if i := slices.IndexFunc(c.nodes, func(n *node) bool { return n.text == text }); i >= 0 {
		return c.nodes[i]
	}
	c.nodes = append(c.nodes, &node{text: text})
	return c.nodes[len(c.nodes)-1]
}

type edge struct {
	column   int // that it starts in
	from, to *node
}

// graph draws entries, with the path of the first witness picked out.
func (p webPage) graph(entries []entry, witnessed []finding) {
	if len(entries) == 0 {
		return
	}
	onPath := func(e entry) bool { return len(witnessed) > 0 && e.Witness != nil && e.Region == witnessed[0].Region }
	entries = slices.Clone(entries)
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.Power, b.Power) })
	drawn := map[string]bool{}
	for _, e := range entries {
		if onPath(e) {
			drawn[p.name(e)] = true
		}
	}
	rules, powers, regions := &column{x: 1, width: 370}, &column{x: 445, width: 230}, &column{x: 749, width: 250}
	for _, f := range p.findings() {
		n := regions.node(f.Region)
		n.class = cmp.Or(n.class, f.Verdict.String()) // the worst comes first
	}
	var edges []edge
	lit, left := map[edge]bool{}, map[check.Power]map[string]bool{}
	for _, e := range entries {
		if name := p.name(e); len(drawn) < maxDrawn {
			drawn[name] = true
		} else if !drawn[name] {
			if left[e.Power] == nil {
				left[e.Power] = map[string]bool{}
			}
			left[e.Power][name] = true
		}
	}
	for _, e := range entries {
		name := p.name(e)
		if !drawn[name] {
			name = fmt.Sprintf("… %d more can %s", len(left[e.Power]), e.Power)
		}
		path := []*node{rules.node(name), powers.node(e.Power.String()), regions.node(e.Region)}
		for i := range 2 {
			link := edge{i, path[i], path[i+1]}
			if _, seen := lit[link]; !seen {
				edges = append(edges, link)
			}
			if lit[link] = lit[link] || onPath(e); onPath(e) {
				path[i].lit, path[i+1].lit = true, true
			}
		}
	}
	columns := []*column{rules, powers, regions}
	height := rowHeight * max(len(rules.nodes), len(powers.nodes), len(regions.nodes))
	for _, c := range columns {
		for i, n := range c.nodes {
			n.y = height * (2*i + 1) / (2 * len(c.nodes))
		}
	}

	p.tag(`<h2>From rules, through what they can do, to regions</h2>`)
	p.tag(`<svg viewBox="0 0 %d %d" role="img" aria-label="The rules that lead to each region. The tables below list the same.">`, graphWidth, height)
	for _, class := range []string{"", "lit"} { // the witness goes on top
		for _, e := range edges {
			if from, to := columns[e.column].x+columns[e.column].width, columns[e.column+1].x; lit[e] == (class != "") {
				p.tag(`<path class="%s" d="M%d %dC%d %[3]d %[4]d %[5]d %[6]d %[5]d"/>`, class, from, e.from.y, (from+to)/2, e.to.y, to)
			}
		}
	}
	for _, c := range columns {
		for _, n := range c.nodes {
			if n.lit {
				n.class += " lit"
			}
			p.tag(`<g class="%s"><title>%s</title><rect x="%d" y="%d" width="%d" height="%d" rx="5"/><text x="%d" y="%d">%s</text></g>`,
				n.class, n.text, c.x, n.y-boxHeight/2, c.width, boxHeight, c.x+8, n.y+4, Cut(n.text, int(float64(c.width-16)/charWidth)))
		}
	}
	p.tag(`</svg>`)
	if len(witnessed) > 0 {
		p.tag(`<p class="dim">The heavy line is the witness for <code>%s</code>.</p>`, witnessed[0].Region)
	}
}
