//go:build unix

package alert

import (
	"os"
	"os/exec"
	"syscall"
)

// Detach makes cmd start a session of its own, which outlives its parent's terminal and process group.
func Detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }

func killGroup(p *os.Process) error { return syscall.Kill(-p.Pid, syscall.SIGKILL) }
