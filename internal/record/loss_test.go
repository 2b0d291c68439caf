package record

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"countersign/internal/effect"
	"countersign/internal/plural"
	"countersign/internal/shell"
)

func (p project) loses(command string) string {
	p.Helper()
	effects := slices.DeleteFunc(p.input(command).Label.Effects, func(e effect.Effect) bool { return !destroys(e) })
	if len(effects) == 0 {
		p.Fatalf("%s destroys nothing", command)
	}
	// The same effects three times over take the path that asks git only once.
	together, err := LosesEach(slices.Concat(effects, effects, effects), p.Root)
	if err != nil {
		p.Fatal(err)
	}
	var lost []string
	for i, e := range effects {
		alone, err := LosesEach([]effect.Effect{e}, p.Root)
		loss := alone[0]
		if err != nil || fmt.Sprint(loss) != fmt.Sprint(together[i]) {
			p.Errorf("%s: alone %v, %v; together %v", command, loss, err, together[i])
		}
		for _, file := range loss.Files {
			lost = append(lost, strings.TrimPrefix(file, p.Root+"/"))
		}
		if len(loss.Commits) > 0 {
			lost = append(lost, plural.Of(len(loss.Commits), "commit"))
		}
		if loss.Partial {
			lost = append(lost, "more")
		}
	}
	slices.Sort(lost)
	return strings.Join(slices.Compact(lost), " ")
}

func TestLoses(t *testing.T) {
	p := newProject(t, shop+`printf 'tmp/\nuploads/\n*.log\nTODO.md\n' >>.git/info/exclude; mkdir -p tmp/cache uploads docs/__pycache__
		touch tmp/cache/a.db tmp/dev.sqlite3 tmp/pid uploads/a.png TODO.md dist/README.md debug.log docs/__pycache__/a.pyc
		git branch twin unmerged~0; git checkout -qb lone; git commit -q --allow-empty -m Lone; git checkout -q feature`)
	for command, want := range map[string]string{
		"rm -rf node_modules dist docs debug.log src/app.js absent": "",
		"rm node_modules/left/test.pem dist/app.js tmp/pid":         "",
		"rm -rf ./dist/*":              "",
		"rm -f *.bak":                  "",
		"find . -name '*.pyc' -delete": "",
		"rm -rf notes":                 "notes/draft.md",
		"rm src/*.js":                  "src/cart.js",
		"rm .env":                      ".env",
		"rm TODO.md":                   "TODO.md",
		"rm -r tmp":                    "tmp/dev.sqlite3",
		"rm tmp/dev.sqlite3":           "tmp/dev.sqlite3",
		"rm -r uploads":                "uploads/a.png",
		"rm -rf .git":                  "4 commits",
		"git reset --hard":             "src/cart.js",
		"git checkout -- src/app.js":   "",
		"git -C src restore .":         "src/cart.js",
		"git clean -fd":                "notes/draft.md",
		"git clean -fdX":               ".env TODO.md tmp/dev.sqlite3 uploads/a.png",
		"git branch -D merged absent":  "",
		"git branch -D unmerged":       "",
		"git branch -D unmerged twin":  "1 commit",
		"git branch -D lone":           "1 commit",
		"git stash -u; git stash drop": "notes/draft.md src/cart.js",
	} {
		if got := p.loses(command); got != want {
			t.Errorf("%s loses %q, want %q", command, got, want)
		}
	}
	p.sh("git add src/cart.js")
	for command, want := range map[string]string{"rm -r src": "", "git rm -rf src": "src/cart.js", "git reset --hard": "src/cart.js"} {
		if got := p.loses(command); got != want {
			t.Errorf("with an edit staged, %s loses %q, want %q", command, got, want)
		}
	}
	p.sh("git stash -qu")
	if got, want := p.loses("git stash drop"), "1 commit docs/__pycache__/a.pyc notes/draft.md src/cart.js"; got != want {
		t.Errorf("the stash loses %q, want %q", got, want)
	}
}

func TestLosesInOtherRepositories(t *testing.T) {
	p := newProject(t, shop+`git init -q vendor/inner; cd vendor/inner; touch kept; git add .; git commit -qm Inner; touch loose; cd ../..
		git -c protocol.file.allow=always submodule -q add ./vendor/inner libs/sub 2>/dev/null ||
		git -c protocol.file.allow=always submodule -q add "$PWD/vendor/inner" libs/sub
		git commit -qm Sub; echo edit >libs/sub/kept; ln -s ../photos link`)
	for command, want := range map[string]string{
		"rm -rf vendor": "1 commit vendor/inner/loose",
		"rm -rf libs":   "libs/sub/kept",
	} {
		if got := p.loses(command); got != want {
			t.Errorf("%s loses %q, want %q", command, got, want)
		}
	}
}

func TestLosesWithoutGit(t *testing.T) {
	p := newProject(t, "mkdir -p src dist/js node_modules/a; touch src/a.c dist/js/a.js node_modules/a/b.js build")
	t.Setenv("PATH", "")
	for command, want := range map[string]string{"rm -r src dist node_modules": "src/a.c", "rm dist/js/a.js": "", "rm build": "build"} {
		if got := p.loses(command); got != want {
			t.Errorf("%s loses %q, want %q", command, got, want)
		}
	}
}

func TestUnknownLossIsNotEmpty(t *testing.T) {
	p := newProject(t, shop)
	t.Setenv("PATH", "") // so git can't be started
	for target, known := range map[string]bool{"absent": true, "docs": true, "dist": true, "node_modules": true, "src/app.js": true, "src": false, "notes": false, shell.Any: false} {
		loss, err := LosesEach([]effect.Effect{{Kind: effect.Delete, Target: p.Root + "/" + target}}, p.Root)
		if loss[0].Empty() != known || (err == nil) != known {
			t.Errorf("%q: %v, %v", target, loss, err)
		}
	}
}

func TestSearchIsBounded(t *testing.T) {
	p := newProject(t, fmt.Sprintf("git init -q; echo '*' >.git/info/exclude; mkdir -p target/debug/deps; cd target/debug/deps; seq %d | xargs touch", maxEntries))
	if got := p.loses("rm -r target/debug"); got != "" {
		t.Errorf("a large build folder loses %q", got)
	}
	p.sh("mv target/debug/deps unusual")
	if got := p.loses("rm -r unusual"); got != "more" {
		t.Errorf("an unfinished search loses %q", got)
	}
}
