package confine

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"countersign/internal/boundary"
)

// Caches returns the variables that send package tools to caches in dir, and the links that give
// them the user's settings there. Code in the user's own caches would run outside later.
func Caches(dir, home string) (env []string, links map[string]string) {
	for pair := range strings.FieldsSeq(`XDG_CACHE_HOME= npm_config_cache=npm YARN_GLOBAL_FOLDER=yarn-berry BUN_INSTALL_CACHE_DIR=bun
		GOPATH=go GOMODCACHE=go/pkg/mod GOCACHE=go-build CARGO_HOME=cargo GRADLE_USER_HOME=gradle NUGET_PACKAGES=nuget`) {
		name, folder, _ := strings.Cut(pair, "=")
		env = append(env, name+"="+filepath.Join(dir, folder))
	}
	env = append(env, strings.TrimSpace("MAVEN_OPTS=-Dmaven.repo.local="+filepath.Join(dir, "maven")+" "+os.Getenv("MAVEN_OPTS")))
	cache := cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(home, ".cache"))
	links = map[string]string{}
	for name, target := range map[string]string{
		"cargo/config.toml":        filepath.Join(cmp.Or(os.Getenv("CARGO_HOME"), home+"/.cargo"), "config.toml"),
		"cargo/credentials.toml":   filepath.Join(cmp.Or(os.Getenv("CARGO_HOME"), home+"/.cargo"), "credentials.toml"),
		"gradle/gradle.properties": filepath.Join(cmp.Or(os.Getenv("GRADLE_USER_HOME"), home+"/.gradle"), "gradle.properties"),
		"ms-playwright":            filepath.Join(cache, "ms-playwright"),
	} {
		if _, err := os.Stat(target); err == nil {
			links[filepath.Join(dir, name)] = target
		}
	}
	return env, links
}

// Registries asks npm and Go where they fetch packages from, outside any project.
func Registries() (hosts boundary.Hosts) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	for _, question := range [][]string{{"npm", "config", "get", "registry", "--no-update-notifier", "--logs-max=0"}, {"go", "env", "GOPROXY", "GOSUMDB"}} {
		cmd := exec.CommandContext(ctx, question[0], question[1:]...)
		cmd.Dir, cmd.WaitDelay = "/", time.Second
		out, _ := cmd.Output() // a tool that isn't installed has no registry
		for word := range strings.FieldsFuncSeq(string(out), func(r rune) bool { return strings.ContainsRune(" \r\n,|+", r) }) {
			if host := boundary.Host(word); strings.Contains(host, ".") {
				hosts = append(hosts, host)
			}
		}
	}
	return hosts
}

// SSHConfig is the system's settings for ssh.
const SSHConfig = "/etc/ssh/ssh_config"

// SSH returns what stands in for SSHConfig, so that ssh connects through command. It holds the
// included files too: inside, they seem to belong to nobody, and ssh would refuse them.
func SSH(command string) string {
	text := "Host * !localhost !127.0.0.1 !::1\nProxyCommand " + strings.ReplaceAll(command, "%", "%%") + " '%h' %p\nHost *\n"
	system, _ := os.ReadFile(SSHConfig)
	for line := range strings.Lines(string(system)) {
		words := strings.Fields(line)
		if len(words) == 0 || !strings.EqualFold(words[0], "include") {
			text += line
			continue
		}
		for _, pattern := range words[1:] {
			if !filepath.IsAbs(pattern) {
				pattern = filepath.Join(filepath.Dir(SSHConfig), pattern)
			}
			files, _ := filepath.Glob(pattern)
			for _, file := range files {
				included, _ := os.ReadFile(file)
				text += string(included) + "\nHost *\n"
			}
		}
	}
	return text
}
