//go:build linux

package confine

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func layOut(t *testing.T, script string) string {
	base, _ := filepath.EvalSymlinks(t.TempDir())
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = base, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + base, "GIT_CONFIG_NOSYSTEM=1"}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	t.Setenv("HOME", base)
	return base
}

func TestPlanSealsThroughLinksAndCoversSockets(t *testing.T) {
	base := layOut(t, "mkdir -p p/a/b p/bin s; touch p/a/b/rc; ln -s p/a/b/rc .rc; ln -s p/bin bin")
	listener, err := net.Listen("unix", base+"/d")
	if err != nil {
		t.Skip("the temporary folder's path is too long for a socket")
	}
	defer listener.Close()
	p := Plan{Scratch: base + "/s", Writable: []string{base + "/p"}, Sealed: LinkedFrom(base)}
	args := strings.ReplaceAll(strings.Join(p.Inside(), " "), base, "")
	for _, want := range []string{"--dev-bind /p/a /p/a", "--dev-bind /p/a/b /p/a/b", "--ro-bind /p/a/b/rc /p/a/b/rc", "--ro-bind /dev/null /d", "--remount-ro /proc"} {
		if !strings.Contains(args, want) {
			t.Errorf("want %s in %s", want, args)
		}
	}
	if got := p.Unchangeable([]string{".", "", base + "/p/bin", base + "/bin", base + "/p/later", base + "/s"}); !slices.Equal(got, []string{base + "/s"}) {
		t.Error(got)
	}
}

func TestProjectSealsWhatGitRuns(t *testing.T) {
	base := layOut(t, `git init -q lib; git -C lib -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first; git clone -q lib p; cd p
		git -c protocol.file.allow=always submodule -q add ../lib deps/lib
		git config core.hooksPath .husky/_; echo '[a]
		b = c' > shared; git config include.path ../shared; git worktree add -q ../tree`)
	for root, want := range map[string]string{
		"p":    "p/.git/config p/.git/hooks p/.husky p/shared p/.git/modules/deps/lib/config p/.git/modules/deps/lib/hooks",
		"tree": "tree/.git p/.git/config p/.git/hooks p/.git/worktrees/tree/commondir",
	} {
		p := ProjectAt(base + "/" + root)
		for name := range strings.FieldsSeq(want) {
			if !slices.Contains(p.Sealed, base+"/"+name) || !slices.Contains(p.Writable, base+"/p/.git") {
				t.Errorf("%s: want %s sealed in %+v", root, name, p)
			}
		}
	}
}
