//go:build unix

package supervise

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// patience is how long a process has to end.
const patience = 2 * time.Second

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
		if child := root != 0 && p.parent == root; child || inRun(p.pid, run) {
			add(p)
		}
	}
	for i := 0; i < len(found); i++ {
		add(below[found[i].pid]...)
	}
	return found
}

func inRun(pid int, run string) bool {
	return run != "" && strings.Contains(environment(pid), "\x00"+RunVariable+"="+run+"\x00")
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
