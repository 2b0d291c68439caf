package cli

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"countersign/internal/agent"
	"countersign/internal/dialog"
	"countersign/internal/ledger"
)

const probeLimit = 30 * time.Second

// probe runs the wired hook and dialog. They get a scratch state and config, so that nothing reaches
// the ledger, an alert or a person. The calls are only ever judged.
func (d *diagnosis) probe(setup agent.Setup, w agent.Wiring, dir string) error {
	scratch, err := os.MkdirTemp("", "countersign-doctor")
	if err != nil {
		return fmt.Errorf("%w; set TMPDIR to a writable folder", err)
	}
	defer os.RemoveAll(scratch)
	run := func(input []byte, env []string, argv ...string) (code int, stdout, stderr string) {
		ctx, cancel := context.WithTimeout(context.Background(), probeLimit)
		defer cancel()
		var out, errs strings.Builder
		cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
		cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = dir, bytes.NewReader(input), &out, &errs, time.Second
		cmd.Env = append(append(os.Environ(), env...), "XDG_STATE_HOME="+scratch+"/state", "XDG_CONFIG_HOME="+scratch+"/config")
		if err := cmd.Run(); err != nil && errs.Len() == 0 {
			errs.WriteString(err.Error())
		}
		return cmd.ProcessState.ExitCode(), out.String(), strings.TrimSpace(errs.String())
	}

	if w.Hook != "" {
		log := ledger.Ledger{Dir: scratch + "/state/countersign"}.Reader()
		for _, p := range []struct {
			command, what string
			want          ledger.Outcome
			code          int
		}{{"pwd", "pass a harmless call", ledger.Passed, 0}, {"countersign uninstall", "block a forbidden call", ledger.Forbidden, 2}} {
			input, env := setup.Probe(dir, p.command)
			code, _, stderr := run(input, env, "/bin/sh", "-c", w.Hook)
			var logged ledger.Outcome
			for e, err := range log.Entries() {
				if err == nil {
					logged = e.Outcome
				}
			}
			if code == p.code && logged == p.want {
				d.add(agent.Fine, "probe", "the hook was run, and did "+p.what, "")
			} else {
				d.add(agent.Broken, "probe", fmt.Sprintf("the hook was run, and didn't %s (exit %d): %s", p.what, code, stderr), "")
			}
		}
	}
	if w.Dialog != nil {
		if _, stdout, stderr := run([]byte(dialog.Hello), nil, w.Dialog...); dialog.Welcomes(stdout) {
			d.add(agent.Fine, "dialog", "the dialog was started, and answered "+setup.Name()+"'s handshake", "")
		} else {
			d.add(agent.Warning, "dialog", "the dialog didn't answer, so held calls wait for `countersign review`: "+stderr, "run `countersign init`")
		}
	}
	return nil
}
