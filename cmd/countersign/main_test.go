package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"countersign": main, "countersign.sh": main})
}

// TestScripts runs testdata/*.txtar, each with a home and a managed settings folder of its own.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			home := filepath.Join(env.WorkDir, "home")
			env.Setenv("HOME", home)
			env.Setenv("COUNTERSIGN_MANAGED_DIR", filepath.Join(env.WorkDir, "managed"))
			env.Setenv("GIT_CONFIG_NOSYSTEM", "1")
			for _, role := range []string{"AUTHOR", "COMMITTER"} {
				env.Setenv("GIT_"+role+"_NAME", "dev")
				env.Setenv("GIT_"+role+"_EMAIL", "dev@example.com")
			}
			return os.MkdirAll(home, 0o700)
		},
	})
}
