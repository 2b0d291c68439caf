package codex

import (
	"errors"
	"strings"

	"countersign/internal/agent"
	"countersign/internal/effect"
	"countersign/internal/shell"
)

// readPatch returns what a patch does in dir. A write's content is the lines that it adds.
// It finds a header wherever the agent might, which is also after leading space.
func readPatch(patch, dir string) (parts []effect.Call, _ error) {
	var file string // being written
	var added, removed strings.Builder
	flush := func() {
		if file != "" {
			parts = append(parts, effect.Call{Action: effect.WriteFile, Path: file, Content: added.String(), Replaces: removed.String()})
		}
		file = ""
		added.Reset()
		removed.Reset()
	}
	for line := range strings.Lines(patch) {
		if text, ok := strings.CutPrefix(line, "+"); ok {
			added.WriteString(text)
			continue
		}
		if text, ok := strings.CutPrefix(line, "-"); ok {
			removed.WriteString(text)
		}
		header, name, _ := strings.Cut(strings.TrimSpace(line), ": ")
		switch header {
		case "*** Add File", "*** Update File":
			flush()
			file = agent.Resolve(dir, name)
		case "*** Delete File":
			flush()
			parts = append(parts, effect.Call{Action: effect.Shell, Command: "rm " + shell.Quote(agent.Resolve(dir, name))})
		case "*** Move to":
			from := file
			if added.Len() > 0 { // this may be a line of context, and the change then stays where it is
				flush()
			}
			file = agent.Resolve(dir, name)
			parts = append(parts, effect.Call{Action: effect.Shell, Command: "mv " + shell.Quote(from) + " " + shell.Quote(file)})
		}
	}
	flush()
	if len(parts) == 0 {
		return nil, errors.New("the patch names no file to add, update or delete")
	}
	return parts, nil
}
