package record

import (
	"cmp"
	"encoding/xml"
	"path/filepath"
	"strings"

	"countersign/internal/effect"
	"countersign/internal/wordlist"
)

func (b *builder) publish(e effect.Effect) {
	set := b.settings(e)
	name, version, registry := set.release()
	name = or(name, plain(e.Target))
	s := b.section("Publish, with %s", cmp.Or(e.Program, "the call"))
	s.target("package", name)
	s.target("version", version)
	s.fact("registry", registry)
	s.fact("tag", set.option("--tag"))
	if name.text == "" {
		b.unknown("Which package is published.")
	}
	if version.text == "" {
		b.unknown("Which version is published.")
	}
	if bump := set.switched("npm version", "pnpm version", "yarn version", "poetry version", "uv version"); bump.text != "" {
		b.warn("The call changes the version (%s) before it publishes.", bump.text)
	}
	b.wantsTree = true
}

// release returns what a tool would publish, and where to if that isn't the tool's default.
func (s settings) release() (name, version, registry value) {
	rest := operands(s.args, "--tag --access --otp --registry -w --workspace --filter -C --dir --prefix -r --repository --repository-url -u -p --username --password --token")
	last := ""
	if len(rest) > 1 {
		last = rest[len(rest)-1]
	}
	name, version = s.archive(rest)
	if name.text != "" {
		return name, version, s.option("--registry --repository --repository-url -r --host --source")
	}
	switch program(s.e) {
	case "npm", "pnpm", "yarn", "bun", "vsce":
		if folder := absolute(s.dir, cmp.Or(option(s.args, "-w --workspace --filter"), last)); exists(filepath.Join(folder, "package.json")) {
			s.dir = folder
		} else if chosen := s.option("-w --workspace --filter"); chosen.text != "" {
			return chosen, value{}, s.option("--registry")
		}
		for _, arg := range s.args {
			if wordlist.Has("--workspaces -ws -r --recursive", arg) {
				return value{}, value{}, s.option("--registry")
			}
		}
		if len(rest) > 1 && wordlist.Has("unpublish deprecate", rest[0]) {
			if at := strings.LastIndexByte(rest[1], '@'); at > 0 {
				return plain(rest[1][:at]), plain(rest[1][at+1:]), s.option("--registry")
			}
			return plain(rest[1]), plain("all"), s.option("--registry")
		}
		manifest := s.document(s.find("package.json"))
		return manifest.get("name"), manifest.get("version"), or(s.option("--registry"), manifest.get("publishConfig", "registry"),
			s.env("npm_config_registry NPM_CONFIG_REGISTRY"), s.ini(s.find(".npmrc"), "", "registry"), s.ini(s.home(".npmrc"), "", "registry"))
	case "cargo":
		manifest := s.document(s.find(cmp.Or(option(s.args, "--manifest-path"), "Cargo.toml")))
		name, version = manifest.get("package", "name"), manifest.get("package", "version")
		if chosen := s.option("-p --package"); chosen.text != "" && chosen.text != name.text {
			name, version = chosen, value{}
		}
		return name, or(s.option("--version"), version, manifest.get("workspace", "package", "version")), s.option("--registry")
	case "twine", "poetry", "uv", "hatch", "flit", "pdm":
		manifest := s.document(s.find("pyproject.toml"))
		return or(manifest.get("project", "name"), manifest.get("tool", "poetry", "name")),
			or(manifest.get("project", "version"), manifest.get("tool", "poetry", "version")), s.option("-r --repository --repository-url --publish-url")
	case "docker", "podman", "buildah":
		image := cmp.Or(option(s.args, "-t --tag"), last)
		if colon := strings.LastIndexByte(image, ':'); colon > strings.LastIndexByte(image, '/') {
			return plain(image[:colon]), plain(image[colon+1:]), value{}
		}
		return plain(image), value{"latest", "no tag is given"}, value{}
	case "mvn", "mvnw":
		var pom struct {
			Name    string `xml:"artifactId"`
			Version string `xml:"version"`
		}
		_ = xml.Unmarshal([]byte(s.read(s.find("pom.xml"))), &pom) // what it lacks is reported as not known
		return value{pom.Name, "pom.xml"}, value{pom.Version, "pom.xml"}, value{}
	case "dart", "flutter":
		manifest := s.document(s.find("pubspec.yaml"))
		return manifest.get("name"), manifest.get("version"), manifest.get("publish_to")
	case "gh", "glab":
		if len(rest) > 2 {
			version = plain(rest[2])
		}
		return or(s.option("-R --repo"), s.origin()), version, value{}
	}
	return name, version, registry
}

// archive reads NAME-VERSION from the built files that the command names.
func (s settings) archive(args []string) (name, version value) {
	var versions []string
	for _, arg := range args {
		files, _ := filepath.Glob(absolute(s.dir, arg))
		for _, file := range files {
			base := filepath.Base(file)
			if !wordlist.Has(".whl .gz .tgz .gem .nupkg", filepath.Ext(base)) || wordlist.Has("gh glab", program(s.e)) {
				continue
			}
			s.b.bindFile(file)
			stem := strings.TrimSuffix(strings.TrimSuffix(base, filepath.Ext(base)), ".tar")
			for i := 1; i+1 < len(stem); i++ {
				if (stem[i] == '-' || stem[i] == '.') && stem[i+1] >= '0' && stem[i+1] <= '9' {
					number := stem[i+1:]
					if filepath.Ext(base) == ".whl" {
						number, _, _ = strings.Cut(number, "-")
					}
					name, versions = value{stem[:i], s.b.near(file)}, appendNew(versions, number)
					break
				}
			}
		}
	}
	return name, plain(strings.Join(versions, ", "))
}
