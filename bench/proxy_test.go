//go:build linux

package bench

import (
	"bytes"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// route is a way to the benchmark's own server: directly, if it has no proxy.
type route struct {
	name, proxy, header string
	pid                 int
}

func (r route) open(server string) (net.Conn, error) {
	if r.proxy == "" {
		return net.Dial("tcp", server)
	}
	conn, err := net.Dial("tcp", r.proxy)
	if err != nil {
		return nil, err
	}
	fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n%s\r\n", server, r.header)
	reply := make([]byte, 256)
	if n, err := conn.Read(reply); err != nil || !bytes.Contains(reply[:n], []byte(" 200 ")) {
		conn.Close()
		return nil, fmt.Errorf("%s answered %q (%w)", r.name, reply[:n], err)
	}
	return conn, nil
}

// hello is how a TLS client starts. The meter reads that, so each tunnel here starts with it.
var hello = sync.OnceValue(func() []byte {
	ours, theirs := net.Pipe()
	defer ours.Close()
	go tls.Client(theirs, &tls.Config{ServerName: "localhost"}).Handshake() //nolint:errcheck // nobody answers it
	start := make([]byte, 16<<10)
	return slices.Clip(start[:must(ours.Read(start))])
})

// fetch asks the server for 2^power bytes.
func fetch(conn net.Conn, power byte) error {
	if _, err := conn.Write(append(hello(), power)); err != nil {
		return err
	}
	buffer := make([]byte, min(1<<power, 256<<10))
	for left := 1 << power; left > 0; {
		n, err := conn.Read(buffer)
		if left -= n; err != nil {
			return err
		}
	}
	return nil
}

func serveBytes(b *testing.B) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { listener.Close() })
	block := make([]byte, 256<<10)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				for request := make([]byte, len(hello())+1); ; {
					if _, err := io.ReadFull(conn, request); err != nil {
						return
					}
					for left := 1 << request[len(request)-1]; left > 0; left -= len(block) {
						_, _ = conn.Write(block[:min(left, len(block))])
					}
				}
			}()
		}
	}()
	return listener.Addr().String()
}

const squid = "/usr/sbin/squid"

func (m *machine) startSquid(server string) route {
	free := must(net.Listen("tcp", "127.0.0.1:0"))
	free.Close()
	r, dir := route{name: "squid", proxy: free.Addr().String()}, must(os.MkdirTemp("", "squid")) // started by root, it becomes another user
	m.Cleanup(func() { os.RemoveAll(dir) })
	m.must(os.Chmod(dir, 0o777))
	m.write(dir+"/conf", "http_port "+r.proxy+"\nvisible_hostname proxy.test\ndns_nameservers 127.0.0.1\nhttp_access allow all\ncache deny all\n"+
		"access_log stdio:"+dir+"/log\ncache_log /dev/null\npid_filename none\nnetdb_filename none\npinger_enable off\nmax_filedescriptors 4096\n")
	cmd := m.command(squid, "-N", "-n", "bench", "-f", dir+"/conf")
	m.must(cmd.Start())
	m.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	r.pid = cmd.Process.Pid
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if conn, err := r.open(server); err == nil {
			conn.Close()
			return r
		} else if time.Now().After(deadline) {
			m.Fatal("Squid doesn't answer:", err)
		}
	}
}

func (m *machine) startMeter() route {
	line, cmd := m.begin("http://", "run", "--no-confine", "sh", "-c", "echo $http_proxy; exec sleep 6000")
	proxy := must(url.Parse(line))
	return route{"meter", proxy.Host, "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(proxy.User.String())) + "\r\n", cmd.Process.Pid}
}

// BenchmarkProxy compares a direct connection, a run's proxy and Squid if that is installed, which take turns on loopback:
// new tunnels a second from 8 clients, MB/s through one tunnel, and resident MB with 1,000 open.
func BenchmarkProxy(b *testing.B) {
	const tunnels, clients = 2000, 8
	m, server := newMachine(b), serveBytes(b)
	routes := []route{{name: "direct"}, m.startMeter()}
	if _, err := os.Stat(squid); err == nil {
		routes = append(routes, m.startSquid(server))
	}
	use := func(r route, power byte) net.Conn {
		conn, err := r.open(server)
		if err == nil {
			err = fetch(conn, power)
		}
		if err != nil {
			b.Error(err)
			conn, _ = net.Pipe()
		}
		return conn
	}
	figures := map[string][]float64{}
	for b.Loop() {
		for _, r := range routes {
			var started atomic.Int64
			var all sync.WaitGroup
			began := time.Now()
			for range clients {
				all.Go(func() {
					for started.Add(1) <= tunnels && !b.Failed() {
						use(r, 0).Close()
					}
				})
			}
			all.Wait()
			figures[r.name+"-tunnels/s"] = append(figures[r.name+"-tunnels/s"], tunnels/time.Since(began).Seconds())
			began = time.Now()
			use(r, 28).Close()
			figures[r.name+"-MB/s"] = append(figures[r.name+"-MB/s"], (1<<28)/1e6/time.Since(began).Seconds())
		}
	}
	b.ReportMetric(0, "ns/op")
	for name, values := range figures {
		b.ReportMetric(slices.Sorted(slices.Values(values))[len(values)/2], name)
	}
	for _, r := range routes[1:] {
		for range 1000 {
			defer use(r, 16).Close()
		}
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.pid))
		_, resident, _ := strings.Cut(string(status), "VmRSS:")
		var kb float64
		_, _ = fmt.Sscan(resident, &kb)
		b.ReportMetric(kb/1000, r.name+"-MB")
	}
}
