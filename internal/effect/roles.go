package effect

import (
	"cmp"
	"path"
	"strings"

	"countersign/internal/boundary"
	"countersign/internal/glob"
	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// roles lists what apply knows. docs/reference/catalog.md says what each means.
const roles = `text read write append edit touch delete also dir url from to remote repo data shell line command remote-shell
	remote-command env code script project package package-script workspace make-target recipe sql target untrusted secret
	service post change discard irreversible policy unknown unresolved alias commit git-hook git-setting gate`

// apply labels a value in a role. A script is given args.
func (s site) apply(role, value string, args []string) {
	switch role {
	case "read":
		s.read(value)
	case "write":
		s.write(value, "")
	case "edit":
		s.edit(value)
	case "also":
		s.also(value)
	case "append", "touch":
		s.write(value, Scope(role))
	case "delete":
		s.remove(value)
	case "url":
		s.url(value)
	case "from", "to":
		s.location(role, value)
	case "remote":
		s.remote(value, false)
	case "repo":
		named := strings.Contains(value, "://") || strings.Count(value, "/") > 1 || shell.Open(value)
		if named && !wordlist.Has("github.com gitlab.com", boundary.Host(value)) { // the tools' own services
			s.url(value)
		}
	case "data":
		s.data(value)
	case "shell":
		s.shellValue(value)
	case "line": // some programs join the words, and some keep them apart
		words := append([]string{value}, args...)
		if s.shellValue(strings.Join(words, " ")); shell.Line(words...) != strings.Join(words, " ") && len(args) > 0 {
			s.shellValue(shell.Line(words...))
		}
	case "remote-shell":
		s.remotely().shellValue(strings.Join(append([]string{value}, args...), " "))
	case "command", "remote-command":
		s.shellValue(shell.Line(append([]string{value}, args...)...))
	case "code":
		s.inlineCode(value)
	case "script":
		s.script(value, args)
	case "project":
		s.project(value)
	case "package":
		s.pkg(value)
	case "package-script":
		s.packageScript(value, args)
	case "make-target":
		s.makeTarget(value)
	case "recipe":
		s.recipe(value, args)
	case "sql":
		s.sql(strings.Join(append([]string{value}, args...), " "))
	case "git-hook":
		s.gitHooks(value)
	case "git-setting":
		key, setting, _ := strings.Cut(value, "=")
		s.setting(key, setting)
	case "commit":
		s.add(Commit, s.dir, "")
	case "irreversible":
		s.add(Irreversible, s.target, Scope(value))
	case "change":
		s.add(Change, cmp.Or(s.target, value), "")
	case "discard":
		s.add(Discard, cmp.Or(s.target, value), Local)
	case "untrusted":
		s.add(ReadUntrusted, value, "")
	case "secret":
		if value == string(Environment) {
			s.add(ReadSecret, "the environment", Environment)
		} else {
			s.add(ReadSecret, value, "")
		}
	case "service":
		s.add(Send, value, Service)
	case "post":
		s.add(Send, value, Public)
	case "policy":
		s.changePolicy(value)
	case "gate":
		s.add(ChangeGate, s.program, "")
	case "unknown":
		s.add(Unknown, strings.TrimSpace(s.program+" "+s.option), "")
	case "unresolved":
		s.add(Unresolved, "what "+strings.TrimSpace(s.program+" "+s.option)+" does", "")
	case "target":
		if scheme, _, ok := strings.Cut(value, "://"); ok && !wordlist.Has("s3 gs az", scheme) && (s.inv == nil || !s.inv.entry().Complete) {
			s.url(value)
		}
	case "env":
		if shell.Open(value) {
			s.add(Unknown, s.program+" with any variable", "")
		}
	}
}

// also gives a second role to the files that a call's operands name for it to read.
func (s site) also(role string) {
	if s.inv == nil {
		return
	}
	if s.inv.open != "" {
		s.apply(role, shell.Rest, nil)
	}
	roles := s.inv.entry().roles()
	for i, operand := range s.inv.operands {
		if first := roles.of(i, len(s.inv.operands)); first == "read" || first == "from" && !isAddress(operand) || s.inv.runsInline() {
			s.apply(role, operand, nil)
		}
	}
}

// shellValue labels a value that is run as shell text.
func (s site) shellValue(text string) {
	if shell.Open(text) {
		s.add(RunCode, shell.Rest, "")
		return
	}
	s.splices(text)
	var params []string
	if s.inv != nil && s.inv.runsInline() {
		params = s.inv.operands
	} else {
		s.dry = false // a rehearsal still runs the commands that it is given
	}
	s.shell(text, params)
}

func (s site) command(role string, args []string) string {
	if role == "remote-command" {
		s, args = s.remotely().inContainer(args)
	}
	if s.dry, s.packages = false, nil; len(args) > 1 && args[0] == "-c" { // as in flock FILE -c TEXT
		s.shellValue(args[1])
	}
	return s.run(args)
}

// remotely moves to the host or container that the command names.
func (s site) remotely() site {
	place := s.target
	if s.inv != nil {
		s.inv.each(func(role, value string) {
			if role == "url" {
				place = boundary.Host(value)
			}
		})
	}
	s.elsewhere, s.container, s.dir, s.env = cmp.Or(place, "another machine"), nil, "/~", nil
	return s
}

// url labels a request. It both sends, since an address can hold anything, and reads the answer.
func (s site) url(address string) {
	if file, ok := strings.CutPrefix(address, "file://"); ok {
		s.read(file)
		return
	}
	if kind, rest, ok := strings.Cut(address, ":"); ok && s.program == "socat" {
		if address = rest; !glob.Word("*tcp*", kind) && !glob.Word("*udp*", kind) && !glob.Word("*ssl", kind) {
			return
		}
	}
	if parts := strings.SplitN(address, ":", 3); len(parts) == 3 && wordlist.Has("--resolve --connect-to", s.option) {
		address = parts[2] // HOST:PORT, and then where that really goes
	}
	host := boundary.Host(strings.TrimPrefix(address, "@"))
	// A port, a socket, a query type or a setting is no host.
	if host == "" || isNumber(host) && len(host) < 6 || strings.ContainsAny(host, "+= ") || host[0] == '-' {
		return
	}
	// From inside a container, a bare name is a neighbour.
	if s.Live && s.elsewhere != "" && shell.Known(host) && (!strings.ContainsAny(host, ".:") && !isNumber(host) || host == "host.docker.internal") {
		return
	}
	s.add(Send, host, "")
	if !boundary.Loopback(host) {
		s.add(ReadUntrusted, host, "")
	}
}

func isNumber(word string) bool { return strings.Trim(word, "0123456789") == "" }

// isAddress reports whether a word is a URL or host:path, rather than a local path.
func isAddress(word string) bool {
	colon := strings.IndexByte(word, ':')
	return colon > 1 && !strings.Contains(word[:colon], "/")
}

// location labels one end of a copy.
func (s site) location(role, value string) {
	scheme, _, _ := strings.Cut(value, "://")
	switch {
	case shell.Open(value):
		s.url(value)
	case role == "from" && isStdin(value) && s.cmd != nil && shell.Open(s.cmd.Input):
		s.add(Unknown, "what "+s.program+" does with its input", "")
	case wordlist.Has("s3 gs az", scheme):
		if s.add(Send, scheme, Service); role == "to" {
			s.add(Change, value, "")
		}
		return
	case isAddress(value):
		s.url(value)
		return
	}
	if role == "from" {
		s.read(value)
	} else {
		s.write(value, "")
	}
}

// data labels what a request carries: text, @file, or name=@file and name=<file in a form.
func (s site) data(value string) {
	i := strings.IndexAny(value, "@<")
	afterName := i > 0 && (value[i-1] == '=' || wordlist.Has("--data-urlencode --variable --url-query", s.option))
	if shell.Open(value) {
		s.read(shell.Rest)
	} else if strings.HasPrefix(value, "@") || afterName {
		file, _, _ := strings.Cut(value[i+1:], ";")
		s.read(file)
	}
}

// pkg labels code that is fetched and run.
func (s site) pkg(name string) {
	switch {
	case shell.Open(name):
		s.add(RunCode, shell.Rest, "")
	case strings.Contains(name, "://"):
		before, _, _ := strings.Cut(name, "://") // as in name@https://host
		s.url(name[strings.LastIndexByte(before, '@')+1:])
	case wordlist.Has(".go .js .ts .py", path.Ext(name)) && s.exists(s.resolve(name)):
		s.judge(s.resolve(name), path.Ext(name)[1:], nil)
	case strings.HasPrefix(name, ".") || strings.HasPrefix(name, "/"):
		s.project(name)
	default:
		s.add(Send, "the package source", Service)
	}
}
