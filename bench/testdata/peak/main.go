// Peak runs a command, and writes its peak memory in bytes to a file. A child's peak starts at its
// parent's, so the parent has to be a program as small as this one.
package main

import (
	"fmt"
	"os"
	"runtime"
	"syscall"
)

func main() {
	child, err := os.StartProcess(os.Args[2], os.Args[2:], &os.ProcAttr{Files: []*os.File{os.Stdin, os.Stdout, os.Stderr}})
	if err != nil {
		panic(err)
	}
	state, err := child.Wait()
	if err != nil {
		panic(err)
	}
	peak := state.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS != "darwin" {
		peak *= 1024
	}
	if err := os.WriteFile(os.Args[1], fmt.Append(nil, peak), 0o600); err != nil {
		panic(err)
	}
	os.Exit(state.ExitCode())
}
