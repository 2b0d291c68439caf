package confine

import (
	"encoding/binary"
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"
)

// Filter returns the seccomp program for a confined run. It stops one process from taking over
// another, or typing on the terminal, and shuts the sockets that a network namespace doesn't.
func Filter() ([]byte, error) {
	arch, ok := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
	if !ok {
		return nil, fmt.Errorf("there is no system call filter for %s", runtime.GOARCH)
	}
	const (
		number, architecture, firstArg, secondArg = 0, 4, 16, 24 // offsets in seccomp_data; an argument's low half comes first

		x32     = 0x40000000
		allow   = unix.SECCOMP_RET_ALLOW
		refuse  = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
		missing = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
	)
	var program []unix.SockFilter
	load := func(offset uint32) {
		program = append(program, unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset})
	}
	jump := func(test uint16, value uint32, ifTrue, ifFalse int) {
		program = append(program, unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: uint8(ifTrue), Jf: uint8(ifFalse)})
	}
	give := func(verdict uint32) {
		program = append(program, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: verdict})
	}
	among := func(verdict uint32, values ...uint32) {
		for _, value := range values {
			jump(unix.BPF_JEQ, value, 0, 1)
			give(verdict)
		}
	}
	byArgument := func(call, offset, verdict, otherwise uint32, values ...uint32) {
		jump(unix.BPF_JEQ, call, 0, 2*len(values)+2)
		load(offset)
		among(verdict, values...)
		give(otherwise)
	}

	load(architecture)
	jump(unix.BPF_JEQ, arch, 1, 0) // other instruction sets number their calls differently
	give(missing)
	load(number)
	jump(unix.BPF_JGE, x32, 0, 1)
	give(missing)
	among(refuse, unix.SYS_PROCESS_VM_WRITEV, unix.SYS_PIDFD_GETFD, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY)
	among(missing, unix.SYS_IO_URING_SETUP) // its requests pass no filter
	// A debugger can still trace what it starts.
	byArgument(unix.SYS_PTRACE, firstArg, refuse, allow, unix.PTRACE_ATTACH, unix.PTRACE_SEIZE)
	byArgument(unix.SYS_IOCTL, secondArg, refuse, allow, unix.TIOCSTI, unix.TIOCLINUX, unix.TIOCSETD)
	byArgument(unix.SYS_SOCKET, firstArg, allow, unix.SECCOMP_RET_ERRNO|uint32(unix.EAFNOSUPPORT),
		unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK)
	give(allow)
	return binary.Append(nil, binary.NativeEndian, program)
}
