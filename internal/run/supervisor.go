//go:build unix

package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/term"

	"countersign/internal/agent"
	"countersign/internal/config"
	"countersign/internal/confine"
	"countersign/internal/glob"
	"countersign/internal/ledger"
	"countersign/internal/meter"
	"countersign/internal/safe"
	"countersign/internal/supervise"
)

// tick is how often a run's counts are stored, and its bridged ports follow the services.
const tick = 200 * time.Millisecond

// supervisor is the process of `countersign run`.
type supervisor struct {
	Options
	path string      // of the command
	env  environment // the command's

	confinement *confinement // nil without
	unconfined  string       // why
	live        supervise.Live
	tree        *supervise.Tree
	proxy       meter.Proxy
	doorman     *doorman
	modes       *term.State // the terminal's at the start
	lock        *os.File
	stopped     bool // by the kill switch

	mu       sync.Mutex
	stored   meter.Traffic
	ended    bool
	warnings []string
}

// Supervise runs a command, and returns its exit code. If a signal ended the command, it ends this process too.
func Supervise(ctx context.Context, o Options) (int, error) {
	runtime.LockOSThread()
	s := &supervisor{Options: o, env: environment{}.set(os.Environ())}
	path, err := exec.LookPath(s.Argv[0])
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return NotFound, fmt.Errorf("can't run %s: there is no such command", safe.Line(s.Argv[0]))
	} else if err != nil && !errors.Is(err, exec.ErrDot) {
		return CantRun, err
	}
	s.path, _ = filepath.Abs(path) // without a working folder, the project wouldn't have opened
	if err := s.prepare(); err != nil {
		return Failed, err
	}
	s.modes, _ = term.GetState(int(os.Stdin.Fd())) // there may be no terminal
	began := time.Now()
	status, err := s.run(ctx)
	s.end()
	switch {
	case errors.Is(err, errCantRun):
		return CantRun, err
	case err != nil:
		return Failed, err
	}
	return s.report(time.Since(began), status), nil
}

var errCantRun = errors.New("can't run")

// prepare does all that can fail before there is anything to tidy.
func (s *supervisor) prepare() (err error) {
	switch {
	case supervise.Current() != "":
		return errors.New("this is inside a run already, so start the command by itself")
	case s.Gate.Stopped(""):
		return errors.New("every run is stopped; a person lifts that with `countersign resume`")
	}
	if err := s.chooseConfinement(); err != nil {
		return err
	}
	s.Boundary.Derived() // now, before the run can change what it is derived from
	if s.live, s.lock, err = supervise.Begin(config.StateDir()); err != nil {
		return fmt.Errorf("%w; free some disk space, or make the state folder writable", err)
	}
	return nil
}

func (s *supervisor) chooseConfinement() error {
	if s.Unconfined {
		s.unconfined = "--no-confine was given"
		return nil
	}
	b := s.Boundary
	if glob.Under(b.Root, b.Home) || b.Root == "/" || slices.Contains(b.Temp, b.Root) {
		return fmt.Errorf("a run may write all of the folder that it starts in, and %s is too much; start in a project, or pass --no-confine", safe.Line(b.Root))
	}
	c, err := s.planConfinement()
	if err != nil {
		return err
	}
	switch c.bwrap, err = confine.Bubblewrap(); {
	case err == nil:
		s.confinement = c
	case !s.MustConfine:
		s.unconfined = safe.Line(err.Error())
	default:
		return fmt.Errorf("can't confine the run: %s; it needs Linux and a working bubblewrap", safe.Line(err.Error()))
	}
	return nil
}

// ownSandbox reports whether the agent can itself keep its commands to the proxy on this system.
func (s *supervisor) ownSandbox() bool {
	sandboxer, ok := s.Agent.(agent.Sandboxer)
	return ok && sandboxer.CanSandbox()
}

// run returns how the command ended, or nil if it was cut short.
func (s *supervisor) run(ctx context.Context) (*syscall.WaitStatus, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	listener, judgeGone, err := s.open()
	if err != nil {
		return nil, err
	}
	command, err := s.command(listener.Addr().(*net.TCPAddr))
	if err != nil {
		return nil, err
	}
	note := confinedNote
	if s.confinement == nil {
		note = "not confined: " + s.unconfined
		fmt.Fprintf(os.Stderr, "countersign: this run is not confined (%s), so code that ignores the proxy isn't seen\n", s.unconfined)
	}
	started, err := s.Gate.Begin(s.event(ledger.Started, note))
	if err := cmp.Or(err, s.live.About().Update(func(e *ledger.Entry) error { *e = started; return nil })); err != nil {
		return nil, err
	}
	go s.proxy.Serve(listener) //nolint:errcheck // without it, nothing gets out
	defer s.Beside(ctx)()
	s.tend(ctx)
	pid, err := s.tree.Run(command)
	if err != nil {
		return nil, fmt.Errorf("%w %s: %w", errCantRun, safe.Line(s.Argv[0]), err)
	}
	if s.confinement != nil {
		if err := s.trust(pid); err != nil {
			return nil, err
		}
	}
	go func() {
		for ticks := time.Tick(tick); ctx.Err() == nil; <-ticks {
			s.tend(ctx)
		}
	}()
	return s.tree.Wait(tick, judgeGone, func() bool { return s.Gate.Stopped(s.live.Name) }), nil
}

// open starts all but the command, and returns the proxy's listener and a channel that is closed if the gate is lost.
func (s *supervisor) open() (listener net.Listener, judgeGone <-chan struct{}, err error) {
	s.doorman = &doorman{
		Options: s.Options, run: s.live.Name, confined: s.confinement != nil, registries: sync.OnceValue(confine.Registries),
		closed: func(uint16) bool { return false }, traffic: s.traffic, hosts: map[entrance]func() error{},
	}
	if s.Agent != nil {
		s.doorman.model = s.Agent.ModelHosts()
	}
	s.proxy = meter.Proxy{Admit: s.doorman.admit, Private: s.doorman.private, Upstream: http.ProxyFromEnvironment, Noticed: s.store}
	var bubblewrap []string
	if s.confinement != nil {
		s.doorman.closed = closedPorts(s.Config.Run.ClosedPorts)
		if bubblewrap, err = s.layOut(); err != nil {
			return nil, nil, fmt.Errorf("can't lay out the confinement: %w", err)
		}
	}
	if s.tree, err = supervise.Start(s.live.Name, bubblewrap, []string{s.Self, "run", "--as", roleKeeper}); err != nil {
		return nil, nil, fmt.Errorf("%w; --no-confine runs without bubblewrap", err)
	}
	if s.confinement == nil {
		listener, err = (&net.ListenConfig{KeepAlive: -1}).Listen(context.Background(), "tcp", "127.0.0.1:0")
		return listener, nil, err
	}
	if judgeGone, err = s.startJudge(); err != nil {
		return nil, nil, err
	}
	listener, err = s.listenInside()
	return listener, judgeGone, err
}

func (s *supervisor) event(outcome ledger.Outcome, note string) ledger.Entry {
	return ledger.Entry{Outcome: outcome, Source: "run", Run: s.live.Name, Dir: s.Dir, Call: s.Text, Note: note}
}

// tend is the work of one tick.
func (s *supervisor) tend(ctx context.Context) {
	s.store()
	if c := s.confinement; c != nil {
		c.bridge.Update(ctx)
		s.tendRepository()
	}
}

func (s *supervisor) traffic() meter.Traffic {
	traffic := s.proxy.Traffic()
	s.doorman.mark(traffic)
	if s.confinement == nil {
		traffic.Unknown = "this run is not confined (" + s.unconfined + "), so the list may be incomplete"
	}
	return traffic
}

// store leaves the counts where the gate reads them for a record. Counts that can't be stored are
// removed, so that a record says that it doesn't know.
func (s *supervisor) store() {
	s.mu.Lock()
	defer s.mu.Unlock()
	traffic, file := s.traffic(), s.live.Traffic()
	if s.ended || reflect.DeepEqual(traffic, s.stored) {
		return
	}
	s.stored = traffic
	if file.Update(func(t *meter.Traffic) error { *t = traffic; return nil }) != nil {
		s.stored = meter.Traffic{}
		os.Remove(file.Path)
	}
}

// warn adds a line to the summary.
func (s *supervisor) warn(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.warnings, text) {
		s.warnings = append(s.warnings, text)
	}
}
