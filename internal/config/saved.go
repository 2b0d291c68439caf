package config

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"countersign/internal/boundary"
	"countersign/internal/jsonedit"
	"countersign/internal/textfile"
)

const savedVersion = 1

// Saved is a project's drafted boundary. It is kept with the user's config, where an agent can't write.
type Saved struct {
	Version     int                   `json:"version"`
	Root        string                `json:"root"`
	Conclusions []boundary.Conclusion `json:"conclusions"`
	Sum         string                `json:"sum"` // of Conclusions, to notice a person's edits
}

// SavedFile returns where the boundary of the project at root is kept.
func SavedFile(root string) string {
	return filepath.Join(filepath.Dir(UserFile()), "boundaries", fmt.Sprintf("%.12x.json", sha256.Sum256([]byte(root))))
}

// ReadSaved returns the saved boundary of the project at root. Its Version is 0 if there is none.
func ReadSaved(root string) (Saved, error) {
	var s Saved
	file := SavedFile(root)
	text, err := textfile.Read(file, maxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	}
	if err == nil {
		err = json.Unmarshal(text, &s)
	}
	switch {
	case s.Version > savedVersion:
		return s, fmt.Errorf("%s is version %d of the format, and this program reads %d; upgrade countersign", file, s.Version, savedVersion)
	case err == nil && s.Version < 1:
		err = errors.New("it has no version")
	}
	if err != nil {
		return s, fmt.Errorf("the saved boundary %s can't be read: %w; remove it, and run `countersign boundary --write`", file, err)
	}
	return s, nil
}

// AddSaved adds the saved boundary of the project at root, if there is one.
func (c *Config) AddSaved(root string) error {
	s, err := ReadSaved(root)
	if err == nil && s.Version > 0 {
		c.Boundary.Adopt(root, s.Conclusions)
		c.Files = append(c.Files, SavedFile(root))
	}
	return err
}

// Replace saves conclusions in the place of s, unless a person has edited those.
func (s Saved) Replace(root string, conclusions []boundary.Conclusion) error {
	file := SavedFile(root)
	if s.Version > 0 && s.Sum != sum(s.Conclusions) {
		return fmt.Errorf("%s has been edited, so it is left as it is; move your changes to [boundary] in %s, and remove it", file, UserFile())
	}
	text, err := json.MarshalIndent(Saved{savedVersion, root, conclusions, sum(conclusions)}, "", "  ")
	switch {
	case err != nil:
		return err
	case len(text) >= maxSize:
		return errors.New("the boundary is over 1 MB, which would slow every call; name its folders under [boundary] in the config instead")
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	return jsonedit.WriteFile(file, append(text, '\n'))
}

func sum(conclusions []boundary.Conclusion) string {
	text, _ := json.Marshal(conclusions) // strings and times, which can't fail
	return fmt.Sprintf("%.16x", sha256.Sum256(text))
}
