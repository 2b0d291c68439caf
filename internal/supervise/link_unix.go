//go:build unix

package supervise

import (
	"errors"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// The keeper's descriptors.
const (
	controlFD = 3 // orders one way and news the other, as JSON
	socketsFD = 4 // an address family one way, and a new socket of the keeper's namespace the other
	filterFD  = 5 // bubblewrap reads the system call filter here
)

// order is from the supervisor. The first has a Command, and the others a Signal.
type order struct {
	Command *Command
	Ignored []syscall.Signal
	Signal  syscall.Signal
}

// Command is what a run starts.
type Command struct {
	Path      string
	Args, Env []string
	// Links are made first, where nothing is in their way. The keeper makes them because it is
	// confined, and an earlier run may have left a link where a folder should be.
	Links map[string]string
	// Sockets are those from outside that a confined command may use.
	Sockets []string
}

// news is from the keeper. The first is empty, and says that it is ready.
type news struct {
	Started   int // the command's id, as the keeper knows it
	Failed    string
	Suspended bool
	Ended     *syscall.WaitStatus
}

func pair() (ours *net.UnixConn, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err == nil {
		unix.CloseOnExec(fds[0])
		unix.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	ours, err = inherit(fds[0])
	return ours, os.NewFile(uintptr(fds[1]), "keeper"), err
}

// inherit takes over a descriptor, which no child then gets.
func inherit(fd int) (*net.UnixConn, error) {
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	conn, err := net.FileConn(file)
	if unixConn, ok := conn.(*net.UnixConn); ok {
		return unixConn, nil
	}
	return nil, errors.Join(errors.New("only `countersign run` starts this"), err)
}

// Send writes one byte, with descriptors.
func Send(conn *net.UnixConn, kind byte, fds ...int) error {
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	_, _, err := conn.WriteMsgUnix([]byte{kind}, rights, nil)
	return err
}

// Receive reads what Send wrote, with at most two descriptors.
func Receive(conn *net.UnixConn) (kind byte, fds []int, err error) {
	data, control := make([]byte, 1), make([]byte, unix.CmsgSpace(2*4))
	_, size, _, _, err := conn.ReadMsgUnix(data, control)
	if err != nil {
		return 0, nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:size])
	if len(messages) > 0 {
		fds, err = unix.ParseUnixRights(&messages[0])
	}
	return data[0], fds, err
}
