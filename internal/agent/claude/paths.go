package claude

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"countersign/internal/wordlist"
)

// absolutePath returns name as a clean absolute path with forward slashes.
func absolutePath(name, cwd, home string) string {
	switch {
	case hasDrive(name):
		return path.Clean(strings.ReplaceAll(name, `\`, "/"))
	case home != "" && (name == "~" || strings.HasPrefix(name, "~/")):
		return path.Join(home, name[1:])
	}
	if name = filepath.ToSlash(name); path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(filepath.ToSlash(cwd), name)
}

// patternFolder returns the folder that a pattern starts in.
func patternFolder(pattern string) string {
	return path.Dir(pattern[:strings.IndexAny(pattern+"*", "*?[{")] + "x")
}

func hasDrive(name string) bool {
	return len(name) > 2 && name[1] == ':' && (name[2] == '/' || name[2] == '\\')
}

// segments splits a path as rules see it: in lower case, and with C:/x as /c/x.
func segments(name string) []string {
	if hasDrive(name) {
		name = name[:1] + name[2:]
	}
	return slices.DeleteFunc(strings.Split(strings.ToLower(strings.TrimPrefix(name, "/")), "/"), func(part string) bool { return part == "" })
}

func inside(name, dir string) bool {
	rest, ok := strings.CutPrefix(name, dir)
	return ok && dir != "" && (rest == "" || rest[0] == '/' || dir == "/")
}

func baseName(name string) string { return name[strings.LastIndexByte(name, '/')+1:] }

// aliases returns a path and, if it is reached through a link, where that leads.
// A link above the project or the home folder doesn't count, since rules are anchored below it.
func (s *Settings) aliases(name string) []string {
	if len(name) > 4096 {
		return []string{name}
	}
	target := s.links.Real(name)
	for _, top := range []string{s.dir, s.home} {
		if resolved := s.links.Real(top); inside(target, resolved) {
			target = path.Join(top, target[len(resolved):])
			break
		}
	}
	return slices.Compact([]string{name, target})
}

// folderOf returns the working folder that holds a path.
func (s *Settings) folderOf(name string) (folder, bool) {
	for _, f := range s.folders {
		if inside(name, f.path) || inside(name, s.links.Real(f.path)) {
			return f, true
		}
	}
	return folder{}, false
}

func (s *Settings) inFolders(names ...string) bool {
	for _, name := range names {
		if _, ok := s.folderOf(name); !ok {
			return false
		}
	}
	return true
}

// No allow rule lets the agent write these unasked, wherever they are.
const (
	protectedFolders = ".git .claude .vscode .idea .husky .cargo .devcontainer .yarn .mvn"
	protectedFiles   = ".gitconfig .gitmodules .claude.json .mcp.json .devcontainer.json .bashrc .bash_profile " +
		".bash_login .bash_aliases .bash_logout .zshrc .zprofile .zshenv .zlogin .zlogout .profile .envrc .npmrc " +
		".yarnrc .yarnrc.yml .pnp.cjs .pnp.loader.mjs .pnpmfile.cjs bunfig.toml .bunfig.toml .bazelrc .bazelversion " +
		".bazeliskrc .pre-commit-config.yaml gradle-wrapper.properties maven-wrapper.properties .ripgreprc pyrightconfig.json"
)

func (s *Settings) protected(name string) bool {
	parts := segments(name)
	for i, part := range parts {
		next := ""
		if i+1 < len(parts) {
			next = parts[i+1]
		}
		switch {
		case part[0] != '.' && next != "": // only hidden folders are protected
		case part == ".claude" && (next == "worktrees" || isAgentMemory(parts[i:])):
		case wordlist.Has(protectedFolders, part), part == ".config" && next == "git":
			return true
		case next == "":
			stem, extension, _ := strings.Cut(strings.TrimPrefix(part, "."), ".")
			if wordlist.Has(protectedFiles, part) || wordlist.Has("lefthook lefthook-local", stem) && wordlist.Has("yml yaml toml json jsonc", extension) {
				return true
			}
		}
	}
	return slices.ContainsFunc(s.layers, func(l layer) bool { return l.doc.name == name })
}

// isAgentMemory reports whether a path within a project is a subagent's notes.
func isAgentMemory(parts []string) bool {
	return len(parts) > 2 && parts[0] == ".claude" && wordlist.Has("agent-memory agent-memory-local", parts[1]) &&
		strings.HasSuffix(parts[len(parts)-1], ".md") && !slices.Contains(parts, "skills")
}
