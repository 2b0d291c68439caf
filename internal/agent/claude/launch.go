package claude

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"countersign/internal/agent"
	"countersign/internal/boundary"
	"countersign/internal/textfile"
)

const (
	// hookless are the variables that make the agent skip hooks.
	hookless = "CLAUDE_CODE_SIMPLE CLAUDE_CODE_SAFE_MODE"
	// quiet are those that keep it from telemetry and updates, whose hosts would be held.
	quiet = "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL"
)

// Launch implements agent.Runner. Flags outrank every settings file but the managed ones. The agent
// reads only the last --settings, so one that the user gave is merged in.
func (Agent) Launch(l agent.Launch, args []string, env map[string]string) ([]string, error) {
	settings, rest, err := takeSettings(args)
	if err != nil {
		return nil, err
	}
	at := func(path ...string) map[string]any {
		parent := settings
		for _, key := range path {
			child, ok := parent[key].(map[string]any)
			if !ok {
				child = map[string]any{}
				parent[key] = child
			}
			parent = child
		}
		return parent
	}
	settings["disableAllHooks"] = false
	hooks, _ := at("hooks")[preToolUse].([]any)
	at("hooks")[preToolUse] = append(hooks, map[string][]HookHandler{"hooks": {GateHook(l.Binary)}})
	for name, value := range l.Env {
		at("env")[name] = value
	}
	for name := range strings.FieldsSeq(hookless) {
		at("env")[name] = "0"
		delete(env, name)
	}
	for name := range strings.FieldsSeq(quiet) {
		if _, chosen := env[name]; !chosen {
			env[name] = "1"
		}
	}
	if l.Confined {
		at("sandbox")["enabled"] = false // it can't start inside ours, and every command would fail
	} else if l.ProxyPort != 0 {
		at("sandbox")["enabled"], at("sandbox", "network")["httpProxyPort"] = true, l.ProxyPort
	}
	text, err := json.Marshal(settings)
	servers, _ := json.Marshal(map[string]map[string]ServerEntry{"mcpServers": {DialogServer: GateDialog(l.Binary)}}) // it is only text
	// --mcp-config takes every word up to the next flag.
	return append([]string{"--mcp-config", string(servers), "--settings", string(text)}, rest...), err
}

// takeSettings returns what --settings holds, which is any JSON that the agent takes, and the other arguments.
func takeSettings(args []string) (settings map[string]any, rest []string, err error) {
	given := "{}"
	for i := 0; i < len(args); i++ {
		switch flag, value, joined := strings.Cut(args[i], "="); {
		case flag == "--":
			rest, i = append(rest, args[i:]...), len(args)
		case flag == "--bare" || flag == "--safe-mode":
			return nil, nil, fmt.Errorf("%s makes the agent skip hooks, and so the gate; leave it out", flag)
		case flag == "--settings" && joined:
			given = value
		case flag == "--settings" && i+1 < len(args):
			given, i = args[i+1], i+1
		default:
			rest = append(rest, args[i])
		}
	}
	text := []byte(given)
	if !strings.HasPrefix(strings.TrimSpace(given), "{") {
		if text, err = textfile.ReadBytes(given, maxFileSize); err != nil {
			return nil, nil, fmt.Errorf("can't read --settings: %w", err)
		}
	}
	if _, err = parseSettings("--settings", text); err == nil {
		err = json.Unmarshal(settingsText(text), &settings)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("the agent would skip --settings, and the gate with it: %w; correct that", err)
	}
	return settings, rest, nil
}

// ModelHosts implements agent.Runner.
func (a Agent) ModelHosts() boundary.Hosts {
	text, _ := textfile.ReadBytes(filepath.Join(a.userFolder(), "settings.json"), maxFileSize)
	user, err := parseSettings("", text)
	if err != nil {
		user = node{} // the agent skips a bad file too
	}
	get := func(name string) string { return cmp.Or(user.get("env", name).text(), os.Getenv(name)) }
	on := func(name string) bool { return slices.Contains([]string{"1", "true"}, strings.ToLower(get(name))) }

	hosts := boundary.Hosts{"api.anthropic.com", "platform.claude.com", "claude.ai"}
	for _, provider := range []string{"", "BEDROCK_", "VERTEX_", "FOUNDRY_"} {
		if url := get("ANTHROPIC_" + provider + "BASE_URL"); url != "" {
			hosts = append(hosts, boundary.Host(url))
		}
	}
	if region := cmp.Or(get("AWS_REGION"), get("AWS_DEFAULT_REGION"), "us-east-1"); on("CLAUDE_CODE_USE_BEDROCK") {
		for service := range strings.FieldsSeq("bedrock-runtime bedrock sts portal.sso oidc") {
			hosts = append(hosts, service+"."+region+".amazonaws.com")
		}
	}
	if on("CLAUDE_CODE_USE_VERTEX") {
		hosts = append(hosts, "aiplatform.googleapis.com", cmp.Or(get("CLOUD_ML_REGION"), "us-east5")+"-aiplatform.googleapis.com", "oauth2.googleapis.com")
	}
	if resource := get("ANTHROPIC_FOUNDRY_RESOURCE"); resource != "" {
		hosts = append(hosts, resource+".services.ai.azure.com")
	}
	return hosts
}

// CanSandbox reports whether the agent's own sandbox can be counted on where ours isn't used. On
// Linux it needs the same bubblewrap.
func (Agent) CanSandbox() bool { return runtime.GOOS == "darwin" }
