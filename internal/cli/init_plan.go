package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"countersign/internal/agent"
	"countersign/internal/config"
	"countersign/internal/jsonedit"
	"countersign/internal/ledger"
	"countersign/internal/safe"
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

// wiringEdit is the change to one file.
type wiringEdit struct {
	agent.File
	receipt
	remove, exists bool
	old, text      []byte
}

// plan returns the edits that change something. It writes nothing, so one bad file stops them all.
func (r *rewiring) plan() (edits []*wiringEdit, _ error) {
	self, err := selfPath()
	if err != nil {
		return nil, err
	}
	kept, _ := receipts().Load() // without them, only an empty object or file may be left over
	all := []*wiringEdit{{File: watchSetting(), remove: !r.watch}}
	chosen := r.agents.orFound()
	if r.remove && len(r.agents) == 0 {
		chosen = agents()
	} else if r.remove {
		all = nil // the other agents stay as they are
	}
	for _, setup := range chosen {
		for _, file := range setup.Files(self) {
			all = append(all, &wiringEdit{File: file, remove: r.remove})
		}
	}
	for _, e := range all {
		e.receipt = kept[e.Path]
		if err := e.prepare(); err != nil {
			return nil, errors.New(safe.Line(e.Path + ": " + err.Error()))
		}
		if !bytes.Equal(e.old, e.text) {
			edits = append(edits, e)
		}
	}
	return edits, nil
}

func (e *wiringEdit) prepare() error {
	switch info, err := os.Stat(e.Path); {
	case errors.Is(err, fs.ErrNotExist):
		if _, err := os.Lstat(e.Path); err == nil && !e.remove {
			return errors.New("it is a link to a file that doesn't exist; create that file, or remove the link")
		}
	case err == nil && (!info.Mode().IsRegular() || info.Size() > maxWiredFile):
		return errors.New("it is not a plain file of at most 64 MB; replace or remove it")
	default:
		if e.old, err = os.ReadFile(e.Path); err != nil {
			return fmt.Errorf("%w; make it readable", err)
		}
		e.exists = true
	}
	bare, err := e.Remove(e.old, e.Vacancy)
	if err != nil {
		return err
	}
	if e.remove {
		if e.text = bare; e.Blank != nil && !bytes.Equal(bare, e.old) && (blank(bare) == "" || blank(bare) == "{}") {
			e.text = []byte(*e.Blank)
		}
		return nil
	}
	if bytes.Equal(bare, e.old) { // it holds no wiring, so any receipt is stale
		_, err := os.Stat(filepath.Dir(e.Path))
		if e.receipt = (receipt{MadeFile: !e.exists, MadeFolder: err != nil}); blank(e.old) == "" {
			e.Blank = new(string(e.old))
		}
	}
	e.text, e.Vacancy, err = e.Add(e.old, e.Vacancy)
	return err
}

// blank returns text without the space and byte-order mark around it.
func blank(text []byte) string { return string(bytes.Trim(text, "\ufeff \t\r\n")) }

func (e *wiringEdit) deletes() bool { return e.remove && e.MadeFile && len(e.text) == 0 }

func (e *wiringEdit) String() string {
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

func (e *wiringEdit) apply() error {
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
