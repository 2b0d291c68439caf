package claude

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"countersign/internal/policy"
)

// absolutePath returns name as a clean absolute path with forward slashes.
func absolutePath(name, cwd, home string) string {
	switch {
	case hasDrive(name):
		return path.Clean(strings.ReplaceAll(name, `\`, "/"))
	case home != "" && (name == "~" || strings.HasPrefix(name, "~/")):
		return path.Join(home, name[1:])
	}
	if name = filepath.ToSlash(name); path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(filepath.ToSlash(cwd), name)
}

// patternFolder returns the folder that a pattern starts in.
func patternFolder(pattern string) string {
	return path.Dir(pattern[:strings.IndexAny(pattern+"*", "*?[{")] + "x")
}

func hasDrive(name string) bool {
	return len(name) > 2 && name[1] == ':' && (name[2] == '/' || name[2] == '\\')
}

// segments splits a path as rules see it: in lower case, and with C:/x as /c/x.
func segments(name string) []string {
	if hasDrive(name) {
		name = name[:1] + name[2:]
	}
	return slices.DeleteFunc(strings.Split(strings.ToLower(name), "/"), func(part string) bool { return part == "" })
}

func inside(name, dir string) bool {
	rest, ok := strings.CutPrefix(name, dir)
	return ok && dir != "" && (rest == "" || rest[0] == '/' || dir == "/")
}

func baseName(name string) string { return name[strings.LastIndexByte(name, '/')+1:] }

// aliases returns a path and, if it is reached through a link, where that leads.
// A link above the project or the home folder doesn't count, since rules are anchored below it.
func (s *Settings) aliases(name string) []string {
	if len(name) > 4096 {
		return []string{name}
	}
	target := s.links.Real(name)
	for _, top := range []string{s.dir, s.home} {
		if resolved := s.links.Real(top); inside(target, resolved) {
			target = path.Join(top, target[len(resolved):])
			break
		}
	}
	return slices.Compact([]string{name, target})
}

// folderOf returns the working folder that holds a path.
func (s *Settings) folderOf(name string) (folder, bool) {
	for _, f := range s.folders {
		if inside(name, f.path) || inside(name, s.links.Real(f.path)) {
			return f, true
		}
	}
	return folder{}, false
}

func (s *Settings) inFolders(names ...string) bool {
	for _, name := range names {
		if _, ok := s.folderOf(name); !ok {
			return false
		}
	}
	return true
}

// No allow rule lets the agent write these unasked, wherever they are.
const (
	protectedFolders = ".git .claude .vscode .idea .husky .cargo .devcontainer .yarn .mvn"
	protectedFiles   = ".gitconfig .gitmodules .claude.json .mcp.json .devcontainer.json .bashrc .bash_profile " +
		".bash_login .bash_aliases .bash_logout .zshrc .zprofile .zshenv .zlogin .zlogout .profile .envrc .npmrc " +
		".yarnrc .yarnrc.yml .pnp.cjs .pnp.loader.mjs .pnpmfile.cjs bunfig.toml .bunfig.toml .bazelrc .bazelversion " +
		".bazeliskrc .pre-commit-config.yaml gradle-wrapper.properties maven-wrapper.properties .ripgreprc pyrightconfig.json"
)

func (s *Settings) protected(name string) bool {
	parts := segments(name)
	for i, part := range parts {
		next := ""
		if i+1 < len(parts) {
			next = parts[i+1]
		}
		switch {
		case part == ".claude" && (next == "worktrees" || isAgentMemory(parts[i:])):
		case among(part, protectedFolders), part == ".config" && next == "git":
			return true
		case next == "":
			stem, extension, _ := strings.Cut(strings.TrimPrefix(part, "."), ".")
			if among(part, protectedFiles) || among(stem, "lefthook lefthook-local") && among(extension, "yml yaml toml json jsonc") {
				return true
			}
		}
	}
	return slices.ContainsFunc(s.layers, func(l layer) bool { return l.doc.name == name })
}

// isAgentMemory reports whether a path within a project is a subagent's notes.
func isAgentMemory(parts []string) bool {
	return len(parts) > 2 && parts[0] == ".claude" && among(parts[1], "agent-memory agent-memory-local") &&
		strings.HasSuffix(parts[len(parts)-1], ".md") && !slices.Contains(parts, "skills")
}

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
		p.base, anchored = at.cwd, false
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
