package effect

import (
	"strings"

	"countersign/internal/git"
	"countersign/internal/shell"
)

func gitRefinement(subcommand string) func(site) bool {
	switch subcommand {
	case "":
		return refineAlias
	case "push":
		return refinePush
	case "config":
		return refineConfig
	case "checkout", "switch":
		return refineCheckout
	case "restore", "reset", "clean", "rm":
		return refineDiscard
	case "read-tree", "checkout-index", "worktree remove", "update-ref":
		return refinePlumbing
	case "tag":
		return refineTag
	case "branch":
		return refineBranch
	case "stash drop", "stash clear":
		return func(s site) bool { s.add(Discard, strings.Join(s.inv.operands, ""), Stash); return true }
	}
	return nil
}

// symbolicRef returns the ref that name stands for, or "". In the usual repository that is in a file.
func (s site) symbolicRef(name string) string {
	dir := git.Root(s.dir) + "/.git/"
	if !exists(dir+"HEAD") || exists(dir+"reftable") {
		return s.askGit("symbolic-ref", "--quiet", name)
	}
	text, _ := readScript(dir + name)
	_, ref, _ := strings.Cut(text, "ref:")
	return strings.TrimSpace(ref)
}

// discard labels the loss of a kind of work under each path, or under dir if there is none.
func (s site) discard(scope Scope, paths []string, dir string) {
	if len(paths) == 0 {
		paths = []string{dir}
	}
	for _, name := range paths {
		if strings.HasPrefix(name, ":") {
			name = git.Root(s.dir) // a magic pathspec may name anything
		}
		file := fixedPart(widen(s.resolve(name)))
		s.add(Discard, file, scope)
		s.guard(file, s.overlaps)
	}
}

func refineCheckout(s site) bool {
	inv, paths := s.inv, s.inv.operands
	created, creates := inv.value("-b", "-B", "-c", "-C", "--orphan")
	if inv.has("-B", "-C") && len(paths) > 0 {
		s.add(Discard, created, Branch)
	}
	switch {
	case inv.dashes >= 0 && inv.dashes < len(paths):
		paths = paths[inv.dashes:]
	case creates:
		s.branch, paths = created, nil
	case len(paths) == 1 && (s.program == "git switch" || !exists(s.resolve(paths[0])) && !strings.ContainsAny(paths[0], "*:")):
		if s.branch, paths = paths[0], nil; s.branch == "-" {
			s.branch = shell.Any
		}
	}
	if len(paths) > 0 || inv.has("-f", "--force", "--discard-changes") {
		s.discard(Edits, paths, git.Root(s.dir))
	}
	return true
}

func refineDiscard(s site) bool {
	inv := s.inv
	switch s.program {
	case "git reset":
		if inv.has("--hard") {
			s.discard(Edits, nil, git.Root(s.dir))
		}
	case "git restore":
		if !inv.has("-S", "--staged") || inv.has("-W", "--worktree") {
			s.discard(Edits, inv.operands, s.dir)
		}
	case "git rm":
		if !inv.has("--cached") {
			for _, name := range inv.operands {
				s.guard(s.resolve(name), s.overlaps)
			}
			if inv.has("-f", "--force") {
				s.discard(Edits, inv.operands, s.dir)
			}
		}
	default:
		if !inv.has("-X") {
			s.discard(Untracked, inv.operands, s.dir)
		}
		if inv.has("-x", "-X") {
			s.discard(Ignored, inv.operands, s.dir)
		}
	}
	return true
}

// refineBranch finds the branches that are deleted, or replaced, by force.
func refineBranch(s site) bool {
	inv, lost := s.inv, s.inv.operands
	forced := inv.has("-f", "--force", "-D", "-M", "-C")
	switch {
	case !forced || len(lost) == 0:
		return true
	case inv.has("-d", "-D", "--delete"):
	case inv.has("-m", "-M", "--move", "-c", "-C", "--copy"):
		lost = lost[len(lost)-1:]
	default:
		lost = lost[:1]
	}
	for _, name := range lost {
		s.add(Discard, name, Branch)
	}
	return true
}

// refinePlumbing finds the work that these lose when they are forced.
func refinePlumbing(s site) bool {
	switch inv := s.inv; {
	case s.program == "git update-ref" && inv.has("-d") && len(inv.operands) > 0:
		s.add(Discard, strings.TrimPrefix(inv.operands[0], "refs/heads/"), Branch)
	case s.program == "git worktree remove" && inv.has("-f", "--force"):
		s.discard(Edits, inv.operands, s.dir)
		s.discard(Untracked, inv.operands, s.dir)
	case inv.has("--reset", "-f", "--force"):
		s.discard(Edits, nil, git.Root(s.dir))
	}
	return false
}
