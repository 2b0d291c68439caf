package effect

import (
	"slices"
	"strings"

	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// invocation is a command's words, read as its catalog entry says.
type invocation struct {
	program  string
	names    []name     // all of the program's entries
	words    []string   // the entry's name, after the program
	said     []string   // the subcommand as the call gives it, with any words that may yet lead to a longer one
	chain    []*Program // the entries whose options count here, the nearest last
	options  []given
	operands []string
	dashes   int      // how many operands came before --, or -1
	unknown  []string // options that no entry lists
	tail     []string // a command that it runs
	tailRole string
	ended    bool   // nothing further is an option
	settled  bool   // nothing further is a subcommand
	vague    bool   // a word that isn't known, or any name that a pattern finds, stands where an option may
	open     string // the first word that the caller has a say in
}

// given is an option in a call.
type given struct {
	option
	value string
}

func (inv *invocation) entry() *Program { return inv.chain[len(inv.chain)-1] }

// title is what a person calls the program and its subcommand.
func (inv *invocation) title() string {
	return strings.Join(append([]string{inv.program}, inv.said[:min(len(inv.said), len(inv.said)-inv.pending())]...), " ")
}

// pending counts the words of said that have led to no entry so far, and so are operands too.
func (inv *invocation) pending() int {
	n := 0
	for n < len(inv.operands) && n < len(inv.said) && !inv.exact(inv.said[:len(inv.said)-n]) {
		n++
	}
	return n
}

func (inv *invocation) exact(said []string) bool {
	rest, ok := after(inv.words, said)
	return ok && len(rest) == 0
}

// has reports whether the call gives one of these options.
func (inv *invocation) has(names ...string) bool {
	_, ok := inv.value(names...)
	return ok
}

// value returns the last value that the call gives to one of these options.
func (inv *invocation) value(names ...string) (value string, ok bool) {
	for _, o := range inv.options {
		if slices.Contains(names, o.name) {
			value, ok = o.value, true
		}
	}
	return value, ok
}

func (inv *invocation) dry() bool {
	return inv.open == "" && slices.ContainsFunc(inv.options, func(o given) bool {
		return o.dry && !wordlist.Has("none false False 0 no", o.value) && shell.Known(o.value) && !inv.has("--no-"+strings.TrimLeft(o.name, "-"))
	})
}

// unlisted is the entry of a program that has entries only for its subcommands.
var unlisted Program

// parse reads args up to the first word that the caller has a say in.
func parse(program string, names []name, args []string) *invocation {
	inv := &invocation{program: program, names: names, chain: []*Program{&unlisted}, dashes: -1}
	if i := slices.IndexFunc(names, func(n name) bool { return len(n.words) == 0 }); i >= 0 {
		inv.chain[0] = names[i].get()
	}
	strayValue := false // the word before was an unknown option, which may take this one as its value
	for len(args) > 0 && inv.tail == nil {
		arg, unknown := args[0], len(inv.unknown)
		isOption := !inv.ended && len(arg) > 1 && (arg[0] == '-' || arg[0] == '+' && inv.entry().Language == "sh")
		switch {
		case shell.Open(arg) && !inv.startsCommand(arg):
			inv.open = arg
			return inv
		case arg == "--" && inv.dashes < 0:
			inv.ended, inv.dashes, args = true, len(inv.operands), args[1:]
		case inv.subcommand(arg), strayValue && !isOption && inv.fitsNoOperand(args):
			args = args[1:]
		case isOption:
			args = inv.option(args)
		default:
			if !inv.ended && !inv.startsCommand(arg) {
				inv.vague = inv.vague || strings.HasPrefix(arg, shell.Any) || strings.HasPrefix(arg, "*") && inv.nextRole() != "text"
			}
			args = inv.operand(args)
		}
		strayValue = len(inv.unknown) > unknown && !strings.Contains(arg, "=")
	}
	return inv
}

// fitsNoOperand reports whether the first of args can hardly be an operand: the entry takes none, or
// has had an address and this isn't one.
func (inv *invocation) fitsNoOperand(args []string) bool {
	if inv.entry().Operands == "" {
		return len(args) > 1
	}
	return len(inv.operands) > 0 && inv.nextRole() == "url" && shell.Known(args[0]) && !strings.ContainsAny(args[0], ".:")
}

// startsCommand reports whether an open word such as npm* is the start of a wrapped command.
func (inv *invocation) startsCommand(arg string) bool {
	return (inv.ended || !strings.HasPrefix(arg, shell.Rest)) && !strings.HasPrefix(arg, "-") && len(inv.names) == 1 && inv.nextRole() == "command"
}

func (inv *invocation) nextRole() string {
	return inv.entry().roles().of(len(inv.operands), len(inv.operands)+len(inv.entry().Operands))
}

// subcommand takes word if it completes a longer name than the one found so far.
func (inv *invocation) subcommand(word string) bool {
	if inv.settled || len(inv.said) > maxNesting {
		return false
	}
	said, viable := append(slices.Clip(inv.said), word), false
	for n := range inv.longer {
		rest, ok := after(n.words, said)
		if ok && len(rest) == 0 {
			inv.enter(n)
			inv.said = said
			return true
		}
		viable = viable || ok
	}
	if viable && !strings.HasPrefix(word, "-") {
		inv.said, inv.operands = said, append(inv.operands, word)
		return true
	}
	return false
}

// longer yields the names that could still follow the one found so far.
func (inv *invocation) longer(yield func(name) bool) {
	for _, n := range inv.names {
		if len(n.words) > len(inv.words) && (!slices.Contains(inv.words, "**") || slices.Equal(n.words[:len(inv.words)], inv.words)) && !yield(n) {
			return
		}
	}
}

func (inv *invocation) enter(n name) {
	chain := append(make([]*Program, 0, len(inv.chain)+1), inv.chain...)
	chain = slices.DeleteFunc(chain, func(p *Program) bool { return p.Leading })
	chain = append(chain, n.get())
	inv.chain, inv.words, inv.operands = chain, n.words, nil
}

func (inv *invocation) operand(args []string) []string {
	inv.settled = true
	role := inv.nextRole()
	if role == "env" && !strings.Contains(args[0], "=") || strings.HasSuffix(role, "command") {
		if inv.tail, inv.tailRole = args, role; role == "env" {
			inv.tailRole = "command"
		}
		return nil
	}
	inv.operands = append(inv.operands, args[0])
	inv.ended = inv.ended || inv.entry().Stops
	return args[1:]
}

// lookup finds an option in the nearest entry that lists it.
func (inv *invocation) lookup(name string) (option, bool) {
	for _, abbreviated := range []bool{false, true} {
		if abbreviated && (len(name) < 4 || name[1] != '-' || inv.entry().Complete && len(name) < 5) {
			break
		}
		for _, p := range slices.Backward(inv.chain) {
			if o, ok := p.option(name, abbreviated); ok {
				return o, true
			}
		}
	}
	return option{name: name}, false
}

// option takes one word of options from args, and its value if that is the next word.
func (inv *invocation) option(args []string) []string {
	name, value, attached := strings.Cut(args[0], "=")
	if o, ok := inv.lookup(args[0]); ok && attached && o.name == args[0] {
		name, value, attached = args[0], "", false // an entry may list --option=value whole
	}
	o, ok := inv.lookup(name)
	if !ok && name[1:] != "" && name[1] != '-' {
		// A cluster of letters, in which the first that takes a value takes the rest of the word.
		for i := 1; i < len(args[0]); i++ {
			o, ok = inv.lookup("-" + args[0][i:i+1])
			// What follows the -i of an edit in place is the suffix for a backup.
			if value = args[0][i+1:]; o.takes || value == "" || o.name == "-i" && value[0] == '.' {
				break
			}
			inv.add(given{option: o}, ok)
		}
		attached = value != ""
	}
	args = args[1:]
	if o.takes && !attached && len(args) > 0 {
		if value = args[0]; !shell.Open(value) || wordlist.Has(o.does, "command") && value != shell.Rest {
			args = args[1:]
		}
	}
	if role := strings.TrimSpace(o.does); (role == "command" || role == "remote-command") && value != shell.Rest {
		inv.tail, inv.tailRole = append([]string{value}, args...), role
		return nil
	}
	inv.add(given{o, value}, ok)
	return args
}

func (inv *invocation) add(o given, listed bool) {
	inv.options = append(inv.options, o)
	// A number is a count, as in head -5. Nothing else that an entry leaves out is taken on trust.
	if !listed && !inv.entry().Complete && strings.Trim(o.name, "-0123456789") != "" {
		inv.unknown = append(inv.unknown, o.name)
	}
}
