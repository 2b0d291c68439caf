package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/syntax"

	"countersign/internal/agent"
	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/gate"
	"countersign/internal/run"
	"countersign/internal/safe"
	"countersign/internal/supervise"
	"countersign/internal/textfile"
)

// The exit codes of exec, when it doesn't become the command. The last two are a shell's.
const (
	execRefused  = 1
	execUsage    = 2
	execCantRun  = 126
	execNotFound = 127
)

// execWait is less than the two minutes that an agent gives a shell command.
const execWait = 90 * time.Second

const maxAllowlist = 4 << 20

// execution is one run of exec.
type execution struct {
	allowlist, proxyLog, since string
	argv                       []string
	audit                      string // the tab-separated log, if one is kept
}

func execCommand() *cobra.Command {
	var x execution
	cmd := &cobra.Command{
		Use:   "exec [flags] -- COMMAND [ARG...]",
		Short: "Run a command once a person has typed a fact from its record",
		Long: `Exec shows what a command will do, asks for one fact of that, and then becomes the command.
With no terminal, or inside an agent, it waits for an answer in countersign review.
It exits 1 if the command is refused, 2 for a usage error, and otherwise as the command does.`,
		Example: examples("countersign exec -- git push origin main", "countersign exec --proxy-log access.log --since 30m -- npm publish"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return exitError{execUsage, errors.New("exec needs a command, as in: countersign exec -- git push")}
			}
			x.argv, x.audit = args, os.Getenv(auditVariable)
			return x.run(cmd.Context())
		},
	}
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return exitError{execUsage, fmt.Errorf("%w; see countersign exec --help", err)}
	})
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().StringVar(&x.allowlist, "allowlist", "", "a `file` of more hosts to trust, one a line")
	cmd.Flags().StringVar(&x.proxyLog, "proxy-log", "", "Squid's access log, the `file` that says which hosts were contacted")
	cmd.Flags().StringVar(&x.since, "since", "", "when the run began: a `time` in epoch seconds or RFC 3339, or an age such as 30m")
	return cmd
}

// run returns only if the command doesn't run.
func (x execution) run(ctx context.Context) error {
	dir, err := os.Getwd()
	if err != nil {
		return exitError{execUsage, err}
	}
	call, wait, err := x.prepare(dir, surroundings())
	if err != nil {
		return exitError{execUsage, err}
	}
	audit, err := openAudit(x.audit)
	if err != nil {
		return exitError{execUsage, err}
	}
	defer audit.Close()

	tty := personsTerminal()
	defer tty.Close()
	var d gate.Decision
	var held *gate.Held
	if supervise.Confined() {
		d = askOutside(run.Question{Argv: x.argv, Dir: dir})
	} else {
		ctx, stop := interruptible(ctx)
		d, held = openGate().Examine(call)
		if held != nil {
			d = challenge(ctx, held, tty, wait)
		}
		stop()
	}
	if err := audit.write(call.Clean(strings.Join(x.argv, " ")), d, held); err != nil {
		return exitError{execRefused, err}
	}
	switch {
	case d.Outcome.Ran():
		return become(x.argv)
	case tty != nil:
		return exitError{execRefused, errors.New(d.Message())}
	}
	return exitError{execRefused, errors.New(d.ForAgent())}
}

// prepare returns the call, and how long it may wait in the inbox.
func (x execution) prepare(dir string, around agent.Surroundings) (*gate.Call, time.Duration, error) {
	since, err := parseSince(x.since, time.Now())
	if err != nil {
		return nil, 0, err
	}
	hosts, err := x.checkFiles()
	if err != nil {
		return nil, 0, err
	}
	call := &gate.Call{
		Call:   effect.Call{Action: effect.Shell, Dir: realPath(dir), Command: shellText(x.argv)},
		Source: gate.Exec, Run: around.Run, Agent: around.Agent, Floor: gate.Sign,
	}
	call.Again = func() (gate.Scene, error) {
		p, err := x.open(dir, hosts)
		if err != nil {
			return gate.Scene{}, err
		}
		return p.scene(call.Call, since), nil
	}
	p, err := x.open(dir, hosts)
	if err != nil {
		return nil, 0, err
	}
	call.Scene = p.scene(call.Call, since)
	return call, cmp.Or(p.config.Gate.Wait.Duration, execWait), nil
}

// checkFiles returns the allowlist's hosts. It is read only once, since it may be a pipe.
func (x execution) checkFiles() (boundary.Hosts, error) {
	if info, err := os.Stat(x.proxyLog); err == nil && info.Mode()&fs.ModeNamedPipe != 0 {
		return nil, errors.New("the proxy's log is read again after the answer, so it can't be a pipe; name the file, and its rotated ones are found too")
	}
	if x.proxyLog != "" {
		log, err := os.Open(x.proxyLog)
		if err != nil {
			return nil, fmt.Errorf("can't read the proxy's log: %w", err)
		}
		log.Close()
	}
	if x.allowlist == "" {
		return nil, nil
	}
	file, err := os.Open(x.allowlist)
	if err != nil {
		return nil, fmt.Errorf("can't read the allowlist: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(textfile.NewReader(file), maxAllowlist+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("can't read the allowlist: %w", err)
	case len(text) > maxAllowlist:
		return nil, fmt.Errorf("the allowlist %s is over the limit of %d MB; cover many hosts with one .domain", x.allowlist, maxAllowlist>>20)
	case slices.Contains(text, 0):
		return nil, fmt.Errorf("the allowlist %s is in an encoding that it doesn't name; save it as UTF-8", x.allowlist)
	}
	return boundary.ParseHosts(string(text)), nil
}

// open returns the project with the flags laid over its config.
func (x execution) open(dir string, hosts boundary.Hosts) (*project, error) {
	p, err := openProject(dir)
	if err != nil {
		return nil, err
	}
	p.boundary.Declared.Hosts = append(p.boundary.Declared.Hosts, hosts...)
	p.config.Gate.ProxyLog = cmp.Or(x.proxyLog, p.config.Gate.ProxyLog)
	return p, nil
}

// challenge asks at the terminal if there is one, and else through the inbox.
func challenge(ctx context.Context, held *gate.Held, tty *os.File, wait time.Duration) gate.Decision {
	if tty != nil {
		held.OnSecond = func() { fmt.Fprintln(tty, "Signed. It now waits for a second person.") }
		return held.Ask(ctx, terminal{in: tty, out: tty, via: "terminal"}.ask)
	}
	if d, ok := held.Cleared(); ok {
		return d
	}
	return held.Wait(ctx, wait, func() {
		fmt.Fprintln(os.Stderr, "countersign: there is no terminal to ask on, so this call is waiting for a person to answer with `countersign review`")
	})
}

// become replaces this process with a command, as a shell's exec does.
func become(argv []string) error {
	path, err := exec.LookPath(argv[0])
	if err == nil || errors.Is(err, exec.ErrDot) {
		err = syscall.Exec(path, argv, os.Environ())
	}
	if errors.Is(err, syscall.ENOEXEC) { // a script with no #! line
		err = syscall.Exec("/bin/sh", append([]string{"sh", path}, argv[1:]...), os.Environ())
	}
	code := execCantRun
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		code = execNotFound
	}
	return exitError{code, fmt.Errorf("approved, but can't run %s: %w", safe.Line(argv[0]), err)}
}

// shellText returns the shell command that has exactly these words.
func shellText(argv []string) string {
	words := make([]string, len(argv))
	for i, arg := range argv {
		words[i], _ = syntax.Quote(arg, syntax.LangBash) // fails only on a NUL, which no argument holds
	}
	return strings.Join(words, " ")
}

// parseSince returns the zero time for empty text.
func parseSince(text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	since, err := time.Parse(time.RFC3339, text)
	if seconds, notNumber := strconv.ParseFloat(text, 64); notNumber == nil && seconds >= 0 && seconds < 1e15 {
		since, err = time.UnixMilli(int64(seconds*1000)), nil
	} else if age, notAge := time.ParseDuration(text); notAge == nil && age > 0 {
		since, err = now.Add(-age), nil
	}
	if err != nil {
		return since, fmt.Errorf("%q is not a time; give epoch seconds (date +%%s), RFC 3339, or an age such as 30m", text)
	}
	if since.After(now.Add(time.Minute)) {
		return since, fmt.Errorf("the run's start, %s, is in the future, which would hide every host; give seconds, not milliseconds", text)
	}
	return since, nil
}
