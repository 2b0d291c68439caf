package config

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const sample = `# Café
labels."acmectl deploy" = "irreversible deploy"

[boundary]
hosts = ["api.example.com", "https://Docs.example.com/", "[::2]:80"]
secrets = ["data/keys", "app/[id]/*.pem"]
branches = ["stage/*"]

[gate]
wait = "2m"

[gate.tiers]
commit = "cosign"
`

// newProject returns an empty repository, beside an empty home.
func newProject(t testing.TB) string {
	base, _ := filepath.EvalSymlinks(t.TempDir())
	t.Setenv("HOME", base+"/home")
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("XDG_STATE_HOME", "")
	write(t, base+"/shop/.git/HEAD", "")
	return base + "/shop"
}

func write(t testing.TB, file, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func load(t *testing.T, dir string) *Config {
	t.Helper()
	c, err := Load(dir, false)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestAsEditorsSaveIt(t *testing.T) {
	root, crlf := newProject(t), strings.ReplaceAll(sample, "\n", "\r\n")
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(sample)
	for _, file := range []string{UserFile(), root + "/" + ProjectFile} {
		var want *Config
		for _, text := range []string{
			sample, crlf, "\ufeff" + crlf, little, big, "\n\n" + strings.TrimSpace(sample), strings.ReplaceAll(sample, "\n", " \t\n"),
			strings.NewReplacer("[gate]", "[Gate]", "[gate.", "[Gate.", "hosts", "Hosts", "cosign", "COSIGN", `"data/keys"`, `" data/keys "`).Replace(sample),
		} {
			write(t, file, text)
			got := load(t, root)
			if got.Unaccepted = nil; want == nil {
				want = got
			}
			if !reflect.DeepEqual(got, want) || got.Gate.Tiers["commit"] != "cosign" {
				t.Errorf("%q\n got %+v\nwant %+v", text, got, want)
			}
		}
	}
}

var mistakes = map[string]string{
	"[gate]\nwacth = true":                          ":2: there is no setting gate.wacth",
	"[bounds]\nsecrets = ['a']":                     ":1: there is no setting bounds",
	"secrets = ['a']":                               "there is no setting secrets",
	"[gate]\nwatch = 'false'":                       ":2: ",
	"[gate]\nwait = 90":                             `such as "90s"`,
	"[gate]\nwait = '-1m'":                          `such as "90s"`,
	"[gate.tiers]\ncomit = 'cosign'":                "use one of",
	"[gate.tiers]\ncommit = 'co-sign'":              "must be one of",
	"[gate.tiers]\ngate = 'pass'":                   "use one of",
	"[gate]\ntiers = 'cosign'":                      ":2: ",
	"labels.x = 'irreversable deploy'":              "not a role",
	"boundary.visibility = 'internal'":              `"public" or "private"`,
	"boundary.secrets = 'a'":                        ":1: ",
	"boundary.secrets = [“a”]":                      "curly quote",
	"gate.wait\u00a0= '1m'":                         "no-break space",
	`boundary.secrets = ['data\keys']`:              "forward slashes",
	"boundary.secrets = ['*.{pem,key}']":            "only wildcards",
	"boundary.secrets = ['a.pem, b.pem']":           "its own quotes",
	"boundary.secrets = ['$HOME/keys']":             "aren't expanded",
	"boundary.inert = ['']":                         "empty item",
	"boundary.branches = ['main, stage']":           "its own quotes",
	"boundary.branches = ['^stage']":                "only wildcard",
	"boundary.hosts = ['git.example.com/acme']":     "the whole host",
	"boundary.hosts = ['*example.com']":             "only end alike",
	"boundary.hosts = ['my host.example']":          "its own quotes",
	"run.closed_ports = [5432]":                     "move [run]",
	"[[alert]]\ncommand = 'x'":                      "move [[alert]]",
	"version = 2":                                   "upgrade",
	"# Caf\xe9":                                     "save it as UTF-8",
	"[\x00g\x00a\x00t\x00e\x00]\x00":                "save it as UTF-8",
	"[gate]\nwatch = false\n[gate]\nwatch = true\n": ":3: ",
}

func TestMistakesAreErrors(t *testing.T) {
	root := newProject(t)
	file := root + "/" + ProjectFile
	refused := func(want string) {
		t.Helper()
		if _, err := Load(root, false); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), file) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	for text, want := range mistakes {
		write(t, file, text)
		refused(want)
	}
	write(t, file, strings.Repeat("\n", maxSize+1))
	refused("limit of 1 MB")
	write(t, file, "a = "+strings.Repeat("[", maxSize/2))
	refused(":1: ")
	if os.Remove(file); os.Symlink("gone", file) == nil {
		refused("doesn't exist")
	}
}

func TestOnlyAnAcceptedFileLoosens(t *testing.T) {
	for text, inForce := range map[string]func(*Config) bool{
		"gate.watch = true":                                 func(c *Config) bool { return c.Gate.Watch },
		"gate.tiers.commit = 'pass'":                        func(c *Config) bool { return Tier(c.Gate.Tiers, "commit") == "pass" },
		"boundary.inert = ['*.tf']":                         func(c *Config) bool { return len(c.Boundary.Inert) > 0 },
		"labels.mcp__shop = 'harmless'":                     func(c *Config) bool { return len(c.Labels) > 1 },
		"labels.'./acmectl ship -' = 'harmless'":            func(c *Config) bool { return len(c.Labels) > 1 },
		"[[program]]\nname = 'acmectl ship it'":             func(c *Config) bool { return len(c.Programs) > 0 },
		"[[server]]\nname = 'shop'\ntools.'*' = 'harmless'": func(c *Config) bool { return len(c.Servers) > 0 },
	} {
		root := newProject(t)
		write(t, UserFile(), "labels.'acmectl ship' = 'irreversible deploy'")
		write(t, root+"/"+ProjectFile, text)
		c := load(t, root)
		if inForce(c) || len(c.Unaccepted) != 1 {
			t.Fatalf("%s is in force at once", text)
		}
		if err := c.Unaccepted[0].Accept(); err != nil || !inForce(load(t, root)) {
			t.Errorf("%s is not in force once accepted: %v", text, err)
		}
		if write(t, root+"/"+ProjectFile, text+"\n"); inForce(load(t, root)) {
			t.Errorf("%s is in force after a change", text)
		}
	}
}

func TestAFolderKeepsItsRepositorysConfig(t *testing.T) {
	root := newProject(t)
	write(t, root+"/"+ProjectFile, "gate.tiers.commit = 'forbid'\nlabels.acmectl = 'change'")
	write(t, root+"/web/"+ProjectFile, "gate.tiers.push = 'forbid'")
	if c := load(t, root+"/web"); len(c.Gate.Tiers) != 2 || len(c.Labels) != 1 || len(c.Unaccepted) > 0 {
		t.Errorf("config = %+v", c)
	}
}

func TestStraysAndRelativeFolders(t *testing.T) {
	root := newProject(t)
	want := UserFile()
	if t.Setenv("XDG_CONFIG_HOME", "."); UserFile() != want {
		t.Errorf("the user's config is %s", UserFile())
	}
	for _, file := range []string{want, want + ".txt", root + "/" + ProjectFile, root + "/countersign.toml"} {
		write(t, file, "")
	}
	if got := Strays(root); !slices.Equal(got, []string{root + "/countersign.toml", want + ".txt"}) {
		t.Errorf("strays = %q", got)
	}
}

// FuzzProjectFile checks that no file of a project's, until it is accepted, takes anything from the user's gate.
func FuzzProjectFile(f *testing.F) {
	newProject(f)
	f.Add(sample)
	f.Add("[gate]\nwatch = true\nproxy_log = 'a'\ntiers = {push = 'pass', unknown = 'sign'}\n[boundary]\nvisibility = 'private'\ninert = ['a']")
	f.Add("[[program]]\nname = 'a|b c'\noptions.'-x' = 'read'\n[[server]]\nname = 's'\ntools.t = 'irreversible payment'")
	for text := range mistakes {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		project, err := parse(ProjectFile, []byte(text))
		if err != nil {
			if !strings.HasPrefix(err.Error(), ProjectFile) || strings.ContainsFunc(err.Error(), func(r rune) bool { return r < ' ' }) {
				t.Fatalf("the error %q names no file, or isn't plain text", err)
			}
			return
		}
		const users = "gate.tiers = {push = 'forbid', unknown = 'sign'}\nboundary = {visibility = 'public', secrets = ['s']}"
		before, _ := parse(UserFile(), []byte(users))
		c, _ := parse(UserFile(), []byte(users))
		c.lay(project, Proposal{ProjectFile, []byte(text)}, false)
		for reason := range strings.FieldsSeq(strings.Join(defaultTiers, " ") + " gate wipe") {
			if rank(Tier(c.Gate.Tiers, reason)) < rank(Tier(before.Gate.Tiers, reason)) {
				t.Errorf("%s is lowered", reason)
			}
		}
		b := c.Boundary
		c.Gate.Tiers = nil
		if !reflect.DeepEqual(c.Gate, Gate{}) || b.Visibility != "public" || b.Secrets[0] != "s" ||
			len(b.Hosts)+len(b.Inert)+len(c.Programs)+len(c.Alerts)+len(c.Run.Writable) > 0 {
			t.Errorf("loosened: %+v", c)
		}
	})
}
