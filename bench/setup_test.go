//go:build unix

package bench

import "testing"

func BenchmarkHelp(b *testing.B) {
	for name, j := range map[string]job{
		"help":       {args: words("--help"), want: "Check a policy"},
		"version":    {args: words("version"), want: "countersign"},
		"completion": {args: words("completion bash"), want: "__complete"},
		"tab-key":    {args: words("__complete check --mo"), want: "--mode"},
	} {
		once(b, name, func(*machine) job { return j })
	}
}

func BenchmarkInit(b *testing.B) {
	scale(b, "rules", ruleCounts, func(m *machine, rules int) job {
		m.write(m.home+"/.claude/settings.json", grownPolicy(rules, 1))
		return job{args: words("init --yes"), want: "PreToolUse", before: func() { m.sh("countersign uninstall --yes") }}
	})
}

func BenchmarkUninstall(b *testing.B) {
	scale(b, "rules", ruleCounts, func(m *machine, rules int) job {
		m.write(m.home+"/.claude/settings.json", grownPolicy(rules, 1))
		return job{args: words("uninstall --yes"), want: "settings.json", before: func() { m.sh("countersign init --yes") }}
	})
}

func BenchmarkAccept(b *testing.B) {
	once(b, "question", func(m *machine) job {
		m.write(".countersign.toml", "[boundary]\nhosts = [\"api.example.com\"]\n")
		return job{args: words("accept"), prompt: "[y/N]", keys: "y\n", before: m.forget}
	})
}

// onLedger measures a command on ledgers of each size.
func onLedger(b *testing.B, line, want string) {
	scale(b, "ledger", ledgerEntries, func(m *machine, entries int) job {
		m.ledger(entries)
		m.sh("countersign init --yes")
		return job{args: words(line), want: want}
	})
}

func BenchmarkDoctor(b *testing.B) { onLedger(b, "doctor", "ledger") }

func BenchmarkLog(b *testing.B) {
	b.Run("tail", func(b *testing.B) { onLedger(b, "log", "passed") })
	b.Run("grep", func(b *testing.B) { onLedger(b, "log --grep file1.js", "file1.js") })
	b.Run("show", func(b *testing.B) { onLedger(b, "log show 2", "file1.js") })
	b.Run("verify", func(b *testing.B) { onLedger(b, "log verify", "intact") })
}

func BenchmarkStats(b *testing.B) { onLedger(b, "stats", "0") }

func BenchmarkDrill(b *testing.B) {
	for _, line := range []string{"drill", "drill on", "drill off"} {
		once(b, line, func(*machine) job { return job{args: words(line), want: "rills"} })
	}
	once(b, "drill now", func(m *machine) job {
		j := m.held("drill now")
		j.exit = 0
		return j
	})
}
