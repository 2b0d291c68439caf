//go:build unix

package bench

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

const buildAndTest = "git status --short && go test ./... 2>&1 | tail -20"

var ledgerEntries = []int{50_000, 500_000}

// call returns a tool call as an agent sends it to its hook.
func (m *machine) call(event, tool, input string) string {
	return fmt.Sprintf(`{"session_id":"run-1","transcript_path":%q,"cwd":%q,"permission_mode":"default","hook_event_name":%q,"tool_name":%q,"tool_input":%s,"tool_use_id":"t1"}`,
		m.base+"/transcript.jsonl", m.project, event, tool, strings.ReplaceAll(input, "{ROOT}", m.project))
}

func (m *machine) shellCall(command string) string {
	return m.call("PreToolUse", "Bash", `{"command":`+quoted(command)+`}`)
}

// hookJob is a call that passes. If it were held instead, the short wait would end it with a denial.
func (m *machine) hookJob(agent, call string) job {
	return job{args: words("hook --timeout 3s --agent " + agent), stdin: call, alone: agent != "claude"}
}

func BenchmarkHook(b *testing.B) {
	for _, c := range [][2]string{
		{"read", "cat README"},
		{"build", buildAndTest},
		{"script", "npm run build"},
		{"make", "make test"},
		{"local-request", "curl -s localhost:3000/health"},
		{"delete-ignored", "rm -rf dist"},
		{"delete-tracked", "rm src/app.js"},
	} {
		once(b, c[0], func(m *machine) job {
			m.policy(300)
			m.write("dist/all.js", "built\n")
			return m.hookJob("claude", m.shellCall(c[1]))
		})
	}
	for _, c := range []struct{ name, agent, event, tool, input string }{
		{"edit", "claude", "PreToolUse", "Edit", `{"file_path":"{ROOT}/src/app.js","old_string":"1","new_string":"2"}`},
		{"new-file", "claude", "PreToolUse", "Write", `{"file_path":"{ROOT}/src/new.js","content":"export const value = 12"}`},
		{"skill", "claude", "PreToolUse", "Skill", `{"skill":"notes"}`},
		{"codex-build", "codex", "PreToolUse", "Bash", `{"command":"` + buildAndTest + `"}`},
		{"codex-patch", "codex", "PreToolUse", "apply_patch", `{"command":"*** Begin Patch\n*** Update File: README\n-shop\n+store\n*** End Patch\n"}`},
		{"gemini-build", "gemini", "BeforeTool", "run_shell_command", `{"command":"` + buildAndTest + `"}`},
		{"gemini-edit", "gemini", "BeforeTool", "replace", `{"file_path":"README","old_string":"shop","new_string":"store"}`},
	} {
		once(b, c.name, func(m *machine) job {
			m.write(".claude/skills/notes/SKILL.md", "---\nname: notes\n---\nSum up these changes: !`git log -5 --oneline`\n")
			return m.hookJob(c.agent, m.call(c.event, c.tool, c.input))
		})
	}
	once(b, "forbidden", func(m *machine) job {
		return job{args: words("hook"), stdin: m.shellCall("countersign uninstall --yes"), exit: 2, want: "deny", alone: true}
	})
	scale(b, "written-KB", []int{50, 500}, func(m *machine, size int) job {
		content := quoted(strings.Repeat("export const value = 12\n", size*1000/24))
		return m.hookJob("claude", m.call("PreToolUse", "Write", `{"file_path":"{ROOT}/src/new.js","content":`+content+`}`))
	})
	scale(b, "ledger", ledgerEntries, func(m *machine, entries int) job {
		m.ledger(entries)
		j := m.hookJob("claude", m.shellCall(buildAndTest))
		j.alone = true
		return j
	})
}

// forget empties the gate's state, in which a refusal would spare the next run its work.
func (m *machine) forget() { m.must(os.RemoveAll(m.state)) }

// held is a job that is timed until its record and question are on the terminal.
func (m *machine) held(line string) job {
	return job{args: words(line), prompt: "Type ", keys: "no\n", exit: 1, before: m.forget}
}

func BenchmarkExec(b *testing.B) {
	scale(b, "changed-files", []int{20, 200, 2000}, func(m *machine, files int) job {
		m.files(files, 1)
		m.sh("git add . && git commit -qm Files")
		m.files(files, 2)
		j := m.held("exec -- git commit -am More")
		j.yardstick = words("git diff --shortstat")
		return j
	})
	scale(b, "tracked-files", []int{5000, 50_000}, func(m *machine, files int) job {
		m.files(files, 1)
		m.sh("sleep 1; git add . && git commit -qm Files && git update-ref refs/remotes/origin/main HEAD") // git rereads files as new as its index
		m.files(10, 2)
		m.sh("git commit -qam More")
		j := m.held("exec -- git push origin main")
		j.yardstick = words("git status")
		return j
	})
	for _, c := range [][2]string{{"log-lines-in-run", "900h"}, {"log-lines-before-run", "5m"}} {
		scale(b, c[0], []int{200_000, 2_000_000}, func(m *machine, lines int) job {
			log := m.proxyLog(lines)
			j := m.held("exec --proxy-log " + log + " --since " + c[1] + " -- git push origin main")
			j.want, j.yardstick = ".test", []string{"awk", "{ seen[$7] }", log}
			return j
		})
	}
}

func BenchmarkReview(b *testing.B) {
	scale(b, "held", []int{1, 10}, func(m *machine, calls int) job {
		for n := range calls { // a call that gives up waiting stays in the inbox
			m.runOurs(job{args: words("hook --timeout 100ms"), stdin: m.shellCall(fmt.Sprint("git push origin main:release/", n)), exit: 2})
		}
		return job{args: words("review"), prompt: "Type ", keys: "\x04"}
	})
}

func BenchmarkDialog(b *testing.B) {
	once(b, "handshake", func(*machine) job {
		const hello = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{"elicitation":{}}}}`
		return job{args: words("dialog"), stdin: hello + "\n", want: "serverInfo"}
	})
}
