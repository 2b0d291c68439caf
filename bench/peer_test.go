//go:build unix

package bench

import (
	"errors"
	"flag"
	"os/exec"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/shell"
)

// peer is another program that does the work of one of our commands.
type peer struct {
	command, name string
	env, words    []string
}

var peers []peer

func init() {
	flag.Func("peer", "`COMMAND:NAME=LINE`, a command line to time beside our COMMAND, in the same folder and on the same input", addPeer)
}

func addPeer(text string) error {
	command, rest, _ := strings.Cut(text, ":")
	name, line, _ := strings.Cut(rest, "=")
	words, err := shell.Fields(line, nil)
	if err != nil {
		return err
	}
	program := slices.IndexFunc(words, func(word string) bool { return !strings.Contains(word, "=") })
	if program < 0 || name == "" || strings.ContainsAny(name, " \t") {
		return errors.New("write it as in hook:other='/opt/other/bin/other hook'")
	}
	if words[program], err = exec.LookPath(words[program]); err != nil {
		return err
	}
	peers = append(peers, peer{command, name, words[:program], words[program:]})
	return nil
}
