package codex

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"countersign/internal/agent"
	"countersign/internal/boundary"
	"countersign/internal/confine"
	"countersign/internal/git"
)

// Launch implements agent.Runner. Flags outrank the user's and the project's files.
func (Agent) Launch(l agent.Launch, args []string, _ map[string]string) ([]string, error) {
	if err := checkArgs(args); err != nil {
		return nil, err
	}
	for _, c := range configs(l.Dir) {
		if c.managed() && (c.ManagedOnly || off(c.Features.Hooks)) {
			return nil, errors.New(c.file + " turns the gate's hook off; have an administrator allow it")
		}
	}
	state := []string{`"/<session-flags>/config.toml:pre_tool_use:0:0" = {enabled = true, trusted_hash = ` + encode(trustedHash(l.Binary)) + "}"}
	user := readConfig(userFolder() + "/config.toml")
	for _, h := range user.wiredHooks() {
		for _, key := range h.keys { // or each call would be held twice
			state = append(state, encode(key)+" = {enabled = false}")
		}
	}
	inline := func(pairs ...string) string { return "{" + strings.Join(pairs, ", ") + "}" }
	settings := []string{
		"features.hooks=true", "hooks.state=" + inline(state...), "hooks.PreToolUse=[{hooks = [" + inline(handlerPairs(l.Binary)...) + "]}]",
		// From inside a confinement, this agent's line to a server can't be told from one that other code made.
		"mcp_servers." + dialogServer + "=" + inline(append(dialogPairs(l.Binary), fmt.Sprint("enabled = ", !l.Confined))...),
		"check_for_update_on_startup=false", "analytics.enabled=false", "tui.show_tooltips=false", // their hosts would be held
	}
	if len(user.Plugins) == 0 {
		settings = append(settings, "features.plugins=false") // so would the download of their catalog
	}
	if root := git.Root(l.Dir); l.Confined && user.Projects[root] == nil && user.Projects[l.Dir] == nil {
		// The agent would ask, fail to store the answer, and ask again.
		settings = append(settings, "projects="+inline(encode(root)+` = {trust_level = "untrusted"}`))
	}
	if l.Confined {
		settings = append(settings, `sandbox_mode="danger-full-access"`) // its own sandbox can't start inside ours
	}
	var flags []string
	for _, setting := range settings {
		flags = append(flags, "-c", setting)
	}
	if !slices.Contains(args, "--no-daemon") {
		flags = append(flags, "--no-daemon") // which would do the work outside the run
	}
	return append(flags, args...), nil
}

// checkArgs refuses what would outrank the gate's flags, or take the work elsewhere.
func checkArgs(args []string) error {
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		flag, value, joined := strings.Cut(args[i], "=")
		if rest, ok := strings.CutPrefix(args[i], "-c"); ok && rest != "" {
			flag, value = "-c", strings.TrimPrefix(rest, "=")
		} else if !joined && i+1 < len(args) {
			value = args[i+1]
		}
		key, _, _ := strings.Cut(value, "=")
		key = strings.TrimSpace(key)
		switch flag {
		case "--remote", "--cloud":
			return fmt.Errorf("%s takes the work out of this run; leave it out", flag)
		case "--disable", "-c", "--config":
			if key == "features" || strings.HasPrefix(key, "hooks") || strings.HasSuffix(key, "hooks") {
				return fmt.Errorf("%s %s could turn the gate's hook off; leave it out, or set it in config.toml", flag, key)
			}
		}
	}
	return nil
}

// ModelHosts implements agent.Runner.
func (Agent) ModelHosts() boundary.Hosts {
	c := readConfig(userFolder() + "/config.toml")
	hosts := boundary.Hosts{"api.openai.com", "auth.openai.com", "chatgpt.com"}
	urls := []string{os.Getenv("OPENAI_BASE_URL"), c.BaseURL}
	for _, provider := range c.Providers {
		urls = append(urls, provider.BaseURL)
	}
	for _, url := range urls {
		if url != "" {
			hosts = append(hosts, boundary.Host(url))
		}
	}
	return hosts
}

func shadow() agent.Shadow {
	return agent.Shadow{
		Folder: userFolder(), KeptFolders: "sessions archived_sessions", KeptFiles: "auth.json history.jsonl session_index.jsonl",
		Private:       "*.sqlite* tmp .tmp log cache shell_snapshots app-server-* *-locks tui-* installation_id models_cache.json version.json",
		SealedFolders: "rules plugins agents", SealedFiles: "config.toml .env",
	}
}

// Sealed implements agent.Runner.
func (Agent) Sealed(dir string) []string { return shadow().Sealed(dir + "/.codex") }

// Needed implements agent.Runner.
func (Agent) Needed() []string { return []string{userFolder()} }

// Swaps implements agent.Runner.
func (Agent) Swaps(_, scratch string) ([]confine.Swap, error) {
	return shadow().LayOut(scratch + "/codex")
}
