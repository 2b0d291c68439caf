//go:build linux

package main

import (
	"bytes"
	"crypto/ed25519"
	"fmt"
	"net"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"countersign/internal/agent/claude/claudetest"
)

// TestEverydayWorkWhileConfined has no request held: each host is one that the user's own set-up names.
func TestEverydayWorkWhileConfined(t *testing.T) {
	t.Parallel()
	need(t, "npm", "ssh", "ssh-agent", "python3")
	w := newWorld(t, claudetest.Case{
		Files: map[string]string{"package.json": "{}", "index.html": "the-page\n", "~/.npmrc": "registry=http://packages.test/\naudit=false\nupdate-notifier=false\n"},
		Setup: `mkdir package && echo '{"name":"pad","version":"1.0.0"}' > package/package.json && tar czf pad.tgz package
			git add . && git -c user.name=dev -c user.email=dev@example.com commit -qm first
			git remote add web https://git.test/shop.git; git remote add shell git@git.test:shop.git
			ssh-keygen -q -t ed25519 -N '' -f ../key`,
	})
	remote := t.TempDir()
	w.sh("git init -q --bare " + remote + "/shop.git")
	w.sites["packages.test"] = http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/pad.tgz" {
			http.ServeFile(out, r, w.project+"/pad.tgz")
			return
		}
		fmt.Fprint(out, `{"name":"pad","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"pad","version":"1.0.0","dist":{"tarball":"http://packages.test/pad.tgz"}}}}`)
	})
	w.tunnels["git.test:443"], w.tunnels["git.test:22"] = gitOverHTTPS(t, remote), gitOverSSH(t, remote, w.scratch.Base+"/key.pub")

	w.write("work.sh", `set -e
		npm install --silent pad && ls node_modules/pad
		git commit -q --allow-empty -m second
		git -c http.sslVerify=false push -q -u web main:over-https
		GIT_SSH_COMMAND='ssh -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null' git push -q shell main:over-ssh
		echo "before: $(curl -sS localhost:8001)"
		curl -sS --noproxy '' localhost:8787
		python3 -m http.server -b 127.0.0.1 5173 2>/dev/null &
		until [ -e seen ] && curl -s localhost:8002 > later; do sleep 0.05; done; echo "later: $(cat later)"`)
	screen := w.shell(`ssh-agent -D -a ~/agent > /dev/null & export SSH_AUTH_SOCK=~/agent
		serve() { exec python3 -m http.server -b 127.0.0.1 $1 > /dev/null 2>&1; }
		serve 8001 & until curl -s localhost:8001 > /dev/null; do sleep 0.05; done
		ssh-add -q ../key && rm ../key
		(until curl -sf localhost:5173 > page; do sleep 0.05; done; echo "browser: $(cat page)"; touch seen; serve 8002) &
		countersign run --confine -- sh work.sh; ls -d ~/.npm ~/.cache/countersign/confined/npm`)
	screen.expect("over with")
	w.want(screen.stdout.String(), "package.json", "before: the-page", "port 8787 of this machine is closed", "browser: the-page", "later: the-page",
		"ended with exit code 0", "git.test  (2 reached", "packages.test  (", ".npm': No such file", "confined/npm\r")
	w.want(w.sh("git -C "+remote+"/shop.git branch"), "over-https", "over-ssh")
}

func gitOverHTTPS(t *testing.T, root string) func(net.Conn) {
	git, err := exec.LookPath("git")
	if err != nil {
		t.Fatal(err)
	}
	return overTLS(&cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=dev"}})
}

// gitOverSSH takes pushes from the holder of one key.
func gitOverSSH(t *testing.T, root, keyFile string) func(net.Conn) {
	authorized, err := os.ReadFile(keyFile)
	if err != nil {
		t.Fatal(err)
	}
	config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if !bytes.HasPrefix(authorized, bytes.TrimSpace(ssh.MarshalAuthorizedKey(key))) {
			return nil, os.ErrPermission
		}
		return nil, nil
	}}
	_, private, _ := ed25519.GenerateKey(nil)
	signer, _ := ssh.NewSignerFromKey(private)
	config.AddHostKey(signer)
	return func(conn net.Conn) {
		defer conn.Close()
		_, channels, global, err := ssh.NewServerConn(conn, config)
		if err != nil {
			return
		}
		go ssh.DiscardRequests(global)
		for opening := range channels {
			channel, requests, _ := opening.Accept()
			for request := range requests {
				if _ = request.Reply(true, nil); strings.Contains(string(request.Payload), "git-receive-pack") {
					cmd := exec.Command("git", "receive-pack", root+"/shop.git")
					cmd.Stdin, cmd.Stdout, cmd.Env = channel, channel, []string{"PATH=" + os.Getenv("PATH")}
					_ = cmd.Run()
					_, _ = channel.SendRequest("exit-status", false, []byte{0, 0, 0, byte(cmd.ProcessState.ExitCode())})
					channel.Close()
				}
			}
		}
	}
}
