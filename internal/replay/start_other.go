//go:build !linux

package replay

import (
	"errors"
	"os/exec"
)

func startUnprivileged(*exec.Cmd) error { return errors.ErrUnsupported }
