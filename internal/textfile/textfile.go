// Package textfile is the one place where a user's file becomes text. UTF-8 with or without a
// byte-order mark, and UTF-16 as PowerShell and Notepad save it, read alike. Line ends are left as they are.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns the text of a plain file of at most limit bytes. Its errors name the file.
func Read(name string, limit int64) ([]byte, error) {
	raw, err := ReadBytes(name, limit)
	return Decode(raw), err
}

// ReadBytes is Read without the decoding, for a file that will be hashed or written back.
func ReadBytes(name string, limit int64) ([]byte, error) {
	f, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // opening a named pipe would wait for ever
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a plain file", name)
	}
	var raw bytes.Buffer
	if info.Size() <= limit {
		raw.Grow(int(info.Size()) + bytes.MinRead)
		if _, err := raw.ReadFrom(io.LimitReader(f, limit+1)); err != nil {
			return nil, err
		}
	}
	if max(info.Size(), int64(raw.Len())) > limit {
		return nil, fmt.Errorf("%s is over the limit of %s", name, size(limit))
	}
	return raw.Bytes(), nil
}

// Decode returns raw as UTF-8, without a byte-order mark.
func Decode(raw []byte) []byte {
	if len(raw) == 0 {
		return raw
	}
	text, _, _ := transform.Bytes(decoder(), raw) // it replaces what it can't decode, and doesn't fail
	return text
}

// NewReader is Decode for a stream.
func NewReader(r io.Reader) io.Reader { return transform.NewReader(r, decoder()) }

func decoder() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

func size(n int64) string {
	switch {
	case n%(1<<20) == 0:
		return fmt.Sprintf("%d MB", n>>20)
	case n%(1<<10) == 0:
		return fmt.Sprintf("%d KB", n>>10)
	}
	return fmt.Sprintf("%d bytes", n)
}
