package claude

import (
	"regexp"
	"strings"
)

// inlineCommand finds what the agent runs as it loads a skill: !`command`, or a fence that opens with "!".
var inlineCommand = regexp.MustCompile("(?s)```!\\s*(.*?)```|!`([^`]+)`")

func inlineCommands(skill string) (commands []string) {
	for _, match := range inlineCommand.FindAllStringSubmatch(skill, -1) {
		commands = append(commands, strings.TrimSpace(match[1]+match[2]))
	}
	return commands
}

// addPreloads adds the inline commands of the skills that a subagent names. They run under the
// skill's allowed-tools when the subagent starts, and no Skill rule is consulted.
func (s *Settings) addPreloads(subagent *extension) {
	for _, item := range subagent.preloads.items() {
		for _, name := range splitRules(item.text()) {
			for _, skill := range s.extensions {
				if skill.name != name && skill.alias != name && !strings.HasSuffix(skill.name, ":"+name) {
					continue
				}
				for _, command := range skill.inline {
					s.addCommand("preloaded skill "+skill.name, item, command, skill.root, subagent.unlock, true)
				}
			}
		}
	}
}
