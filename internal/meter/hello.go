package meter

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
)

// maxHello bounds what a client may send before its TLS hello is whole.
const maxHello = 64 << 10

var errBadHello = errors.New("that tunnel starts as TLS does, but with no hello that can be read")

// serverName reads the start of a tunnel. It returns the bytes that it took and, if they are a TLS
// hello, the host that they ask for. One address serves many hosts, and that name picks among them.
func serverName(from io.Reader) (taken []byte, name string, err error) {
	first := make([]byte, 2<<10)
	n, err := io.ReadAtLeast(from, first, 1)
	const changeCipherSpec, heartbeat = 20, 24 // the first and last kinds of TLS record
	if err != nil || first[0] < changeCipherSpec || first[0] > heartbeat {
		return first[:n], "", nil //nolint:nilerr // the relay meets the error again
	}
	all := bytes.NewBuffer(first[:n:n])
	rest := io.TeeReader(io.LimitReader(from, int64(maxHello-n)), all)
	err = errBadHello
	_ = tls.Server(readOnly{Reader: io.MultiReader(bytes.NewReader(first[:n]), rest)}, &tls.Config{
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			name, err = hello.ServerName, nil
			return nil, io.EOF // which ends the handshake
		},
	}).Handshake()
	if name != "" && !plainName(name) && net.ParseIP(name) == nil {
		err = errBadHello
	}
	return all.Bytes(), strings.ToLower(name), err
}

// readOnly lets crypto/tls read a hello without answering it.
type readOnly struct {
	io.Reader
	net.Conn
}

func (c readOnly) Read(b []byte) (int, error) { return c.Reader.Read(b) }
func (readOnly) Write([]byte) (int, error)    { return 0, io.ErrClosedPipe }
