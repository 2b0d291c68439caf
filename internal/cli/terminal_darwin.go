package cli

import "golang.org/x/sys/unix"

// discardInput waits until a terminal has shown what was written, and drops what was typed so far.
func discardInput(fd int) error {
	modes, err := unix.IoctlGetTermios(fd, unix.TIOCGETA)
	if err != nil {
		return err
	}
	return unix.IoctlSetTermios(fd, unix.TIOCSETAF, modes)
}
