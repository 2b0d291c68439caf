package record

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// TestCommitAgreesWithGit runs each command after its record is built, and compares.
func TestCommitAgreesWithGit(t *testing.T) {
	const staged = "echo a >>src/app.js; git add src/app.js; echo b >>src/app.js; rm docs/guide.md; printf '\\0' >'notes/é \"b\".bin'"
	for _, command := range []string{
		"git commit -m x",
		"git commit -qam '-a src'",
		"git commit -m x src/cart.js",
		"cd src && git commit -m x -i cart.js",
		"git commit --amend --no-edit",
		"git commit -a --amend -m x",
		"git commit --amend -m x -- src/cart.js",
		"git add -A && git commit -m x",
		"git add -u; git commit -m x",
		"git -C notes add . && git commit -m x",
		"sh -c 'git add \"*.md\" && git commit -m x'",
		"git add notes src && git commit -m x notes",
		"git add -f .env dist/app.js && git commit -m x",
		"git rm -q src/tax.js && git commit -m x",
		"git mv src/tax.js src/vat.js && git commit -m x",
		"git reset -q && git add notes && git commit -m x",
		"git restore --staged src/app.js && git commit -m x -i src/cart.js",
		"git add -A && git reset -q -- notes && git commit -m x",
	} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, shop+staged)
			r, text := p.build(p.input(command))
			p.sh(command)
			var want, got []string
			for line := range strings.SplitSeq(strings.TrimSuffix(p.sh("git show --format= --numstat --no-renames -z"), "\x00"), "\x00") {
				f := strings.SplitN(strings.ReplaceAll(line, "-\t", "0\t"), "\t", 3)
				want = append(want, fmt.Sprintf("+%s -%s %s", f[0], f[1], f[2]))
			}
			for _, item := range r.Sections[0].Items {
				item, _, _ = strings.Cut(item, "  (")
				got = append(got, strings.Join(strings.Fields(item), " "))
			}
			if !slices.Equal(got, want) || r.Files != len(want) {
				t.Errorf("git committed %q, but the record says\n%s", want, text)
			}
		})
	}
}

func TestCommit(t *testing.T) {
	p := newProject(t, "git init -q; echo a >a.txt; echo b >b.txt; git add a.txt")
	p.expect(p.input("git commit -m x"), "a.txt", "Commit 1 file, +1 -0", "!b.txt", "!Warning")
	p.sh("seq 500 >c.txt; echo X=CANARY >.env; echo 'api_key = \"CANARY\"' >conf.py")
	p.expect(p.input("git add . && git commit -m x"), "5", "A secret is going into the commit: .env; conf.py (API key)",
		"504 changed lines are too much", "Redacted: secret file, API key")
	p.expect(p.input("echo x >new.txt; git add new.txt; git commit -m x"), "a.txt", "What new.txt will hold")
}

func TestPush(t *testing.T) {
	p := newProject(t, shop)
	p.expect(p.input("git push -u origin feature"), "5", "Push 2 commits: 5 files", "git.example.com", "Add checkout", "!cart.js")
	p.expect(p.input("git push origin HEAD:main"), "main", "Push 2 commits", "!Drop")
	p.expect(p.input("git add -A && git commit -m x && git push origin HEAD:main"), "main", "Push 3 commits: 7 files")
	p.expect(p.input("git push https://other.test/a.git feature"), "other.test", "all history is counted")
	p.expect(p.input("git switch -c topic && git commit -am x && git push origin topic"), "cart.js", "branch: topic", "!branch: feature", "Push 3 commits")
	p.expect(p.input("git checkout main && git merge feature && git push"), "main", "Push 0 commits", "git merge adds or removes")
	p.sh("git update-ref refs/remotes/origin/main unmerged")
	p.expect(p.input("git push -f origin feature:main"), "main", "Force-push 2 commits", "Drop 1 commit from main", "Try an idea")
	p.expect(p.input("git push origin feature:main"), "main", "should refuse", "!Drop")
	p.expect(p.input("git push --mirror origin"), "main", "also deletes")
	p.expect(p.input("git push origin :main"), "main", "Delete a branch", "Drop 2 commits")
	p.expect(p.input("git push -f origin feature:branch"), "branch")
	p.sh("git add -f .env; git commit -qm Oops; git rm -q --cached .env; git commit -qm Undo")
	p.expect(p.input("git push origin feature"), "6", "A secret is going to the remote: .env")
}

func TestDelete(t *testing.T) {
	p := newProject(t, shop+"ln -s ../photos link")
	p.expect(p.input("rm -rf dist notes"), "notes", "Delete 1 file with no copy in git", "path: "+p.Root+"/notes", "notes/draft.md")
	p.expect(p.input("cd src; rm -rf ../../photos"), "photos", "Delete 3 files")
	p.expect(p.input("rm -f link/*"), "photos", "Delete 3 files", "/photos/2.jpg")
	p.expect(p.input("git reset --hard HEAD~1"), "cart.js", "1 file with no copy in git, and 1 commit", "Describe checkout")
	p.expect(p.input("git branch -D unmerged"), "unmerged", "Try an idea")
	p.expect(p.input(`rm -rf "$TARGET"`), "3", "isn't known until the call runs", "!only what git")
}

func TestRunsNothingOfTheRepository(t *testing.T) {
	p := newProject(t, shop+`printf '#!/bin/sh\necho "$0 $*" >>%s/../ran\n' "$PWD" >../spy; chmod +x ../spy; spy=$(cd ..; pwd)/spy
		git init -q sub; (cd sub; echo a >a; git add a; git commit -qm a; git config filter.inner.clean "$spy inner"; echo '* filter=inner' >.gitattributes; echo b >a)
		git add sub 2>/dev/null
		for hook in post-index-change reference-transaction pre-commit pre-push; do cp $spy .git/hooks/$hook; done
		printf '*.js filter=a=b diff=x\n*.md filter=p\n' >.gitattributes
		for key in core.fsmonitor core.pager diff.external diff.x.textconv diff.x.command filter.a=b.clean filter.p.process gpg.program; do
			git config $key "$spy $key"
		done
		git config filter.p.required true; git config log.showSignature true; git config status.submoduleSummary true
		echo GUIDE >docs/guide.md; echo APP >src/app.js; rm -f ../ran`)
	index := p.sh("cksum .git/index")
	for _, command := range []string{"true", "git add -A; git commit -m x", "git commit --amend src", "git push -f origin HEAD:main", "rm -r src docs", "git reset --hard", "git stash drop"} {
		if _, text := p.build(p.input(command)); strings.Contains(text, "exit status") {
			t.Errorf("git failed:\n%s", text)
		}
	}
	if ran, err := os.ReadFile(filepath.Join(p.Root, "../ran")); err == nil {
		t.Errorf("these ran:\n%s", ran)
	}
	if p.sh("cksum .git/index") != index {
		t.Error("the index was written")
	}
	if ran := p.sh("git diff src >/dev/null 2>&1 || true; cat ../ran"); !strings.Contains(ran, "clean") || !strings.Contains(ran, "fsmonitor") {
		t.Errorf("plain git ran only %q, so this test shows nothing", ran)
	}
}
