package claudetest

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"countersign/internal/agent/claude/scripted"
)

const (
	nobody = 65534
	// launcher is the name under which the test binary runs itself inside the new namespace.
	launcher = "claudetest-launcher"
	// channel is where the launcher finds its socket to the test: the first of ExtraFiles.
	channel = 3
)

// Start starts cmd in a new network namespace, on whose loopback it serves model. Under root, cmd
// runs as nobody, who owns the scratch folders meanwhile. The function that it returns, which also
// runs when the test ends, kills cmd's process group.
func (s *Scratch) Start(t testing.TB, cmd *exec.Cmd, model http.Handler) (stop func()) {
	t.Helper()
	must(t, cmd.Err)
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	defer unix.Close(pair[0])
	theirs := os.NewFile(uintptr(pair[1]), "channel")

	managed := ""
	if len(s.Managed) > 0 {
		managed = s.Base
		must(t, os.MkdirAll(filepath.Join(s.Base, "etc", "claude-code"), 0o755))
	}
	cmd.Args = slices.Concat([]string{launcher, managed, cmd.Path}, cmd.Args[1:])
	cmd.Path, cmd.ExtraFiles = "/proc/self/exe", []*os.File{theirs}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	attr, uid, gid := cmd.SysProcAttr, os.Getuid(), os.Getgid()
	attr.Setsid, attr.Cloneflags = true, unix.CLONE_NEWNET
	if managed != "" {
		attr.Cloneflags |= unix.CLONE_NEWNS
	}
	if uid == 0 {
		must(t, chownAll(s.Base, nobody))
	} else {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		attr.AmbientCaps = []uintptr{unix.CAP_NET_ADMIN, unix.CAP_SYS_ADMIN}
	}
	err = cmd.Start()
	theirs.Close()
	if err != nil {
		Unavailable(t, "can't make a network namespace: "+err.Error())
	}
	server := &http.Server{Handler: model}
	stop = sync.OnceFunc(func() {
		_ = unix.Kill(-cmd.Process.Pid, unix.SIGKILL) // it may have ended already
		_ = cmd.Wait()
		server.Close()
		if uid == 0 {
			must(t, chownAll(s.Base, 0))
		}
	})
	t.Cleanup(stop)
	listener, err := receiveListener(pair[0])
	if err != nil {
		Unavailable(t, "can't set up the agent's namespaces: "+err.Error())
	}
	go func() { _ = server.Serve(listener) }() // until stop
	return stop
}

func chownAll(dir string, id int) error {
	return filepath.WalkDir(dir, func(name string, _ fs.DirEntry, err error) error {
		if err == nil {
			err = os.Lchown(name, id, id)
		}
		if errors.Is(err, fs.ErrNotExist) { // a dying process can still be tidying up
			return nil
		}
		return err
	})
}

func receiveListener(socket int) (net.Listener, error) {
	text, control := make([]byte, 512), make([]byte, unix.CmsgSpace(4))
	n, controlSize, _, _, err := unix.Recvmsg(socket, text, control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlSize])
	if err != nil || len(messages) == 0 {
		return nil, errors.New(strings.TrimSpace(string(text[:n])))
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fds[0]), "listener")
	defer file.Close()
	return net.FileListener(file)
}

// A Go process can't move itself into a new user namespace, so it is a child that sets up loopback.
func init() {
	if os.Args[0] == launcher {
		err := launch(os.Args[1], os.Args[2:])
		fmt.Fprintln(os.Stderr, err)
		fmt.Fprintln(os.NewFile(channel, "channel"), err)
		os.Exit(1)
	}
}

// launch hands the test a listener on loopback, gives up its privileges, and becomes the command.
// If base isn't empty, the command sees that scratch folder's managed settings as the system's.
func launch(base string, args []string) error {
	syscall.CloseOnExec(channel)
	if base != "" {
		if err := mountManaged(base); err != nil {
			return fmt.Errorf("mounting managed settings: %w", err)
		}
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	loopback, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	loopback.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	if err := unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", scripted.Address)
	if err != nil {
		return err
	}
	file, err := listener.(*net.TCPListener).File()
	if err != nil {
		return err
	}
	defer file.Close()
	if err := unix.Sendmsg(channel, []byte{0}, unix.UnixRights(int(file.Fd())), nil, 0); err != nil {
		return err
	}
	if os.Getuid() == 0 {
		err = errors.Join(syscall.Setgroups(nil), syscall.Setgid(nobody), syscall.Setuid(nobody))
	} else {
		err = unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0)
	}
	if err != nil {
		return err
	}
	return syscall.Exec(args[0], args, os.Environ())
}

// mountManaged changes only the launcher's own mount namespace. The overlay supplies the mount point.
func mountManaged(base string) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := unix.Mount("overlay", "/etc", "overlay", unix.MS_RDONLY, "lowerdir="+base+"/etc:/etc"); err != nil {
		return err
	}
	return unix.Mount(base+"/managed", "/etc/claude-code", "", unix.MS_BIND, "")
}
