package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"countersign/internal/config"
	"countersign/internal/gate"
	"countersign/internal/safe"
)

// scriptName is the name under which the binary stands in for the shell script of that name: it takes
// that script's arguments, and always writes its log.
const scriptName = "countersign.sh"

const auditVariable = "COUNTERSIGN_LOG"

func runAsScript(args []string) error {
	if len(args) > 3 && args[3] == "--" {
		args = slices.Delete(args, 3, 4)
	}
	if len(args) < 4 || args[0] == "" || args[1] == "" {
		return exitError{execUsage, errors.New("usage: " + scriptName + " ALLOWLIST ACCESS_LOG START_EPOCH COMMAND [ARG...]")}
	}
	audit := cmp.Or(os.Getenv(auditVariable), filepath.Join(config.Home(), ".countersign.log"))
	return execution{allowlist: args[0], proxyLog: args[1], since: args[2], argv: args[3:], audit: audit}.run(context.Background())
}

// auditLog is the script's tab-separated log. With no file, it keeps nothing.
type auditLog struct{ *os.File }

func openAudit(path string) (auditLog, error) {
	if path == "" {
		return auditLog{}, nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return auditLog{}, fmt.Errorf("%w; set %s to a file that can be written", err, auditVariable)
	}
	return auditLog{file}, nil
}

// write adds one line of six fields. The command must be clean. A call that wasn't held has no record.
func (a auditLog) write(command string, d gate.Decision, held *gate.Held) error {
	if a.File == nil {
		return nil
	}
	verdict, files, offList := "REFUSED", 0, ""
	if d.Outcome.Ran() {
		verdict = "APPROVED"
	}
	if held != nil {
		files, offList = held.Record.Files, strings.Join(held.Record.OffList(), ",")
	}
	_, err := fmt.Fprintf(a, "%s\t%s\t%s\tfiles=%d\toff-list=%s\t%s\n", time.Now().UTC().Format(time.RFC3339),
		safe.Line(cmp.Or(d.By, signer())), verdict, files, offList, command)
	if err != nil {
		return fmt.Errorf("the command doesn't run, since it can't be logged: %w; free some disk space, or change %s", err, auditVariable)
	}
	return nil
}
