package agent

import (
	"bytes"
	"errors"
	"os"
	"syscall"

	"countersign/internal/textfile"
)

// MaxSettings is far above any file of settings that a person keeps.
const MaxSettings = 8 << 20

// UTF8 returns the text of an agent's file of settings. Codex CLI and Gemini CLI read no other encoding.
func UTF8(raw []byte) ([]byte, error) {
	if bytes.IndexByte(raw, 0) >= 0 {
		return nil, errors.New("it is UTF-16, or is not text; save it as UTF-8")
	}
	return textfile.Decode(raw), nil
}

// Absent reports whether an error only says that there is no such file.
func Absent(err error) bool {
	return errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}
