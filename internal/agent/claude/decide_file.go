package claude

import (
	"cmp"
	"slices"
	"strings"
)

// byPath returns an allow rule if there is one for each of a path's aliases.
func (j judge) byPath(names []string, rules func(*ruleSet) *pathRules) (r ruling) {
	for _, name := range names {
		if r = j.granted(func(set *ruleSet) *rule { return rules(set).find(name) }); r.stand != allowed {
			break
		}
	}
	return r
}

func readRules(set *ruleSet) *pathRules { return &set.reads }
func editRules(set *ruleSet) *pathRules { return &set.edits }

// byFileTool returns a rule about a whole file tool. Written Tool(*), it stays in the working folders.
func (j judge) byFileTool(tool string, names []string) ruling {
	return j.granted(func(set *ruleSet) *rule {
		return set.tools.find(tool, func(r *rule) bool { return !r.starred || j.inFolders(names...) })
	})
}

// readable decides a read, by a tool or a shell command, that no rule holds.
func (j judge) readable(names []string) ruling {
	if j.inFolders(names...) {
		if f, _ := j.folderOf(names[0]); f.rule.File != "" {
			return ruling{rule: f.rule, why: "the path is in a working folder"}
		}
		return builtIn(byReading)
	}
	if j.noOutside {
		return ruling{stand: personal, why: "reads outside the working folders are blocked"}
	}
	if r := j.byPath(names, readRules); r.stand == allowed {
		return r
	}
	return ruling{stand: unlisted, why: "the path is outside the working folders"}
}

func (j judge) readFile(tool, name string) ruling {
	names := j.aliases(name)
	r := firmer(j.readable(names), j.held(func(set *ruleSet) *rule { return set.reads.findAny(names) }))
	if r.stand == personal {
		r.stand = denied
	}
	if r.stand != unlisted {
		return r
	}
	editable := firmer(j.byPath(names, editRules), j.held(func(set *ruleSet) *rule { return set.edits.findAny(names) }))
	for _, other := range []ruling{editable, j.byFileTool(tool, names)} {
		if other.stand == allowed {
			return other
		}
	}
	if j.classify {
		return j.byMode()
	}
	return r
}

func (j judge) acceptsEdits() bool { return j.mode == modeAcceptEdits || j.mode == modeAuto }

const whyProtected = "the path is protected"

// writable decides a write, by a tool or a shell command, leaving ask rules aside.
func (j judge) writable(names []string) ruling {
	if r := j.deny.edits.findAny(names); r != nil {
		return r.ruling(denied)
	}
	protected := slices.ContainsFunc(names, j.protected)
	if rest, ok := strings.CutPrefix(names[0], j.dir+"/"); ok && len(names) == 1 && (rest == ".claude/launch.json" || !protected && isAgentMemory(segments(rest))) {
		return builtIn(byOwnFiles)
	}
	if r := j.byPath(names, editRules); r.stand == allowed && !protected {
		return r
	}
	if len(names) > 1 && j.inFolders(names[0]) && !j.inFolders(names[1]) {
		return ruling{stand: linked, why: "a link leads the path out of the working folders"}
	}
	if protected {
		return ruling{stand: sensitive, why: whyProtected}
	}
	if !j.inFolders(names...) {
		return ruling{stand: unlisted, why: "the path is outside the working folders"}
	}
	if j.acceptsEdits() {
		return j.byMode()
	}
	return ruling{stand: unlisted, why: "no Edit rule allows the path"}
}

func plantsRepository() ruling {
	return ruling{stand: sensitive, why: "a file named HEAD can make git take its folder for a repository"}
}

func (j judge) writeFile(tool, name, content string) ruling {
	names := j.aliases(name)
	if r := cmp.Or(j.deny.reads.findAny(names), j.deny.tools.find("Read", nil)); r != nil {
		return r.ruling(denied)
	}
	r := firmer(j.writable(names), j.held(func(set *ruleSet) *rule { return set.edits.findAny(names) }))
	if baseName(name) == "HEAD" && strings.HasPrefix(content, "ref:") {
		r = firmer(r, plantsRepository())
	}
	if r.stand <= unlisted && j.mode == modePlan {
		return ruling{stand: personal, why: "plan mode makes no edits"}
	}
	if whole := j.byFileTool(tool, names); r.stand == unlisted && whole.stand == allowed {
		return whole
	}
	return r
}

// aboutReads reports whether a list has any rule about reading files.
func (set *ruleSet) aboutReads() bool {
	return set.mentionsRead || set.tools.find("Read", nil) != nil
}

// guardsReads reports whether the agent asks before xargs feeds paths to a program that reads them.
func (j judge) guardsReads() bool { return j.noOutside || j.deny.aboutReads() || j.ask.aboutReads() }
