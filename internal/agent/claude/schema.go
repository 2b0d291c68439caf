package claude

import (
	"fmt"
	"strings"

	"countersign/internal/wordlist"
)

// The settings whose badly typed value makes the agent skip the whole file, by the type they need.
// It forgives a bad value of any other key.
const (
	booleanKeys = "includeCoAuthoredBy includeGitInstructions enableAllProjectMcpServers disableAllHooks " +
		"allowManagedHooksOnly allowManagedPermissionRulesOnly allowManagedMcpServersOnly skipWebFetchPreflight " +
		"spinnerTipsEnabled syntaxHighlightingDisabled alwaysThinkingEnabled fastMode promptSuggestionEnabled " +
		"respectGitignore autoMemoryEnabled showThinkingSummaries skipDangerousModePermissionPrompt " +
		"skipAutoPermissionPrompt useAutoModeDuringPlan voiceEnabled prefersReducedMotion disableSkillShellExecution " +
		"awaySummaryEnabled verbose showTurnDuration terminalProgressBarEnabled autoCompactEnabled " +
		"agentPushNotifEnabled remoteControlAtStartup permissions.blockReadsOutsideWorkingDirectories " +
		"sandbox.enabled sandbox.failIfUnavailable sandbox.autoAllowBashIfSandboxed sandbox.allowUnsandboxedCommands " +
		"sandbox.enableWeakerNestedSandbox sandbox.enableWeakerNetworkIsolation sandbox.network.allowLocalBinding " +
		"sandbox.network.allowAllUnixSockets sandbox.network.allowManagedDomainsOnly"
	stringKeys = "$schema model outputStyle language advisorModel minimumVersion plansDirectory autoMemoryDirectory " +
		"agent attribution.commit attribution.pr " + helperKeys
	helperKeys = "apiKeyHelper awsAuthRefresh awsCredentialExport gcpAuthRefresh otelHeadersHelper proxyAuthHelper"
	numberKeys = "statusLine.padding sandbox.network.httpProxyPort sandbox.network.socksProxyPort"
	objectKeys = "permissions env modelOverrides worktree statusLine fileSuggestion enabledPlugins sandbox spinnerVerbs " +
		"pluginConfigs autoMode skillOverrides sandbox.network sandbox.filesystem sandbox.ignoreViolations"
	listKeys       = "permissions.allow permissions.ask permissions.deny strictKnownMarketplaces blockedMarketplaces"
	stringListKeys = "availableModels allowedHttpHookUrls httpHookAllowedEnvVars companyAnnouncements claudeMdExcludes " +
		"permissions.additionalDirectories sandbox.excludedCommands sandbox.network.allowedDomains " +
		"sandbox.network.deniedDomains sandbox.network.allowUnixSockets sandbox.filesystem.allowWrite " +
		"sandbox.filesystem.denyWrite sandbox.filesystem.denyRead sandbox.filesystem.allowRead"
)

// checkSettings returns the first flaw for which the agent would skip a settings file.
func checkSettings(root node) error {
	if root.kind() != '{' {
		return &flaw{root.line(), "it is not a JSON object"}
	}
	return checkMembers("", root)
}

func checkMembers(prefix string, object node) error {
	for name, value := range object.members {
		key := prefix + name
		if want := wanted(key, value); want != "" && !strings.Contains(name, ".") {
			return &flaw{value.line(), fmt.Sprintf("%q must be %s", key, want)}
		}
		if wordlist.Has("permissions sandbox sandbox.network sandbox.filesystem attribution statusLine enabledPlugins hooks", key) {
			if err := checkMembers(key+".", value); err != nil {
				return err
			}
		}
	}
	return nil
}

// wanted says what a key's value must be, or "" if value will do.
func wanted(key string, value node) string {
	need := func(ok bool, want string) string {
		if ok {
			return ""
		}
		return want
	}
	oneOf := func(list string) string {
		return need(wordlist.Has(list, value.text()), `"`+strings.ReplaceAll(list, " ", `" or "`)+`"`)
	}
	switch key {
	case "permissions.defaultMode":
		return oneOf("default manual acceptEdits plan auto dontAsk bypassPermissions")
	case "disableAutoMode", "permissions.disableAutoMode", "permissions.disableBypassPermissionsMode":
		return oneOf("disable")
	case "autoUpdatesChannel":
		return oneOf("latest stable rc")
	case "defaultShell":
		return oneOf("bash powershell")
	case "tui":
		return oneOf("default fullscreen")
	case "cleanupPeriodDays":
		days := value.number()
		return need(days >= 1 && days == float64(int64(days)), "a whole number above zero")
	case "feedbackSurveyRate":
		return need(value.kind() == '0' && value.number() >= 0 && value.number() <= 1, "a number from 0 to 1")
	case "attribution":
		return need(value.kind() == '{' || value.kind() == 't', "an object")
	case "statusLine", "fileSuggestion":
		return need(value.get("type").text() == "command" && value.get("command").kind() == '"',
			`an object with "type": "command" and a "command"`)
	case "enabledMcpjsonServers", "disabledMcpjsonServers":
		return need(value.kind() == '"' || isStringList(value), "a list of strings")
	case "hooks.PreToolUse", "hooks.PermissionRequest": // a bad hook of any other event is just dropped
		return need(value.kind() == 'n' || isHookList(value), `a list of {"matcher", "hooks"} with well-formed hooks`)
	case "PreToolUse", "PermissionRequest":
		return need(len(value.items()) == 0, `inside "hooks"`)
	}
	switch {
	case strings.HasPrefix(key, "enabledPlugins."):
		return need(value.kind() == 't' || value.kind() == '[', "true or false")
	case wordlist.Has(booleanKeys, key):
		return need(value.kind() == 't', "true or false")
	case wordlist.Has(stringKeys, key):
		return need(value.kind() == '"', "a string")
	case wordlist.Has(numberKeys, key):
		return need(value.kind() == '0', "a number")
	case wordlist.Has(objectKeys, key):
		return need(value.kind() == '{', "an object")
	case wordlist.Has(listKeys, key):
		return need(value.kind() == '[', "a list")
	case wordlist.Has(stringListKeys, key):
		return need(isStringList(value), "a list of strings")
	}
	return ""
}

func isStringList(n node) bool {
	for _, item := range n.items() {
		if item.kind() != '"' {
			return false
		}
	}
	return n.kind() == '['
}

func isHookList(n node) bool {
	for _, group := range n.items() {
		if matcher := group.get("matcher"); group.get("hooks").kind() != '[' || matcher.present() && matcher.kind() != '"' {
			return false
		}
		for _, handler := range group.get("hooks").items() {
			if !isHandler(handler) {
				return false
			}
		}
	}
	return n.kind() == '['
}

func isHandler(n node) bool {
	if timeout := n.get("timeout"); timeout.present() && timeout.number() <= 0 {
		return false
	}
	switch n.get("type").text() {
	case "command":
		return n.get("command").kind() == '"'
	case "http":
		return n.get("url").kind() == '"'
	case "prompt", "agent":
		return n.get("prompt").kind() == '"'
	case "mcp_tool":
		return n.get("server").kind() == '"' && n.get("tool").kind() == '"'
	}
	return false
}
