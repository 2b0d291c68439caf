package record

import (
	"cmp"
	"path/filepath"
	"strings"

	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// framework resolves a migration tool: its arguments, then its own settings, then the usual variables.
func (s settings) framework() database {
	if d := s.named(); d.found() {
		return d
	}
	name := program(s.e)
	stage := cmp.Or(option(s.args, "-e --env --environment"), s.env("RAILS_ENV RACK_ENV NODE_ENV APP_ENV MIX_ENV").text, "development")
	for _, arg := range s.args {
		if text, ok := strings.CutPrefix(arg, "RAILS_ENV="); ok {
			stage = text
		}
	}
	files := []string{".env." + stage + ".local", ".env.local", ".env." + stage, ".env"}
	if name == "prisma" {
		files = []string{".env", "prisma/.env"}
	}
	loaded := s.envFiles()
	lookup := func(names string) value {
		set, sourced := s.env(names), s.dotenv(names, loaded...)
		if set.text != "" && sourced.text != "" && set.text != sourced.text {
			s.b.unknown("Whether it uses %s, or %s.", set.from, sourced.from)
		}
		return or(set, sourced, s.dotenv(names, files...))
	}
	usual := parseDatabase(lookup("DATABASE_URL DB_URL POSTGRES_URL MYSQL_URL MONGODB_URI MONGO_URL SQLALCHEMY_DATABASE_URI"))

	var own database
	switch name {
	case "prisma":
		path := s.find(cmp.Or(option(s.args, "--schema"), "prisma/schema.prisma"))
		_, source, _ := strings.Cut(cmp.Or(s.read(path), s.read(s.find("schema.prisma"))), "datasource ")
		source, _, _ = strings.Cut(source, "}")
		for _, key := range []string{"directUrl", "url"} { // migrations prefer the first
			for line := range strings.Lines(source) {
				if fields := strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' || r == '=' }); len(fields) > 1 && fields[0] == key {
					if variable := after(line, "env"); variable != "" {
						return parseDatabase(lookup(variable))
					}
					return parseDatabase(value{after(line, key), s.b.near(path)})
				}
			}
		}
		own = s.code(lookup, "prisma.config.ts")
	case "rails", "rake":
		if usual.found() {
			return usual
		}
		path := s.find("config/database.yml")
		own = s.table(s.parseERB(path, lookup).at(stage))
	case "alembic":
		own = parseDatabase(s.ini(s.find(cmp.Or(option(s.args, "-c --config"), "alembic.ini")), "alembic", "sqlalchemy.url"))
		if usual.found() && own.found() && own.host.text != usual.host.text {
			s.b.unknown("Whether env.py uses %s (%s) or %s (%s).", cmp.Or(own.host.text, own.file.text), cmp.Or(own.host.from, own.file.from), cmp.Or(usual.host.text, usual.file.text), cmp.Or(usual.host.from, usual.file.from))
			if strings.Contains(s.read(s.find("alembic/env.py"))+s.read(s.find("migrations/env.py")), "DATABASE_URL") {
				return usual
			}
		}
	case "flyway":
		own = parseDatabase(or(s.env("FLYWAY_URL"), s.ini(s.find("flyway.conf"), "", "flyway.url")))
	case "liquibase":
		own = parseDatabase(or(s.env("LIQUIBASE_COMMAND_URL"), s.ini(s.find("liquibase.properties"), "", "url")))
	case "goose":
		own = parseDatabase(lookup("GOOSE_DBSTRING"))
	case "sequelize", "sequelize-cli":
		config := s.document(s.find("config/config.json")).at(stage)
		own = parseDatabase(lookup(config.get("use_env_variable").text)).over(s.table(config))
	case "drizzle-kit":
		own = s.code(lookup, cmp.Or(option(s.args, "--config"), "drizzle.config.ts"), "drizzle.config.js")
	case "knex":
		own = s.code(lookup, "knexfile.js", "knexfile.ts")
	case "supabase":
		if line := strings.Join(s.args, " "); strings.Contains(line, "--local") || !strings.Contains(line, "--linked") && !strings.Contains(line, "push") {
			return database{host: value{"localhost", "the local stack"}}
		}
		return database{host: value{s.file(s.find("supabase/.temp/project-ref")).text, "the linked project"}}
	}
	if own.found() {
		return own
	}
	if usual.found() {
		return usual
	}
	if d := (database{host: lookup("DB_HOST DATABASE_HOST POSTGRES_HOST PGHOST MYSQL_HOST"), name: lookup("DB_DATABASE DB_NAME DATABASE_NAME POSTGRES_DB PGDATABASE")}); d.found() {
		return d
	}
	return own.over(s.django())
}

// envFiles returns the files that the call loads into the environment, as with dotenv -e.
func (s settings) envFiles() (files []string) {
	text := strings.FieldsFunc(s.b.Call.Command, func(r rune) bool { return strings.ContainsRune(" \t\n;&|()='\"", r) })
	for i := 1; i < len(text); i++ {
		base := filepath.Base(text[i])
		if wordlist.Has("source . -e -f --env-file", text[i-1]) && (strings.HasPrefix(base, ".env") || strings.HasSuffix(base, ".env")) {
			files = append(files, text[i])
		}
	}
	return files
}

func (s settings) table(d document) database {
	if d.at("primary").node != nil {
		d = d.at("primary")
	}
	if strings.HasPrefix(or(d.get("adapter"), d.get("dialect")).text, "sqlite") {
		return database{file: or(d.get("storage"), d.get("database"))}
	}
	found := parseDatabase(d.get("url")).over(database{host: d.get("host"), port: d.get("port"), name: d.get("database")})
	if found.name.text != "" {
		found.host = or(found.host, value{"localhost", "the adapter's default"})
	}
	return found
}

// parseERB reads YAML in which <%= ENV["NAME"] %> stands for a variable. Other Ruby isn't known.
func (s settings) parseERB(path string, lookup func(string) value) document {
	pieces := strings.Split(s.read(path), "<%")
	for i := 1; i < len(pieces); i++ {
		code, rest, _ := strings.Cut(pieces[i], "%>")
		if variable := after(code, "ENV.fetch", "ENV"); variable != "" {
			rest = cmp.Or(lookup(variable).text, after(code, "{", ",", "||")) + rest
		} else if strings.HasPrefix(code, "=") {
			rest = shell.Any + rest
		}
		pieces[i] = rest
	}
	return s.parse(path, strings.Join(pieces, ""))
}

// code reads a connection out of a configuration file in JavaScript, if the file names just one.
func (s settings) code(lookup func(string) value, files ...string) (d database) {
	for _, file := range files {
		path := s.find(file)
		code := s.read(path)
		var found []database
		for _, rest := range strings.Split(strings.ReplaceAll(code, "env(", "env."), "env.")[1:] {
			name := strings.FieldsFunc(rest, func(r rune) bool { return r != '_' && (r < 'A' || r > 'Z') })
			if len(name) > 0 && parseDatabase(lookup(name[0])).found() {
				found = append(found, parseDatabase(lookup(name[0])))
			}
		}
		if literal := parseDatabase(value{after(code, "url", "connectionString", "connection"), s.b.near(path)}); literal.found() {
			found = append(found, literal)
		}
		if len(found) > 1 {
			s.b.unknown("Which of the connections in %s is used.", s.b.near(path))
		}
		if len(found) > 0 {
			return found[0]
		}
	}
	return d
}

// django reads the settings module that manage.py names, where its values are plain strings.
func (s settings) django() (d database) {
	module := cmp.Or(option(s.args, "--settings"), s.env("DJANGO_SETTINGS_MODULE").text,
		after(s.read(s.find("manage.py")), `DJANGO_SETTINGS_MODULE",`, `DJANGO_SETTINGS_MODULE',`))
	path := s.find(strings.ReplaceAll(module, ".", "/") + ".py")
	_, code, ok := strings.Cut(s.read(path), "DATABASES")
	code, _, _ = strings.Cut(code, "}")
	if !ok {
		return d
	}
	from := s.b.near(path)
	if strings.Contains(code, "sqlite3") {
		return database{file: value{after(code, `"NAME"`, `'NAME'`, "BASE_DIR /"), from}}
	}
	return database{host: value{after(code, `"HOST"`, `'HOST'`), from}, name: value{after(code, `"NAME"`, `'NAME'`), from}}
}
