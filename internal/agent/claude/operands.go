package claude

import (
	"slices"
	"strings"

	"countersign/internal/wordlist"
)

// The agent checks the paths given to these programs, and to no others.
const (
	checkedReaders = "base64 cat cmp column comm cut diff expand file fmt fold head hexdump ls man md5sum nl numfmt od " +
		"paste pr rev sha1sum sha256sum sort stat strings tac tail tsort unexpand uniq wc"
	checkedWriters = "cp mv rm rmdir mkdir touch tee"
)

// fileUse is a path that a command names, and what the agent takes the command to do with it.
type fileUse struct {
	shellWord
	read, write bool
	redirect    bool
	copied      bool // the source of cp, which must pass as a write would, but for Edit deny rules
	guessed     bool // where cp or mv would write if its target were a folder; only a deny rule counts
}

// operands returns the arguments that are neither options nor the values of the options in valued.
func operands(args []shellWord, valued string) []shellWord {
	var found []shellWord
	for i := 0; i < len(args); i++ {
		switch arg := args[i].value; {
		case arg == "--":
			return append(found, args[i+1:]...)
		case wordlist.Has(valued, arg):
			i++
		case !strings.HasPrefix(arg, "-"):
			found = append(found, args[i])
		}
	}
	return found
}

// optionValues returns the values given to the options in list, as "-f x" or "--file=x".
func optionValues(args []shellWord, list string) []shellWord {
	var found []shellWord
	for i, arg := range args {
		if option, value, attached := strings.Cut(arg.value, "="); attached && wordlist.Has(list, option) {
			found = append(found, shellWord{value: value, written: value})
		} else if wordlist.Has(list, arg.value) && i+1 < len(args) {
			found = append(found, args[i+1])
		}
	}
	return found
}

// afterProgram returns the files of a command whose first operand is a pattern or a program, unless
// one of the options in inline or fromFile gives that instead.
func afterProgram(args []shellWord, inline, fromFile, valued string) []shellWord {
	files := operands(args, inline+" "+fromFile+" "+valued)
	named := optionValues(args, fromFile)
	if len(files) > 0 && len(named) == 0 && len(optionValues(args, inline)) == 0 {
		files = files[1:]
	}
	return append(files, named...)
}

func fileUses(words []shellWord) []fileUse {
	program, args := words[0].value, words[1:]
	for program == "git" && len(args) > 1 && strings.HasPrefix(args[0].value, "-") { // its own options come before the subcommand
		if wordlist.Has("-c -C --git-dir --work-tree", args[0].value) {
			args = args[1:]
		}
		args = args[1:]
	}
	var reads, writes []shellWord
	switch {
	case program == "cd":
		if reads = operands(args, ""); len(args) == 0 {
			reads = literalWords([]string{"~"})
		}
	case wordlist.Has("cut paste column", program):
		reads = operands(args, "-d -f -c -b -s")
	case wordlist.Has(checkedReaders, program):
		reads = append(operands(args, ""), optionValues(args, "--from-file --to-file")...)
	case wordlist.Has("grep egrep fgrep rg", program):
		reads = afterProgram(args, "-e --regexp", "-f --file",
			"-A -B -C -m -g -t -T --glob --type --include --exclude --exclude-dir --max-count --max-depth --context")
	case program == "jq":
		reads = afterProgram(args, "", "-f", "--arg --argjson --indent")
	case wordlist.Has(awks, program):
		reads = afterProgram(args, "-e", "-f", "-F -v")
	case program == "sed":
		if reads = afterProgram(args, "-e --expression", "-f --file", ""); !isSimpleSed(words, false) {
			writes = reads
		}
	case program == "find":
		start := slices.IndexFunc(args, func(w shellWord) bool { return !wordlist.Has("-H -L -P", w.value) })
		for _, arg := range args[max(start, 0):] {
			if strings.HasPrefix(arg.value, "-") || wordlist.Has("( !", arg.value) {
				break
			}
			reads = append(reads, arg)
		}
		reads = append(reads, optionValues(args, "-newer -anewer -cnewer -samefile -path -wholename")...)
	case program == "git" && len(args) > 0 && args[0].value == "diff":
		reads = operands(args[1:], "-S -G")
		reads = slices.DeleteFunc(reads, func(w shellWord) bool { return w.value == "/dev/null" })
	case program == "git" && len(args) > 0 && args[0].value == "grep" && slices.Contains(wordValues(args), "--no-index"):
		reads = afterProgram(args[1:], "-e", "-f", "-A -B -C")
	case program == "cp" || program == "mv":
		return copyUses(program, operands(args, ""))
	case wordlist.Has(checkedWriters, program):
		writes = slices.DeleteFunc(operands(args, ""), func(w shellWord) bool { return program == "tee" && w.value == "/dev/null" })
	}
	recursive := func(w shellWord) bool { return w.value == "--recursive" || isShortOption(w.value, "rR") }
	if len(reads) == 0 && (wordlist.Has("ls find rg", program) || program == "grep" && slices.ContainsFunc(args, recursive)) {
		reads = literalWords([]string{"."})
	}
	var uses []fileUse
	for _, w := range reads {
		uses = append(uses, fileUse{shellWord: w, read: true})
	}
	for _, w := range writes {
		uses = append(uses, fileUse{shellWord: w, write: true})
	}
	return uses
}

// isShortOption reports whether arg is a run of short options with one of letters in it.
func isShortOption(arg, letters string) bool {
	return len(arg) > 1 && arg[0] == '-' && arg[1] != '-' && strings.ContainsAny(arg, letters)
}

func copyUses(program string, files []shellWord) []fileUse {
	var uses []fileUse
	for i, w := range files {
		source := i < len(files)-1
		uses = append(uses, fileUse{shellWord: w, read: source, write: !source || program == "mv", copied: source})
		if source {
			into := files[len(files)-1]
			into.value += "/" + baseName(w.value)
			uses = append(uses, fileUse{shellWord: into, write: true, guessed: true})
		}
	}
	return uses
}

// isSimpleSed reports whether words are a sed that only prints numbered lines, or makes one
// substitution with no flag that writes or runs. The substitution may name files only if edits is set.
func isSimpleSed(words []shellWord, edits bool) bool {
	if words[0].value != "sed" {
		return false
	}
	quiet, inPlace := false, false
	for _, w := range words[1:] {
		switch arg := w.value; {
		case w.glob, w.computed():
			return false
		case wordlist.Has("-n --quiet --silent -nE -En -nr -rn", arg):
			quiet = true
		case wordlist.Has("-i --in-place", arg):
			inPlace = true
		case strings.HasPrefix(arg, "-") && !wordlist.Has("-E -r --regexp-extended --posix", arg):
			return false
		}
	}
	rest := operands(words[1:], "")
	if len(rest) == 0 || inPlace && !edits {
		return false
	}
	program := rest[0].value
	if quiet {
		return !inPlace && !slices.ContainsFunc(strings.Split(program, ";"), func(command string) bool {
			lines, prints := strings.CutSuffix(strings.TrimSpace(command), "p")
			return !prints || strings.Trim(lines, digits+",") != ""
		})
	}
	fields := strings.Split(strings.ReplaceAll(program, `\/`, ""), "/")
	return (edits || len(rest) == 1) && len(fields) == 4 && fields[0] == "s" &&
		strings.Trim(fields[3], "gpiImM"+digits) == "" && !strings.ContainsAny(program, ";{}\n")
}
