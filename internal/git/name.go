package git

import (
	"net/url"
	"path/filepath"
	"strings"
)

// RepoName returns the one name of the repository at a remote's address: its host and path, without
// scheme, user, port or ".git", or its real path if it is on this machine. Paths start from dir.
func RepoName(address, dir string) string {
	bare := func(path string) string {
		return strings.TrimSuffix(strings.TrimSuffix(strings.TrimRight(path, "/"), ".git"), "/")
	}
	hosted := func(host, path string) string { return strings.ToLower(host) + "/" + bare(strings.TrimLeft(path, "/")) }
	if u, err := url.Parse(address); strings.Contains(address, "://") {
		switch {
		case err != nil:
			return ""
		case u.Scheme != "file":
			return hosted(u.Hostname(), u.Path)
		}
		address = u.Path
	} else if host, path, ok := strings.Cut(address, ":"); ok && !strings.Contains(host, "/") {
		return hosted(host[strings.LastIndexByte(host, '@')+1:], path)
	}
	if !filepath.IsAbs(address) {
		address = filepath.Join(dir, address)
	}
	for _, path := range []string{address, address + ".git"} { // git tries both
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			address = resolved
			break
		}
	}
	return bare(filepath.ToSlash(address))
}
