package textfile

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

func TestEveryEncodingReadsAlike(t *testing.T) {
	file := filepath.Join(t.TempDir(), "f")
	for _, want := range []string{"", "a", "é = \"𝄞\"\r\n", strings.Repeat("línea\n", 5000)} {
		for _, e := range []encoding.Encoding{
			unicode.UTF8, unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		} {
			raw, _ := e.NewEncoder().Bytes([]byte(want))
			if err := os.WriteFile(file, raw, 0o600); err != nil {
				t.Fatal(err)
			}
			if got, err := Read(file, 1<<20); err != nil || string(got) != want {
				t.Errorf("Read, %v: got %.20q, %v; want %.20q", e, got, err, want)
			}
			if got, err := io.ReadAll(NewReader(iotest.OneByteReader(bytes.NewReader(raw)))); err != nil || string(got) != want {
				t.Errorf("NewReader, %v: got %.20q, %v; want %.20q", e, got, err, want)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "f")
	if _, err := Read(file, 1024); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file: %v", err)
	}
	if _, err := Read(dir, 1024); err == nil || !strings.Contains(err.Error(), "not a plain file") {
		t.Errorf("a folder: %v", err)
	}
	if err := os.WriteFile(file, make([]byte, 1025), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Read(file, 1024); err == nil || !strings.Contains(err.Error(), "limit of 1 KB") {
		t.Errorf("past the limit: %v", err)
	}
	if text, err := Read(file, 1025); err != nil || len(text) != 1025 {
		t.Errorf("at the limit: %d bytes, %v", len(text), err)
	}
}
