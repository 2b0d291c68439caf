package supervise

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// adopt makes this process the parent of its descendants' orphans.
func adopt() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// shield keeps other processes out of this one's memory and descriptors.
func shield() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }

func procFile(pid int, name string) string {
	text, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + name) // it may have ended, or be another user's
	return string(text)
}

func processes() (table []process) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat := procFile(pid, "stat")
		start, end := strings.IndexByte(stat, '('), strings.LastIndexByte(stat, ')')
		const state, parent, threads = 0, 1, 17
		fields := strings.Fields(stat[end+1:])
		if start < 0 || len(fields) <= threads { // it has just gone
			continue
		}
		// A process whose first thread has ended looks like a zombie while its others run.
		if dead := fields[state] == "Z" && fields[threads] == "1"; !dead {
			ppid, _ := strconv.Atoi(fields[parent])
			table = append(table, process{pid, ppid, stat[start+1 : end]})
		}
	}
	return table
}

// children returns a process's children, if the kernel lists them.
func children(pid int) (ids []int) {
	threads, _ := os.ReadDir("/proc/" + strconv.Itoa(pid) + "/task")
	for _, thread := range threads {
		for word := range strings.FieldsSeq(procFile(pid, "task/"+thread.Name()+"/children")) {
			if id, _ := strconv.Atoi(word); id > 0 {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

// environment has a NUL on each side of each variable.
func environment(pid int) string { return "\x00" + procFile(pid, "environ") }

// known returns our id for the child of parent that its own namespace knows as inner, or 0.
func known(parent, inner int) int {
	candidates := children(parent)
	if candidates == nil { // this kernel doesn't list them
		for _, p := range processes() {
			if p.parent == parent {
				candidates = append(candidates, p.pid)
			}
		}
	}
	for _, pid := range candidates {
		_, ids, _ := strings.Cut(procFile(pid, "status"), "\nNSpid:")
		if ids, _, _ = strings.Cut(ids, "\n"); strings.HasSuffix(ids, "\t"+strconv.Itoa(inner)) {
			return pid
		}
	}
	return 0
}

// MadeBy reports whether file is one end of a pair of sockets that a process made. Unlike a pipe's,
// the other end can't be opened through /proc, so only that process, or one that it gave it to, has it.
func MadeBy(file *os.File, pid int) bool {
	raw, err := file.SyscallConn()
	if err != nil {
		return false
	}
	var peer *unix.Ucred
	var address unix.Sockaddr
	var noPeer, noAddress error
	err = raw.Control(func(fd uintptr) {
		peer, noPeer = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		address, noAddress = unix.Getpeername(int(fd))
	})
	if errors.Join(err, noPeer, noAddress) != nil {
		return false
	}
	named, ok := address.(*unix.SockaddrUnix)
	paired := ok && len(named.Name) <= 1 // a socket that was connected to has a name
	return paired && pid > 0 && int(peer.Pid) == pid
}
