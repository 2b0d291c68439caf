package fix

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"countersign/internal/agent/claude"
	"countersign/internal/jsonedit"
)

// Write makes changes, and then calls verify. If either fails, every file is put back as it was.
func Write(changes []claude.Change, verify func() error) error {
	for _, c := range changes {
		if now, _ := os.ReadFile(c.File); !bytes.Equal(now, c.Old) {
			return fmt.Errorf("%s has changed since it was read, so nothing was written; run this again", c.File)
		}
	}
	var err error
	written := 0
	for ; written < len(changes); written++ {
		if err = jsonedit.WriteFile(changes[written].File, changes[written].New); err != nil {
			break
		}
	}
	if err == nil {
		if err = verify(); err == nil {
			return nil
		}
	}
	var undoing error
	for _, c := range changes[:written] {
		if c.Old == nil {
			undoing = errors.Join(undoing, os.Remove(c.File))
		} else {
			undoing = errors.Join(undoing, jsonedit.WriteFile(c.File, c.Old))
		}
	}
	if undoing != nil {
		return fmt.Errorf("%w; and undoing the edit failed, so look the settings over by hand: %w", err, undoing)
	}
	return fmt.Errorf("%w; the files are as they were", err)
}
