package check

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"countersign/internal/textfile"
)

// Mandate is what one task is meant to write.
type Mandate struct {
	ID      string   `json:"id"`
	Root    string   `json:"root"`    // a folder, from the project's
	Outputs []string `json:"outputs"` // patterns from Root, each covering what lies below it too
	File    string   `json:"-"`       // where it is declared
}

const (
	maxMandateFile = 1 << 20
	maxMandates    = 200
)

// ReadMandates reads a file that holds one mandate, or {"mandates": [...]}. Other keys are the task's own.
func ReadMandates(file string) ([]Mandate, error) {
	text, err := textfile.Read(file, maxMandateFile)
	if err != nil {
		return nil, fmt.Errorf("%w; give --mandate a file that declares the task's outputs", err)
	}
	mandates, err := parseMandates(text)
	if err != nil {
		return nil, fmt.Errorf(`%s: %w; a mandate reads {"id": "docs", "root": ".", "outputs": ["docs/**"]}`, file, err)
	}
	return mandates, nil
}

func parseMandates(text []byte) ([]Mandate, error) {
	var doc struct {
		Mandate
		Mandates []Mandate `json:"mandates"`
	}
	err := json.Unmarshal(text, &doc)
	if bad, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("line %d is not JSON (%w)", 1+bytes.Count(text[:max(bad.Offset-1, 0)], []byte("\n")), err)
	}
	if bad, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, fmt.Errorf("%s can't be a JSON %s", cmp.Or(strings.TrimPrefix(bad.Field, "Mandate."), "the file"), bad.Value)
	}
	switch {
	case err != nil:
		return nil, err
	case doc.Mandates == nil:
		doc.Mandates = []Mandate{doc.Mandate}
	case doc.Outputs != nil:
		return nil, errors.New(`it has both "outputs" and "mandates"`)
	case len(doc.Mandates) == 0 || len(doc.Mandates) > maxMandates:
		return nil, fmt.Errorf(`"mandates" must list from 1 to %d`, maxMandates)
	}
	for i := range doc.Mandates {
		m := &doc.Mandates[i]
		m.ID = cmp.Or(strings.TrimSpace(m.ID), fmt.Sprint(i+1))
		if slices.ContainsFunc(doc.Mandates[:i], func(other Mandate) bool { return other.ID == m.ID }) {
			return nil, fmt.Errorf("two mandates have the id %q", m.ID)
		}
		if err := m.validate(); err != nil {
			return nil, fmt.Errorf("mandate %q: %w", m.ID, err)
		}
	}
	return doc.Mandates, nil
}

func (m *Mandate) validate() error {
	if m.Outputs == nil {
		return errors.New(`it has no "outputs" (for a task that writes nothing, give [])`)
	}
	if m.Root = strings.ReplaceAll(strings.TrimSpace(m.Root), `\`, "/"); strings.Contains(m.Root, "*") {
		return errors.New("its root must be one folder, not a pattern")
	}
	for i, output := range m.Outputs {
		switch clean := path.Clean(strings.ReplaceAll(strings.TrimSpace(output), `\`, "/")); {
		case strings.TrimSpace(output) == "":
			return errors.New("an output is empty")
		case strings.ContainsAny(clean, "?{") || clean[0] == '!':
			return fmt.Errorf("only * and ** are understood in %q, so list its alternatives one by one", output)
		case clean != strings.TrimSpace(clean):
			return fmt.Errorf("the output %q has a space beside a slash", output)
		case path.IsAbs(clean) || strings.HasPrefix(clean+"/", "~/") || strings.HasPrefix(clean+"/", "../") || strings.HasPrefix(clean[1:], ":/"):
			return fmt.Errorf("the output %q must lie below the root", output)
		default:
			m.Outputs[i] = clean
		}
	}
	return nil
}
