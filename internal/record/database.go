package record

import (
	"cmp"
	"net/url"
	"path/filepath"
	"strings"

	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// database is where a connection goes.
type database struct {
	host, port, name value
	file             value // of a database that has no server
}

func (d database) found() bool { return d.host.text != "" || d.file.text != "" }

// over fills in what d lacks from fallback.
func (d database) over(fallback database) database {
	return database{or(d.host, fallback.host), or(d.port, fallback.port), or(d.name, fallback.name), or(d.file, fallback.file)}
}

// parseDatabase reads a URL, or a connection string of keywords.
func parseDatabase(v value) (d database) {
	from := func(text string) value { return value{text, v.from} }
	text := strings.TrimPrefix(v.text, "jdbc:")
	scheme, rest, _ := strings.Cut(text, ":")
	if scheme == "file" || strings.HasPrefix(scheme, "sqlite") {
		rest, _, _ = strings.Cut(rest, "?")
		return database{file: from(strings.TrimPrefix(strings.TrimPrefix(rest, "///"), "//"))}
	}
	pairs := text
	if rest, ok := strings.CutPrefix(rest, "//"); ok && !strings.ContainsAny(scheme, " =") {
		address, query, _ := strings.Cut(rest, "?")
		if !strings.Contains(address, "@") && !strings.Contains(address, "/") && strings.Contains(query, "@") { // a password with a bare ?
			address, query, _ = strings.Cut(rest[strings.LastIndexByte(rest, '@'):], "?")
		}
		address, more, _ := strings.Cut(address[strings.LastIndexByte(address, '@')+1:], ";")
		address, name, _ := strings.Cut(address, "/")
		address = strings.TrimSuffix(strings.TrimPrefix(address, "tcp("), ")")
		d.host, d.name = from(boundary.Host(address)), from(name)
		if strings.Contains(address, ",") {
			d.host = from(address)
		} else if colon := strings.LastIndexByte(address, ':'); colon > strings.LastIndexByte(address, ']') {
			d.port = from(address[colon+1:])
		}
		pairs = query + ";" + more
	}
	// Keywords win over the URL's own parts, and hostaddr over host.
	var address value
	for pair := range strings.FieldsFuncSeq(pairs, func(r rune) bool { return r == '&' || r == ';' || r == ' ' }) {
		key, text, ok := strings.Cut(pair, "=")
		if unescaped, err := url.PathUnescape(text); err == nil {
			text = unescaped
		}
		text = strings.Trim(text, `'"`)
		switch {
		case !ok:
		case wordlist.Has("host server source", strings.ToLower(key)):
			d.host = from(strings.TrimPrefix(text, "tcp:"))
		case key == "hostaddr":
			address = from(text)
		case strings.EqualFold(key, "port"):
			d.port = from(text)
		case wordlist.Has("dbname database databasename catalog", strings.ToLower(key)):
			d.name = from(text)
		}
	}
	d.host = or(address, d.host)
	return d
}

func (b *builder) database(e effect.Effect) {
	set := b.settings(e)
	d, client := set.client()
	if !client {
		d = set.framework()
		b.wantsTree = true // the migrations are files
	}
	s := b.section("Change a database, with %s", cmp.Or(e.Program, "the call"))
	if e.Elsewhere != "" && (!d.found() || boundary.Loopback(d.host.text)) {
		s.target("host or container", plain(e.Elsewhere))
	} else {
		s.fact("runs on", plain(e.Elsewhere))
	}
	if boundary.Loopback(d.host.text) && d.name.text != "" { // every developer's database is at localhost
		s.fact("database host", d.host)
	} else {
		s.target("database host", d.host)
	}
	s.fact("port", d.port)
	s.target("database name", d.name)
	if d.file.text != "" {
		s.target("database file", d.file, filepath.Base(d.file.text))
	}
	if !d.found() || !shell.Known(d.host.text) || strings.Contains(d.host.text, "$") {
		b.unknown("Which database it reaches.")
	}
	if client {
		for _, statement := range options(set.args, "-c --command -e --execute --eval -Q --query") {
			s.fact("runs", plain(statement))
		}
		for _, file := range options(set.args, "-f --file") {
			if path := absolute(set.dir, file); set.read(path) != "" {
				s.fact("runs the file", plain(b.near(path)))
				b.bindFile(path)
				b.include(b.newChanges().addText(b.near(path), set.read(path)))
			}
		}
	}
	b.input(s, e)
}

// named returns the connection that an argument spells out.
func (s settings) named() (d database) {
	for _, arg := range s.args {
		if strings.HasPrefix(arg, "-") {
			_, arg, _ = strings.Cut(arg, "=")
		}
		scheme, _, isURL := strings.Cut(arg, "://")
		isURL = isURL && !strings.ContainsAny(scheme, " '") && !wordlist.Has("file http https s3 gs github", scheme)
		if key, _, _ := strings.Cut(arg, "="); isURL || wordlist.Has("host hostaddr dbname user port Server Host", key) && key != arg {
			d = parseDatabase(plain(arg))
		}
	}
	return d
}

// client resolves a database's own client, none of which reads .env or DATABASE_URL.
func (s settings) client() (d database, ok bool) {
	operand := func(valued string) value {
		if rest := operands(s.args, valued); len(rest) > 0 && !strings.ContainsAny(rest[0], "=") && !strings.Contains(rest[0], "://") {
			return plain(rest[0])
		}
		return value{}
	}
	local := database{host: value{"localhost", "the client's default"}}
	switch name := program(s.e); name {
	case "psql", "pgcli", "dropdb", "createdb", "pg_restore", "dropuser", "vacuumdb":
		d = database{host: s.option("-h --host"), port: s.option("-p --port"), name: s.option("-d --dbname")}
		if name != "pg_restore" && name != "dropuser" {
			d.name = or(d.name, operand("-h --host -p --port -U --username -d --dbname -c --command -f --file -v --set --variable -o --output -F -P -L -R -T -O -E"))
		}
		if strings.ContainsAny(d.name.text, "=/") {
			d.name = value{}
		}
		if !shell.Known(d.name.text) { // it could be a whole URL
			return s.unresolved(), true
		}
		service := s.env("PGSERVICE").text
		for _, arg := range s.args {
			if _, rest, ok := strings.Cut(arg, "service="); ok {
				service, _, _ = strings.Cut(rest, " ")
			}
		}
		file := cmp.Or(s.env("PGSERVICEFILE").text, s.home(".pg_service.conf"))
		d = s.named().over(d).over(database{host: s.ini(file, service, "host"), port: s.ini(file, service, "port"), name: s.ini(file, service, "dbname")})
		d.host = or(s.env("PGHOSTADDR"), d.host)
		return d.over(database{host: s.env("PGHOST"), port: s.env("PGPORT"), name: s.env("PGDATABASE")}).over(local), true
	case "mysql", "mariadb", "mysqladmin", "mysqlimport", "mycli":
		d = database{host: s.option("-h --host"), port: s.option("-P --port"), name: s.option("-D --database")}
		if name != "mysqladmin" {
			d.name = or(d.name, operand("-h --host -P --port -u --user -D --database -e --execute -S --socket"))
		}
		file := absolute(s.dir, cmp.Or(option(s.args, "--defaults-file --defaults-extra-file"), s.home(".my.cnf")))
		for _, section := range []string{"mysql", "client"} {
			d = d.over(database{host: s.ini(file, section, "host"), port: s.ini(file, section, "port"), name: s.ini(file, section, "database")})
		}
		if option(s.args, "--login-path") != "" && d.host.text == "" {
			return d, true
		}
		return s.named().over(d).over(database{host: s.env("MYSQL_HOST"), port: s.env("MYSQL_TCP_PORT")}).over(local), true
	case "mongo", "mongosh", "mongorestore", "mongoimport":
		d = database{host: s.option("-h --host"), port: s.option("--port"), name: s.option("-d --db")}
		if address := operand("--host --port --eval -u --username -p --password -f --file --authenticationDatabase"); name == "mongo" || name == "mongosh" {
			if !shell.Known(address.text) {
				return s.unresolved(), true
			}
			d.name = address
			if strings.ContainsAny(address.text, "/:") {
				d = parseDatabase(plain("mongodb://" + address.text))
			}
		}
		return s.named().over(d).over(local), true
	case "redis-cli", "valkey-cli":
		if !shell.Known(option(s.args, "-u")) {
			return s.unresolved(), true
		}
		return s.named().over(database{host: s.option("-h"), port: s.option("-p"), name: s.option("-n")}).over(local), true
	case "sqlcmd":
		return database{host: or(s.option("-S"), s.env("SQLCMDSERVER")), name: or(s.option("-d"), s.env("SQLCMDDBNAME"))}.over(local), true
	case "sqlite3", "sqlite", "duckdb":
		if file := operand("-cmd -init -separator -c"); file.text != "" {
			d.file = plain(resolve(absolute(s.dir, file.text)))
		}
		return d, true
	}
	return d, false
}

// unresolved finds the value of a variable that the command passes as its connection, as in psql "$DATABASE_URL".
// If the environment lacks it, it can only come from the shell, which may have read .env.
func (s settings) unresolved() database {
	for _, rest := range strings.Split(s.b.Call.Command, "$")[1:] {
		name := strings.TrimPrefix(rest, "{")
		if end := strings.IndexFunc(name, func(r rune) bool { return r != '_' && (r < 'A' || r > 'Z') && (r < '0' || r > '9') }); end >= 0 {
			name = name[:end]
		}
		if d := parseDatabase(s.env(name)); d.found() {
			return d
		}
		if d := parseDatabase(s.dotenv(name, ".env")); d.found() {
			s.b.unknown("Whether the shell has %s from .env: it isn't in this environment.", name)
			return d
		}
	}
	return database{}
}
