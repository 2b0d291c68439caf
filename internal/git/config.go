package git

import (
	"os"
	"path/filepath"
	"strings"
)

// Setting is one value of a repository's configuration. Key is in git's lower-case form.
type Setting struct {
	Key, Value string
	File       string // where it is set
}

// Config is a repository's configuration, in the order that git reads it.
type Config []Setting

// Config returns the configuration of every scope. It is empty if git can't read it.
func (r Repo) Config() Config {
	out, _ := r.Run("config", "--list", "--null", "--show-origin")
	var config Config
	for fields := strings.Split(out, "\x00"); len(fields) > 1; fields = fields[2:] {
		if file, ok := strings.CutPrefix(fields[0], "file:"); ok {
			key, value, _ := strings.Cut(fields[1], "\n")
			if !filepath.IsAbs(file) {
				file = filepath.Join(Root(r.Dir), file)
			}
			config = append(config, Setting{key, value, filepath.ToSlash(file)})
		}
	}
	return config
}

// Get returns the value that counts for key, or "".
func (c Config) Get(key string) (value string) {
	for _, s := range c {
		if strings.EqualFold(s.Key, key) {
			value = s.Value
		}
	}
	return value
}

// Root returns the top of the working tree that holds dir, or dir if there is none.
// It doesn't start git, since it is needed before every tool call.
func Root(dir string) string {
	for top := dir; ; top = filepath.Dir(top) {
		if _, err := os.Lstat(filepath.Join(top, ".git")); err == nil {
			return top
		}
		if top == filepath.Dir(top) {
			return dir
		}
	}
}
