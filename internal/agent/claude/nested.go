package claude

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"countersign/internal/textfile"
)

// nestedSkills is where, below the project, its subfolders' skills are.
const nestedSkills = "/**/.claude/skills/**"

// maxFolders bounds the search for skills in subfolders.
var maxFolders = 100_000

// mayInvokeSkills reports whether a rule or a subagent can set off a skill that grants something.
// If not, the search of the project's subfolders is saved.
func (s *Settings) mayInvokeSkills() bool {
	opens := func(r *rule) bool { return r.tool == "Skill" }
	return slices.ContainsFunc(s.allow.rules, opens) ||
		slices.ContainsFunc(s.extensions, func(e *extension) bool { return e.preloads.present() })
}

// readNestedSkills reads the skills in each subfolder's .claude, which the agent loads once it reads
// a file there, unless git ignores the subfolder.
func (s *Settings) readNestedSkills() {
	ignored := s.ignoredFolders()
	for queue, seen := []string{s.dir}, 0; len(queue) > 0; queue, seen = queue[1:], seen+1 {
		if seen > maxFolders {
			s.skip(s.dir, "its subfolders may hold skills", fmt.Errorf("it has more than %d folders that .gitignore doesn't name", maxFolders))
			return
		}
		dir := queue[0]
		entries, _ := os.ReadDir(dir) // the agent can't read a file in a folder that we can't list
		for _, entry := range entries {
			name := path.Join(dir, entry.Name())
			switch below := strings.TrimPrefix(name, s.dir); {
			case entry.Name() == ".claude" && dir != s.dir && name != s.configDir:
				s.readSkills(name+"/skills", origin{scope: userScope, folder: strings.TrimPrefix(dir, s.dir+"/")})
			case entry.IsDir() && entry.Name() != ".git" && !ignored[entry.Name()] && !ignored[below]:
				queue = append(queue, name)
			}
		}
	}
}

// ignoredFolders returns the names, and the paths from /, that the project's .gitignore spells out.
// Passing over less than git does costs only time.
func (s *Settings) ignoredFolders() map[string]bool {
	ignored := map[string]bool{}
	if fileSize(s.repo+"/.git") < 0 {
		return ignored
	}
	text, _ := textfile.ReadBytes(s.dir+"/.gitignore", maxFileSize) // without one, nothing is ignored
	for line := range strings.Lines(string(text)) {
		line = strings.TrimSuffix(strings.TrimPrefix(strings.TrimRight(line, " \r\n"), "**/"), "/")
		if back, negated := strings.CutPrefix(line, "!"); negated {
			for name := range ignored {
				if matchSegment(path.Base(back), path.Base(name)) {
					delete(ignored, name)
				}
			}
		} else if strings.Contains(line, "/") {
			ignored[path.Join("/", line)] = true
		} else {
			ignored[line] = true
		}
	}
	return ignored
}
