package effect

import (
	"path"
	"slices"
	"strings"

	"countersign/internal/boundary"
	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// What the libraries of the common languages call the things that matter here.
const (
	treeDeleters = "rmtree rm rmSync rmdirSync removeSync rm_rf rm_r remove_tree rimraf rimrafSync RemoveAll emptyDir emptyDirSync"
	fileDeleters = "unlink unlinkSync rm_f Remove"
	writers      = "writeFile writeFileSync appendFile appendFileSync createWriteStream write_text write_bytes file_put_contents WriteFile writeTextFile"
	copiers      = "copy copy2 copyfile copytree move copyFileSync cpSync renameSync rename"
	spawners     = "system popen execSync execFile execFileSync spawn spawnSync check_call check_output Popen getoutput shell_exec passthru Command execa execaSync execv execvp execl execlp"
	// shellSpawners always hand their text to a shell.
	shellSpawners = "system popen exec execSync getoutput shell_exec passthru"
	importers     = "require import from require_relative"
	sockets       = "connect create_connection createConnection HTTPSConnection HTTPConnection gethostbyname getaddrinfo lookup resolve4 Dial SMTP SMTP_SSL FTP"
	networks      = "fetch requests urllib3 urlopen urlretrieve httpx aiohttp http https axios got undici ky HTTP open-uri LWP curl_init file_get_contents WebSocket goto socket net dns smtplib ftplib paramiko"
	databases     = "psycopg psycopg2 asyncpg pymysql mysql mysql2 sqlalchemy pg PrismaClient"
	// rowDeleters are the methods by which an ORM empties a table.
	rowDeleters = "delete_all destroy_all update_all deleteMany delete_many drop_all dropDatabase drop_database flushall flushdb"
	// quiet functions do nothing with an address but look at it.
	quiet = "print log error warn info puts echo replace replaceAll sub write assertEqual startswith startsWith includes urlparse urljoin URL Error stringify dumps"
)

// call labels a call of a function, and returns its value. The method is the last part of its name.
func (r *reader) call(name, method string, receiver value, args []value) value {
	first := receiver
	if len(args) > 0 {
		first = args[0]
	}
	if r.judging {
		r.effects(name, method, receiver, args)
	} else if r.spawns(name, method) && first.text == shell.Any && first.list == nil {
		r.noteRunner()
	}
	switch {
	case method == "walk":
		r.walked = first.text
	case wordlist.Has("home homedir UserHomeDir", method), wordlist.Has("getenv Getenv get", method) && first.text == "HOME":
		return value{text: r.boundary.Home}
	case wordlist.Has("cwd getcwd", method):
		return value{text: r.dir}
	case wordlist.Has("mkdtemp mkdtempSync mkstemp mktmpdir MkdirTemp TemporaryDirectory NamedTemporaryFile gettempdir tmpdir", method):
		return value{text: tempName}
	case method == "join" && first.list != nil:
		return value{text: strings.Join(first.list[:min(len(first.list), maxNesting)], " ")}
	case wordlist.Has("join Join Path resolve", method) && len(args) > 0:
		return joined(args)
	case method == "joinpath", method == "glob" && name != "glob.glob" && name != "glob" && name != "Dir.glob":
		return joined(append([]value{receiver}, args...))
	case method == "rglob":
		return joined(append([]value{receiver, {text: "**"}}, args...))
	case method == "scandir" && len(args) > 0:
		return joined([]value{first, {text: "*"}})
	case method == "iterdir":
		return joined([]value{receiver, {text: "*"}})
	case wordlist.Has("listdir readdirSync", method):
		return value{text: "*"}
	case method == "dirname" && shell.Known(first.text):
		return value{text: path.Dir(first.text)}
	case method == "split" && (len(args) == 0 || name == "shlex.split"):
		return value{text: shell.Any, list: flatten([]value{{list: strings.Fields(first.text)}})}
	case wordlist.Has("str list sorted glob globSync expanduser abspath realpath expand_path resolve absolute", method):
		return first
	}
	return unknownValue
}

// noteRunner takes the function that is being read for one that runs the command that it is given.
func (r *reader) noteRunner() {
	if r.function != "" && !slices.Contains(r.runners, r.function) && len(r.runners) < maxNesting {
		r.runners = append(r.runners, r.function)
	}
}

func joined(parts []value) value {
	file := ""
	for _, part := range parts {
		if file == "" || path.IsAbs(part.text) && !shell.Known(file) {
			file = part.text
		} else if len(file)+len(part.text) < maxPath {
			file += "/" + part.text
		}
	}
	return value{text: file}
}

// effects labels what a call does.
func (r *reader) effects(name, method string, receiver value, args []value) {
	target, inline := receiver, r.file == ""
	if len(args) > 0 && !wordlist.Has("write_text write_bytes", method) {
		target = args[0]
	}
	module, _, _ := strings.Cut(name, ".")
	switch {
	case r.spawns(name, method):
		if target.list == nil && (wordlist.Has(shellSpawners, method) || r.uses("shell")) {
			r.splices(target.text)
		}
		r.spawn(args)
	case wordlist.Has("exec eval", name) && inline && len(args) > 0 && !shell.Known(target.text) && r.uses("base64 b64decode atob fromhex decode decompress"):
		r.add(Unresolved, "code that is decoded and then run", "")
	case wordlist.Has(treeDeleters, method):
		r.paths(target, inline && len(args) > 0, r.remove)
	case wordlist.Has(fileDeleters, method), method == "remove" && wordlist.Has("os fs fse Deno FileUtils", module), name == "File.delete":
		if r.walked != "" && !shell.Known(target.text) && !r.boundary.Inside(r.resolve(r.walked)) {
			target = value{text: r.walked + "/*"}
		}
		r.paths(target, false, r.remove)
	case wordlist.Has(writers, method), wordlist.Has("File.write Bun.write", name), method == "open" && len(args) > 1 && strings.IndexAny(args[1].text, "wa") == 0:
		r.paths(target, false, r.edit)
	case method == "open" && len(args) == 1 && wordlist.Has("w a wb ab", target.text):
		r.paths(receiver, false, r.edit)
	case wordlist.Has(copiers, method) && len(args) > 1 && wordlist.Has("shutil os fs require FileUtils", module):
		if r.paths(args[1], false, r.edit); !strings.HasPrefix(method, "c") {
			r.paths(target, false, func(moved string) { r.write(moved, Touch) })
		}
	case method == "chdir" && shell.Known(target.text):
		r.dir = r.resolve(target.text)
	case wordlist.Has(importers, method) && strings.HasPrefix(target.text, "."):
		r.imported(path.Dir(r.file), target.text, r.language)
	case wordlist.Has(sockets, method) && r.online:
		for _, host := range flatten(args) {
			if shell.Known(host) && strings.Contains(host, ".") && !strings.ContainsAny(host, "/ ") && !r.uses("sqlite3 duckdb") {
				r.url(host)
			}
		}
	case wordlist.Has("execute query executemany text", method) && r.uses(databases) && !r.uses("sqlite3") && strings.Contains(target.text, " "):
		r.sql(target.text)
	case inline && r.deletesRows(name, method):
		r.add(Irreversible, "", Database)
	case r.uses("boto3") && !r.uses("moto") && (strings.HasPrefix(method, "delete_") || strings.HasPrefix(method, "terminate_")):
		r.add(Irreversible, method, Cloud)
	case inline && module == "stripe" && wordlist.Has("create cancel delete capture confirm", method):
		r.add(Irreversible, name, Payment)
	}
}

func (r *reader) deletesRows(name, method string) bool {
	switch method {
	case "delete":
		return strings.Contains(name, ".objects.") // as Django has it
	case "drop":
		return r.uses("pymongo MongoClient")
	}
	return wordlist.Has(rowDeleters, method)
}

// spawns reports whether a function starts a command.
func (r *reader) spawns(name, method string) bool {
	module, _, _ := strings.Cut(name, ".")
	switch {
	case wordlist.Has(spawners, method), slices.Contains(r.runners, name), name == "os.execute":
		return true
	case name == "exec" && wordlist.Has("php pl rb", r.language), name == "script" && r.language == "applescript":
		return true
	}
	// These names are common, so they count only where they come from a module that starts commands.
	imported := name == method || wordlist.Has("subprocess cp child_process require", module)
	return wordlist.Has("run call exec", method) && imported && r.uses("subprocess child_process")
}

// paths applies an effect to the paths that a value names. One that isn't known counts only if that is asked for.
func (r *reader) paths(v value, evenUnknown bool, effect func(string)) {
	for _, name := range v.all() {
		if name != "" && (evenUnknown || !strings.HasPrefix(name, shell.Any)) && !strings.Contains(name, "\n") && r.budget.Spend(commandSteps) {
			effect(r.home(name))
		}
	}
}

func (r *reader) home(name string) string {
	if name == "~" || strings.HasPrefix(name, "~/") {
		return r.boundary.Home + name[1:]
	}
	return name
}

// spawn labels a command that is given as a line of shell, or as a program and its arguments.
func (r *reader) spawn(args []value) {
	if len(args) == 0 {
		return
	}
	words := flatten(args)
	if len(args) == 2 && len(args[1].list) > 0 && args[1].list[0] == args[0].text {
		words = words[1:] // as execvp has it
	}
	if len(words) == 0 || strings.HasPrefix(words[0], shell.Any) {
		return
	}
	if args[0].list == nil && strings.Contains(words[0], " ") {
		r.shellIfParses(words[0])
		return
	}
	if len(args) > 1 && args[len(args)-1].list == nil && words[len(words)-1] == shell.Any {
		words = words[:len(words)-1] // options, or a callback
	}
	r.run(words)
}

// literal labels a string that may be an address or a path, whatever is done with it.
func (r *reader) literal(text, callee string) {
	if !r.judging || len(text) > maxPath || r.seen[text] || strings.ContainsAny(text, " \n") {
		return
	}
	switch _, address, isURL := strings.Cut(text, "://"); {
	case !isURL:
		if r.seen[text] = true; shell.Known(text) && strings.ContainsAny(text, "./_") {
			r.mention(r.home(text))
		}
	case r.Live && wordlist.Has("test testserver", boundary.Host(text)): // what test clients call the app
	case r.online && !wordlist.Has(quiet, callee) && (r.file == "" || !strings.HasPrefix(address, shell.Any)):
		r.seen[text] = true
		r.url(text)
	}
}

func (s site) shellIfParses(text string) {
	if text != "" && shell.Parses(text) {
		s.shell(text, nil)
	}
}

// imported follows an import of the project's own code. That only serves to find witnesses.
func (s site) imported(dir, name, language string) {
	if s.Live || len(s.label.Scripts) > maxFollowed {
		return
	}
	for _, suffix := range []string{"", "." + language, ".js", ".ts", "/index.js", "/__init__.py"} {
		file := s.resolve(path.Join(dir, name+suffix))
		if s.exists(file) && !slices.Contains(s.label.Scripts, file) {
			s.runs(file, s.payload(file))
			s.enter(file, "", func(text string) { s.code(text, file, language) })
			return
		}
	}
}
