//go:build unix

package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/term"

	"countersign/internal/agent"
	"countersign/internal/config"
	"countersign/internal/confine"
	"countersign/internal/gate"
	"countersign/internal/glob"
	"countersign/internal/ledger"
	"countersign/internal/meter"
	"countersign/internal/safe"
	"countersign/internal/supervise"
)

// runTick is how often a run's counts are stored, and its bridged ports follow the services.
const runTick = 200 * time.Millisecond

// supervisor is the process of `countersign run`.
type supervisor struct {
	argv       []string
	path, self string            // of the command, and of this program
	env        map[string]string // the command's
	agent      agent.Agent       // nil if the command is none
	project    *project
	gate       *gate.Gate

	confinement *confinement // nil without
	unconfined  string       // why
	live        supervise.Live
	tree        *supervise.Tree
	proxy       meter.Proxy
	doorman     *doorman
	modes       *term.State // the terminal's at the start
	lock        *os.File

	mu       sync.Mutex
	stored   meter.Traffic
	ended    bool
	warnings []string
}

func superviseRun(ctx context.Context, o runOptions, argv []string) error {
	runtime.LockOSThread()
	s := &supervisor{argv: argv, agent: cmp.Or(o.agent.one(), agentNamed(filepath.Base(argv[0]))), env: map[string]string{}, gate: openGate()}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		s.env[name] = value
	}
	path, err := exec.LookPath(argv[0])
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exitError{execNotFound, fmt.Errorf("can't run %s: there is no such command", safe.Line(argv[0]))}
	} else if err != nil && !errors.Is(err, exec.ErrDot) {
		return exitError{execCantRun, err}
	}
	s.path, _ = filepath.Abs(path) // without a working folder, the project doesn't open
	if err := s.prepare(o); err != nil {
		return exitError{runFailed, err}
	}
	s.modes, _ = term.GetState(int(os.Stdin.Fd())) // there may be no terminal
	began := time.Now()
	status, err := s.run(ctx)
	return s.finish(began, status, err)
}

// prepare does all that can fail before there is anything to tidy.
func (s *supervisor) prepare(o runOptions) (err error) {
	switch {
	case supervise.Current() != "":
		return errors.New("this is inside a run already, so start the command by itself")
	case s.gate.Stopped(""):
		return errors.New("every run is stopped; a person lifts that with `countersign resume`")
	}
	if s.self, err = selfPath(); err != nil {
		return err
	}
	if s.project, err = openProject("."); err != nil {
		return err
	}
	if err := s.chooseConfinement(o); err != nil {
		return err
	}
	s.project.boundary.Derived() // now, before the run can change what it is derived from
	if s.live, s.lock, err = supervise.Begin(config.StateDir()); err != nil {
		return fmt.Errorf("%w; free some disk space, or make the state folder writable", err)
	}
	return nil
}

func (s *supervisor) chooseConfinement(o runOptions) error {
	if s.unconfined = "--no-confine was given"; o.unconfined {
		return nil
	}
	b := s.project.boundary
	if glob.Under(b.Root, b.Home) || b.Root == "/" || slices.Contains(b.Temp, b.Root) {
		return fmt.Errorf("a run may write all of the folder that it starts in, and %s is too much; start in a project, or pass --no-confine", safe.Line(b.Root))
	}
	c, err := s.planConfinement()
	if err != nil {
		return err
	}
	if c.bwrap, err = confine.Bubblewrap(); err == nil {
		s.confinement, s.unconfined = c, ""
	} else if s.unconfined = safe.Line(err.Error()); o.mustConfine {
		return fmt.Errorf("can't confine the run: %s", s.unconfined)
	}
	return nil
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
	note := "confined"
	if s.confinement == nil {
		note = "not confined: " + s.unconfined
		fmt.Fprintf(os.Stderr, "countersign: this run is not confined (%s), so code that ignores the proxy isn't seen\n", s.unconfined)
	}
	started, err := s.gate.Begin(s.event(ledger.Started, note))
	if err := cmp.Or(err, s.live.About().Update(func(e *ledger.Entry) error { *e = started; return nil })); err != nil {
		return nil, err
	}
	go s.proxy.Serve(listener) //nolint:errcheck // without it, nothing gets out
	defer watchTeam(ctx)()
	s.tend(ctx)
	pid, err := s.tree.Run(command)
	if err != nil {
		return nil, exitError{execCantRun, fmt.Errorf("can't run %s: %w", safe.Line(s.argv[0]), err)}
	}
	if s.confinement != nil {
		if err := s.trust(pid); err != nil {
			return nil, err
		}
	}
	go func() {
		for tick := time.Tick(runTick); ctx.Err() == nil; <-tick {
			s.tend(ctx)
		}
	}()
	return s.tree.Wait(runTick, judgeGone, func() bool { return s.gate.Stopped(s.live.Name) }), nil
}

// open starts all but the command, and returns the proxy's listener and a channel that is closed if the gate is lost.
func (s *supervisor) open() (listener net.Listener, judgeGone <-chan struct{}, err error) {
	s.doorman = &doorman{
		run: s.live.Name, gate: s.gate, project: s.project, registries: sync.OnceValue(confine.Registries),
		closed: func(uint16) bool { return false }, traffic: s.traffic, hosts: map[string]*admission{},
	}
	if s.agent != nil {
		s.doorman.model = s.agent.ModelHosts()
	}
	s.proxy.Admit, s.proxy.Private, s.proxy.Upstream, s.proxy.Noticed = s.doorman.admit, s.doorman.private, http.ProxyFromEnvironment, s.store
	var bubblewrap []string
	if s.confinement != nil {
		s.doorman.closed = closedPorts(s.project.config.Run.ClosedPorts)
		if bubblewrap, err = s.layOut(); err != nil {
			return nil, nil, fmt.Errorf("can't lay out the confinement: %w", err)
		}
	}
	if s.tree, err = supervise.Start(s.live.Name, bubblewrap, []string{s.self, "run", "--as", roleKeeper}); err != nil {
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

// command returns the command, pointed at the proxy and, if it is an agent, at the gate.
func (s *supervisor) command(proxy *net.TCPAddr) (c supervise.Command, err error) {
	launch := agent.Launch{Binary: s.self, Dir: s.project.dir, Scratch: s.live.Scratch(), Confined: s.confinement != nil, Env: map[string]string{
		supervise.RunVariable: s.live.Name, "NODE_USE_ENV_PROXY": "1",
	}}
	url := "http://" + proxy.String()
	sandboxer, _ := s.agent.(agent.Sandboxer)
	switch {
	case launch.Confined:
		launch.Env[supervise.ConfinedVariable], s.env["TMPDIR"] = "1", "/tmp"
		delete(s.env, "XDG_RUNTIME_DIR")
		c.Sockets = s.confinement.sockets
		var caches []string
		caches, c.Links = confine.Caches(s.confinement.cache, config.Home())
		for _, variable := range caches {
			name, value, _ := strings.Cut(variable, "=")
			s.env[name] = value
		}
	case sandboxer != nil && sandboxer.CanSandbox(): // which sends no password
		launch.ProxyPort = proxy.Port
	default: // other users share this loopback
		s.proxy.Password = rand.Text()
		url = "http://run:" + s.proxy.Password + "@" + proxy.String()
	}
	// These stay out of the agent's arguments, which any user can read, unless they hold no password.
	proxied := map[string]string{}
	for name, value := range map[string]string{"http_proxy": url, "https_proxy": url, "all_proxy": url, "no_proxy": "localhost,127.0.0.1,::1"} {
		proxied[name], proxied[strings.ToUpper(name)] = value, value
	}
	proxied["npm_config_proxy"], proxied["npm_config_https_proxy"] = url, url // they outrank a proxy in .npmrc
	if maps.Copy(s.env, proxied); s.proxy.Password == "" {
		maps.Copy(launch.Env, proxied)
	}
	maps.Copy(s.env, launch.Env)

	c.Path, c.Args = s.path, s.argv
	if s.agent != nil {
		args, err := s.agent.Launch(launch, s.argv[1:], s.env)
		if err != nil {
			return c, err
		}
		c.Args = append([]string{s.argv[0]}, args...)
	}
	for _, name := range slices.Sorted(maps.Keys(s.env)) {
		c.Env = append(c.Env, name+"="+s.env[name])
	}
	return c, nil
}

func (s *supervisor) event(outcome ledger.Outcome, note string) ledger.Entry {
	return ledger.Entry{Outcome: outcome, Source: "run", Run: s.live.Name, Dir: s.project.dir, Call: shellText(s.argv), Note: note}
}

// tend is the work of one tick.
func (s *supervisor) tend(ctx context.Context) {
	s.store()
	if c := s.confinement; c != nil {
		c.bridge.Update(ctx)
		s.keepAbsent()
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
	if traffic, file := s.traffic(), s.live.Traffic(); !s.ended && !reflect.DeepEqual(traffic, s.stored) {
		if s.stored = traffic; file.Update(func(t *meter.Traffic) error { *t = traffic; return nil }) != nil {
			s.stored = meter.Traffic{}
			os.Remove(file.Path)
		}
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
