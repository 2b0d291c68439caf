//go:build unix

package meter

import (
	"cmp"
	"errors"
	"io"
	"net"
	"syscall"
)

// frugalReader gives its buffer back whenever a socket has nothing to read.
func frugalReader(from net.Conn) readFunc {
	socket, ok := from.(syscall.Conn)
	if !ok {
		return plainReader(from)
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return plainReader(from)
	}
	var b *buffer
	var n int
	try := func(fd uintptr) bool {
		b = buffers.Get().(*buffer)
		if n, err = syscall.Read(int(fd), b[:]); errors.Is(err, syscall.EAGAIN) { // it never blocks, so no signal interrupts it
			buffers.Put(b)
			b = nil
		} else if n == 0 && err == nil {
			err = io.EOF
		}
		return b != nil
	}
	return func() (*buffer, int, error) {
		b, n = nil, 0
		closed := raw.Read(try)
		return b, n, cmp.Or(closed, err)
	}
}
