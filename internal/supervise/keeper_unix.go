//go:build unix

package supervise

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"countersign/internal/confine"
)

// relayed are the signals that the supervisor passes on, and that the processes between it and the command ignore.
func relayed() []os.Signal {
	return []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGTSTP}
}

// Keep is the keeper. It starts the command that the supervisor names, and returns once the
// supervisor has hung up or is gone, and nothing of the run is left.
func Keep() error {
	control, err := inherit(controlFD)
	if err != nil {
		return err
	}
	sockets, err := inherit(socketsFD)
	if err != nil {
		return err
	}
	first := os.Getpid() == 1 // when it ends, the kernel kills all else in the namespace
	if first {
		err = shield()
	}
	if err := errors.Join(err, adopt()); err != nil {
		return err
	}
	go makeSockets(sockets)
	orders, tell := json.NewDecoder(control), json.NewEncoder(control)
	var o order
	if tell.Encode(news{}) != nil || orders.Decode(&o) != nil || o.Command == nil {
		return nil //nolint:nilerr // the supervisor gave up, and says why
	}
	pid, err := start(o, first)
	if err != nil {
		return tell.Encode(news{Failed: err.Error()})
	}
	// The command stays in the terminal's process group. Outside it, the keeper outlives a kill of that group.
	_ = unix.Setpgid(0, 0)
	_ = tell.Encode(news{Started: pid})
	go reap(pid, tell)
	for orders.Decode(&o) == nil {
		_ = unix.Kill(pid, o.Signal)
	}
	if !first {
		endAll(os.Getpid(), Current())
	}
	return nil
}

func start(o order, confined bool) (int, error) {
	// A signal that is caught here has its default action in the command, and one that is ignored stays so.
	for _, s := range relayed() {
		if slices.Contains(o.Ignored, s.(syscall.Signal)) {
			signal.Ignore(s)
		} else {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
	c := o.Command
	for link, target := range c.Links {
		if os.MkdirAll(filepath.Dir(link), 0o700) == nil {
			_ = os.Symlink(target, link)
		}
	}
	if confined {
		runtime.LockOSThread() // the command inherits this from the thread that starts it
		if err := confine.ShutSockets(c.Sockets); err != nil {
			return 0, fmt.Errorf("can't shut the sockets outside: %w", err)
		}
	}
	attr := &syscall.ProcAttr{Env: c.Env, Files: []uintptr{0, 1, 2}}
	pid, err := syscall.ForkExec(c.Path, c.Args, attr)
	if errors.Is(err, unix.ENOEXEC) { // a script with no #! line
		return syscall.ForkExec("/bin/sh", append([]string{"sh", c.Path}, c.Args[1:]...), attr)
	}
	return pid, err
}

// reap collects orphans, and reports on the command.
func reap(command int, tell *json.Encoder) {
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, syscall.WUNTRACED, nil); {
		case errors.Is(err, unix.ECHILD):
			return
		case pid != command:
		case status.Exited() || status.Signaled():
			_ = tell.Encode(news{Ended: &status})
		default:
			_ = tell.Encode(news{Suspended: true})
		}
	}
}

// makeSockets lets the supervisor listen and connect in the keeper's network namespace.
func makeSockets(conn *net.UnixConn) {
	for {
		family, _, err := Receive(conn)
		if err != nil {
			return
		}
		syscall.ForkLock.RLock() // so that the command doesn't inherit it
		if fd, err := unix.Socket(int(family), unix.SOCK_STREAM, 0); err != nil {
			_ = Send(conn, family)
		} else {
			_ = Send(conn, family, fd)
			unix.Close(fd)
		}
		syscall.ForkLock.RUnlock()
	}
}
