package config

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
)

// acceptance returns the file whose presence says that the user accepted this text for this project.
func acceptance(root string, text []byte) string {
	return filepath.Join(StateDir(), "accepted", fmt.Sprintf("v1-%x", sha256.Sum256(append([]byte(root+"\x00"), text...))))
}

func accepted(root string, text []byte) bool {
	_, err := os.Stat(acceptance(root, text))
	return err == nil
}

// Accept records that the user has read text, and lets it loosen the gate as the project's file.
func Accept(root string, text []byte) error {
	file := acceptance(root, text)
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	return os.WriteFile(file, []byte(root+"\n"), 0o600)
}
