//go:build unix

package teamtest

import (
	"bytes"
	"crypto/rand"
	"database/sql"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	_ "github.com/lib/pq" // registers "postgres"

	"countersign/internal/agent/claude/claudetest"
)

// Need returns the first of some programs that is installed. Without one the test skips, or fails
// if COUNTERSIGN_TEST_REQUIRE is 1.
func Need(t testing.TB, programs ...string) string {
	t.Helper()
	for _, program := range programs {
		if path, err := exec.LookPath(program); err == nil {
			return path
		}
	}
	claudetest.Unavailable(t, "this test needs "+programs[0])
	return ""
}

// Postgres starts a PostgreSQL of the test's own on a Unix socket, and returns a function that
// gives the URL of a new database in it.
func Postgres(t testing.TB) func() string {
	t.Helper()
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	bin := filepath.Dir(Must(filepath.EvalSymlinks(Need(t, append([]string{"initdb"}, debian...)...))))
	dir := Must(os.MkdirTemp("/tmp", "pg")) // a socket's path must be short
	t.Cleanup(func() { os.RemoveAll(dir) })
	var output bytes.Buffer
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(bin, name), append(args, "-D", dir+"/data")...)
		cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, []string{"LC_ALL=C"}, &output, &output
		if os.Geteuid() == 0 { // which PostgreSQL refuses to be
			const nobody = 65534
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
			Must(0, os.Chown(dir, nobody, nobody))
		}
		return cmd
	}
	if err := command("initdb", "--no-sync", "--auth=trust", "--username=test", "--encoding=UTF8").Run(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, &output)
	}
	postgres := command("postgres", "-k", dir, "-c", "listen_addresses=")
	Must(0, postgres.Start())
	stop := func() {
		_ = postgres.Process.Signal(syscall.SIGQUIT)
		_ = postgres.Wait()
	}
	t.Cleanup(stop)

	url := func(name string) string { return "postgres://test@/" + name + "?sslmode=disable&host=" + dir }
	db := Must(sql.Open("postgres", url("postgres")))
	t.Cleanup(func() { db.Close() })
	for deadline := time.Now().Add(time.Minute); db.Ping() != nil; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			stop()
			t.Fatalf("PostgreSQL didn't start\n%s", &output)
		}
	}
	return func() string {
		name := "t" + strings.ToLower(rand.Text())
		Must(db.Exec("CREATE DATABASE " + name))
		return url(name)
	}
}
