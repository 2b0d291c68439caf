//go:build unix

package supervise

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// patience is how long a process has to end.
const patience = 2 * time.Second

func (l Live) lockPath() string { return filepath.Join(l.Dir, "lock") }

// Begin registers a new run, with this process as its supervisor until the file is closed. A process
// loses such a lock when it closes any copy of the file, so it must not ask about its own run.
func Begin(state string) (Live, *os.File, error) {
	for _, old := range List(state) {
		if info, err := os.Stat(old.Dir); err == nil && time.Since(info.ModTime()) > time.Minute && !old.Supervised() {
			old.Stop()
			old.Remove()
		}
	}
	l := Named(state, "run-"+strings.ToLower(rand.Text()[:8]))
	if err := os.MkdirAll(l.Scratch(), 0o700); err != nil {
		return l, nil, err
	}
	lock, err := os.OpenFile(l.lockPath(), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return l, nil, err
	}
	return l, lock, unix.FcntlFlock(lock.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
}

// supervisor asks the kernel who holds the run's lock, so the id can't be a stale one. It is 0 for
// a process that can't be seen from here.
func (l Live) supervisor() (pid int, alive bool) {
	file, err := os.Open(l.lockPath())
	if err != nil {
		return 0, false
	}
	defer file.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	if unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock) != nil || lock.Type == unix.F_UNLCK {
		return 0, false
	}
	return max(int(lock.Pid), 0), true
}

// Supervised reports whether the run's supervisor is alive.
func (l Live) Supervised() bool {
	_, alive := l.supervisor()
	return alive
}

// Stop ends a run that the gate has already marked as stopped, and returns what it couldn't reach.
// SIGCONT makes a supervisor look at that mark, even one that was suspended.
func (l Live) Stop() (unreached []string) {
	for _, signal := range []unix.Signal{unix.SIGCONT, unix.SIGKILL} {
		if pid, _ := l.supervisor(); pid > 0 {
			_ = unix.Kill(pid, signal) // if it fails, the lock stays
		}
		for deadline := time.Now().Add(patience); l.Supervised() && time.Now().Before(deadline); {
			time.Sleep(500 * time.Microsecond)
		}
	}
	if l.Supervised() {
		unreached = append(unreached, "the supervisor of "+l.Name)
	}
	return append(unreached, endAll(0, l.Name)...)
}

// Remove deletes the run's folder, including what the run made read-only.
func (l Live) Remove() {
	if err := os.RemoveAll(l.Dir); errors.Is(err, fs.ErrPermission) {
		_ = filepath.WalkDir(l.Dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				_ = os.Chmod(path, 0o700)
			}
			return nil
		})
		os.RemoveAll(l.Dir)
	}
}

// process is a line of the system's process table.
type process struct {
	pid, parent int
	name        string
}

// members returns the live descendants of root, if that isn't 0, and the processes that inherited
// the run's name, with theirs. This process is never one of them.
func members(root int, run string) (found []process) {
	table, children := processes(), map[int][]process{}
	seen := map[int]bool{os.Getpid(): true, root: true}
	add := func(list ...process) {
		for _, p := range list {
			if !seen[p.pid] {
				seen[p.pid], found = true, append(found, p)
			}
		}
	}
	for _, p := range table {
		children[p.parent] = append(children[p.parent], p)
		if root != 0 && p.parent == root || run != "" && strings.Contains(environment(p.pid), "\x00"+RunVariable+"="+run+"\x00") {
			add(p)
		}
	}
	for i := 0; i < len(found); i++ {
		add(children[found[i].pid]...)
	}
	return found
}

// endAll kills members until there are none, and returns those that outlast its patience.
func endAll(root int, run string) (left []string) {
	for deadline := time.Now().Add(patience); ; time.Sleep(500 * time.Microsecond) {
		alive, killable := members(root, run), false
		for _, p := range alive {
			killable = !errors.Is(unix.Kill(p.pid, unix.SIGKILL), unix.EPERM) || killable
		}
		if killable && time.Now().Before(deadline) {
			continue
		}
		for _, p := range alive {
			left = append(left, fmt.Sprintf("process %d (%s)", p.pid, p.name))
		}
		return left
	}
}
