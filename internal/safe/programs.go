package safe

import (
	"strings"

	"countersign/internal/wordlist"
)

// lookAround is how far one command is searched for what it does with its neighbour's text. It keeps the pass linear.
const lookAround = 200

// usage is how a program takes a password that has no name. Lists have a space before and after each option.
type usage struct {
	options string // whose value is one
	joined  string // likewise, but only with no space between
	logins  string // whose value is a user's name, a mark and one
	pairs   bool   // it takes a setting's name, a space and its value
}

// notice remembers the words that change how later ones are read.
func (s *scanner) notice(word string, end int) {
	switch word {
	case "eval", "ssh", "watch":
		s.reparsed, s.usage = true, usage{}
	case "docker", "podman", "mkdir", "cp", "git", "psql":
		s.usage = usage{}
	case "curl":
		s.usage = usage{logins: " -u -U -E --user --proxy-user --cert "}
	case "http", "https", "xh":
		s.usage = usage{logins: " -a --auth "}
	case "smbclient", "rpcclient", "smbget", "lftp", "etcdctl":
		s.usage = usage{logins: " -U -u --user "}
	case "skopeo", "buildah":
		s.usage = usage{logins: " --creds --src-creds --dest-creds "}
	case "mysql", "mysqldump", "mysqlimport", "mysqlcheck", "mysqlsh", "mariadb", "mariadb-dump", "7z", "7za", "7zz", "rar", "unrar":
		s.usage = usage{joined: " -p "}
	case "mysqladmin", "mariadb-admin":
		s.usage = usage{joined: " -p ", pairs: true}
	case "nmcli", "config", "configure", "setx":
		s.pairs = s.pairs || s.quoteAt(end) == 0
	case "login": // of docker, az or oc, or in a .netrc
		s.usage = usage{options: " -p ", pairs: true}
	case "sshpass", "mongo", "mongosh", "mongodump", "mongorestore", "mongoimport", "mongoexport", "cqlsh", "cypher-shell", "twine", "useradd", "usermod":
		s.usage = usage{options: " -p "}
	case "redis-cli", "valkey-cli":
		s.usage = usage{options: " -a ", pairs: true}
	case "sqlcmd", "bcp", "tsql", "zip", "unzip", "ipmitool", "mosquitto_pub", "mosquitto_sub": //nolint:misspell // the broker's name
		s.usage = usage{options: " -P "}
	case "ldapsearch", "ldapadd", "ldapmodify", "ldapdelete", "ldapwhoami":
		s.usage = usage{options: " -w "}
	case "ldappasswd", "slappasswd":
		s.usage = usage{options: " -w -a -s "}
	case "ssh-keygen":
		s.usage = usage{options: " -N -P "}
	case "openssl":
		s.usage = usage{options: " -k -K "}
	case "security":
		s.usage = usage{options: " -w -p -P "}
	case "snmpget", "snmpwalk", "snmpset":
		s.usage = usage{options: " -c -A -X "}
	case "secret", "put-parameter":
		s.usage = usage{options: " -b --body --value "}
	case "sqlplus", "expdp", "impdp", "rman":
		if slash := s.span(s.operand(end, 1), wordByte); s.at(slash) == '/' && wordByte(s.at(slash-1)) {
			s.hideUpTo(slash+1, "@")
		}
	case "add_user", "change_password", "authenticate_user", "wpa_passphrase":
		s.due = s.operand(end, 2)
	case "dotenv", "dotenvx":
		if first := s.operand(end, 1); first > 0 && strings.HasPrefix(s.text[first:], "set ") {
			s.due = s.operand(end, 3)
		}
	case "ConvertTo-SecureString":
		s.due = s.operand(end, 1)
	case "AUTH", "auth":
		if s.options == " -a " {
			s.due = s.operand(end, 0)
		}
	case "htpasswd":
		if flags := s.span(end, space); s.at(flags) == '-' && strings.Contains(s.text[flags:s.span(flags, wordByte)], "b") {
			s.due = s.operand(end, 0)
		}
	case "echo", "printf":
		_, piped, _ := strings.Cut(s.text[end:min(len(s.text), end+2*lookAround)], "|")
		if readsPassword(piped[:strings.IndexAny(piped+";", ";|&\n")]) {
			s.due = s.operand(end, 0)
		}
	}
}

// readsPassword reports whether a command takes a password on its standard input.
func readsPassword(command string) bool {
	for sign := range strings.SplitSeq("sudo -S,sudo -kS,password-stdin,token-stdin,--with-token,--passphrase-fd,passwd,secret set,secret put,env add,cryptsetup,kinit", ",") {
		if strings.Contains(command, sign) && !strings.Contains(command, "/passwd") {
			return true
		}
	}
	return false
}

func lastCommand(text string) string { return text[strings.LastIndexAny(text, ";|&\n")+1:] }

// operand returns where the command's nth word after i starts, options aside, or its last if n is 0.
// It returns 0 if there is none.
func (s *scanner) operand(i, n int) (at int) {
	for limit, seen := i+lookAround, 0; space(s.at(i)) && i < limit; {
		start := s.span(i, space)
		i = s.span(start, valueByte)
		if quote(s.at(start)) {
			i = s.span(start+1, func(c byte) bool { return c != s.at(start) && c != '\n' }) + 1
		}
		if i > start && s.at(start) != '-' && s.at(i) != '>' {
			at, seen = start, seen+1
			if seen == n {
				return at
			}
		}
	}
	if n > 0 {
		return 0
	}
	return at
}

// endsCommand reports whether the word at i is the last but for options.
func (s *scanner) endsCommand(i int) bool {
	next := s.span(s.span(i, valueByte), space)
	return quote(s.at(i)) || !valueByte(s.at(next)) || s.at(next) == '-' || s.text[next:s.span(next, letter)] == "ifname"
}

// hideUpTo redacts the password at i, which one of ends may follow.
func (s *scanner) hideUpTo(i int, ends string) {
	to := s.span(i, func(c byte) bool { return valueByte(c) && strings.IndexByte(ends, c) < 0 })
	if to > i && i >= s.done && !placeholder(s.text[i:to]) && !strings.Contains(s.text[i:to], "$") {
		s.hide(i, to, Password)
	}
}

// placed redacts a password that only its place gives away.
func (s *scanner) placed(i, end int) int {
	if due := s.due; due > 0 && i >= due {
		s.due = 0
		if due >= s.done {
			return s.value(due, Password, oneWord)
		}
	}
	if s.at(i-1) == '/' && s.text[i:end] == "p" && s.at(end) == ':' && s.at(i-2) == ' ' && !strings.Contains(s.text[end:s.span(end, valueByte)], "=") { // as on Windows
		return s.value(end+1, Password, anything)
	}
	if s.at(end) == ':' && i >= s.valueEnd { // user:password@tcp(host), as Go's MySQL driver has it
		if rest := s.text[end:min(len(s.text), end+lookAround)]; strings.Contains(rest, "@tcp(") && strings.HasSuffix(s.text[:s.span(end, valueByte)], "@tcp") {
			s.hideUpTo(end+1, "@")
			return max(s.done, end)
		}
	}
	return 0
}

// option redacts the value of an option through which the current command takes a credential.
func (s *scanner) option(i, end int) int {
	word := s.text[i:end]
	if s.usage == (usage{}) || len(word) < 2 || word[0] != '-' || s.at(i-1) != ' ' {
		return 0
	}
	name, from := word, end
	curl := wordlist.Has(s.logins, "--proxy-user")
	switch {
	case word[1] == '-':
	case curl && len(word) <= 6 && word[len(word)-1] == 'u': // as in -sSu
		name = "-u"
	default:
		name, from = word[:2], i+2
	}
	apart := s.span(from, func(c byte) bool { return c == ' ' || c == '=' })
	switch {
	case wordlist.Has(s.joined, name) && s.at(from) != ' ':
		return s.value(from, Password, anything)
	case wordlist.Has(s.options, name):
		return s.value(apart, Password, notOption)
	case curl && name == "-b":
		return s.cookies(s.span(apart, quote))
	case wordlist.Has(s.logins, name):
		from = s.span(apart, quote)
		mark := s.span(from, func(c byte) bool { return (valueByte(c) || c == '\\') && c != ':' && (curl || c != '%' && c != ',') })
		if !valueByte(s.at(mark)) {
			return 0
		}
		if shape(s.text[from:mark]) != "" {
			s.hide(from, mark, Token)
		}
		return max(mark, s.value(mark+1, Password, anything))
	}
	return 0
}
