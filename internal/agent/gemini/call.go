package gemini

import (
	"cmp"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"countersign/internal/agent"
	"countersign/internal/boundary"
	"countersign/internal/effect"
)

// maxSearched is the most folders in which a file's name is looked for. The agent gives up after 50.
const maxSearched = 5000

// Call implements agent.Client.
func (Agent) Call(p *agent.Payload, dir, _ string) (effect.Call, error) {
	params, err := p.Params(beforeTool)
	if err != nil {
		return effect.Call{}, err
	}
	if mcp := p.All.Object("mcp_context"); mcp.Text("tool_name") != "" {
		launch := append([]string{cmp.Or(mcp.Text("url"), mcp.Text("command"))}, agent.Get[[]string](mcp, "args")...)
		server := effect.Server{Name: mcp.Text("server_name"), Launch: strings.Join(launch, " ")}
		return effect.Call{Action: effect.MCP, Dir: dir, Server: server, Tool: mcp.Text("tool_name"), Args: p.Input}, nil
	}
	if name, ok := strings.CutPrefix(p.Tool, "mcp_"); ok { // the agent leaves out the context of a server that it has lost track of
		server, tool, _ := strings.Cut(name, "_")
		return effect.Call{Action: effect.MCP, Dir: dir, Server: effect.Server{Name: server}, Tool: tool, Args: p.Input}, nil
	}
	need := func(key string) (value string) {
		value, err = params.Need(p.Tool, key)
		return value
	}
	var parts []effect.Call
	each := func(action effect.Action, files []string, content string) {
		for _, file := range files {
			parts = append(parts, effect.Call{Action: action, Path: file, Content: content, Replaces: params.Text("old_string")})
		}
	}
	switch p.Tool {
	case "run_shell_command", "ShellTool":
		parts = []effect.Call{{Action: effect.Shell, Command: need("command"), Dir: boundary.RealPath(agent.Resolve(dir, params.Text("dir_path")))}}
	case "read_file":
		each(effect.ReadFile, meanings(dir, need("file_path")), "")
	case "read_many_files":
		for _, pattern := range agent.Get[[]string](params, "include") {
			each(effect.ReadFile, meanings(dir, pattern), "")
		}
	case "list_directory", "glob", "grep_search", "search_file_content":
		each(effect.ReadFile, meanings(dir, params.Text("dir_path")), "")
	case "write_file":
		each(effect.WriteFile, meanings(dir, need("file_path")), params.Text("content"))
	case "replace":
		name := need("file_path")
		files := meanings(dir, name)
		if !path.IsAbs(name) && params.Text("old_string") != "" && !slices.ContainsFunc(files, exists) {
			files = append(files, endingIn(dir, strings.TrimPrefix(name, "@"))...)
		}
		each(effect.WriteFile, files, params.Text("new_string"))
	case "web_fetch":
		for word := range strings.FieldsSeq(params.Text("url") + " " + params.Text("prompt")) {
			if strings.Contains(word, "://") || word == params.Text("url") { // a browser's parser ends the host at a backslash too
				parts = append(parts, effect.Call{Action: effect.Fetch, URL: strings.ReplaceAll(word, `\`, "/")})
			}
		}
	case "google_web_search":
		parts = []effect.Call{{Action: effect.Search}}
	default:
		return agent.Guess(p.Tool, params, dir), nil
	}
	if len(parts) == 0 {
		return effect.Call{}, fmt.Errorf("the input of %s names no file or URL", p.Tool)
	}
	return agent.Several(dir, parts), cmp.Or(err, params.Strings(p.Tool, "dir_path", "content", "new_string", "old_string", "url", "prompt"))
}

func exists(file string) bool {
	_, err := os.Stat(file)
	return err == nil
}

// meanings returns each file that the agent may take a name for. It drops NULs and a leading @, and decodes %XX.
func meanings(dir, name string) (files []string) {
	name = strings.ReplaceAll(name, "\x00", "")
	names := []string{name}
	if rest, ok := strings.CutPrefix(name, "@"); ok {
		names = append(names, strings.TrimLeft(rest, `/\`))
	}
	for _, name := range names {
		file := agent.Resolve(dir, name)
		for range 4 { // a path is decoded on each of its ways through the agent
			if !slices.Contains(files, file) {
				files = append(files, file)
			}
			if decoded, err := url.PathUnescape(file); err == nil {
				file = path.Clean(decoded)
			}
		}
	}
	return files
}

// endingIn returns the files below dir whose paths end in name. The agent edits such a file in place of one that is missing.
func endingIn(dir, name string) (files []string) {
	queue := []string{dir}
	for i := 0; i < min(len(queue), maxSearched); i++ {
		entries, _ := os.ReadDir(queue[i]) // the agent can't read it either
		for _, e := range entries {
			file := filepath.ToSlash(filepath.Join(queue[i], e.Name()))
			if e.Type() == fs.ModeDir && e.Name() != "node_modules" {
				queue = append(queue, file)
			} else if e.Name() == path.Base(name) && strings.HasSuffix(file, name) {
				files = append(files, file)
			}
		}
	}
	return files
}
