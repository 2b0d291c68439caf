//go:build !unix

package alert

import (
	"os"
	"os/exec"
)

// Detach does nothing where the gate isn't supported.
func Detach(*exec.Cmd) {}

func killGroup(p *os.Process) error { return p.Kill() }
