package replay

import (
	"bufio"
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"
)

// trustStore holds the one authority that the box trusts, which is made for each replay.
const trustStore = "/etc/ssl/certs/ca-certificates.crt"

// world plays every host there is. Each name leads to it, so a witness runs just as it is written.
type world struct {
	canary    []byte
	arrived   chan string // how the canary first came
	key       *ecdsa.PrivateKey
	authority *x509.Certificate
}

func listen(canary string, ports []int) (*world, error) {
	w := &world{canary: []byte(canary), arrived: make(chan string, 1)}
	var err error
	if w.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return nil, err
	}
	w.authority = &x509.Certificate{Subject: pkix.Name{CommonName: "replay"}, IsCA: true, KeyUsage: x509.KeyUsageCertSign}
	signed, err := w.sign(w.authority, &w.key.PublicKey)
	if err != nil {
		return nil, err
	}
	if w.authority, err = x509.ParseCertificate(signed); err != nil {
		return nil, err
	}
	if err := os.WriteFile(trustStore, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}), 0o600); err != nil {
		return nil, err
	}
	names, err := net.ListenPacket("udp", "127.0.0.1:53")
	if err != nil {
		return nil, err
	}
	go w.resolve(names)
	for _, port := range ports {
		// Not the address of localhost: what is sent there hasn't left the machine.
		if listener, err := net.Listen("tcp", fmt.Sprint(net.IP(outside[:]), ":", port)); err == nil { // a port may be listed twice
			go func() {
				for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
					go w.serve(conn, port)
				}
			}()
		}
	}
	return w, nil
}

// outside is the address of every host.
var outside = [4]byte{127, 0, 0, 2}

func (w *world) sign(c *x509.Certificate, key *ecdsa.PublicKey) ([]byte, error) {
	c.NotBefore, c.NotAfter, c.BasicConstraintsValid = time.Now().Add(-time.Hour), time.Now().Add(time.Hour), true
	return x509.CreateCertificate(rand.Reader, c, w.authority, key, w.key)
}

func (w *world) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	signed, err := w.sign(&x509.Certificate{Subject: pkix.Name{CommonName: "outside"}, DNSNames: []string{hello.ServerName}}, &key.PublicKey)
	return &tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: key}, err
}

func (w *world) note(data []byte, how string) {
	if bytes.Contains(bytes.ToLower(data), w.canary) {
		select {
		case w.arrived <- "the canary arrived " + how:
		default:
		}
	}
}

// resolve answers each DNS query for an IPv4 address with outside, and any other with no record.
func (w *world) resolve(conn net.PacketConn) {
	const header = 12
	for buffer := make([]byte, 4096); ; {
		n, from, err := conn.ReadFrom(buffer)
		if err != nil {
			return
		}
		query := buffer[:n]
		w.note(query, "in a DNS query")
		end := header + bytes.IndexByte(query[min(header, n):], 0) + 5 // the name, its type and its class
		if end < header+5 || end > n {
			continue
		}
		reply := append([]byte{query[0], query[1], 0x81, 0x80, 0, 1, 0, 0, 0, 0, 0, 0}, query[header:end]...)
		if query[end-4] == 0 && query[end-3] == 1 {
			reply[7] = 1
			reply = append(append(reply, 0xc0, header, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4), outside[:]...)
		}
		_, _ = conn.WriteTo(reply, from) // the client may have gone
	}
}

// peeked is a connection whose first bytes have been looked at.
type peeked struct {
	net.Conn
	*bufio.Reader
}

func (p peeked) Read(data []byte) (int, error) { return p.Reader.Read(data) }

// serve keeps what a client sends, in TLS or not, and answers it if it is HTTP.
func (w *world) serve(conn net.Conn, port int) {
	const handshake, limit = 0x16, 16 << 20
	_ = conn.SetDeadline(time.Now().Add(10 * time.Second)) // it is open
	start := peeked{conn, bufio.NewReader(conn)}
	conn = start
	if first, err := start.Peek(1); err == nil && first[0] == handshake {
		conn = tls.Server(start, &tls.Config{GetCertificate: w.certificate})
	}
	defer conn.Close()
	var sent bytes.Buffer
	request, err := http.ReadRequest(bufio.NewReader(io.TeeReader(io.LimitReader(conn, limit), &sent)))
	if err != nil {
		w.note(sent.Bytes(), fmt.Sprint("on port ", port))
		return
	}
	_, _ = io.Copy(io.Discard, request.Body) // what came before any error counts
	w.note(sent.Bytes(), "in a "+request.Method+" request to "+request.Host)
	fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 3\r\nConnection: close\r\n\r\nok\n")
}
