package evidence

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"unicode"

	"countersign/internal/boundary"
	"countersign/internal/plural"
	"countersign/internal/wordlist"
)

var maxFiles = 500_000 // a test lowers it

const (
	// manyFiles of one type in one folder are protected as a pattern, which keeps the gate quick.
	manyFiles = 5
	skipped   = ".git node_modules vendor .venv venv .terraform .terragrunt-cache cdk.out __pycache__ .tox .next .gradle site-packages .claude"
	samples   = "testdata fixtures __fixtures__ examples example samples test tests __tests__ seeds migrations"
	code      = ".go .py .js .jsx .ts .tsx .rb .rs .java .kt .c .cc .cpp .cs .php .swift .ex .scala"
)

// tree is what a walk of the project found. Its paths start at the project.
type tree struct {
	files          int
	secrets        []string          // by the built-in names
	data           map[string]string // files of sensitive data, and why
	infrastructure map[string]string // files that define some, and of what sort
	hasCode        map[string]bool   // folders with a program's source somewhere below
}

func (s *survey) walk() *tree {
	t := &tree{data: map[string]string{}, infrastructure: map[string]string{}, hasCode: map[string]bool{}}
	_ = fs.WalkDir(os.DirFS(s.Boundary.Root), ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			s.gaps = append(s.gaps, fmt.Sprint("a folder wasn't read: ", err))
		case entry.IsDir() && wordlist.Has(skipped, entry.Name()):
			return fs.SkipDir
		case t.files == maxFiles:
			s.gaps = append(s.gaps, fmt.Sprintf("only the project's first %d files were looked at", maxFiles))
			return fs.SkipAll
		case entry.Type().IsRegular():
			t.files++
			s.look(t, file)
		}
		return nil
	})
	return t
}

func (s *survey) look(t *tree, file string) {
	if wordlist.Has(code, path.Ext(file)) {
		for dir := path.Dir(file); !t.hasCode[dir]; dir = path.Dir(dir) {
			t.hasCode[dir] = true
		}
	}
	folders := strings.Split(path.Dir(file), "/")
	if slices.ContainsFunc(folders, func(name string) bool { return wordlist.Has(samples, name) }) {
		return
	}
	s.readScripts(file)
	secret, sort := s.Boundary.Secret(s.Boundary.Root+"/"+file), infrastructureIn(s.Boundary.Root, file)
	if secret {
		t.secrets = append(t.secrets, file)
	} else if why := sensitiveData(s.Boundary, file); why != "" {
		t.data[file] = why
	}
	if sort != "" {
		t.infrastructure[file] = sort
	}
	if sort != "" || secret {
		for part := range strings.SplitSeq(strings.Replace(strings.TrimSuffix(file, path.Ext(file)), ".env", "", 1), "/") {
			if part = strings.TrimPrefix(part, "."); s.Boundary.Production(part) {
				sight(s.production, part, "the path "+file)
			}
		}
		if name, ok := strings.CutPrefix(path.Base(file), ".env."); ok && !strings.Contains(name, ".") && s.Boundary.Production(name) {
			sight(s.production, name, "the path "+file)
		}
	}
}

// sensitiveData says why a file seems to hold sensitive data, or returns "". It goes by the name alone.
func sensitiveData(b *boundary.Boundary, file string) string {
	name := strings.ToLower(file)
	ext := path.Ext(strings.TrimSuffix(strings.TrimSuffix(name, ".gz"), ".zst"))
	switch {
	case wordlist.Has(".kdbx .ovpn .p8 .ppk .keytab", ext):
		return "a " + ext + " file holds keys"
	case wordlist.Has(".dump .pgdump .rdb", ext), strings.HasSuffix(name, ".tfstate.backup"):
		return "it is a copy of a database or of Terraform's state"
	case !wordlist.Has(".csv .tsv .jsonl .ndjson .parquet .xlsx .sqlite .sqlite3 .db .sql", ext):
		return ""
	}
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return !unicode.IsLetter(r) }) {
		// A query about customers is code; a dump is data.
		if wordlist.Has("dump dumps backup backups", word) || ext != ".sql" && (b.Production(word) ||
			wordlist.Has("customer patient employee payroll salary salarie pii phi invoice password credential", strings.TrimSuffix(word, "s"))) {
			return fmt.Sprintf("a data file with %q in its path", word)
		}
	}
	return ""
}

func (s *survey) concludeSensitive(t *tree) {
	for _, pattern := range grouped(slices.Sorted(maps.Keys(t.data))) {
		s.conclude(boundary.Sensitive, pattern.path, boundary.Confirmed, "%s", t.data[pattern.first])
	}
	for _, pattern := range grouped(t.secrets) {
		s.conclude(boundary.Sensitive, pattern.path, boundary.BuiltIn, "its name is that of a file of secrets")
	}
	for _, pattern := range s.Boundary.Secrets() {
		store := strings.TrimSuffix(pattern, "/**")
		if _, err := os.Lstat(store); err == nil && strings.HasPrefix(s.Boundary.Short(store), "~/") {
			s.conclude(boundary.Sensitive, s.Boundary.Short(store), boundary.BuiltIn, "a credential store, which exists")
		}
	}
	s.orUnverified(boundary.Sensitive, "none of %s is named like secrets or sensitive data; contents aren't read", plural.Of(t.files, "file"))
}

// group is one file, or a pattern for many.
type group struct{ path, first string }

func grouped(files []string) (groups []group) {
	pattern := func(file string) string { return path.Join(path.Dir(file), "*"+path.Ext(file)) }
	alike := map[string]int{}
	for _, file := range files {
		alike[pattern(file)]++
	}
	for _, file := range files {
		switch n := alike[pattern(file)]; {
		case n >= manyFiles && path.Ext(file) != "":
			groups, alike[pattern(file)] = append(groups, group{pattern(file), file}), 0
		case n > 0:
			groups = append(groups, group{file, file})
		}
	}
	return groups
}

// infrastructureIn returns the sort of infrastructure that a file defines, or "".
func infrastructureIn(root, file string) string {
	switch name := strings.ToLower(path.Base(file)); {
	case wordlist.Has(".tf .tofu", path.Ext(name)), strings.HasSuffix(name, ".tf.json"), name == "terragrunt.hcl":
		return "Terraform"
	case path.Ext(name) == ".bicep":
		return "Bicep"
	case wordlist.Has("pulumi.yaml pulumi.yml", name):
		return "Pulumi"
	case name == "cdk.json":
		return "CDK"
	case name == "ansible.cfg":
		return "Ansible"
	case name == "chart.yaml":
		return "Helm"
	case wordlist.Has("kustomization.yaml kustomization.yml", name):
		return "Kubernetes"
	case !isYAML(name):
		return ""
	case path.Dir(file) == ".github/workflows", file == ".gitlab-ci.yml":
		return "CI"
	}
	text := "\n" + head(root+"/"+file, 4096)
	switch {
	case strings.Contains(text, "\nAWSTemplateFormatVersion:"):
		return "CloudFormation"
	case strings.Contains(text, "\napiVersion:") && strings.Contains(text, "\nkind:"):
		return "Kubernetes"
	}
	return ""
}

// folderFor returns the folder to protect for a file of infrastructure, or "" where that would take
// in the application's own code, each edit of which would then be a false alarm.
func (t *tree) folderFor(file string) string {
	dir := path.Dir(file)
	parts := strings.Split(dir, "/")
	for i, name := range parts {
		if above := path.Join(parts[:i+1]...); !t.hasCode[above] && wordlist.Has("infra infrastructure terraform deploy deployment deployments k8s kubernetes helm charts ops iac", name) {
			return above
		}
	}
	if dir != "." && (!t.hasCode[dir] || wordlist.Has("Pulumi CDK", t.infrastructure[file])) {
		return dir
	}
	return ""
}

func (s *survey) concludeInfrastructure(t *tree) {
	folders := map[string][]string{}
	var loose []string
	files := slices.Sorted(maps.Keys(t.infrastructure))
	for _, file := range files {
		if folder := t.folderFor(file); folder != "" {
			folders[folder] = nil
		}
	}
	for _, file := range files {
		top := ""
		for dir := path.Dir(file); dir != "."; dir = path.Dir(dir) {
			if _, ok := folders[dir]; ok {
				top = dir
			}
		}
		if top == "" {
			loose = append(loose, file)
		} else {
			folders[top] = append(folders[top], file)
		}
	}
	for _, folder := range slices.Sorted(maps.Keys(folders)) {
		if inside := folders[folder]; len(inside) > 0 {
			s.conclude(boundary.Infrastructure, folder, boundary.Confirmed, "holds %s of infrastructure, such as %s (%s)", plural.Of(len(inside), "file"), inside[0], t.infrastructure[inside[0]])
		}
	}
	for _, pattern := range grouped(loose) {
		s.conclude(boundary.Infrastructure, pattern.path, boundary.Confirmed, "%s, in a folder that holds other work too", t.infrastructure[pattern.first])
	}
	s.orUnverified(boundary.Infrastructure, "none of %s is of a sort that is known to define infrastructure", plural.Of(t.files, "file"))
}
