package agent

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"countersign/internal/effect"
	"countersign/internal/shell"
)

// Stranger is a client that we don't know, as when another tool loads an agent's hooks. It is answered
// by exit code and plain text alone, and a call that can't be made out is blocked.
type Stranger struct{}

// ID implements Client.
func (Stranger) ID() string { return "unknown" }

// Sent implements Client.
func (Stranger) Sent(*Payload) bool { return true }

// Surroundings implements Client.
func (Stranger) Surroundings() Surroundings { return Surroundings{} }

// Timeout implements Client. It is the shortest that we know of in any agent.
func (Stranger) Timeout() time.Duration { return time.Minute }

// Answer implements Client.
func (Stranger) Answer(io.Writer, Verdict, string) error { return nil }

// Call implements Client.
func (Stranger) Call(p *Payload, dir, _ string) (effect.Call, error) {
	if event := strings.ToLower(p.Event); event != "" && !strings.HasPrefix(event, "pre") && !strings.HasPrefix(event, "before") {
		return effect.Call{}, NotACall(fmt.Sprintf("it is for the event %.40q", p.Event))
	}
	params := p.All
	for key := range strings.FieldsSeq("tool_input toolInput tool_args toolArgs") {
		if p.All[key] != nil {
			params = p.All.Object(key)
			if params == nil {
				params, _ = ParseObject([]byte(p.All.Text(key))) // it may be JSON in a string
			}
			break
		}
	}
	tool := cmp.Or(p.Tool, p.All.Text("toolName"), p.Event)
	if call := Guess(tool, params, dir); call.Action != effect.Foreign {
		return call, nil
	}
	return effect.Call{}, NotACall("its client is not one that countersign knows, and it names no command, file or URL")
}

// Guess says what a tool that we don't know does, going by the names of its parameters. A file is
// taken to be written unless the tool's name says that it reads. With nothing to go by, the call is Foreign.
func Guess(tool string, params Object, dir string) effect.Call {
	first := func(keys string) (value string) {
		for key := range strings.FieldsSeq(keys) {
			value = cmp.Or(value, params.Text(key))
		}
		return value
	}
	named := func(words string) bool {
		return slices.ContainsFunc(strings.Fields(words), func(word string) bool { return strings.Contains(strings.ToLower(tool), word) })
	}
	var parts []effect.Call
	for key := range strings.FieldsSeq("command cmd") {
		if words := params.words(key); len(words) > 0 {
			if !params.isText(key) && shell.Known(words[0]) {
				for i, word := range words {
					words[i] = shell.Quote(word)
				}
			}
			parts = append(parts, effect.Call{Action: effect.Shell, Command: strings.Join(words, " "), Dir: Resolve(dir, first("cwd workdir working_directory"))})
		}
	}
	for _, file := range params.words("file_path", "filePath", "path") {
		part := effect.Call{Action: effect.WriteFile, Path: Resolve(dir, file), Content: first("content contents file_text new_string new_str")}
		if named("read view get grep glob search list") && !named("write edit replace create delete") {
			part = effect.Call{Action: effect.ReadFile, Path: part.Path}
		}
		parts = append(parts, part)
	}
	for _, url := range params.words("url") {
		parts = append(parts, effect.Call{Action: effect.Fetch, URL: url})
	}
	if len(parts) == 0 {
		args, _ := json.Marshal(params) // it came from JSON
		return effect.Call{Action: effect.Foreign, Dir: dir, Tool: tool, Args: args}
	}
	return Several(dir, parts)
}

// words returns the values of keys, each a string or a list of them. One of another form is shell.Any.
func (o Object) words(keys ...string) (words []string) {
	for _, key := range keys {
		var list []string
		if text := o.Text(key); text != "" {
			list = []string{text}
		} else if o[key] != nil && !o.isText(key) && json.Unmarshal(o[key], &list) != nil {
			list = []string{shell.Any}
		}
		words = append(words, list...)
	}
	return words
}

// Resolve returns the absolute path of a name that is given in dir.
func Resolve(dir, name string) string { return path.Clean(shell.Join(dir, name)) }

// Several returns one call in dir that does all of parts.
func Several(dir string, parts []effect.Call) effect.Call {
	if len(parts) == 1 {
		parts[0].Dir = cmp.Or(parts[0].Dir, dir)
		return parts[0]
	}
	lines := make([]string, len(parts))
	for i, part := range parts {
		lines[i] = cmp.Or(part.Command, string(part.Action)+" "+shell.Quote(cmp.Or(part.Path, part.URL)))
	}
	return effect.Call{Action: effect.Several, Dir: dir, Command: strings.Join(lines, "\n"), Parts: parts}
}
