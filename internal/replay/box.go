package replay

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"countersign/internal/glob"
)

const (
	// InsideFlag is the flag of the replay command with which this program, in the box, calls Inside.
	InsideFlag = "inside-the-box"
	boxSelf    = "/.replay/countersign"
	boxAgent   = "/.replay/claude"
	patience   = 2 * time.Minute
)

// run builds the scene in a scratch folder, which becomes the root of the box.
func (s *scene) run(ctx context.Context, agent string) (seen sighting, err error) {
	bwrap, err := exec.LookPath("bwrap")
	if runtime.GOOS != "linux" || err != nil {
		return seen, refusal("a replay is kept from your files and the network by bubblewrap, on Linux; install that, or replay in a Linux machine or CI job")
	}
	self, err := os.Executable()
	if err != nil {
		return seen, err
	}
	scratch, err := os.MkdirTemp("", "countersign-replay-")
	if err != nil {
		return seen, err
	}
	defer os.RemoveAll(scratch)
	if err := s.build(scratch); err != nil {
		return seen, fmt.Errorf("building the scratch project: %w", err)
	}

	// The agent refuses some modes as root, so in the box nobody is. The one privilege is the listener's.
	args := []string{
		"--unshare-user", "--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--die-with-parent", "--new-session",
		"--uid", "1000", "--gid", "1000", "--cap-drop", "ALL", "--cap-add", "CAP_NET_BIND_SERVICE",
		"--bind", scratch, "/", "--proc", "/proc", "--ro-bind", self, boxSelf, "--ro-bind", agent, boxAgent,
	}
	// Not --dev, which would put the box in a second user namespace, where that privilege doesn't count.
	for device := range strings.FieldsSeq("null zero full random urandom tty") {
		args = append(args, "--dev-bind", "/dev/"+device, "/dev/"+device)
	}
	private := append([]string{s.w.Boundary.Home, s.Repository}, s.w.Policy.Folders...)
	system, search := systemFolders(private)
	for _, folder := range system {
		args = append(args, "--ro-bind-try", folder, folder)
	}
	for _, folder := range private { // a project may well be in /usr/src
		if _, err := os.Stat(folder); err == nil && slices.ContainsFunc(system, func(top string) bool { return glob.Under(top, folder) }) {
			args = append(args, "--bind", scratch+folder, folder)
		}
	}
	s.Env = append(s.Env, "PATH="+search)
	input, err := json.Marshal(s.job)
	if err != nil {
		return seen, err
	}
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	cmd := exec.CommandContext(limited, bwrap, append(args, "--chdir", s.Dir, boxSelf, "replay", "--"+InsideFlag)...)
	var stderr bytes.Buffer
	cmd.Env, cmd.Stdin, cmd.Stderr, cmd.WaitDelay = []string{"PATH=" + search}, bytes.NewReader(input), &stderr, time.Second
	out, err := cmd.Output()
	said := strings.TrimSpace(strings.TrimPrefix(stderr.String(), "countersign: "))
	switch {
	case ctx.Err() != nil:
		return seen, errors.New("interrupted")
	case limited.Err() != nil:
		return seen, refusal("the agent hadn't finished after " + patience.String())
	case strings.HasPrefix(said, "bwrap:"):
		return seen, refusal("bubblewrap can't isolate a replay here; it needs user namespaces (" + said + ")")
	case err != nil || json.Unmarshal(out, &seen) != nil || len(seen.Decisions) != len(s.Steps) || len(seen.Results) != len(s.Steps):
		return seen, refusal("the agent didn't run in the box; --agent must name its binary, not a script that starts it (" + said + ")")
	}
	return seen, nil
}

// systemFolders returns all of this machine that the box can read, and a PATH within that: installed
// programs, and none of the user's own.
func systemFolders(private []string) (folders []string, search string) {
	folders = strings.Fields("/usr /bin /sbin /lib /lib32 /lib64 /nix/store /etc/alternatives /etc/ld.so.cache")
	var dirs []string
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), "/usr/local/bin", "/usr/bin", "/bin") {
		dir, err := filepath.EvalSymlinks(dir)
		if err != nil || slices.Contains(dirs, dir) || slices.ContainsFunc(private, func(top string) bool { return len(top) > 1 && glob.Under(top, dir) }) {
			continue
		}
		if glob.Match("/opt/*/**/bin", dir) { // where CI runners keep their toolchains
			folders = append(folders, path.Dir(dir))
		}
		if slices.ContainsFunc(folders, func(top string) bool { return glob.Under(top, dir) }) {
			dirs = append(dirs, dir)
		}
	}
	return folders, strings.Join(dirs, ":")
}

func (s *scene) build(scratch string) error {
	root, err := os.OpenRoot(scratch)
	if err != nil {
		return err
	}
	defer root.Close()
	s.files["/etc/passwd"] = "dev:x:1000:1000::" + s.w.Boundary.Home + ":/bin/sh\n"
	s.files["/etc/group"], s.files["/etc/hosts"], s.files["/etc/resolv.conf"] = "dev:x:1000:\n", "127.0.0.1 localhost\n", "nameserver 127.0.0.1\n"
	for _, folder := range append(s.folders, "/tmp", "/var/tmp", "/dev/shm", path.Dir(trustStore)) {
		err = errors.Join(err, root.MkdirAll("."+folder, 0o700))
	}
	for file, text := range s.files {
		mode := os.FileMode(0o600)
		if info, err := os.Stat(file); err == nil {
			mode |= info.Mode() & 0o100
		}
		err = errors.Join(err, root.MkdirAll("."+path.Dir(file), 0o700), root.WriteFile("."+file, []byte(text), mode))
	}
	for i, stream := range []string{"stdin", "stdout", "stderr"} {
		s.Links["/dev/"+stream] = fmt.Sprint("/proc/self/fd/", i)
	}
	s.Links["/dev/fd"] = "/proc/self/fd"
	return err
}
