//go:build unix

package supervise

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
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

// own is the run that this process supervises. It would lose its lock by closing any copy of the file.
var own string

// Begin registers a new run, with this process as its supervisor until it calls Release.
func Begin(state string) (Live, *os.File, error) {
	for _, old := range List(state) {
		if info, err := os.Stat(old.Dir); err == nil && time.Since(info.ModTime()) > time.Minute && !old.Supervised() {
			old.Stop(false)
		}
	}
	l := Named(state, NamePrefix+strings.ToLower(rand.Text()[:8]))
	if err := os.MkdirAll(l.Scratch(), 0o700); err != nil {
		return l, nil, err
	}
	lock, err := os.OpenFile(l.lockPath(), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return l, nil, err
	}
	own = l.Name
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

// Stop ends a run, and returns what it couldn't reach. If the gate has marked it as stopped, SIGCONT
// makes its supervisor look at that, even one that was suspended. Otherwise, or if that doesn't
// answer, the supervisor is killed.
func (l Live) Stop(marked bool) (unreached []string) {
	if l.Name == own {
		_ = unix.Kill(os.Getpid(), unix.SIGCONT)
		return endAll(os.Getpid(), l.Name)
	}
	ended := func(signal unix.Signal) bool {
		if pid, _ := l.supervisor(); pid > 0 {
			_ = unix.Kill(pid, signal) // if it fails, the lock stays
		}
		for deadline := time.Now().Add(patience / 4); l.Supervised() && time.Now().Before(deadline); {
			time.Sleep(500 * time.Microsecond)
		}
		return !l.Supervised()
	}
	lock, _ := os.Open(l.lockPath()) // without one, there is no last word either
	defer lock.Close()
	if marked && ended(unix.SIGCONT) {
		last, _ := io.ReadAll(lock)
		if left, whole := strings.CutSuffix(string(last), lastWord); whole {
			return strings.FieldsFunc(left, func(r rune) bool { return r == '\n' })
		}
	}
	if !ended(unix.SIGKILL) {
		unreached = append(unreached, "the supervisor of "+l.Name)
	}
	if unreached = append(unreached, endAll(0, l.Name)...); unreached == nil {
		l.Remove()
	}
	return unreached
}

// lastWord ends what a supervisor that wasn't killed leaves in its lock.
const lastWord = "\nended\n"

// Release ends a supervisor's hold on its run, and tells a waiting Stop which processes are left.
func Release(lock *os.File, left []string) {
	_, _ = lock.WriteString(strings.Join(left, "\n") + lastWord) // if it fails, Stop looks for itself
	lock.Close()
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
	table, below := processes(), map[int][]process{}
	seen := map[int]bool{os.Getpid(): true, root: true}
	add := func(list ...process) {
		for _, p := range list {
			if !seen[p.pid] {
				seen[p.pid], found = true, append(found, p)
			}
		}
	}
	for _, p := range table {
		below[p.parent] = append(below[p.parent], p)
		if root != 0 && p.parent == root || run != "" && strings.Contains(environment(p.pid), "\x00"+RunVariable+"="+run+"\x00") {
			add(p)
		}
	}
	for i := 0; i < len(found); i++ {
		add(below[found[i].pid]...)
	}
	return found
}

// endAll kills members until there are none, and returns those that outlast its patience.
func endAll(root int, run string) (left []string) {
	// Reading the whole process table takes long on a busy machine, so the known ones go first.
	for next := children(root); len(next) > 0 && len(next) < 1<<16; next = next[1:] {
		next = append(next, children(next[0])...)
		_ = unix.Kill(next[0], unix.SIGKILL)
	}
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
