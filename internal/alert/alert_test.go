//go:build unix

package alert

import (
	"strings"
	"testing"
	"time"
)

func TestACommandThatHangsIsStopped(t *testing.T) {
	if err := run("sleep 600; true", Event{}, 50*time.Millisecond); err == nil || !strings.Contains(err.Error(), "stopped after") {
		t.Errorf("err = %v", err)
	}
}
