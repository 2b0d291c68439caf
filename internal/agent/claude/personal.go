package claude

import "strings"

// Personal reports whether a file holds one person's settings for a project, which aren't meant to be committed.
func Personal(file string) bool { return strings.HasSuffix("/"+file, "/.claude/settings.local.json") }
