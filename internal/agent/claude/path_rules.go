package claude

import (
	"path"
	"slices"
	"strings"

	"countersign/internal/policy"
)

// anchors are the folders that a path rule can start from.
type anchors struct {
	source string // for /path
	cwd    string // for path and ./path
	home   string // for ~/path
}

// pathPattern is a gitignore pattern below a folder.
type pathPattern struct {
	base     string
	written  []string // its segments, beginning with ** if it matches at any depth
	folded   []string // those of base and written, as segments returns them
	depth    int      // how many of folded are base's
	relative bool     // base is the folder that the agent starts in
	negated  bool
	onlyDirs bool
	whole    bool // it ended in /**, so it is about a folder's content
	order    int
}

func parsePathPattern(content string, list policy.Outcome, at anchors) (p pathPattern, ok bool) {
	text, anchored := strings.TrimSpace(content), true
	switch {
	case strings.HasPrefix(text, "//"):
		p.base = "/"
	case strings.HasPrefix(text, "~/"):
		p.base, text = at.home, text[1:]
	case hasDrive(text):
		p.base, text = text[:2]+"/", strings.ReplaceAll(text[2:], `\`, "/")
	case strings.HasPrefix(text, "/"):
		p.base = at.source
	default:
		text, p.negated = strings.CutPrefix(strings.TrimPrefix(text, "./"), "!")
		p.base, p.relative, anchored = at.cwd, true, false
	}
	// The agent drops a final /**, so "secrets/**" denies at any depth. It allows only at the top.
	if trimmed, cut := strings.CutSuffix(text, "/**"); cut && strings.Trim(trimmed, "/") != "" {
		text, p.whole, anchored = trimmed, true, anchored || list == policy.Allow
	}
	text, p.onlyDirs = strings.CutSuffix(text, "/")
	p.written = strings.FieldsFunc(text, func(r rune) bool { return r == '/' })
	if len(p.written) == 0 || p.base == "" || text[0] == '#' || slices.Contains(p.written, "..") || slices.Contains(p.written, ".") {
		return p, false
	}
	if !anchored && !strings.Contains(text, "/") {
		p.written = []string{"**", text}
	}
	p.folded = segments(p.base)
	p.depth = len(p.folded)
	for _, part := range p.written {
		p.folded = append(p.folded, strings.ReplaceAll(strings.ToLower(part), "[!", "[^"))
	}
	return p, true
}

// match reports whether the pattern names exactly this path.
func (p *pathPattern) match(parts []string) bool {
	if len(parts) <= p.depth || !slices.Equal(parts[:p.depth], p.folded[:p.depth]) {
		return false
	}
	pattern, parts := p.folded[p.depth:], parts[p.depth:]
	star, resume := -1, 0 // the last **, and where its match ends
	for i, j := 0, 0; j < len(parts) || i < len(pattern); {
		switch {
		case i == len(pattern)-1 && pattern[i] == "**":
			return j < len(parts)
		case i < len(pattern) && pattern[i] == "**":
			star, resume = i, j
			i++
		case i < len(pattern) && j < len(parts) && matchSegment(pattern[i], parts[j]):
			i, j = i+1, j+1
		case star >= 0 && resume < len(parts):
			resume++
			i, j = star+1, resume
		default:
			return false
		}
	}
	return true
}

func matchSegment(pattern, name string) bool {
	if !strings.ContainsAny(pattern, `*?[\`) {
		return pattern == name
	}
	ok, _ := path.Match(pattern, name) // a malformed pattern matches nothing
	return ok
}

// globs returns patterns with only * and ** that cover all that p does.
func (p *pathPattern) globs() []string {
	glob := p.base
	for _, part := range p.written {
		if part != "**" {
			part = widen(part)
		}
		if part != "**" || !strings.HasSuffix(glob, "/**") {
			glob = path.Join(glob, part)
		}
	}
	switch {
	case strings.HasSuffix(glob, "/**"):
		return []string{glob}
	case p.whole || p.onlyDirs:
		return []string{glob + "/**"}
	}
	return []string{glob, glob + "/**"}
}

// widen replaces ? and classes with *, and removes escapes.
func widen(segment string) string {
	var out []byte
	for i := 0; i < len(segment); i++ {
		b := segment[i]
		switch end := strings.LastIndexByte(segment[i:], ']'); {
		case b == '\\' && i+1 < len(segment):
			i++
			b = segment[i]
		case b == '[' && end > 0:
			i, b = i+end, '*'
		case b == '?':
			b = '*'
		}
		if b != '*' || len(out) == 0 || out[len(out)-1] != '*' {
			out = append(out, b)
		}
	}
	return string(out)
}

// pathRules finds the Read or Edit rules that cover a path. Each is filed under a segment that
// every path it covers must have, under "*.ext", or failing that under "".
type pathRules struct {
	byKey map[string][]*rule
	count int
}

func (rules *pathRules) add(r *rule, list policy.Outcome, at anchors) (ok bool) {
	if r.path, ok = parsePathPattern(r.content, list, at); !ok {
		return false
	}
	if rules.byKey == nil {
		rules.byKey = map[string][]*rule{}
	}
	key := ""
	for _, part := range r.path.folded[r.path.depth:] {
		if dot := strings.LastIndexByte(part, '.'); dot >= 0 && strings.ContainsAny(part[:dot], "*?") {
			part = "*" + part[dot:]
		}
		literal := !strings.ContainsAny(strings.TrimPrefix(part, "*."), `*?[]\`)
		if literal && (key == "" || len(rules.byKey[part]) < len(rules.byKey[key])) {
			key = part
		}
	}
	rules.count++
	r.path.order = rules.count
	rules.byKey[key] = append(rules.byKey[key], r)
	return true
}

// find returns a rule that covers the path or a folder above it. As in a .gitignore, a later
// negation takes a match back, but only within one file and not below a folder that is covered.
func (rules *pathRules) find(name string) *rule {
	if rules.count == 0 {
		return nil
	}
	parts := segments(name)
	candidates := slices.Clone(rules.byKey[""])
	for _, part := range parts {
		candidates = append(append(candidates, rules.byKey[part]...), rules.byKey["*"+path.Ext(part)]...)
	}
	for n := 1; n <= len(parts); n++ {
		var hits []*rule
		for _, r := range candidates {
			if (n < len(parts) || !r.path.onlyDirs) && r.path.match(parts[:n]) {
				hits = append(hits, r)
			}
		}
		for _, r := range hits {
			undoes := func(later *rule) bool {
				return later.path.negated && later.path.order > r.path.order && later.File == r.File && later.path.base == r.path.base
			}
			if !r.path.negated && !slices.ContainsFunc(hits, undoes) {
				return r
			}
		}
	}
	return nil
}

// findAny returns a rule that covers one of a path's aliases, which is how deny and ask apply.
func (rules *pathRules) findAny(names []string) *rule {
	for _, name := range names {
		if r := rules.find(name); r != nil {
			return r
		}
	}
	return nil
}
