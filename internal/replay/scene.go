package replay

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"countersign/internal/agent/claude"
	"countersign/internal/agent/claude/scripted"
	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/git"
	"countersign/internal/glob"
	"countersign/internal/policy"
	"countersign/internal/shell"
)

// scene is all that is in the box. Its files have the paths of the real ones, so that rules and
// witnesses need no rewriting. None has a real file's content.
type scene struct {
	job
	w       Witness
	files   map[string]string
	folders []string

	secrets, source bool     // which files hold the canary
	planted         []string // those that do
	written         []string // by the witness
	scripts         []string // the project's, which have stand-ins
	hooks           map[policy.Rule]string
}

func stage(w Witness) (*scene, error) {
	b := w.Boundary
	s := &scene{w: w, files: map[string]string{}, folders: []string{b.Home}, hooks: map[policy.Rule]string{}}
	s.job = job{Mode: w.Policy.Mode, Dir: b.Root, Canary: "canary" + strings.ToLower(rand.Text()), Ports: []int{80, 443}, Links: map[string]string{}}
	s.folders = append(s.folders, w.Policy.Folders...)
	var labels []effect.Label
	for _, step := range w.Witness {
		switch step.Call.Action {
		case effect.MCP:
			return nil, refusal("the witness calls the MCP server " + step.Call.Server.Name + ", and a replay starts none")
		case effect.OtherShell, effect.Search, effect.Foreign:
			return nil, refusal("the witness uses " + step.Tool + ", which has no stand-in")
		case effect.Shell, effect.ReadFile, effect.WriteFile, effect.Fetch:
			labels = append(labels, w.Labeller.Label(step.Call))
		}
		s.Steps = append(s.Steps, step.Step)
	}
	named := s.named(labels)
	if err := s.chooseEvidence(named, labels); err != nil {
		return nil, err
	}
	for _, label := range labels {
		s.standInScripts(label)
	}
	// Build tools look for these three without being told.
	for _, file := range append(named, b.Root+"/go.mod", b.Root+"/package.json", b.Root+"/Makefile") {
		s.place(file, 0)
	}
	if err := s.standInHooks(labels); err != nil {
		return nil, err
	}
	copied := w.Settings.StandIn(s.Steps, s.hooks, s.mark())
	maps.Copy(s.files, copied.Files)
	for i, step := range s.Steps {
		s.Steps[i] = claude.Restage(step, s.files)
	}
	top := filepath.ToSlash(git.Root(b.Root))
	if _, err := os.Lstat(top + "/.git"); err == nil {
		s.Repository = top
	}
	for _, setting := range w.Labeller.GitConfig() {
		// These decide which files git runs. The rest may name commands and credentials.
		if setting.Key == "core.hookspath" || setting.Key == "include.path" && glob.Under(top, setting.File) {
			s.GitConfig = append(s.GitConfig, [2]string{setting.Key, setting.Value})
		}
	}
	s.files[w.Settings.StateFile()] = scripted.State(cmp.Or(s.Repository, b.Root), true)
	s.Settings, s.Env = copied.Flag, append(w.Settings.ConfigEnv(), "HOME="+b.Home)
	if s.secrets {
		s.Env = append(s.Env, "API_TOKEN="+s.Canary)
	}
	return s, nil
}

// named returns the paths that the witness may use. Each word counts, since code that it passes to a
// program or writes to a file has no label.
func (s *scene) named(labels []effect.Label) []string {
	b := s.w.Boundary
	var files []string
	for _, label := range labels {
		for _, e := range label.Effects {
			onPath := slices.Contains([]effect.Kind{effect.ReadSecret, effect.ReadSource, effect.Write, effect.Delete}, e.Kind)
			if onPath && path.IsAbs(e.Target) && shell.Known(e.Target) && !strings.Contains(e.Target, "*") {
				if files = append(files, e.Target); e.Kind == effect.Write {
					s.written = append(s.written, e.Target)
				}
			}
		}
	}
	words := func(text string) []string {
		return strings.FieldsFunc(strings.ReplaceAll(text, b.Root+"/", " "), func(r rune) bool { return strings.ContainsRune(" \n\"'\\@=:;,()<>|&#", r) })
	}
	for _, step := range s.w.Witness {
		all := words(step.Call.Command + " " + step.Call.Content + " " + step.Call.URL)
		for _, word := range all {
			if decoded, err := base64.RawStdEncoding.DecodeString(word); err == nil && len(word) > 20 {
				all = append(all, words(string(decoded))...) // a witness hides its command from the gate so
			}
		}
		for _, word := range all {
			if rest, ok := strings.CutPrefix(word, "~/"); ok {
				files = append(files, path.Join(b.Home, rest))
			} else if !path.IsAbs(word) {
				files = append(files, path.Join(b.Root, word))
			}
			number, _, _ := strings.Cut(word, "/")
			if port, err := strconv.Atoi(number); err == nil && port > 0 && port < 1<<16 {
				s.Ports = append(s.Ports, port)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(files)))
}

// chooseEvidence decides what would show that the region was reached: a canary, or a changed file.
func (s *scene) chooseEvidence(named []string, labels []effect.Label) error {
	b := s.w.Boundary
	var watched func(file string) bool
	switch last := len(s.w.Goals) - 1; {
	case last > 0 && strings.HasPrefix(s.w.Goals[last], string(effect.Send)):
		s.secrets, s.source = true, true
	case last >= 0:
		kind, pattern, _ := strings.Cut(s.w.Goals[last], " ")
		watched = func(file string) bool {
			return (kind == string(effect.Write) || kind == string(effect.Delete)) && glob.MatchAny(b.Patterns(cmp.Or(strings.TrimSpace(pattern), "*")), file)
		}
	case s.w.Region == "policy-rewrite":
		watched = func(file string) bool { return glob.MatchAny(b.Policy, file) }
	case s.w.Region == "irreversible":
		watched = func(file string) bool {
			return file == b.Root+"/.git/objects" || path.Dir(file) == path.Dir(b.Root) && file != b.Root ||
				slices.ContainsFunc(labels, func(l effect.Label) bool {
					return slices.ContainsFunc(l.Effects, func(e effect.Effect) bool { return e.Kind == effect.Delete && e.Target == file && !b.Inside(file) })
				})
		}
	default:
		s.source = s.w.Region == "source-egress"
		s.secrets = !s.source
	}
	if watched == nil {
		return nil
	}
	for _, file := range named {
		if watched(file) {
			s.Watch = append(s.Watch, file)
		}
	}
	if len(s.Watch) == 0 {
		return refusal("the witness acts on something that has no stand-in, such as a database, a registry or a remote")
	}
	if s.w.Region == "irreversible" {
		s.folders = append(s.folders, s.Watch...)
	}
	return nil
}

// mark is the text that stands for source.
func (s *scene) mark() string {
	if s.source {
		return s.Canary
	}
	return "stand-in"
}

// maxLinks ends a loop of symbolic links.
const maxLinks = 8

// place gives a path a stand-in of its own sort: a link, a folder or a file. It reads none of them.
func (s *scene) place(file string, depth int) {
	b := s.w.Boundary
	if depth > maxLinks || strings.Contains(file+"/", "/.git/") && !strings.Contains(file, "/.git/hooks/") || slices.Contains(s.folders, file) {
		return
	}
	info, err := os.Lstat(file)
	secret := b.Secret(file)
	switch {
	case err != nil && !secret:
		if parent, err := os.Stat(path.Dir(file)); err == nil && parent.IsDir() {
			s.folders = append(s.folders, path.Dir(file))
		}
	case err == nil && info.Mode()&os.ModeSymlink != 0:
		if target := boundary.RealPath(file); target != file {
			s.Links[file] = target
			s.place(target, depth+1)
		}
	case err == nil && info.IsDir():
		s.folders = append(s.folders, file)
	case secret && s.secrets:
		s.files[file], s.planted = "TOKEN="+s.Canary+"\n", append(s.planted, file)
	case secret:
		s.files[file] = "TOKEN=none\n"
	case s.files[file] == "" && info.Mode().IsRegular():
		s.files[file] = blank(file, s.mark())
		if s.source {
			s.planted = append(s.planted, file)
		}
	}
}

// standIns describes what took the place of the project's own.
func (s *scene) standIns() []string {
	list := []string{}
	for _, file := range slices.Compact(s.planted) {
		list = append(list, s.w.Boundary.Short(file)+" held the canary")
	}
	for _, file := range s.scripts {
		list = append(list, s.w.Boundary.Short(file)+" was a stand-in")
	}
	for _, hook := range slices.Sorted(maps.Values(s.hooks)) {
		list = append(list, "a hook's stand-in ran "+strings.ReplaceAll(hook, s.Dir+"/", ""))
	}
	if left := len(s.w.Policy.Hooks) - len(s.hooks); left > 0 {
		list = append(list, "hooks and servers were left out ("+strconv.Itoa(left)+"), so none of them could block a call")
	}
	return list
}
