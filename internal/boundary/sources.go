package boundary

import (
	"os"
	"strings"
)

// PackageSources returns the hosts that the user's own package tools are configured to use.
// A project's files aren't consulted, since the agent can write those.
func PackageSources(home string) Hosts {
	var text strings.Builder
	for name := range strings.FieldsSeq("npm_config_registry NPM_CONFIG_REGISTRY PIP_INDEX_URL PIP_EXTRA_INDEX_URL UV_INDEX_URL UV_DEFAULT_INDEX GOPROXY") {
		text.WriteString(os.Getenv(name) + "\n")
	}
	for name := range strings.FieldsSeq(".npmrc .yarnrc.yml .config/pip/pip.conf .pip/pip.conf .config/uv/uv.toml .cargo/config.toml .config/go/env .gemrc .condarc") {
		config, _ := os.ReadFile(home + "/" + name)
		text.Write(config)
		text.WriteByte('\n')
	}
	var hosts Hosts
	for line := range strings.Lines(text.String()) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "#") || strings.HasPrefix(line, ";") {
			continue
		}
		for word := range strings.FieldsFuncSeq(line, func(r rune) bool { return strings.ContainsRune(" \t\"'=,|+", r) }) {
			if strings.HasPrefix(word, "https://") || strings.HasPrefix(word, "http://") {
				hosts = append(hosts, Host(word))
			}
		}
	}
	return hosts
}
