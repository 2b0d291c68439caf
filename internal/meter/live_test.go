//go:build unix

package meter

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

func freePort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return portOf(listener.Addr().String())
}

func portOf(address string) string { return address[strings.LastIndexByte(address, ':')+1:] }

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting for ", what)
		}
	}
}

// TestRealSquid has Squid log one run in each format, with a rotation in the middle, while our
// own proxy gets the same requests. Every name is in
// the test's own hosts file, and leads to loopback.
func TestRealSquid(t *testing.T) {
	squid, err := exec.LookPath("squid")
	if err != nil {
		if squid, err = exec.LookPath("/usr/sbin/squid"); err != nil && os.Getenv("COUNTERSIGN_TEST_REQUIRE") == "1" {
			t.Fatal(err)
		} else if err != nil {
			t.Skip("Squid is not installed")
		}
	}
	// Started by root, Squid becomes another user, who can't enter t.TempDir.
	dir, err := os.MkdirTemp("", "squid")
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/forbidden" {
			w.WriteHeader(http.StatusForbidden)
		}
	})
	plain, secure := httptest.NewServer(handler), httptest.NewTLSServer(handler)
	defer plain.Close()
	defer secure.Close()
	port, closed := freePort(t), freePort(t)
	config := strings.NewReplacer("DIR", dir, "PORT", port).Replace(`http_port 127.0.0.1:PORT
visible_hostname proxy.test
hosts_file DIR/hosts
dns_nameservers 127.0.0.1
acl blocked dstdomain -n blocked.test
http_access deny blocked
http_access allow all
access_log stdio:DIR/squid.log squid
access_log stdio:DIR/common.log common
access_log stdio:DIR/combined.log combined
logfile_rotate 3
cache deny all
cache_log DIR/cache.out
pid_filename none
netdb_filename none
pinger_enable off
shutdown_lifetime 0 seconds
`)
	for name, text := range map[string]string{"squid.conf": config, "hosts": "127.0.0.1 proxy.test before.test web.test tunnel.test blocked.test down.test\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Chmod(dir, 0o777); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(squid, "-N", "-n", "test"+port, "-f", filepath.Join(dir, "squid.conf"))
	cmd.Dir, cmd.Env = dir, []string{}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = cmd.Process.Signal(syscall.SIGINT)
		_ = cmd.Wait()
	}()

	through := func(proxy, address string) bool {
		client := http.Client{Transport: &http.Transport{
			Proxy:             http.ProxyURL(&url.URL{Scheme: "http", Host: proxy}),
			TLSClientConfig:   &tls.Config{InsecureSkipVerify: true},
			DisableKeepAlives: true,
		}}
		request, _ := http.NewRequest(http.MethodGet, address, nil)
		request.Header.Set("User-Agent", `x] "GET http://forged.test/ HTTP/1.1" 200 1 "`)
		response, err := client.Do(request)
		return err == nil && response.Body.Close() == nil
	}
	ours := newStubbed(t, "127.0.0.1", func(p *Proxy) {
		p.Dial, p.Private = nil, func(Target, netip.Addr) bool { return true }
		p.Admit = func(_ context.Context, target Target) error {
			if target.Host == "blocked.test" {
				return os.ErrPermission
			}
			return nil
		}
	})
	get := func(address string) {
		through("127.0.0.1:"+port, address)
		through(ours.address, address)
	}
	logged := func(suffix, text string) func() bool {
		return func() bool {
			log, err := os.ReadFile(filepath.Join(dir, "combined.log"+suffix))
			return err == nil && strings.Contains(string(log), text)
		}
	}
	await(t, "Squid to start", func() bool { return through("127.0.0.1:"+port, "http://before.test:"+portOf(plain.URL)) })
	await(t, "the first line", logged("", "before.test"))
	since := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(since) + 50*time.Millisecond)

	get("http://user:pw@web.test:" + portOf(plain.URL) + "/a?b=c")
	get("http://web.test:" + portOf(plain.URL) + "/forbidden")
	await(t, "the second line", logged("", "/forbidden"))
	if err := cmd.Process.Signal(syscall.SIGUSR1); err != nil {
		t.Fatal(err)
	}
	await(t, "the rotation", logged(".0", "/forbidden"))
	get("https://tunnel.test:" + portOf(secure.URL))
	get("https://blocked.test:" + portOf(secure.URL))
	get("http://blocked.test:" + portOf(plain.URL))
	get("https://down.test:" + closed)
	get("http://down.test:" + closed + "/last")
	if idle, err := net.Dial("tcp", "127.0.0.1:"+port); err == nil { // Squid logs this as error:...
		idle.Close()
	}
	for _, text := range []string{"tunnel.test", "/last", "error:"} {
		await(t, text, logged("", text))
	}

	for _, format := range []string{"squid", "common", "combined"} {
		path := filepath.Join(dir, format+".log")
		got, err := ReadSquid(path, since)
		if want := "[{blocked.test 0 2 0} {down.test 0 0 2} {tunnel.test 1 0 0} {web.test 2 0 0}]"; err != nil || got.Unknown != "" || fmt.Sprint(got.Hosts) != want {
			log, _ := os.ReadFile(path)
			t.Errorf("%s: got %v, %v; want %s, from\n%s", format, got, err, want, log)
		}
		if counted := ours.Traffic().Hosts; !slices.Equal(counted, got.Hosts) {
			t.Errorf("%s: Squid logged %v, but our proxy counted %v", format, got.Hosts, counted)
		}
	}
}
