//go:build unix

package git

import (
	"os"
	"strings"
	"testing"
	"time"
)

func TestAGitThatHangsIsStopped(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/git", []byte("#!/bin/sh\nsleep 5 2>/dev/null\ntrue\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	defer func(usual time.Duration) { patience = usual }(patience)
	patience = 50 * time.Millisecond
	began := time.Now()
	if _, err := (Repo{Dir: dir}).Run("status"); err == nil || !strings.Contains(err.Error(), "stopped after") || time.Since(began) > 4*time.Second {
		t.Errorf("after %s: %v", time.Since(began), err)
	}
}
