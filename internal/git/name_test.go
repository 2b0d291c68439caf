package git

import (
	"os"
	"path/filepath"
	"testing"
)

func TestRepoName(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if err := os.Mkdir(dir+"/shop.git", 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink("shop.git", dir+"/link.git"); err != nil {
		t.Fatal(err)
	}
	for want, addresses := range map[string][]string{
		"git.test/acme/shop": {"git@git.test:acme/shop.git", "https://user:secret@Git.test/acme/shop/", "ssh://git@git.test:22/acme/shop.git"},
		dir + "/shop":        {dir + "/shop.git", "file://" + dir + "/shop.git/", "../shop", "../link", dir + "/shop/.git"},
	} {
		for _, address := range addresses {
			if got := RepoName(address, dir+"/clone"); got != want {
				t.Errorf("%s is %s, want %s", address, got, want)
			}
		}
	}
}
