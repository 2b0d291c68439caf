package record

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"countersign/internal/boundary"
	"countersign/internal/effect"
)

// TestMain leaves nothing of the user's environment for git, or for a record, to find.
func TestMain(m *testing.M) {
	path, temp := os.Getenv("PATH"), os.TempDir()
	os.Clearenv()
	for name, text := range map[string]string{
		"PATH": path, "TMPDIR": temp, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.DevNull,
		"GIT_AUTHOR_NAME": "dev", "GIT_AUTHOR_EMAIL": "dev@example.com", "GIT_COMMITTER_NAME": "dev", "GIT_COMMITTER_EMAIL": "dev@example.com",
	} {
		os.Setenv(name, text)
	}
	os.Exit(m.Run())
}

// shop is on the branch feature, two commits (five files) ahead of origin/main, with one edited file,
// one untracked file, and ignored dependencies, build output and .env.
const shop = `git init -q -b main; git remote add origin git@git.example.com:acme/shop.git
mkdir -p src docs notes dist node_modules/left ../photos; for n in 1 2 3; do echo $n >../photos/$n.jpg; done
printf '.env\ndist/\nnode_modules/\n' >.gitignore; echo app >src/app.js; echo cart >src/cart.js; echo guide >docs/guide.md
echo '{"name": "shop-client", "version": "1.2.3"}' >package.json
git add -A; git commit -qm Start; git update-ref refs/remotes/origin/main HEAD; git branch merged
git checkout -qb unmerged; echo idea >src/idea.js; git add -A; git commit -qm 'Try an idea'
git checkout -qb feature main
for n in pay tax ship; do echo $n >src/$n.js; done; git add -A; git commit -qm 'Add checkout'
for n in pay tax; do echo $n >docs/$n.md; done; git add -A; git commit -qm 'Describe checkout'
echo edited >>src/cart.js; echo draft >notes/draft.md; echo built >dist/app.js; echo dep >node_modules/left/test.pem
echo 'DATABASE_URL=postgres://shop:CANARY@db.prod.example.com:5432/orders' >.env
`

type project struct {
	testing.TB
	*boundary.Boundary
}

// newProject runs a script in an empty folder called shop, which has a home folder beside it.
func newProject(t testing.TB, script string) project {
	dir := resolve(t.TempDir())
	p := project{t, &boundary.Boundary{Root: filepath.Join(dir, "shop"), Home: filepath.Join(dir, "home")}}
	p.Declared.Hosts = []string{"listed.test"}
	for _, folder := range []string{p.Root, p.Home} {
		if err := os.Mkdir(folder, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	p.sh(script)
	return p
}

func (p project) sh(script string) string {
	p.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = p.Root, append(os.Environ(), "HOME="+p.Home)
	out, err := cmd.CombinedOutput()
	if err != nil {
		p.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func (p project) call(call effect.Call) Input {
	labeller := effect.NewLabeller(p.Boundary, effect.Entries{})
	labeller.Live = true
	return Input{Call: call, Label: labeller.Label(call), Boundary: p.Boundary}
}

func (p project) input(command string) Input {
	return p.call(effect.Call{Action: effect.Shell, Command: command})
}

// build returns a record and its text, having checked what holds of every record.
func (p project) build(in Input) (*Record, string) {
	p.Helper()
	r := Build(in)
	var out strings.Builder
	if err := r.Render(&out); err != nil {
		p.Fatal(err)
	}
	text, summary := out.String(), strings.Join(r.Brief, "\n")
	if len(r.Questions) == 0 || strings.Count(summary, "\n") != 2 {
		p.Fatalf("questions %v, summary %q", r.Questions, summary)
	}
	for _, q := range r.Questions {
		for _, answer := range q.Answers {
			if !strings.Contains(text, answer) || !strings.Contains(summary, answer) || gives(q.Prompt, q.Answers) || !q.Accepts(" "+strings.ToUpper(answer)+"\n") {
				p.Errorf("%q, asked for by %q, in\n%s\n%s", answer, q.Prompt, text, summary)
			}
		}
		if q.Accepts("y") || q.Accepts("YES") || q.Accepts(" ") {
			p.Errorf("%v accepts a reflex", q)
		}
	}
	if strings.Contains(text+summary+r.Diff, "CANARY") {
		p.Errorf("a secret is in\n%s\n%s\n%s", text, summary, r.Diff)
	}
	if Build(in).Digest() != r.Digest() {
		p.Error("the digest changed, though nothing else did")
	}
	return r, text
}

// expect checks a record's first answer, and that its text holds each of want, or lacks one that starts with "!".
func (p project) expect(in Input, answer string, want ...string) {
	p.Helper()
	r, text := p.build(in)
	if testing.Verbose() {
		p.Log(text, r.Questions)
	}
	flat := strings.Join(strings.Fields(text), " ")
	for _, part := range want {
		if part, absent := strings.CutPrefix(part, "!"); strings.Contains(flat, part) == absent {
			p.Errorf("want %q (absent: %v) in\n%s", part, absent, text)
		}
	}
	if !r.Questions[0].Accepts(answer) {
		p.Errorf("%v doesn't accept %q:\n%s", r.Questions, answer, text)
	}
}
