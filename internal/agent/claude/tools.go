package claude

import (
	"strings"

	"countersign/internal/wordlist"
)

const (
	// modelledTools are those whose calls are told apart by their input.
	modelledTools = "Bash Monitor PowerShell Read Glob Grep Write Edit NotebookEdit WebFetch WebSearch ExitWorktree"
	// freeTools run without a rule, and touch only the conversation. The calls that a subagent, a
	// skill or a scheduled prompt goes on to make are decided one by one; see also inline.go.
	freeTools = "Agent TodoWrite TaskCreate TaskGet TaskUpdate TaskList TaskStop TaskOutput BashOutput KillShell " +
		"ToolSearch ListAgents SendMessage ReportFindings ScheduleWakeup CronCreate CronDelete CronList EnterPlanMode " +
		"EnterWorktree ListMcpResourcesTool RefreshMcpTools ReadNotifications StructuredOutput LSP"
	// askedTools are as harmless, but the agent asks about them.
	askedTools = "Skill SlashCommand Workflow AskUserQuestion ExitPlanMode"
	// foreignTools exist in some set-ups and reach beyond the machine, in ways that aren't modelled.
	foreignTools = "Artifact RemoteTrigger Projects"
	// deadTools live on in policies: tools that are gone, and the words that the agent shows for its own.
	deadTools = "Task LS MultiEdit NotebookRead TodoRead KillBash View Replace GlobTool GrepTool Search Fetch Update List"
)

// currentName maps a tool's former name to the one that it has now.
func currentName(tool string) string {
	if tool == "Task" {
		return "Agent"
	}
	return tool
}

// isForeign reports whether name may be a built-in tool that does what isn't modelled, as one from a
// later version would. The agent's names are capitalised words, and none is a slip away from another.
func isForeign(name string) bool {
	const known = modelledTools + " " + freeTools + " " + askedTools + " " + deadTools
	if name == "" || name[0] < 'A' || name[0] > 'Z' || strings.Trim(name, letters+digits) != "" || wordlist.Has(known, name) {
		return false
	}
	for tool := range strings.FieldsSeq(known) {
		if len(tool) > 3 && isSlip(strings.ToLower(name), strings.ToLower(tool)) {
			return false
		}
	}
	return true
}

// isSlip reports whether a is b, but for one letter added, dropped or changed, or two swapped.
func isSlip(a, b string) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return len(a) <= 1 && len(b) <= 1 || len(a) == 2 && b == a[1:]+a[:1]
}
