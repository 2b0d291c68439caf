package supervise

import (
	"os"

	"golang.org/x/sys/unix"
)

// adopt does nothing, since orphans go to launchd. They are found by their environment.
func adopt() error { return nil }

func processes() (table []process) {
	const zombie = 5
	all, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for _, p := range all {
		if p.Proc.P_stat != zombie {
			table = append(table, process{int(p.Proc.P_pid), int(p.Eproc.Ppid), unix.ByteSliceToString(p.Proc.P_comm[:])})
		}
	}
	return table
}

// children leaves it to the process table, which is one call here.
func children(int) []int { return nil }

// environment has a NUL on each side of each variable. The arguments come before them.
func environment(pid int) string {
	text, _ := unix.SysctlRaw("kern.procargs2", pid) // it may have ended, or be another user's
	return string(text)
}

// The rest serve confined runs, which need Linux.

func shield() error { return nil }

func known(_, inner int) int { return inner }

// MadeBy can't tell who made a socket.
func MadeBy(*os.File, int) bool { return false }
