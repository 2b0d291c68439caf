//go:build linux

package main

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"countersign/internal/agent/claude/claudetest"
)

func build(b *testing.B, target, source string) {
	os.Remove(target)
	cmd := exec.Command("go", "build", "-o", target, source)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
}

func builtWorld(b *testing.B) *world {
	w := newWorld(b, claudetest.Case{})
	build(b, w.scratch.Base+"/bin/countersign", ".")
	return w
}

func middle(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// BenchmarkHookUnderRun is BenchmarkHook inside a run, and beside it outside one.
func BenchmarkHookUnderRun(b *testing.B) {
	w := builtWorld(b)
	w.write("empty.go", "package main\n\nfunc main() {}\n")
	build(b, w.project+"/empty", w.project+"/empty.go")
	build(b, w.project+"/timer", "./testdata/run/timer.go")
	w.write("input", w.hookInput("cat README"))
	screen := w.shell(`./timer; countersign run --no-confine -- ./timer; countersign run --confine -- ./timer`).expect("over with 0")
	for i, text := range strings.Split(screen.stdout.String(), "ratio ")[1:] {
		var ratio float64
		_, _ = fmt.Sscan(text, &ratio)
		b.ReportMetric(ratio, "x-empty-"+[]string{"bare", "unconfined", "confined"}[i])
	}
}

// BenchmarkStop reports the time from starting `countersign stop` until every process of a run has
// closed a pipe that they share. The run has 50 detached children.
func BenchmarkStop(b *testing.B) {
	for _, flag := range []string{"confine", "no-confine"} {
		b.Run(flag, func(b *testing.B) {
			w := builtWorld(b)
			if err := syscall.Mkfifo(w.project+"/life", 0o666); err != nil {
				b.Fatal(err)
			}
			screen := w.shell(`while read; do countersign resume
				countersign run --` + flag + ` -- sh -c 'exec > life; for i in $(seq 50); do (setsid sleep 600 &); done; echo; exec sleep 600'; done`)
			var times []float64
			for b.Loop() {
				screen.send("\n")
				life, err := os.Open(w.project + "/life")
				if err != nil {
					b.Fatal(err)
				}
				_, _ = life.Read(make([]byte, 1))
				time.Sleep(100 * time.Millisecond)
				stop, began := w.person("exec countersign stop"), time.Now()
				if err := stop.Start(); err != nil {
					b.Fatal(err)
				}
				_, _ = io.Copy(io.Discard, life)
				times = append(times, time.Since(began).Seconds()*1000)
				life.Close()
				if err := stop.Wait(); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(middle(times), "ms-median")
			b.ReportMetric(slices.Max(times), "ms-worst")
		})
	}
}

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

// fetch asks the server for 2^power bytes.
func fetch(conn net.Conn, power byte) error {
	if _, err := conn.Write([]byte{power}); err != nil {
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
				for power := make([]byte, 1); ; {
					if _, err := conn.Read(power); err != nil {
						return
					}
					for left := 1 << power[0]; left > 0; left -= len(block) {
						_, _ = conn.Write(block[:min(left, len(block))])
					}
				}
			}()
		}
	}()
	return listener.Addr().String()
}

func startSquid(b *testing.B, w *world, server string) route {
	need(b, "/usr/sbin/squid")
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	free.Close()
	r, dir := route{name: "squid", proxy: free.Addr().String()}, w.scratch.Base+"/squid"
	w.write(dir+"/conf", "http_port "+r.proxy+"\nvisible_hostname proxy.test\ndns_nameservers 127.0.0.1\nhttp_access allow all\ncache deny all\n"+
		"access_log stdio:"+dir+"/log\ncache_log /dev/null\npid_filename none\nnetdb_filename none\npinger_enable off\nmax_filedescriptors 4096\n")
	w.sh("chmod 755 ..; chmod 777 " + dir)
	cmd := exec.Command("/usr/sbin/squid", "-N", "-n", "bench", "-f", dir+"/conf")
	if cmd.Env = []string{}; cmd.Start() != nil {
		b.Fatal("can't start Squid")
	}
	b.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	w.eventually("Squid", func() bool {
		conn, err := r.open(server)
		return err == nil && conn.Close() == nil
	})
	r.pid = cmd.Process.Pid
	return r
}

func startMeter(b *testing.B, w *world) route {
	cmd := w.command(`exec countersign run --no-confine -- sh -c 'echo $http_proxy; exec cat'`)
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _, _ = in.Close(), cmd.Wait() })
	line, _ := bufio.NewReader(out).ReadString('\n')
	proxy, err := url.Parse(strings.TrimSpace(line))
	if err != nil {
		b.Fatal(err)
	}
	return route{"meter", proxy.Host, "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(proxy.User.String())) + "\r\n", cmd.Process.Pid}
}

// BenchmarkProxy compares a direct connection, Squid and a run's proxy, which take turns on loopback:
// new tunnels a second from 8 clients, MB/s through one tunnel, and resident MB with 1,000 open.
func BenchmarkProxy(b *testing.B) {
	const tunnels, clients = 2000, 8
	w, server := builtWorld(b), serveBytes(b)
	routes := []route{{name: "direct"}, startSquid(b, w, server), startMeter(b, w)}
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
	for name, values := range figures {
		b.ReportMetric(middle(values), name)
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
