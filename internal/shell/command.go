// Package shell turns shell text into the simple commands that it would run.
package shell

import (
	"path"
	"strings"
)

// Two private-use characters stand, inside a word, for text that isn't known yet.
// A caller who types one only makes their own call less certain.
const (
	// Any is a value that arrives at run time, such as an unset $VAR or a command's output.
	Any = "\ue000"
	// Rest is a rule's wildcard: whatever the caller likes, further words included.
	Rest = "\ue001"
)

// Pipe is the file name that a process substitution becomes.
const Pipe = "/dev/fd/63"

// Known reports whether every character of word is known.
func Known(word string) bool { return !strings.Contains(word, Any) && !Open(word) }

// Open reports whether the caller chooses part of word.
func Open(word string) bool { return strings.Contains(word, Rest) }

// Show writes the unknown parts of word as a person would.
func Show(word string) string {
	return strings.ReplaceAll(strings.ReplaceAll(word, Any, "$?"), Rest, "*")
}

// Command is one simple command, with quotes removed and known variables filled in.
type Command struct {
	Args      []string
	Env       []string // NAME=value, for each variable that the text sets for this command
	Dir       string   // absolute, after every cd; holds Any where that can't be known
	Redirects []Redirect
	Uses      []string // variables from outside the text that its words hold
	Input     string   // standard input: a here-document, or what is piped in
	Piped     *Command // the command whose output this one reads
	Patterns  []string // those among its variables that stand for the names of files, as after for f in *
	Splits    bool     // a value that isn't known has no quotes, and so may be several words
	Printed   string   // with no Args, what the compound command that Redirects belong to has printed

	shell *walker
}

// Redirect is a file that the shell opens for a command.
type Redirect struct {
	Path   string
	Write  bool
	Append bool
	Stdout bool
}

// Getenv returns the value that the text gave to a variable.
func (c *Command) Getenv(name string) (value string, ok bool) {
	for _, pair := range c.Env {
		if v, found := strings.CutPrefix(pair, name+"="); found {
			value, ok = v, true
		}
	}
	return value, ok
}

// Blur forgets a value, but not that the caller has a say in it.
func Blur(value string) string {
	if Open(value) {
		return Rest
	}
	return Any
}

// Join resolves name against dir. What isn't known about either stays unknown.
func Join(dir, name string) string {
	if !path.IsAbs(name) && !strings.HasPrefix(name, Any) && !strings.HasPrefix(name, Rest) && !hasDrive(name) {
		name = dir + "/" + name
	}
	if !Known(name) && strings.Contains(name, "..") {
		return Blur(name)
	}
	return path.Clean(name)
}

func hasDrive(name string) bool { return len(name) > 2 && name[1] == ':' && name[2] == '/' }

// Quote writes a word so that a shell reads it back whole. What isn't known stays unknown.
func Quote(word string) string {
	if word != "" && strings.TrimFunc(word, isPlain) == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// Line writes words so that a shell reads them back as they are.
func Line(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = Quote(word)
	}
	return strings.Join(quoted, " ")
}
