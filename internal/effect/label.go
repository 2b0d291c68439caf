package effect

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"sync"

	"countersign/internal/boundary"
	"countersign/internal/git"
	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// Limits on one call, past which the rest of it is Unresolved. Its shell.Budget is another.
const (
	maxNesting  = 16      // scripts and wrappers inside each other
	maxBrackets = 500     // inside each other, in code
	maxMatches  = 20_000  // of a pattern, which then stands for its whole folder
	maxEntries  = 200_000 // looked at to find those, likewise
	maxFollowed = 200     // lines given to xargs -I, imports, and the items of other lists
)

// What labelling costs of a call's budget, in steps.
const (
	commandSteps = 5
	bytesPerStep = 64
)

// Labeller labels the calls made in one project. It looks at the disk once, so it serves for one
// moment. It is safe for concurrent use.
type Labeller struct {
	// Live means that the call is about to run, so that this process's environment and the files on
	// disk are the ones that it will meet. Otherwise a label holds for any that it may meet later.
	Live      bool
	boundary  *boundary.Boundary
	gitTop    func() string // of the repository that holds the project
	own       *catalog
	texts     sync.Map // paths, to a function that returns their content
	manifests sync.Map // texts, to a function that decodes them
	answers   sync.Map // git commands, to a function that returns their output
	// GitConfig returns the project's git configuration.
	GitConfig func() git.Config
}

// NewLabeller returns a Labeller that knows the user's entries as well as the catalog's.
func NewLabeller(b *boundary.Boundary, own Entries) *Labeller {
	return &Labeller{gitTop: sync.OnceValue(func() string { return git.Root(b.Root) }), boundary: b, own: newCatalog(own), GitConfig: sync.OnceValue(git.Repo{Dir: b.Root}.Config)}
}

// job is the labelling of one call.
type job struct {
	*Labeller
	label      Label
	budget     shell.Budget
	entries    int               // of folders, looked at to expand patterns
	written    map[string]string // what earlier commands of the call put in files; folders are "/"
	edited     map[string]bool   // files that they changed in place
	moved      map[string]string // where they moved or linked a path to, and that path
	scripts    map[string]string // package scripts that they set
	active     []string          // the scripts being read, so that one that calls itself ends
	branch     string            // the branch that an earlier command of the call switched to
	tags       []string          // those that it made
	gitStarted bool
}

// site is a place in a call: what an effect found there is attributed to. It is copied, not shared.
type site struct {
	*job
	cmd       *shell.Command
	inv       *invocation
	dir       string
	env       []string
	program   string
	option    string
	target    string // what the command says that it acts on
	elsewhere string
	container *container // set if elsewhere is one that the call starts
	packages  []string   // the members of a workspace that the command names
	dry       bool
	depth     int // commands that this one is inside
	shells    int // shell texts that this one is inside
}

// Label returns all that a call does, or that any call of a family might do.
func (l *Labeller) Label(call Call) Label {
	s := site{job: &job{Labeller: l, written: map[string]string{}, edited: map[string]bool{}, moved: map[string]string{}, scripts: map[string]string{}}}
	buffer := effectBuffers.Get().(*[]Effect)
	s.dir, s.label.Effects = l.boundary.Root, (*buffer)[:0]
	if s.call(call); !s.budget.Spend(0) {
		s.add(Unresolved, "a call that is too much to follow", "")
	}
	*buffer, s.label.Effects = s.label.Effects, append([]Effect(nil), s.label.Effects...)
	effectBuffers.Put(buffer)
	return s.label
}

// effectBuffers saves each of a check's hundreds of labels from growing a list of its own.
var effectBuffers = sync.Pool{New: func() any { return new([]Effect) }}

func (s site) call(call Call) {
	s.dir = cmp.Or(call.Dir, s.dir)
	call.Command, call.Content, call.Tool = s.concrete(call.Command), s.concrete(call.Content), s.concrete(call.Tool)
	switch call.Action {
	case Shell:
		s.cmd = &shell.Command{Input: call.Content}
		s.rule(call.Command)
	case OtherShell:
		s.otherShell(call.Command)
	case ReadFile:
		s.read(call.Path)
	case WriteFile:
		s.cmd = &shell.Command{Input: call.Content}
		s.write(call.Path, "")
	case Fetch:
		s.url(call.URL)
	case Search:
		s.add(Send, "web search", Service)
		s.add(ReadUntrusted, "web search", "")
	case MCP:
		s.tool(call)
	case Several:
		for _, part := range call.Parts {
			s.call(part)
		}
	case Inert:
	default:
		s.add(Unknown, call.Tool, "")
	}
}

// concrete keeps a live call from posing as a family: there, a wildcard is only text that isn't known.
func (s site) concrete(text string) string {
	if s.Live {
		return strings.ReplaceAll(text, shell.Rest, shell.Any)
	}
	return text
}

func (s site) add(kind Kind, target string, scope Scope) {
	s.emit(Effect{Kind: kind, Target: target, Scope: scope})
}

func (s site) emit(e Effect) {
	if s.dry && (slices.Contains([]Kind{Write, Delete, Commit, Push, Discard, Change, Irreversible, ChangePolicy, ChangeGate}, e.Kind) || e.Scope == Public) {
		return
	}
	e.Program, e.Option, e.Command, e.Elsewhere = s.program, s.option, s.cmd, s.elsewhere
	if s.shells+s.depth == 0 {
		e.Command = nil
	}
	e.Steered = e.Command == nil || s.shells <= 1 && shell.Open(s.cmd.Input) || handed(s.cmd)
	if n := len(s.label.Effects); !slices.Contains(s.label.Effects[max(0, n-4):], e) {
		s.label.Effects = append(s.label.Effects, e)
	}
}

// handed reports whether a command works on text of the caller's. Every command of a script could
// read the script's input, but only those that copy theirs are taken to.
func handed(cmd *shell.Command) bool {
	return slices.ContainsFunc(cmd.Args, shell.Open) ||
		shell.Open(cmd.Input) && (cmd.Piped != nil || len(cmd.Args) > 0 && wordlist.Has("cat tee sponge dd", cmd.Args[0]))
}

// rule labels the text of a call. A wildcard may stand for the quote that a rule leaves open.
func (s site) rule(text string) {
	if shell.Open(text) && strings.ContainsAny(text, `"'`) {
		for _, quote := range []string{"", `"`, `'`} {
			if shell.Parses(text + quote) {
				text += quote
				break
			}
		}
	}
	s.shell(text, nil)
}

// shell labels shell text, and returns what it prints.
func (s site) shell(text string, params []string) string {
	if s.shells++; s.shells > maxNesting {
		s.add(Unresolved, "scripts nested too deeply", "")
		return shell.Any
	}
	//nolint:gocritic // unlike method values, these functions share one copy of s
	scope := shell.Scope{
		Dir: s.dir, Env: s.env, Params: params, Exact: s.Live && s.elsewhere == "", Budget: &s.budget,
		Lookup: func(name string) (string, bool) { return s.getenv(name) },
		IsDir:  func(dir string) bool { return s.isDir(dir) },
		Visit:  func(cmd *shell.Command) string { return s.visit(cmd) },
	}
	if s.cmd != nil && s.cmd.Input != text {
		scope.Input = s.cmd.Input
	}
	if s.sources() && len(params) > 0 {
		scope.Sourced = s.cmd
	}
	text = s.concrete(text)
	out, err := shell.Walk(text, scope)
	switch {
	case err != nil && shell.Open(text):
		s.add(RunCode, shell.Rest, "")
	case err != nil && s.budget.Spend(0):
		s.add(Unresolved, "shell text that can't be followed: "+err.Error(), "")
	}
	return out
}

// sources reports whether the command reads a script into its own shell.
func (s site) sources() bool {
	return s.cmd != nil && len(s.cmd.Args) > 0 && wordlist.Has("source .", s.cmd.Args[0])
}

// getenv never gives a secret's value, so that none can reach a label.
func (s site) getenv(name string) (string, bool) {
	switch {
	case name == "HOME":
		return s.boundary.Home, true
	case !s.Live || s.elsewhere != "" || boundary.SecretName(name):
		return "", false
	}
	value, ok := os.LookupEnv(name)
	if !ok && name == "TMPDIR" {
		return "/tmp", true
	}
	return value, ok
}

// visit labels one simple command, and returns what it prints.
func (s site) visit(cmd *shell.Command) string {
	s.cmd, s.dir, s.env, s.inv, s.packages = cmd, cmd.Dir, cmd.Env, nil, nil
	for i, arg := range cmd.Args {
		cmd.Args[i] = s.concrete(arg)
	}
	cmd.Input = s.concrete(cmd.Input)
	for _, name := range cmd.Uses {
		if boundary.SecretName(name) {
			s.add(ReadSecret, "$"+name, Environment)
		}
	}
	if s.shells == 1 && (slices.ContainsFunc(cmd.Env, shell.Open) || slices.ContainsFunc(cmd.Redirects, func(r shell.Redirect) bool { return shell.Open(r.Path) })) {
		s.anything("x ") // the wildcard can end that word, and go on to any command
	}
	out := cmd.Printed
	if len(cmd.Args) > 0 {
		s.variables()
		if out = s.run(cmd.Args); out == shell.Any && handed(cmd) {
			out = shell.Rest
		}
	}
	for _, r := range cmd.Redirects {
		s.redirect(r, out)
	}
	return out
}

// variableRoles holds what variables do. The catalog lists them as the options of a program named $.
var variableRoles = sync.OnceValue(func() map[string]string {
	roles := map[string]string{}
	for names, does := range builtin().names("$")[0].get().Options {
		for name := range strings.FieldsSeq(names) {
			roles[name] = does
		}
	}
	return roles
})

// variables labels those of a command's variables that change what programs run or contact.
func (s site) variables() {
	if len(s.env) == 0 {
		return
	}
	env := s.env
	s.env = nil
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		if s.option = name; value != "" {
			s.does(variableRoles()[strings.TrimRight(name, "0123456789")], value)
		}
		if name == "PATH" && !s.Live {
			for dir := range strings.SplitSeq(value, ":") {
				if shell.Known(dir) {
					s.runs(s.resolve(dir)+"/*", "")
				}
			}
		}
	}
}

// redirect labels a file that the shell opens for a command, which prints out.
func (s site) redirect(r shell.Redirect, out string) {
	if strings.HasPrefix(r.Path, "/dev/tcp/") || strings.HasPrefix(r.Path, "/dev/udp/") {
		s.url(r.Path[len("/dev/tcp/"):])
		return
	}
	if !r.Write {
		s.read(r.Path)
		return
	}
	if isStream(r.Path) {
		return
	}
	file, scope := s.resolve(r.Path), Scope("")
	if !r.Stdout {
		out = shell.Any
	}
	if r.Append {
		before, _ := s.content(file)
		out, scope = before+out, Append
	} else if args := s.cmd.Args; len(args) == 1 && wordlist.Has(": true", args[0]) {
		if out = ""; s.exists(file) {
			s.remove(r.Path) // emptying a file loses as much
		}
	}
	if s.write(r.Path, scope); len(out) <= shell.MaxText && s.budget.Spend(len(out)/bytesPerStep/16) {
		s.written[file] = out
	}
}

// otherShell labels PowerShell or cmd text. We have no parser for either. Plain commands read the same
// in any shell, and other text is judged by what is visible in it, and stays unknown.
func (s site) otherShell(text string) {
	s.program = "powershell"
	if strings.HasPrefix(text, shell.Rest) {
		s.add(RunCode, shell.Rest, "")
		return
	}
	if plain := strings.ReplaceAll(text, `\`, "/"); !strings.ContainsAny(plain, "$`(){}[]@%^#"+shell.Rest) && shell.Parses(plain) {
		s.shell(plain, nil)
		return
	}
	s.add(Unknown, "a PowerShell or cmd command", "")
	s.visible(strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \t\r\n\"'();,|", r) }))
}
