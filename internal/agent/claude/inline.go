package claude

import (
	"regexp"
	"strconv"
	"strings"
	"sync"

	"countersign/internal/effect"
	"countersign/internal/policy"
	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// inlineCommand finds what the agent runs as it loads a skill: !`command`, or a fence that opens with "!".
var inlineCommand = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile("(?s)```!\\s*(.*?)```|(?:^|[\\s\\pZ\\x{feff}])!`([^`]+)`")
})

func inlineCommands(skill string) (commands []string) {
	if !strings.Contains(skill, "!`") && !strings.Contains(skill, "```!") { // far quicker than the search
		return nil
	}
	for _, match := range inlineCommand().FindAllStringSubmatch(skill, -1) {
		commands = append(commands, strings.TrimSpace(match[1]+match[2]))
	}
	return commands
}

// inlineSkills returns the skills with inline commands that a name may mean.
func (s *Settings) inlineSkills(name string) (skills []*extension) {
	for _, e := range s.withInline {
		if e.name == name || e.alias == name || strings.HasSuffix(e.name, ":"+name) {
			skills = append(skills, e)
		}
	}
	return skills
}

// preloaded returns the skills whose inline commands run when a subagent starts.
func (s *Settings) preloaded(subagent *extension) (skills []*extension) {
	for _, item := range subagent.preloads.items() {
		for _, name := range splitRules(item.text()) {
			for _, skill := range s.inlineSkills(name) {
				if !skill.hidden {
					skills = append(skills, skill)
				}
			}
		}
	}
	return skills
}

// addPreloads adds what a subagent's skills run under their own allowed-tools, for which no Skill
// rule is consulted. Without allowed-tools, the policy's rules decide each command.
func (s *Settings) addPreloads(subagent *extension) {
	for _, skill := range s.preloaded(subagent) {
		if len(skill.allow.rules) == 0 {
			continue
		}
		for _, command := range skill.inline {
			s.addCommand("preloaded skill "+skill.name, subagent.preloads, command, skill.root, subagent.unlock, true)
		}
	}
}

var placeholder = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$ARGUMENTS(\[\d+\])?|\$\d+`) })

// withArguments puts a skill's arguments into a command, as text. Where quotes make it unsure which
// word a number means, it stands for them all.
func withArguments(command, args string) string {
	words := strings.Fields(args)
	return placeholder().ReplaceAllStringFunc(command, func(name string) string {
		n, err := strconv.Atoi(strings.Trim(strings.TrimPrefix(name, "$ARGUMENTS"), "$[]"))
		switch {
		case err != nil:
			return args
		case strings.ContainsAny(args, `'"\`):
			return strings.NewReplacer("'", "", `"`, "", `\`, "").Replace(args)
		case n < len(words):
			return words[n]
		}
		return name
	})
}

func loadsSkills(tool string) bool { return wordlist.Has("Skill Agent", currentName(tool)) }

// withInlineCommands returns the call as the shell commands that it runs by loading skills, if there are any.
// They fire no hook of their own, so this is the gate's one chance to judge them.
func (s *Settings) withInlineCommands(step policy.Step, call effect.Call) effect.Call {
	if !loadsSkills(step.Tool) || call.Action != effect.Inert {
		return call
	}
	in, _ := parseInput(step) // the call was made from it
	var skills []*extension
	if step.Tool == "Skill" {
		skills = s.inlineSkills(skillName(in))
	} else if subagent := s.extension("Agent", in.Text("subagent_type")); subagent != nil {
		skills = s.preloaded(subagent)
	}
	var commands []string
	for _, skill := range skills {
		for _, command := range skill.inline {
			commands = append(commands, withArguments(command, in.Text("args")))
		}
	}
	for _, file := range s.unreadExtensions {
		if mayLoad(step.Tool, skillName(in), file, s.extension("Agent", in.Text("subagent_type"))) {
			commands = append(commands, unresolved(file))
		}
	}
	for _, command := range commands {
		call.Action, call.Command = effect.Shell, call.Command+"(\n"+command+"\n)\n"
	}
	return call
}

// unresolved stands for whatever a file makes the agent run. The gate holds a command that it can't resolve.
func unresolved(file string) string { return shell.Any + " " + shell.Quote(file) }

// mayLoad reports whether a call may load a file or folder of extensions that we couldn't read.
// A skill is named after its file or folder, but a subagent by what its file says.
func mayLoad(tool, skill, file string, subagent *extension) bool {
	ofAgents := strings.Contains(file+"/", "/agents/")
	if tool != "Skill" {
		return ofAgents || subagent != nil && subagent.preloads.present()
	}
	name, isFile := strings.CutSuffix(strings.Replace(file, "/SKILL.md", ".md", 1), ".md")
	return !isFile && !ofAgents || strings.HasSuffix(":"+skill, ":"+baseName(name))
}
