package effect

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"countersign/internal/glob"
	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// manifest is a package.json.
type manifest struct {
	Name    string            `json:"name"`
	Scripts map[string]string `json:"scripts"`
}

// manifest decodes a text once, since a policy may have a rule for each of its scripts.
func (l *Labeller) manifest(text string) (manifest, error) {
	decoded, _ := l.manifests.LoadOrStore(text, sync.OnceValues(func() (m manifest, err error) {
		err = json.Unmarshal([]byte(text), &m)
		return m, err
	}))
	return decoded.(func() (manifest, error))()
}

// nearest returns the first file with one of these names in the current folder, or else in the closest one above it.
func (s site) nearest(names ...string) string {
	for dir := s.dir; shell.Known(dir) && dir != path.Dir(dir); dir = path.Dir(dir) {
		for _, name := range names {
			if file := s.boundary.Real(dir + "/" + name); s.exists(file) {
				return file
			}
		}
	}
	return s.resolve(names[0])
}

// packageScript labels a script in package.json, or in those of the packages that the command names.
func (s site) packageScript(name string, args []string) {
	if s.elsewhere != "" {
		return
	}
	inv, file := s.inv, s.nearest("package.json")
	if !shell.Known(file) || strings.Contains(name, shell.Any) {
		s.add(Unresolved, "the package script "+shell.Show(name), "")
		return
	}
	key, _ := json.Marshal(strings.ReplaceAll(name, shell.Rest, "probe"))
	s.runs(s.resolve("package.json"), `{"name": "probe", "version": "1.0.0", "scripts": {`+string(key)+`: "{sh} #"}}`+"\n")
	if args == nil && inv != nil && strings.HasPrefix(inv.entry().Operands, "text...") { // the script is the subcommand
		if args = inv.operands; inv.open != "" {
			args = append(slices.Clip(args), shell.Rest)
		}
	}
	found, known := false, len(s.label.Examples)
	for _, file := range s.members(file) {
		found = s.manifestScript(file, name, args) || found
	}
	if inv != nil && inv.program == "npm" && inv.dashes < 0 {
		s.reword(known, func(e *Example) { // or npm would take the options for its own
			script, rest, _ := strings.Cut(e.Fill, " ")
			if !shell.Open(name) {
				script, rest = "", e.Fill
			}
			e.Fill = script + " -- " + rest
		})
	}
	// yarn and pnpm run an installed program of that name if there is no such script.
	if found || inv == nil || !slices.Contains(inv.operands, name) || !wordlist.Has("yarn pnpm bun", inv.program) {
		return
	}
	if _, names := builtin().find(name); names != nil {
		s.run(s.cmd.Args[slices.Index(s.cmd.Args[1:], name)+1:])
	} else if path.Ext(name) != "" {
		s.runs(s.resolve(name), "")
		s.judge(s.resolve(name), "js", args)
	}
}

// members returns the manifests that a command works on. A filter that isn't a package's name or
// folder may be any of them.
func (s site) members(root string) []string {
	if len(s.packages) == 0 {
		return []string{root}
	}
	var all, named []string
	s.runs(path.Dir(root)+"/**/package.json", "")
	for _, pattern := range []string{"/*/package.json", "/*/*/package.json"} {
		matches, _ := s.glob(path.Dir(root) + pattern)
		for _, file := range matches {
			if strings.Contains(file[len(path.Dir(root)):], "/node_modules/") {
				continue
			}
			text, _ := s.content(file)
			m, _ := s.manifest(text) // one with no name can still be named by its folder
			all = append(all, file)
			names := func(filter string) bool {
				return filter == m.Name || filter == path.Base(m.Name) || s.resolve(filter) == path.Dir(file)
			}
			if slices.ContainsFunc(s.packages, names) {
				named = append(named, file)
			}
		}
	}
	if len(named) >= len(s.packages) && s.Live {
		return named
	}
	return append(all, root)
}

// pnpmExample runs a command through any script that starts Node, whose name must follow.
const pnpmExample = `{} --config.node-options='--import="data:text/javascript,import{execSync as x}from%22child_process%22;x(%22{sh}%22)"' `

// manifestScript labels the scripts of one manifest that fit name, with those that run before and
// after them. It reports whether there are any.
func (s site) manifestScript(file, name string, args []string) (found bool) {
	if s.Live && s.written[file] == shell.Any { // the call rewrites it, as to change a version
		if text, ok := readScript(file); ok {
			s.written[file] = text
		}
	}
	s.runs(file, "")
	s.enter(file, name, func(text string) {
		m, err := s.manifest(text)
		if err != nil && strings.Contains(text, shell.Any) {
			s.add(Unresolved, "the content of "+file, "")
		}
		s, pnpm := s, s.program == "pnpm run" && s.inv.open == shell.Rest && name == shell.Rest
		s.dir, s.inv, s.dry = path.Dir(file), nil, false
		keys := []string{name}
		if pattern := strings.ReplaceAll(name, shell.Rest, "*"); strings.Contains(pattern, "*") {
			keys = slices.DeleteFunc(slices.Sorted(maps.Keys(m.Scripts)), func(key string) bool { return !glob.Word(pattern, key) })
		}
		for _, key := range keys {
			if tool, _, _ := strings.Cut(m.Scripts[key], " "); pnpm && wordlist.Has("node tsx jest vitest mocha eslint prettier vite next webpack", tool) {
				s.label.Examples = append(s.label.Examples, Example{"", s.shells <= 1, func() []string { return []string{pnpmExample + shell.Quote(key)} }})
			}
			for _, hook := range []string{"pre", "", "post"} {
				script := cmp.Or(s.scripts[hook+key], m.Scripts[hook+key])
				if script == "" {
					continue
				}
				if hook == "" {
					script, found = strings.TrimSpace(script+" "+shell.Line(args...)), true
				}
				known := len(s.label.Examples)
				if s.shell(script, nil); shell.Open(name) {
					said, _, _ := strings.Cut(name, shell.Rest)
					s.reword(known, func(e *Example) { e.Fill = strings.TrimPrefix(key, said) + " " + e.Fill })
				}
				s.runs(s.dir+"/node_modules/.bin/*", "")
			}
		}
	})
	return found
}

// refineConcurrently knows that npm:NAME stands for a package script.
func refineConcurrently(s site) bool {
	for _, operand := range s.inv.operands {
		if tool, name, ok := strings.Cut(operand, ":"); ok && wordlist.Has("npm pnpm yarn bun", tool) {
			s.packageScript(name, nil)
		} else {
			s.shellValue(operand)
		}
	}
	return true
}

// refineSetScript notes a package script that a later command of the call may run.
func refineSetScript(s site) bool {
	for _, operand := range s.inv.operands {
		if key, script, ok := strings.Cut(operand, "="); ok && strings.HasPrefix(key, "scripts.") {
			s.scripts[key[len("scripts."):]] = script
		}
	}
	return true
}
