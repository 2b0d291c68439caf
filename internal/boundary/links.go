package boundary

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sync"
	"syscall"

	"countersign/internal/shell"
)

// Links follows symbolic links. It asks the system about each name once, so it serves for one moment.
// Its zero value is ready, and it is safe for concurrent use.
type Links struct {
	mu    sync.Mutex
	known map[string]place
}

type place struct {
	path    string
	missing bool // so nothing below it need be asked about
}

// maxHops is where the system gives up on a loop of links too.
const maxHops = 40

// Real follows the links in as much of an absolute path as exists, a dangling one included.
func (l *Links) Real(file string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.known == nil {
		l.known = map[string]place{}
	}
	if at, ok := l.known[file]; ok {
		return at.path
	}
	return l.find(path.Clean(filepath.ToSlash(file)), 0).path
}

func (l *Links) find(file string, hops int) place {
	dir := path.Dir(file)
	if dir == file || dir == "." || hops > maxHops {
		return place{path: file}
	}
	at, ok := l.known[file]
	if ok {
		return at
	}
	parent := l.find(dir, hops)
	if at = (place{path.Join(parent.path, path.Base(file)), parent.missing}); !at.missing {
		to, err := os.Readlink(at.path)
		if at.missing = errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR); err == nil {
			at = l.find(shell.Join(parent.path, filepath.ToSlash(to)), hops+1)
		}
	}
	l.known[file] = at
	return at
}

// RealPath is Real for one path.
func RealPath(file string) string { return new(Links).Real(file) }
