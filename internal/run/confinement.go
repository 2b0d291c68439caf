//go:build unix

package run

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"countersign/internal/boundary"
	"countersign/internal/config"
	"countersign/internal/confine"
	"countersign/internal/shell"
	"countersign/internal/supervise"
)

// confinement is what a confined run has that another lacks.
type confinement struct {
	bwrap     string
	plan      confine.Plan
	cache     string
	made      []string // empty folders that were made in the project, to be sealed
	absent    []string
	upstreams *confine.Upstreams
	tending   sync.Mutex // for those two
	sockets   []string   // that it may use
	// unsealed lists the sealed paths that were replaced from outside.
	unsealed func() []string
	bridge   confine.Bridge
	judge    *os.File // its standard input
	gate     *os.File // its socket, kept so that the name is never free for confined code to take
}

// planConfinement says what the run may write. It changes nothing yet.
func (s *supervisor) planConfinement() (*confinement, error) {
	b, home := s.Boundary, config.Home()
	c := &confinement{cache: filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(home, ".cache")), "countersign", "confined")}
	// Git is asked about the project before it is known which folders of PATH the last run could write.
	usePath(&confine.Plan{Writable: []string{b.Root}})
	repository := confine.ProjectAt(b.Root)
	c.absent, c.made, c.upstreams = repository.Absent, repository.Folders, repository.Upstreams
	var needed, sealed []string
	for i, a := range s.Agents {
		needed = append(needed, a.Needed()...)
		sealed = slices.Concat(sealed, a.Sealed(s.Dir), a.Sealed(b.Root))
		// Only what exists can be sealed, so the default agent's folder is made, and that of the one that runs.
		if running := s.Agent != nil && a.ID() == s.Agent.ID(); running || i == 0 {
			c.made = append(c.made, a.Sealed(s.Dir)[0], a.Sealed(b.Root)[0])
		}
	}
	c.plan = confine.Plan{
		Writable: append(repository.Writable, c.cache),
		Sealed: slices.Concat(repository.Sealed, sealed, confine.LinkedFrom(home),
			s.Config.Files, []string{s.Self, filepath.Join(s.Dir, config.ProjectFile)}),
		Hidden: []string{config.StateDir(), filepath.Dir(config.UserFile())},
		Needed: slices.Concat(filepath.SplitList(s.env["PATH"]), needed,
			[]string{home, s.Self, s.path, s.Config.Gate.ProxyLog, "/run/current-system"}),
	}
	for _, path := range s.Config.Run.Writable {
		if rest, ok := strings.CutPrefix(path, "~/"); ok {
			path = filepath.Join(home, rest)
		}
		if !filepath.IsAbs(path) {
			return nil, fmt.Errorf("run.writable has %q; start it with / or ~/ in %s", path, config.UserFile())
		}
		c.plan.Writable = append(c.plan.Writable, path)
		if isSocket(path) {
			c.sockets = append(c.sockets, boundary.RealPath(path))
		}
	}
	usePath(&c.plan)
	return c, nil
}

func isSocket(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&os.ModeSocket != 0
}

// usePath keeps this process, and the judge, from running a program that confined code has written.
func usePath(plan *confine.Plan) {
	os.Setenv("PATH", strings.Join(plan.Unchangeable(filepath.SplitList(os.Getenv("PATH"))), string(filepath.ListSeparator)))
}

// layOut makes what the plan mounts, and returns the command line that confines a program.
func (s *supervisor) layOut() ([]string, error) {
	c := s.confinement
	c.plan.Scratch = s.live.Scratch()
	errs := []error{c.plan.Prepare(), os.MkdirAll(c.cache, 0o700), os.MkdirAll(filepath.Dir(config.UserFile()), 0o700)}
	// A folder that can't be made can't be made by the run either.
	c.made = slices.DeleteFunc(c.made, func(dir string) bool { return os.Mkdir(dir, 0o755) != nil })
	c.absent = slices.DeleteFunc(c.absent, func(file string) bool { _, err := os.Lstat(file); return err == nil })
	if s.Agent != nil {
		swaps, err := s.Agent.Swaps(s.Self, c.plan.Scratch)
		c.plan.Swaps, errs = swaps, append(errs, err)
	}
	if system, err := filepath.EvalSymlinks(confine.SSHConfig); err == nil {
		own, connect := filepath.Join(c.plan.Scratch, "ssh_config"), shell.Quote(s.Self)+" run --as "+roleConnect+" -- "+confinedProxy
		c.plan.Swaps = append(c.plan.Swaps, confine.Swap{From: own, To: system})
		errs = append(errs, os.WriteFile(own, []byte(confine.SSH(connect)), 0o600))
	}
	if isSocket(s.env["SSH_AUTH_SOCK"]) {
		const inside = "/run/countersign/ssh-agent"
		c.plan.Swaps = append(c.plan.Swaps, confine.Swap{From: s.env["SSH_AUTH_SOCK"], To: inside})
		s.env["SSH_AUTH_SOCK"], c.sockets = inside, append(c.sockets, inside)
	}
	c.unsealed = c.plan.Watch()
	return slices.Concat([]string{c.bwrap}, c.plan.Inside(), []string{"--chdir", s.Dir}), errors.Join(errs...)
}

// confinedProxy is the proxy's address in a confined run. Its port is one that is never bridged.
const confinedProxy = "127.0.0.1:3128"

// startJudge returns once the judge is ready. The channel is closed if it ends.
func (s *supervisor) startJudge() (<-chan struct{}, error) {
	c := s.confinement
	listener, err := s.tree.ListenForGate()
	if err != nil {
		return nil, err
	}
	c.gate = listener
	orders, ours, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer orders.Close()
	cmd := exec.Command(c.bwrap, append(c.plan.Beside(), "--chdir", s.Dir, "--", s.Self, "run", "--as", roleJudge)...)
	cmd.Env = append(os.Environ(), supervise.RunVariable+"="+s.live.Name, "TMPDIR=/tmp")
	cmd.Stdin, c.judge = orders, ours
	cmd.ExtraFiles = []*os.File{listener}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // away from the terminal's signals
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	first := make([]byte, 1)
	if _, err := output.Read(first); err != nil || first[0] != '\n' {
		rest, _ := io.ReadAll(output)
		return nil, fmt.Errorf("the gate didn't start: %s%s", first, strings.TrimSpace(string(rest)))
	}
	gone := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, output)
		close(gone)
	}()
	return gone, nil
}

// trust tells the judge whose dialog may carry answers. That is nobody's if confined code could
// answer in the person's place: through a pipe that is the agent's input, or by replacing a link to
// the agent's settings.
func (s *supervisor) trust(agent int) error {
	if s.Agent == nil || s.Agent.ID() != s.Agents[0].ID() || !onTerminal() { // no other's line is known to be its own
		agent = 0
	} else if info, err := os.Lstat(s.Agent.Sealed(s.Dir)[0]); err == nil && !info.IsDir() {
		agent = 0
	}
	return json.NewEncoder(s.confinement.judge).Encode(judgeOrders{Agent: agent})
}

// listenInside opens the proxy's port, and the machine's own services, on the run's loopback.
func (s *supervisor) listenInside() (net.Listener, error) {
	c, inside := s.confinement, s.tree.Network()
	c.bridge.Outside, c.bridge.Inside, c.bridge.Closed = confine.Machine(), inside, s.doorman.closed
	return inside.Listen(netip.MustParseAddrPort(confinedProxy))
}

// tendRepository removes the files that must not appear, and saves the upstreams that git can't.
func (s *supervisor) tendRepository() {
	s.confinement.tending.Lock()
	defer s.confinement.tending.Unlock()
	for _, file := range s.confinement.absent {
		if _, err := os.Lstat(file); err == nil && os.RemoveAll(file) == nil {
			s.warn("removed " + file + ", which would have made git read other settings")
		}
	}
	if err := s.confinement.upstreams.Update(); err != nil {
		s.warn("can't set a branch's upstream: " + err.Error())
	}
}
