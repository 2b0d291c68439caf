// Package confine says what a confined run can reach, and turns that into bubblewrap's arguments, a
// system call filter and bridges between two loopbacks.
package confine

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"countersign/internal/glob"
)

// Plan is the file system of a confined run: the machine's own, read-only, but for what it lists.
// Its paths are absolute. Links in them are followed, and those that don't exist are left out.
type Plan struct {
	// Scratch is a new folder for what the run alone sees, such as its /tmp.
	Scratch  string
	Writable []string
	Sealed   []string // read-only, and can't be moved, although what holds them is writable
	Hidden   []string // folders that look empty
	Needed   []string // stay in sight even if they are in /tmp or /run
	Swaps    []Swap
}

// Swap shows one file or folder in another's place.
type Swap struct {
	From, To string
	Writable bool
}

type mount struct {
	option, from, to string
}

const (
	readOnly  = "--ro-bind"
	readWrite = "--dev-bind"
	empty     = "--tmpfs"
)

// runDirs hold the sockets of daemons and desktops, as /tmp does. A run finds them empty.
var runDirs = []string{"/run", "/var/run"}

// Prepare makes the run's own folders.
func (p *Plan) Prepare() error {
	for _, name := range []string{"tmp", "shm"} {
		if err := os.MkdirAll(filepath.Join(p.Scratch, name), 0o700); err != nil {
			return err
		}
	}
	return nil
}

// Inside returns bubblewrap's arguments for the confined command.
func (p *Plan) Inside() []string {
	mounts := slices.Concat([]mount{{readOnly, "/", "/"}, {"--dev", "", "/dev"}, {"--proc", "", "/proc"}}, p.temporary(readOnly))
	for _, dir := range existing(runDirs) {
		mounts = append(mounts, mount{empty, "", dir})
	}
	for _, path := range existing(p.Needed) {
		if within(runDirs, path) {
			mounts = append(mounts, mount{readOnly, path, path})
		}
	}
	writable, sealed, hidden := existing(p.Writable), existing(p.Sealed), existing(p.Hidden)
	for _, path := range slices.Concat(writable, pins(writable, sealed, hidden)) {
		mounts = append(mounts, mount{readWrite, path, path})
	}
	for _, path := range sealed {
		if within(writable, path) {
			mounts = append(mounts, mount{readOnly, path, path})
		}
	}
	for _, swap := range p.Swaps {
		m := mount{readOnly, swap.From, swap.To}
		if swap.Writable {
			m.option = readWrite
		}
		mounts = append(mounts, m)
	}
	for _, dir := range hidden {
		mounts = append(mounts, mount{empty, "", dir})
	}
	// A socket works on a read-only file system, so each has to be covered.
	for _, socket := range existing(sockets()) {
		if m := topmost(mounts, socket); m.from == m.to && !slices.Contains(writable, socket) {
			mounts = append(mounts, mount{readOnly, os.DevNull, socket})
		}
	}

	args := append([]string{
		"--unshare-user", "--unshare-net", "--unshare-pid", "--unshare-ipc", "--as-pid-1", "--cap-drop", "ALL", "--die-with-parent",
	}, arguments(mounts)...)
	for _, m := range mounts {
		// With /proc read-only, nothing can write to the agent's memory through it.
		if m.from == "" && topmost(mounts, m.to) == m {
			args = append(args, "--remount-ro", m.to)
		}
	}
	return args
}

// Beside returns bubblewrap's arguments for a process that isn't confined, but sees the run's
// temporary files where the run does.
func (p *Plan) Beside() []string {
	return append([]string{"--die-with-parent"}, arguments(append([]mount{{readWrite, "/", "/"}}, p.temporary(readWrite)...))...)
}

// temporary gives the run its own /tmp. What the plan needs of the real one is mounted directly below
// that, where the run can't put something else in its place.
func (p *Plan) temporary(option string) []mount {
	mounts := []mount{{readWrite, filepath.Join(p.Scratch, "tmp"), "/tmp"}}
	for _, dir := range existing([]string{"/dev/shm"}) {
		mounts = append(mounts, mount{readWrite, filepath.Join(p.Scratch, "shm"), dir})
	}
	var tops []string
	named := slices.Concat(p.Needed, p.Writable, p.Hidden)
	for _, path := range append(existing(named), named...) {
		if rest, ok := strings.CutPrefix(path, "/tmp/"); ok {
			top, _, _ := strings.Cut(rest, "/")
			if _, err := os.Stat(path); err == nil && !slices.Contains(tops, top) {
				tops, mounts = append(tops, top), append(mounts, mount{option, "/tmp/" + top, "/tmp/" + top})
			}
		}
	}
	return mounts
}

// pins returns the writable folders on the way to what is sealed or hidden. Mounted on themselves,
// they can't be renamed.
func pins(writable, sealed, hidden []string) (dirs []string) {
	for _, path := range slices.Concat(sealed, hidden) {
		for dir := filepath.Dir(path); dir != "/"; dir = filepath.Dir(dir) {
			if within(writable, dir) && !within(sealed, dir) && !slices.Contains(writable, dir) && !slices.Contains(dirs, dir) {
				dirs = append(dirs, dir)
			}
		}
	}
	return dirs
}

// arguments puts each mount after those that hold it. Of two at one place, the later counts.
func arguments(mounts []mount) (args []string) {
	for _, m := range slices.SortedStableFunc(slices.Values(mounts), func(a, b mount) int { return len(a.to) - len(b.to) }) {
		args = append(args, m.option)
		if m.from != "" {
			args = append(args, m.from)
		}
		args = append(args, m.to)
	}
	return args
}

// topmost returns the mount that shows path.
func topmost(mounts []mount, path string) (top mount) {
	for _, m := range mounts {
		if glob.Under(m.to, path) && len(m.to) >= len(top.to) {
			top = m
		}
	}
	return top
}

// Unchangeable returns those of dirs, such as PATH's, that the run can't put a program in.
func (p *Plan) Unchangeable(dirs []string) []string {
	writable := existing(p.Writable)
	return slices.DeleteFunc(slices.Clone(dirs), func(dir string) bool {
		resolved, err := filepath.EvalSymlinks(dir)
		return err != nil || !filepath.IsAbs(dir) || within(writable, dir) || within(writable, resolved) || resolved == "/tmp"
	})
}

// Watch returns a function that lists the sealed paths that have since been replaced. A program
// outside that saves a file by renaming another over it takes the seal off.
func (p *Plan) Watch() func() []string {
	writable, before := existing(p.Writable), map[string]fs.FileInfo{}
	for _, path := range p.Sealed {
		if within(writable, path) && !within(p.Sealed, filepath.Dir(path)) {
			before[path], _ = os.Lstat(path)
		}
	}
	return func() (changed []string) {
		for path, was := range before {
			if is, err := os.Lstat(path); err == nil && (was == nil || !os.SameFile(was, is)) {
				changed = append(changed, path)
			}
		}
		slices.Sort(changed)
		return changed
	}
}

// sockets returns the paths that this machine's Unix sockets are bound to.
func sockets() (paths []string) {
	table, _ := os.ReadFile("/proc/net/unix")
	for line := range strings.Lines(string(table)) {
		if i := strings.Index(line, " /"); i >= 0 {
			path := strings.TrimSuffix(line[i+1:], "\n")
			if info, err := os.Stat(path); err == nil && info.Mode()&fs.ModeSocket != 0 {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// existing returns the paths that exist, once each, with their links followed.
func existing(paths []string) (found []string) {
	for _, path := range paths {
		if resolved, err := filepath.EvalSymlinks(path); err == nil && filepath.IsAbs(resolved) && !slices.Contains(found, resolved) {
			found = append(found, resolved)
		}
	}
	return found
}

// within reports whether one of dirs is path, or holds it.
func within(dirs []string, path string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return glob.Under(dir, path) })
}
