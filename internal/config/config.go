// Package config reads the user's and the project's settings. Nothing needs them.
package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"

	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/git"
	"countersign/internal/safe"
	"countersign/internal/textfile"
)

const (
	// ProjectFile is the name of a project's config, at its root.
	ProjectFile = ".countersign.toml"
	version     = 1
	maxSize     = 1 << 20
)

// Config is the user's file with the project's laid over it. docs/configuration.md is its manual.
type Config struct {
	Version int `toml:"version"`
	effect.Entries
	Boundary boundary.Declared `toml:"boundary"`
	Regions  []Region          `toml:"region"`
	Gate     Gate              `toml:"gate"`
	Run      Run               `toml:"run"`
	Accepted []AcceptedFinding `toml:"accept"`
	Alerts   []Alert           `toml:"alert"`

	Files []string `toml:"-"` // the files that were read
	// Unaccepted are the project's files that would loosen the gate, and that the user hasn't accepted.
	Unaccepted []Proposal `toml:"-"`
}

// Region is a sequence of effects that a user wants check to rule out.
type Region struct {
	Name string `toml:"name"`
	// Steps are each a kind of effect and, after a space, an optional pattern for its target.
	Steps []string `toml:"steps"`
}

// Gate is how the gate behaves.
type Gate struct {
	Watch    bool              `toml:"watch"` // record what would be held, and block nothing
	Wait     Duration          `toml:"wait"`  // for an answer; 0 is the command's default
	ProxyLog string            `toml:"proxy_log"`
	Tiers    map[string]string `toml:"tiers"`
}

// Run is how a run is confined. Only the user's file has it, since a run can write the project's.
type Run struct {
	Writable    []string `toml:"writable"`     // more folders that it may write, or sockets that it may use
	ClosedPorts []uint16 `toml:"closed_ports"` // more ports of this machine's loopback that it can't reach
}

// Duration is a length of time, written as "90s" or "5m".
type Duration struct{ time.Duration }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	if d.Duration, err = time.ParseDuration(string(text)); err != nil || d.Duration <= 0 {
		return fmt.Errorf(`%.40q is not a length of time such as "90s" or "5m"`, text)
	}
	return nil
}

// Home returns the user's home folder.
func Home() string {
	home, _ := os.UserHomeDir()
	return cmp.Or(home, "/nonexistent")
}

// UserFile returns the path of the user's config.
func UserFile() string { return filepath.Join(folder("XDG_CONFIG_HOME", ".config"), "config.toml") }

// StateDir returns the folder of the ledger and of all else that the gate keeps. It may not exist yet.
func StateDir() string { return folder("XDG_STATE_HOME", ".local/state") }

// DataDir returns the folder in which init may keep a copy of the program.
func DataDir() string { return folder("XDG_DATA_HOME", ".local/share") }

// folder ignores a relative path, as the XDG standard says to: it would lead into the project.
func folder(variable, usual string) string {
	base := os.Getenv(variable)
	if !filepath.IsAbs(base) {
		base = filepath.Join(Home(), usual)
	}
	return filepath.Join(base, "countersign")
}

// User returns the user's config alone.
func User() (*Config, error) {
	c, _, err := read(UserFile())
	return c, err
}

// Load reads the config for work in dir: the user's file, then that at the top of dir's repository,
// then dir's own. What in a project's file would loosen the gate counts only once the user has
// accepted that version of it, unless trusted is set, as it is for a check.
func Load(dir string, trusted bool) (*Config, error) {
	c, err := User()
	if err != nil {
		return nil, err
	}
	folders := []string{dir}
	if top := git.Root(dir); top != dir && top != filepath.Dir(top) && top != boundary.RealPath(Home()) {
		folders = []string{top, dir}
	}
	for _, folder := range folders {
		file := filepath.Join(folder, ProjectFile)
		project, text, err := read(file)
		if err != nil {
			return nil, err
		}
		c.lay(project, Proposal{file, text}, trusted)
	}
	if !trusted { // these hold the answers to held calls, a team's keys and the alerts' secrets
		c.Boundary.Secrets = append(c.Boundary.Secrets, boundary.RealPath(StateDir()), boundary.RealPath(UserFile()))
	}
	return c, nil
}

// Strays returns the files that look as if they were meant to be the user's config, or that of the project at root.
func Strays(root string) (strays []string) {
	user := strings.TrimSuffix(UserFile(), ".toml")
	for _, stem := range []string{root + "/.countersign", root + "/countersign", user, filepath.Dir(user), Home() + "/.countersign"} {
		for _, end := range []string{".toml", ".toml.txt", ".yaml", ".yml", ".json"} {
			file := filepath.Clean(stem + end)
			if _, err := os.Lstat(file); err == nil && file != UserFile() && file != filepath.Join(root, ProjectFile) {
				strays = append(strays, file)
			}
		}
	}
	return strays
}

// read returns an empty Config for a file that isn't there.
func read(file string) (*Config, []byte, error) {
	text, err := textfile.Read(file, maxSize)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Lstat(file); err == nil {
			return nil, nil, fmt.Errorf("%s is a link to a file that doesn't exist; mend or remove it", file)
		}
		return &Config{}, nil, nil
	} else if err != nil {
		return nil, nil, fmt.Errorf("%w; mend or remove it", err)
	}
	c, err := parse(file, text)
	return c, text, err
}

func parse(file string, text []byte) (*Config, error) {
	c := &Config{Files: []string{file}}
	err := toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(c)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return nil, fmt.Errorf("%s:%d: there is no setting %s; correct or remove it", file, line, safe.Line(strings.Join(unknown.Errors[0].Key(), ".")))
	}
	if err != nil && (bytes.IndexByte(text, 0) >= 0 || !utf8.Valid(text)) {
		return nil, fmt.Errorf("%s is in an encoding that it doesn't name; save it as UTF-8", file)
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := bad.Position()
		if lines := bytes.Split(text, []byte("\n")); line <= len(lines) && column <= len(lines[line-1]) {
			if r, _ := utf8.DecodeRune(lines[line-1][column-1:]); strings.ContainsRune("\u00a0“”‘’", r) {
				return nil, fmt.Errorf("%s:%d: it has a no-break space or a curly quote, as pasted text does; type that line again", file, line)
			}
		}
		return nil, fmt.Errorf("%s:%d: %s; correct that line", file, line, safe.Line(strings.TrimPrefix(err.Error(), "toml: ")))
	}
	if err == nil {
		err = c.validate(file == UserFile())
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %s", file, safe.Line(err.Error()))
	}
	return c, nil
}
