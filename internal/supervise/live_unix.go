//go:build unix

package supervise

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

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
	unreached = append(unreached, endAll(0, l.Name)...)
	if unreached == nil {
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
