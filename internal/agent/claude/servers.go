package claude

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"countersign/internal/agent"
	"countersign/internal/effect"
	"countersign/internal/shell"
)

// mcpServer is an MCP server that some file configures.
type mcpServer struct {
	effect.Server        // Name is as it appears in the names of tools
	config        node   // its entry in that file
	root          string // its plugin's folder, if it has one
	off           bool
}

// FindServer looks up one MCP server by the name that its tools carry, reading no more than it must.
func FindServer(dir string, opt Options, name string) effect.Server {
	s, err := load(dir, opt)
	if err != nil {
		return effect.Server{Name: name}
	}
	if strings.HasPrefix(name, "plugin_") {
		s.readPlugins()
	}
	s.readServers()
	return s.Server(name)
}

// Server looks up an MCP server by the name that its tools carry.
func (s *Settings) Server(name string) effect.Server {
	if server := s.server(name); server != nil {
		return server.Server
	}
	return effect.Server{Name: name}
}

func (s *Settings) server(name string) *mcpServer {
	for i := range s.servers {
		if s.servers[i].Name == name {
			return &s.servers[i]
		}
	}
	return nil
}

// toolPrefix returns a server's name as it appears in the names of its tools.
func toolPrefix(name string) string {
	return strings.Map(func(c rune) rune {
		if !strings.ContainsRune(wordChars, c) || strings.ContainsRune("./:", c) {
			return '_'
		}
		return c
	}, name)
}

// readServers reads every scope, from the one that wins a shared name to the one that loses it.
func (s *Settings) readServers() {
	if managed := s.readJSON(under(s.managedDir, "managed-mcp.json")); managed.present() {
		s.addServers(managed.get("mcpServers"), "", "", nil)
		return // it shuts out every other scope
	}
	user, project := s.readState()
	s.addServers(project.servers, "", "", project.disabled)
	rejected := slices.Concat(project.disabled, project.rejected)
	for _, item := range s.merged(userScope, "disabledMcpjsonServers") {
		rejected = append(rejected, item.text())
	}
	for _, dir := range lineage(s.dir) {
		s.addServers(s.readJSON(under(dir, ".mcp.json")).get("mcpServers"), "", "", rejected)
	}
	s.addServers(user.servers, "", "", project.disabled)
	for _, p := range s.plugins {
		for _, file := range p.parts(s, "mcpServers", ".mcp.json") {
			s.addServers(cmp.Or(file.get("mcpServers"), file), "plugin:"+p.name+":", p.root, project.disabled)
		}
	}
}

// readState returns the user's part of .claude.json, and this project's. The file can run to many
// megabytes, so only its servers become nodes.
func (s *Settings) readState() (user, project serverState) {
	raw, ok := s.read(s.stateFile, maxStateSize)
	data := trimMark(raw)
	if !ok || len(data) == 0 {
		return user, project
	}
	state, err := agent.ParseObject(data)
	var projects agent.Object
	if err == nil && bytes.HasPrefix(state["projects"], []byte("{")) {
		projects, err = agent.ParseObject(state["projects"])
	}
	if err != nil {
		s.skip(s.stateFile, "this file can't be read", err)
		return user, project
	}
	s.accept(s.stateFile, nil)
	var entry agent.Object
	for _, dir := range []string{s.dir, s.repo, mainWorktree(s.repo)} {
		if name := s.links.Real(dir); projects[name] != nil && len(entry["mcpServers"]) <= len("{}") {
			entry = projects.Object(name)
		}
	}
	read := func(part agent.Object) serverState {
		// Line breaks stand in for what precedes the servers, so that their lines are the file's.
		before := bytes.Count(data[:max(bytes.Index(data, part["mcpServers"]), 0)], []byte("\n"))
		servers, _ := parseJSON(s.stateFile, append(bytes.Repeat([]byte("\n"), before), part["mcpServers"]...))
		return serverState{servers, agent.Get[[]string](part, "disabledMcpServers"), agent.Get[[]string](part, "disabledMcpjsonServers")}
	}
	return read(state), read(entry)
}

// serverState is what .claude.json says of the user's servers, or of one project's.
type serverState struct {
	servers            node
	disabled, rejected []string
}

func (s *Settings) addServers(list node, prefix, root string, disabled []string) {
	for name, config := range list.members {
		name = prefix + name
		server := newServer(name, config, root)
		if server.Launch == "" {
			continue
		}
		server.off = slices.Contains(disabled, name) || !s.permitsServer(name, config)
		if earlier := s.server(server.Name); earlier == nil {
			s.servers = append(s.servers, server)
		} else if earlier.off && !server.off {
			*earlier = server
		}
	}
}

func newServer(name string, config node, root string) mcpServer {
	launch := config.get("url").text()
	if config.get("command").text() != "" {
		launch = commandLine(config)
	}
	if root != "" {
		launch = strings.ReplaceAll(launch, "${CLAUDE_PLUGIN_ROOT}", root)
	}
	return mcpServer{Server: effect.Server{Name: toolPrefix(name), Launch: launch}, config: config, root: root}
}

// commandLine writes an object's "command" and "args" as shell text. The agent fills in ${NAME} there.
func commandLine(config node) string {
	words := append([]string{config.get("command").text()}, config.get("args").texts()...)
	for i, word := range words {
		if words[i] = shell.Quote(word); strings.Contains(word, "${") && !strings.ContainsAny(word, "\"`\\(") {
			words[i] = `"` + word + `"`
		}
	}
	return strings.Join(words, " ")
}

// permitsServer applies deniedMcpServers and allowedMcpServers, whose entries give a name, a
// command line or a pattern of URLs.
func (s *Settings) permitsServer(name string, config node) bool {
	matches := func(entry node) bool {
		command, address := entry.get("serverCommand"), entry.get("serverUrl")
		return entry.get("serverName").text() == name ||
			command.present() && slices.Equal(command.texts(), append(config.get("command").texts(), config.get("args").texts()...)) ||
			address.present() && config.get("url").present() && parseWildcard(address.text()).match(config.get("url").text())
	}
	if slices.ContainsFunc(s.merged(userScope, "deniedMcpServers"), matches) {
		return false
	}
	lowest := s.lowestFor("allowManagedMcpServersOnly")
	return s.setting(lowest, "allowedMcpServers").kind() != '[' || slices.ContainsFunc(s.merged(lowest, "allowedMcpServers"), matches)
}
