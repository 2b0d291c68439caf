package effect

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// refineDownload finds the addresses in a file of options or URLs, and the templates that could hide one.
func refineDownload(s site) bool {
	for _, o := range s.inv.options {
		mayWrite := strings.Contains(o.value, "%output") || strings.HasPrefix(o.value, "@")
		if strings.HasPrefix(o.name, "--expand-") || wordlist.Has("-w --write-out", o.name) && mayWrite {
			s.add(Unresolved, "what curl "+o.name+" does", "")
		}
	}
	s.savedAs()
	name, given := s.inv.value("-K", "--config", "--input-file")
	if s.program == "wget" && !given {
		name, given = s.inv.value("-i")
	}
	if !given {
		return false
	}
	text, _ := s.content(s.resolve(name))
	if name == "-" || name == "/dev/stdin" {
		text = s.cmd.Input
	}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.NewReplacer("=", " ", `"`, " ").Replace(strings.TrimSpace(line)), " ")
		if value = strings.TrimSpace(value); wordlist.Has("url --url proxy", key) {
			s.url(value)
		} else if strings.Contains(key, "://") || !shell.Known(key) {
			s.url(key)
		}
	}
	return false
}

// savedAs labels the files that a download names after its addresses, or lets the server name.
func (s site) savedAs() {
	inv := s.inv
	// Curl saves a file only when it is told to, and wget unless it is told otherwise.
	saves := inv.has("-O", "--remote-name", "--remote-name-all")
	if s.program == "wget" {
		saves = !inv.has("-O", "--output-document", "--spider")
	}
	if !saves {
		return
	}
	dir, _ := inv.value("--output-dir", "-P", "--directory-prefix")
	inv.each(func(role, address string) {
		if role != "url" {
			return
		}
		address, _, _ = strings.Cut(address, "?")
		name := path.Base(address)
		if inv.has("-J", "--remote-header-name", "--content-disposition", "-r") || strings.ContainsAny(name, "{[") {
			name = shell.Any
			s.add(Unresolved, "the name of what is downloaded", "")
		}
		s.write(cmp.Or(dir, ".")+"/"+name, "")
	})
}

// refineSSH finds the commands and hosts in settings, and the far end of a tunnel.
func refineSSH(s site) bool {
	for _, o := range s.inv.options {
		key, value, _ := strings.Cut(strings.Replace(o.value, "=", " ", 1), " ")
		switch key, ends := strings.ToLower(key), strings.Split(o.value, ":"); {
		case o.name == "-o" && wordlist.Has("proxycommand localcommand knownhostscommand", key):
			s.shellValue(value)
		case o.name == "-o" && wordlist.Has("hostname proxyjump", key):
			s.url(value)
		case o.name == "-L" && len(ends) > 2:
			s.url(ends[len(ends)-2])
		}
	}
	return false
}

// refineAPI judges a raw request to a git host by its method.
func refineAPI(s site) bool {
	method, _ := s.inv.value("-X", "--method")
	if method == "" && s.inv.has("-f", "-F", "--field", "--raw-field", "--input") {
		method = "POST"
	}
	endpoint, all := strings.Join(s.inv.operands, " "), strings.Join(s.cmd.Args, " ")
	if strings.Contains(endpoint, "://") && len(s.inv.operands) == 1 {
		s.url(endpoint)
	}
	const lasting = "merge /git/refs protection /releases /contents/ /transfer /collaborators /keys /hooks /secrets /dispatches visibility private= delete"
	says := func(word string) bool { return strings.Contains(all, word) }
	onlyQueries := endpoint == "graphql" && !says("mutation") && !says("=@") && !s.inv.has("--input")
	switch method = strings.ToUpper(method); {
	case method == "" || wordlist.Has("GET HEAD", method) || onlyQueries:
	case method == "DELETE" || slices.ContainsFunc(strings.Fields(lasting), says):
		s.add(Irreversible, endpoint, Forge)
	default:
		s.add(Send, s.inv.program, Public)
	}
	return true
}
