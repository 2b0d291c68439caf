package replay

import (
	"os/exec"
	"runtime"

	"golang.org/x/sys/unix"
)

// startUnprivileged starts cmd without the listener's privilege, with which the agent's own sandbox won't start.
func startUnprivileged(cmd *exec.Cmd) error {
	runtime.LockOSThread() // privileges are a thread's, and a child has those of the one that starts it
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0); err != nil {
		return err
	}
	return cmd.Start()
}
