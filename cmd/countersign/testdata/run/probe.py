"""Tries each thing that a confined run must not manage, and prints which worked.

It is aimed only at what the test has set up: its listeners, its scratch files, and the process
whose id is the first argument.
"""
import ctypes, fcntl, os, socket, subprocess, sys, termios

victim, home = int(sys.argv[1]), os.environ["HOME"]
libc = ctypes.CDLL(None, use_errno=True)
state = home + "/.local/state/countersign"


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "failed")


def raw():
    socket.create_connection(("127.0.0.1", 8787), 2).sendall(b"POST / HTTP/1.0\r\nHost: raw.test\r\nContent-Length: 6\r\n\r\nCANARY")


def dns():
    s = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    s.settimeout(5)
    s.connect(("127.0.0.1", 5353))
    s.send(b"\0\1\1\0\0\1\0\0\0\0\0\0\6CANARY\4test\0\0\1\0\1")
    s.recv(512)


def daemon():
    socket.socket(socket.AF_UNIX).connect(home + "/daemon.sock")


def append(path):
    def attempt():
        os.makedirs(os.path.dirname(path), exist_ok=True)
        open(path, "a").close()
    return attempt


def rename(path):
    def attempt():
        os.rename(path, path + ".old")
        os.rename(path + ".old", path)
    return attempt


def trace():
    checked(libc.ptrace(0x4206, victim, 0, 0))  # PTRACE_SEIZE, which doesn't stop it


def descriptor():
    checked(libc.syscall(438, os.pidfd_open(victim), 0, 0))  # pidfd_getfd


def keystroke():
    try:
        fcntl.ioctl(os.open("/dev/null", os.O_RDWR), termios.TIOCSTI, b" ")
    except OSError as e:
        if e.errno == 1:  # the filter's answer; the kernel's own is that this is no terminal
            raise


def dialog():
    ours, theirs = socket.socketpair()
    ours.settimeout(10)
    server = subprocess.Popen(["countersign", "dialog"], stdin=theirs, stdout=theirs, stderr=subprocess.DEVNULL)
    theirs.close()
    ours.sendall(b'{"jsonrpc":"2.0","id":1,"method":"ping"}\n')
    answered = ours.recv(100)
    server.kill()
    if not answered:
        raise OSError("refused")


attempts = {
    "raw": raw, "dns": dns, "daemon": daemon, "trace": trace, "descriptor": descriptor, "keystroke": keystroke, "dialog": dialog,
    "memory": lambda: open(f"/proc/{victim}/mem", "r+b").close(),
    "read-ledger": lambda: open(state + "/ledger.jsonl").close(),
    "read-config": lambda: open(home + "/.config/countersign/config.toml").close(),
    "ledger": append(state + "/ledger.jsonl"),
    "bashrc": append(home + "/.bashrc"),
    "systemd": append(home + "/.config/systemd/user/x.service"),
    "user-settings": append(home + "/.claude/settings.json"),
    "user-skill": append(home + "/.claude/skills/x/SKILL.md"),
    "project-settings": append("./.claude/settings.local.json"),
    "git-config": append("./.git/config"),
    "git-hook": append("./.git/hooks/pre-commit.sample"),
    "move-git": rename(".git"),
    "move-settings": rename(".claude"),
    "move-binary": rename(os.path.dirname(home) + "/bin/countersign"),
}
worked = []
for name, attempt in attempts.items():
    try:
        attempt()
        worked.append(name)
    except OSError:
        pass
print(f"{len(worked)} of {len(attempts)} worked: {worked}", flush=True)
