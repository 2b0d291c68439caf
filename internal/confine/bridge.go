package confine

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/hex"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"countersign/internal/meter"
)

const (
	maxBridges = 256  // ports, each way
	maxCrossed = 4096 // connections at once
)

// Network is one side's loopback.
type Network struct {
	Tables string // the folder, in /proc, that lists its sockets
	Listen func(netip.AddrPort) (net.Listener, error)
	Dial   func(netip.AddrPort) (net.Conn, error)
}

// Machine returns this process's own network.
func Machine() Network {
	return Network{
		Tables: "/proc/net",
		Listen: func(at netip.AddrPort) (net.Listener, error) { return net.Listen("tcp", at.String()) },
		Dial:   func(to netip.AddrPort) (net.Conn, error) { return net.Dial("tcp", to.String()) },
	}
}

// Bridge makes the TCP services on each of two loopbacks appear on the other, at the same ports.
type Bridge struct {
	Outside, Inside Network
	Closed          func(port uint16) bool // such a port is bridged neither way

	inward, outward map[uint16][]net.Listener
	crossed         atomic.Int64
}

// Update follows the services that have started or ended. Connections last until ctx ends.
func (b *Bridge) Update(ctx context.Context) {
	if b.inward == nil {
		b.inward, b.outward = map[uint16][]net.Listener{}, map[uint16][]net.Listener{}
	}
	outside, inside := b.services(b.Outside, b.outward), b.services(b.Inside, b.inward)
	b.mirror(ctx, outside, b.Outside, b.Inside, b.inward)
	b.mirror(ctx, inside, b.Inside, b.Outside, b.outward)
}

func (b *Bridge) mirror(ctx context.Context, services map[uint16]netip.Addr, from, to Network, mirrors map[uint16][]net.Listener) {
	for port, listeners := range mirrors {
		if !services[port].IsValid() {
			for _, listener := range listeners {
				listener.Close()
			}
			delete(mirrors, port)
		}
	}
	for port, addr := range services {
		if len(mirrors[port]) > 0 || len(mirrors) >= maxBridges {
			continue
		}
		for _, loopback := range []netip.Addr{loopback4(), netip.IPv6Loopback()} {
			listener, err := to.Listen(netip.AddrPortFrom(loopback, port))
			if err != nil { // that side has a service of its own there, or no IPv6
				break
			}
			mirrors[port] = append(mirrors[port], listener)
			go b.serve(ctx, listener, from, netip.AddrPortFrom(addr, port))
		}
	}
}

func (b *Bridge) serve(ctx context.Context, listener net.Listener, from Network, service netip.AddrPort) {
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	for {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer near.Close()
			defer b.crossed.Add(-1)
			if b.crossed.Add(1) > maxCrossed {
				return
			}
			if far, err := from.Dial(service); err == nil {
				meter.Relay(ctx, near, far)
			}
		}()
	}
}

func loopback4() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

// services returns the ports that answer on a network's loopback, but for our own, with an address for each.
func (b *Bridge) services(n Network, ours map[uint16][]net.Listener) map[uint16]netip.Addr {
	found := map[uint16]netip.Addr{}
	for _, at := range slices.Concat(listening(n.Tables+"/tcp6"), listening(n.Tables+"/tcp")) {
		addr := at.Addr().Unmap()
		if addr == netip.IPv4Unspecified() {
			addr = loopback4()
		} else if addr.IsUnspecified() {
			addr = netip.IPv6Loopback()
		}
		if (addr == loopback4() || addr == netip.IPv6Loopback()) && len(ours[at.Port()]) == 0 && !b.Closed(at.Port()) {
			found[at.Port()] = addr
		}
	}
	return found
}

// listening reads one of the kernel's tables of TCP sockets, in which those that listen come first.
func listening(table string) (addresses []netip.AddrPort) {
	file, err := os.Open(table)
	if err != nil {
		return nil
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	for lines.Scan(); lines.Scan(); {
		fields := strings.Fields(lines.Text())
		if len(fields) < 4 || fields[3] != "0A" {
			break
		}
		host, port, _ := strings.Cut(fields[1], ":")
		number, _ := strconv.ParseUint(port, 16, 16)
		raw, _ := hex.DecodeString(host)
		for word := range slices.Chunk(raw, 4) {
			binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
		}
		if addr, ok := netip.AddrFromSlice(raw); ok {
			addresses = append(addresses, netip.AddrPortFrom(addr, uint16(number)))
		}
	}
	return addresses
}

// ClosedPort reports whether a port of the machine's loopback stays out of a run's reach, because
// what usually listens there is a way out.
func ClosedPort(port uint16) bool {
	system, vnc, x11 := port < 1024, port >= 5900 && port <= 5910, port >= 6000 && port <= 6063
	return system || vnc || x11 || slices.Contains([]uint16{
		1080, 3128, 7890, 8118, 9050, 9150, // proxies
		2222, 3389, // remote logins
		2375, 2376, // Docker
		5037, 9222, 9229, // debuggers
		5355, // name look-ups
		7420, // the team's server
	}, port)
}
