package git

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func repository(t testing.TB, script string) string {
	t.Helper()
	top, _ := filepath.EvalSymlinks(t.TempDir())
	for name, value := range map[string]string{"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.DevNull, "XDG_CONFIG_HOME": top + "/none"} {
		t.Setenv(name, value)
	}
	cmd := exec.Command("sh", "-ec", `git() { command git -c user.name=dev -c user.email=dev@example.com "$@"; }; `+script)
	cmd.Dir = top
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Skipf("this git can't %s: %v\n%s", script, err, out)
	}
	return top
}

// Where a glance is sure, git must agree that each file is ignored, or is as the index has it.
func TestGlanceAgreesWithGit(t *testing.T) {
	random := rand.New(rand.NewPCG(8, 1))
	pick := func(words string) string { all := strings.Split(words, "|"); return all[random.IntN(len(all))] }
	const folders = ".|.|dist|src|src/dist|dist/src|Dist|a b"
	sure := 0
	for range 30 {
		script, paths := "git init -q\n", strings.Split(folders, "|")[2:]
		for range 12 {
			line := pick("|||!") + pick("|||/|**/|src/|*/") + pick("dist|src|*.log|a.*|*|a?js|[ab].js|a b|d*t|#a") + pick("|||/|/*|/**| |\r")
			dir := pick(folders)
			file := dir + "/" + pick("a.js|b.js|a.log|#a|dist.txt")
			script += fmt.Sprintf("mkdir -p '%s'; echo 1 >>'%s'; %s\n", dir, file, pick(fmt.Sprintf(":|:|git add -f '%s'|git add -fN '%[1]s'|chmod +x '%[1]s'", file)))
			script += fmt.Sprintf("echo '%s' >>'%s'\n", line, pick(".gitignore|.gitignore|.git/info/exclude|"+dir+"/.gitignore"))
			paths = append(paths, file)
		}
		top := repository(t, script)
		changed, err := Repo{top}.Status(Untracked)
		if err != nil {
			t.Fatal(err)
		}
		for _, path := range paths {
			path = filepath.Clean(path)
			if _, ok := NewGlance(top).Ignored(top + "/" + path); !ok {
				continue
			}
			if sure++; slices.ContainsFunc(changed, func(e Entry) bool { return e.Tree != ' ' && strings.HasPrefix(e.Path+"/", path+"/") }) {
				t.Fatalf("sure of %s, but git lists %q after\n%s", path, changed, script)
			}
		}
	}
	if sure < 75 {
		t.Errorf("sure only %d times", sure)
	}
}

func TestGlanceLeavesTheUnusualToGit(t *testing.T) {
	const files = "mkdir src; echo a >src/a; git add .; git commit -qm a; "
	for script, want := range map[string]bool{
		"git init -q;" + files: true,
		"git init -q .store; cd .store;" + files + "git worktree add -q w; mv w/.git w/src ..": true,
		"git init -q --object-format=sha256;" + files:                                          false,
		"git init -q;" + files + "git update-index --split-index":                              false,
		"git init -q;" + files + "git update-index --index-version 4":                          false,
		"git init -q;" + files + "git update-index --assume-unchanged src/a; echo b >src/a":    false,
		"git init -q;" + files + "git init -q src/inner":                                       false,
		"git init -q;" + files + "echo b >rules; touch src/b; ln -s rules .gitignore":          false,
		"git init -q;" + files + "cd src; touch $(seq 200); git add .":                         false,
		"git init -q;" + files + "seq 200000 >src/a; git add .":                                false,
	} {
		t.Run("", func(t *testing.T) {
			top := repository(t, script)
			if _, sure := NewGlance(top).Ignored(top + "/src"); sure != want {
				t.Errorf("%s: sure is %v", script, sure)
			}
		})
	}
}

// FuzzIndex checks that what parses is accounted for to the last byte: cut short, it no longer does.
func FuzzIndex(f *testing.F) {
	data, _ := os.ReadFile(repository(f, "git init -q; touch a bb; git add a; git commit -qm a; git add -N bb") + "/.git/index")
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, ok := parseIndex(data); ok {
			if _, ok := parseIndex(data[:len(data)-1]); ok {
				t.Error("it parses without its last byte")
			}
		}
	})
}
