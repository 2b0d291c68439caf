package claude

import (
	"strings"
	"testing"

	"countersign/internal/agent"
)

func TestLaunchKeepsTheUsersSettings(t *testing.T) {
	own := `{"model": "m", "disableAllHooks": true, "hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "theirs"}]}]}}`
	args, err := Agent{}.Launch(agent.Launch{Binary: "/bin/countersign"}, []string{"-p", "--settings", own, "--", "--bare"}, map[string]string{})
	if err != nil {
		t.Fatal(err)
	}
	got := strings.Join(args, " ")
	for _, want := range []string{`"model":"m"`, `"disableAllHooks":false`, "theirs", "'/bin/countersign' hook", "} -p -- --bare"} {
		if !strings.Contains(got, want) || strings.Count(got, "--settings") != 1 {
			t.Errorf("want %s in %s", want, got)
		}
	}
}

func TestLaunchRefusesWhatWouldSkipTheGate(t *testing.T) {
	for _, arg := range []string{"--bare", "--safe-mode", `--settings={"cleanupPeriodDays": "30"}`, "--settings={", "--settings=/no/such/file"} {
		if _, err := (Agent{}).Launch(agent.Launch{}, []string{arg}, map[string]string{}); err == nil {
			t.Errorf("%s was taken", arg)
		}
	}
}
