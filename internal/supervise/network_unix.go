//go:build unix

package supervise

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"countersign/internal/confine"
)

// Network returns the loopback of the run's own namespace. Its sockets belong to this process, so
// nothing inside carries their traffic.
func (t *Tree) Network() confine.Network {
	return confine.Network{
		Tables: "/proc/" + strconv.Itoa(t.keeper) + "/net",
		Listen: func(at netip.AddrPort) (net.Listener, error) {
			file, err := t.listen(sockaddr(at))
			if err != nil {
				return nil, err
			}
			defer file.Close()
			return net.FileListener(file)
		},
		Dial: func(to netip.AddrPort) (net.Conn, error) {
			family, address := sockaddr(to)
			file, err := t.socket(family, func(fd int) error { return unix.Connect(fd, address) })
			if err != nil {
				return nil, err
			}
			defer file.Close()
			return net.FileConn(file)
		},
	}
}

// ListenForGate returns a socket that listens at GateSocket, in the run's namespace.
func (t *Tree) ListenForGate() (*os.File, error) {
	return t.listen(unix.AF_UNIX, &unix.SockaddrUnix{Name: GateSocket})
}

func sockaddr(at netip.AddrPort) (family byte, address unix.Sockaddr) {
	if at.Addr().Is4() {
		return unix.AF_INET, &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	return unix.AF_INET6, &unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())}
}

func (t *Tree) listen(family byte, address unix.Sockaddr) (*os.File, error) {
	return t.socket(family, func(fd int) error {
		if err := errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), unix.Bind(fd, address)); err != nil {
			return err
		}
		return unix.Listen(fd, unix.SOMAXCONN)
	})
}

func (t *Tree) socket(family byte, setUp func(fd int) error) (*os.File, error) {
	t.mu.Lock()
	err := Send(t.sockets, family)
	_, fds, lost := Receive(t.sockets)
	t.mu.Unlock()
	if len(fds) == 0 {
		return nil, errors.Join(errors.New("can't make a socket in the run's network"), err, lost)
	}
	if err := setUp(fds[0]); err != nil {
		unix.Close(fds[0])
		return nil, err
	}
	return os.NewFile(uintptr(fds[0]), "socket"), nil
}
