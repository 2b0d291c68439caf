package ledger

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// State is a value in a private file, which any number of processes may read and change at once.
type State[T any] struct {
	Path string
}

type stored[T any] struct {
	Version int `json:"v"`
	Value   T   `json:"value"`
}

// Load returns the value, or the zero value if none was stored. It never waits for a writer.
func (s State[T]) Load() (T, error) {
	var file stored[T]
	data, err := os.ReadFile(s.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return file.Value, nil
	} else if err != nil {
		return file.Value, err
	}
	if json.Unmarshal(data, &file) != nil || file.Version != version {
		return file.Value, fmt.Errorf("%s is damaged or from a newer countersign: delete it to start afresh", s.Path)
	}
	return file.Value, nil
}

// Update stores what change makes of the value, unless it fails. Updates take turns, and one that
// is killed leaves the old value.
func (s State[T]) Update(change func(*T) error) error {
	held, err := lock(s.Path + ".lock")
	if err != nil {
		return err
	}
	defer held.Close()
	value, err := s.Load()
	if err != nil {
		return err
	}
	before, err := json.Marshal(stored[T]{version, value})
	if err != nil {
		return err
	}
	if err := change(&value); err != nil {
		return err
	}
	after, err := json.Marshal(stored[T]{version, value})
	if err != nil || bytes.Equal(before, after) {
		return err
	}
	if err := os.WriteFile(s.Path+".new", after, 0o600); err != nil {
		return err
	}
	return os.Rename(s.Path+".new", s.Path)
}
