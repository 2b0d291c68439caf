package confine

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
)

// Bubblewrap returns the program that confines a run, or why there can be no confinement here.
func Bubblewrap() (string, error) {
	if _, err := Filter(); err != nil {
		return "", err
	}
	bwrap, err := exec.LookPath("bwrap")
	if err != nil {
		return "", errors.New("bubblewrap isn't installed")
	}
	trial := exec.Command(bwrap, "--unshare-user", "--unshare-net", "--unshare-pid", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", bwrap, "--version")
	if out, err := trial.CombinedOutput(); err != nil {
		why, _, _ := strings.Cut(strings.TrimSpace(string(out)), "\n")
		return "", fmt.Errorf("bubblewrap doesn't work here: %s", why)
	}
	return bwrap, nil
}
