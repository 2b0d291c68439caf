package meter

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"countersign/internal/boundary"
)

const (
	dialWait = 30 * time.Second
	nextWait = 250 * time.Millisecond // for one address, before the next is tried beside it
)

// open returns a connection that leads to a target.
func (p *Proxy) open(target Target) (net.Conn, error) {
	via, err := p.upstream("https", target)
	if err != nil {
		return nil, err
	}
	conn, err := p.firstHop(via, target)
	if err != nil || via == nil {
		return conn, err
	}
	if via.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: via.Hostname()})
	}
	defer context.AfterFunc(p.life, func() { conn.Close() })()
	_ = conn.SetDeadline(time.Now().Add(dialWait))
	if err := Connect(conn, via, target.String()); err != nil {
		conn.Close()
		return nil, fmt.Errorf("the upstream proxy: %w", err)
	}
	return conn, conn.SetDeadline(time.Time{})
}

// Connect asks the proxy via, at the other end of conn, for a tunnel to host:port.
func Connect(conn net.Conn, via *url.URL, address string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if password, ok := via.User.Password(); ok {
		request.Header.Set("Proxy-Authorization", "Basic "+basic(via.User.Username(), password))
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	// It reads a byte at a time, since what follows the header is the tunnel's.
	var header []byte
	for b := make([]byte, 1); !bytes.HasSuffix(header, []byte("\n\r\n")) && len(header) < maxHeader; header = append(header, b[0]) {
		if _, err := io.ReadFull(conn, b); err != nil {
			return err
		}
	}
	response, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(header)), request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return nil
	}
	err = errors.New(response.Status)
	if strings.HasPrefix(response.Header.Get("Content-Type"), "text/plain") && response.ContentLength > 0 {
		why, _ := io.ReadAll(io.LimitReader(conn, min(response.ContentLength, maxHeader)))
		err = fmt.Errorf("%s: %s", response.Status, bytes.TrimSpace(why))
	}
	if response.StatusCode == http.StatusForbidden {
		return refusal{err}
	}
	return err
}

// upstream returns the proxy that leads to a target, or nil.
func (p *Proxy) upstream(scheme string, target Target) (*url.URL, error) {
	if p.Upstream == nil || boundary.Loopback(target.Host) {
		return nil, nil
	}
	via, err := p.Upstream(&http.Request{URL: &url.URL{Scheme: scheme, Host: target.String()}})
	if err != nil || via != nil && via.Scheme != "http" && via.Scheme != "https" { // err may quote a password
		return nil, errors.New("the upstream proxy must be an http:// or https:// URL; correct HTTP_PROXY and HTTPS_PROXY")
	}
	return via, nil
}

// firstHop dials the upstream proxy, which then resolves the target, or else the target itself. It
// dials the very addresses that it checked, so a second look-up can't give another.
func (p *Proxy) firstHop(via *url.URL, target Target) (net.Conn, error) {
	if via != nil {
		port, _ := strconv.ParseUint(cmp.Or(via.Port(), usualPort(via)), 10, 16) // a bad one fails to dial
		target = Target{via.Hostname(), uint16(port)}
	}
	if addr, err := netip.ParseAddr(target.Host); err == nil { // it was admitted as it is
		return p.dial([]netip.Addr{addr}, target.Port)
	}
	if boundary.Loopback(target.Host) { // a resolver would be told whatever precedes .localhost
		return p.dial([]netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, target.Port)
	}
	addrs, err := p.resolve(target.Host)
	if err != nil {
		return nil, err
	}
	allowed := slices.DeleteFunc(slices.Clone(addrs), func(addr netip.Addr) bool {
		return via == nil && !public(addr) && (p.Private == nil || !p.Private(target, addr))
	})
	if len(allowed) == 0 {
		return nil, refusal{fmt.Errorf("that name leads to %s, which is not a public address; a person can allow it by adding the address to boundary.hosts", addrs[0])}
	}
	return p.dial(allowed, target.Port)
}

// dial returns the first connection to any of addrs.
func (p *Proxy) dial(addrs []netip.Addr, port uint16) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(p.life, dialWait)
	defer cancel()
	one := func(addr netip.Addr) (net.Conn, error) {
		if p.Dial != nil {
			return p.Dial(ctx, netip.AddrPortFrom(addr, port))
		}
		return new(net.Dialer).DialContext(ctx, "tcp", netip.AddrPortFrom(addr, port).String())
	}
	if len(addrs) == 1 {
		return one(addrs[0])
	}
	type attempt struct {
		conn net.Conn
		err  error
	}
	attempts, started := make(chan attempt), 0
	var first error
	for failed := 0; failed < len(addrs); {
		if started < len(addrs) {
			go func(addr netip.Addr) {
				conn, err := one(addr)
				select {
				case attempts <- attempt{conn, err}:
				case <-ctx.Done():
					if err == nil {
						conn.Close()
					}
				}
			}(addrs[started])
			started++
		}
		select {
		case a := <-attempts:
			if a.err == nil {
				return a.conn, nil
			}
			first, failed = cmp.Or(first, a.err), failed+1
		case <-time.After(nextWait):
		case <-ctx.Done():
			return nil, cmp.Or(first, ctx.Err())
		}
	}
	return nil, first
}
