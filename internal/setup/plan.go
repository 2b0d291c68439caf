// Package setup plans and makes the edits that wire the gate into agents, and that take it out again.
package setup

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"countersign/internal/agent"
	"countersign/internal/config"
	"countersign/internal/jsonedit"
	"countersign/internal/ledger"
	"countersign/internal/safe"
	"countersign/internal/textfile"
)

const maxWiredFile = 64 << 20

// receipt is what uninstall can't tell from a file about how it was. It holds none of the user's settings.
type receipt struct {
	Vacancy    jsonedit.Vacancy `json:"vacancy"`
	MadeFile   bool             `json:"made_file,omitempty"`
	MadeFolder bool             `json:"made_folder,omitempty"`
	Blank      *string          `json:"blank,omitempty"` // all that it held, if that was only space
}

func receipts() ledger.State[map[string]receipt] {
	return ledger.State[map[string]receipt]{Path: filepath.Join(config.StateDir(), "wiring.json")}
}

// Step is one change, which String describes.
type Step interface {
	fmt.Stringer
	Apply() error
}

// Install returns the steps that wire the program self into agents. It writes nothing, so one bad file stops them all.
func Install(self string, agents []agent.Agent, watch bool) (steps []Step, _ error) {
	if _, err := config.User(); err != nil { // which would block every call
		return nil, err
	}
	program, ready := Lasting(self)
	if !ready {
		steps = append(steps, copying{self, program})
	}
	more, err := plan(append([]*edit{{File: watchSetting(), remove: !watch}}, edits(program, agents, false)...))
	return append(steps, more...), err
}

// Uninstall returns the steps that take the gate out of agents and, with all, those that remove what they shared.
func Uninstall(agents []agent.Agent, all bool) ([]Step, error) {
	list := edits("", agents, true)
	if all {
		list = append(list, &edit{File: watchSetting(), remove: true})
	}
	steps, err := plan(list)
	if _, missing := os.Lstat(copyPath()); all && missing == nil {
		steps = append(steps, copying{to: copyPath()})
	}
	return steps, err
}

// edit is the change to one file.
type edit struct {
	agent.File
	receipt
	remove, exists bool
	old, text      []byte
}

func edits(program string, agents []agent.Agent, remove bool) (all []*edit) {
	for _, a := range agents {
		for _, file := range a.Files(program) {
			all = append(all, &edit{File: file, remove: remove})
		}
	}
	return all
}

// plan returns the edits that change something.
func plan(all []*edit) (steps []Step, _ error) {
	kept, _ := receipts().Load() // without them, only an empty object or file may be left over
	for _, e := range all {
		e.receipt = kept[e.Path]
		if err := e.prepare(); err != nil {
			return nil, errors.New(safe.Line(e.Path + ": " + strings.Replace(err.Error(), e.Path, "it", 1)))
		}
		if !bytes.Equal(e.old, e.text) {
			steps = append(steps, e)
		}
	}
	return steps, nil
}

func (e *edit) prepare() (err error) {
	e.old, err = textfile.ReadBytes(e.Path, maxWiredFile)
	e.exists = err == nil
	if !e.exists && !agent.Absent(err) {
		return fmt.Errorf("%w; mend or remove it", err)
	}
	if _, err := os.Lstat(e.Path); err == nil && !e.exists && !e.remove {
		return errors.New("it is a link to a file that doesn't exist; create that file, or remove the link")
	}
	// The user's config may be UTF-16. So may an agent's file that uninstall has no business with.
	ours := !e.remove || bytes.Contains(textfile.Decode(e.old), []byte("countersign"))
	if ours && e.Path != config.UserFile() {
		if _, err := agent.UTF8(e.old); err != nil {
			return err
		}
	}
	bare, err := e.Remove(e.old, e.Vacancy)
	if err != nil {
		return err
	}
	if e.remove {
		e.text = bare
		if e.Blank != nil && !bytes.Equal(bare, e.old) && (blank(bare) == "" || blank(bare) == "{}") {
			e.text = []byte(*e.Blank)
		}
		return nil
	}
	if bytes.Equal(bare, e.old) { // it holds no wiring, so any receipt is stale
		_, err := os.Stat(filepath.Dir(e.Path))
		e.receipt = (receipt{MadeFile: !e.exists, MadeFolder: err != nil})
		if blank(e.old) == "" {
			e.Blank = new(string(e.old))
		}
	}
	e.text, e.Vacancy, err = e.Add(e.old, e.Vacancy)
	return err
}

// blank returns text without the space and byte-order mark around it.
func blank(text []byte) string { return string(bytes.TrimSpace(textfile.Decode(text))) }

func (e *edit) deletes() bool { return e.remove && e.MadeFile && len(e.text) == 0 }

func (e *edit) String() string {
	path := safe.Line(e.Path)
	switch {
	case e.deletes():
		return fmt.Sprintf("%s\n  delete it: init made it, and it holds only %s\n", path, e.What)
	case e.remove:
		return fmt.Sprintf("%s\n  remove %s\n", path, e.What)
	case !e.exists:
		path += " (new)"
	}
	return fmt.Sprintf("%s\n  set %s:\n    %s\n", path, e.What, safe.Line(e.Detail))
}

func (e *edit) Apply() error {
	if err := e.write(); err != nil {
		return fmt.Errorf("can't change %s: %w; make it and its folder writable, and run this again", safe.Line(e.Path), err)
	}
	return nil
}

func (e *edit) write() error {
	if e.deletes() {
		err := os.Remove(e.Path)
		if e.MadeFolder {
			os.Remove(filepath.Dir(e.Path)) // only if it is empty
		}
		return err
	}
	if !e.remove {
		err := receipts().Update(func(all *map[string]receipt) error {
			if *all == nil {
				*all = map[string]receipt{}
			}
			(*all)[e.Path] = e.receipt
			return nil
		})
		if err != nil { // the gate could write no ledger either, and would block every call
			return fmt.Errorf("the state folder is unusable (%w)", err)
		}
	}
	if err := jsonedit.WriteFile(e.Path, e.text); err != nil || e.exists {
		return err
	}
	return os.Chmod(e.Path, 0o600) // such a file comes to hold credentials
}
