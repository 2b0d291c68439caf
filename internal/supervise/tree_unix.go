//go:build unix

package supervise

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"countersign/internal/confine"
)

// Tree is the supervisor's hold on a run's processes.
type Tree struct {
	name    string
	cmd     *exec.Cmd
	keeper  int
	control *net.UnixConn
	news    *json.Decoder
	signals chan os.Signal
	ignored []syscall.Signal

	mu      sync.Mutex // for sockets
	sockets *net.UnixConn
}

// Start starts the keeper of a run, whose command line is keeper, and returns when that is ready.
// Bubblewrap, if not nil, is the command line that confines it. The caller's goroutine must stay
// locked to its thread, since bubblewrap ends with the thread that started it.
func Start(name string, bubblewrap, keeper []string) (*Tree, error) {
	if err := adopt(); err != nil {
		return nil, err
	}
	control, theirControl, err := pair()
	if err != nil {
		return nil, err
	}
	sockets, theirSockets, err := pair()
	if err != nil {
		return nil, err
	}
	t := &Tree{name: name, control: control, sockets: sockets, news: json.NewDecoder(control), signals: make(chan os.Signal, 16)}
	files, argv := []*os.File{theirControl, theirSockets}, keeper
	if bubblewrap != nil {
		filter, err := filterFile()
		if err != nil {
			return nil, err
		}
		files, argv = append(files, filter), append(append(bubblewrap, "--seccomp", strconv.Itoa(filterFD), "--"), keeper...)
	}
	t.cmd = exec.Command(argv[0], argv[1:]...)
	t.cmd.Stdin, t.cmd.Stdout, t.cmd.Stderr, t.cmd.ExtraFiles = os.Stdin, os.Stdout, os.Stderr, files
	t.cmd.Env = append(os.Environ(), RunVariable+"="+name)

	// Bubblewrap inherits these as ignored, or Ctrl-C would end it and the run.
	caught := []os.Signal{unix.SIGCONT}
	for _, s := range relayed() {
		if signal.Ignored(s) {
			t.ignored = append(t.ignored, s.(syscall.Signal))
		} else {
			caught = append(caught, s)
		}
	}
	signal.Ignore(relayed()...)
	err = t.cmd.Start()
	signal.Notify(t.signals, caught...)
	for _, file := range files {
		file.Close()
	}
	if err != nil {
		return nil, err
	}
	if t.news.Decode(new(news)) != nil {
		return nil, fmt.Errorf("%s ended early (%w)", argv[0], cmp.Or(t.cmd.Wait(), io.EOF))
	}
	t.keeper = t.cmd.Process.Pid
	if bubblewrap != nil {
		if t.keeper = known(t.keeper, 1); t.keeper == 0 {
			return t, errors.New("can't find the confined process in /proc")
		}
	}
	return t, nil
}

func filterFile() (*os.File, error) {
	filter, err := confine.Filter()
	if err != nil {
		return nil, err
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer w.Close()
	_, err = w.Write(filter)
	return r, err
}

// Run starts the command, and returns its process id. That is 0 if it has ended already.
func (t *Tree) Run(c Command) (int, error) {
	var n news
	if err := errors.Join(json.NewEncoder(t.control).Encode(order{Command: &c, Ignored: t.ignored}), t.news.Decode(&n)); err != nil {
		return 0, err
	}
	if n.Failed != "" {
		return 0, errors.New(n.Failed)
	}
	return known(t.keeper, n.Started), nil
}

// Wait passes signals on until the command ends, and returns how it did. It returns nil if the keeper
// is gone, if lost is closed, or if over says so. It calls that often, and when this process is continued.
func (t *Tree) Wait(often time.Duration, lost <-chan struct{}, over func() bool) *syscall.WaitStatus {
	tick := time.Tick(often)
	heard := make(chan news, 1)
	go func() {
		defer close(heard)
		for n := (news{}); t.news.Decode(&n) == nil; n = (news{}) {
			heard <- n
		}
	}()
	for suspended := false; ; {
		select {
		case n, ok := <-heard:
			if !ok || n.Ended != nil {
				return n.Ended
			}
			suspended = true
			if Foreground() { // the shell must see its job stop
				_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
			}
		case s := <-t.signals:
			switch {
			case s == unix.SIGCONT && over():
				return nil
			case s == unix.SIGCONT && !suspended: // it was only meant to wake this process
			case (s == unix.SIGINT || s == unix.SIGQUIT || s == unix.SIGTSTP) && Foreground(): // the terminal sent it to the command too
			default:
				suspended = suspended && s != unix.SIGCONT
				_ = json.NewEncoder(t.control).Encode(order{Signal: s.(syscall.Signal)})
			}
		case <-lost:
			return nil
		case <-tick:
			if over() {
				return nil
			}
		}
	}
}

// Foreground reports whether this process's group has the terminal.
func Foreground() bool {
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer tty.Close()
	group, err := unix.IoctlGetInt(int(tty.Fd()), unix.TIOCGPGRP)
	return err == nil && group == syscall.Getpgrp()
}

// Raise ends this process by a signal, unless that is ignored.
func Raise(s syscall.Signal) {
	// Go would go back to ignoring a signal that it was once told to ignore, and a new program starts afresh.
	_ = syscall.Exec("/bin/sh", []string{"sh", "-c", fmt.Sprintf("kill -%d $$; exit %d", s, 128+s)}, nil)
}

// End kills every process of the run, and the supervisor's other children, and returns those that are left.
func (t *Tree) End() []string {
	defer t.control.Close()
	if t.keeper != t.cmd.Process.Pid { // nothing leaves a namespace, so there is no need to look further
		return endAll(os.Getpid(), "")
	}
	return endAll(os.Getpid(), t.name)
}
