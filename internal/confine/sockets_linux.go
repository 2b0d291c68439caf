package confine

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// resolveUnixABI is the first version of Landlock that knows Unix sockets by their paths.
const resolveUnixABI = 9

// ShutsLateSockets reports whether the kernel can keep a run from the sockets that daemons make after
// it has started. A Plan covers only those that exist.
func ShutsLateSockets() bool {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	return errno == 0 && abi >= resolveUnixABI
}

// ShutSockets keeps this thread, and all that it starts, from every Unix socket but their own and
// those at the allowed paths. It does nothing on a kernel that can't.
func ShutSockets(allowed []string) error {
	if !ShutsLateSockets() {
		return nil
	}
	// Any ruleset forbids moving files between folders, unless it says otherwise.
	attr := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX | unix.LANDLOCK_ACCESS_FS_REFER}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return errno
	}
	defer unix.Close(int(ruleset))
	rights := map[string]uint64{"/": unix.LANDLOCK_ACCESS_FS_REFER}
	for _, path := range allowed {
		rights[path] |= unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	}
	for path, right := range rights {
		fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			continue
		}
		rule := unix.LandlockPathBeneathAttr{Allowed_access: right, Parent_fd: int32(fd)}
		_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
		if unix.Close(fd); errno != 0 {
			return errno
		}
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return errno
	}
	return nil
}
