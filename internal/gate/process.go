package gate

import (
	"os"
	"syscall"
)

// alive reports whether one of this user's processes has the id.
func alive(pid int) bool {
	process, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer process.Release() //nolint:errcheck // it only closes a descriptor
	return process.Signal(syscall.Signal(0)) == nil
}
