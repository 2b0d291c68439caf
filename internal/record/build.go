package record

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"os"
	"slices"
	"strings"

	"countersign/internal/effect"
	"countersign/internal/glob"
	"countersign/internal/plural"
	"countersign/internal/safe"
	"countersign/internal/shell"
)

// Bounds on a record. What they leave out is still counted, and still in the digest.
const (
	maxItems    = 20        // in one list
	maxSections = 12        // described in full
	maxValue    = 400       // bytes of one fact or item
	maxHashed   = 256 << 20 // bytes of files whose content is bound; past that, size and time stand for it
	reviewable  = 400       // changed lines that a person can review at once
)

// builder builds one record. Evidence enters through show or bind, so the digest covers all of it.
type builder struct {
	Input
	r          *Record
	sum        hash.Hash
	hashed     int64
	diff       strings.Builder
	diffCut    bool
	scanned    int
	candidates []candidate
	commits    map[string]*changes // what the call commits, by working tree
	written    []string            // what the call puts in files or stores of secrets
	wantsTree  bool                // the call ships or runs the working tree
}

// Build returns the record for a call. What it can't find out, the record says.
func Build(in Input) *Record {
	in.Call.Dir = cmp.Or(in.Call.Dir, in.Boundary.Root)
	b := &builder{Input: in, r: &Record{Schema: Schema}, sum: sha256.New(), commits: map[string]*changes{}}
	b.written = SecretsWritten(in.Call, in.Label, in.Boundary)
	b.call()
	subjects := b.subjects()
	b.describe(subjects)
	b.bindInputs(subjects)
	if len(b.candidates) == 0 || b.wantsTree {
		b.workingTree()
	}
	b.run()
	if b.r.Lines > reviewable {
		b.warn("%d changed lines are too much to review at once (over %d).", b.r.Lines, reviewable)
	}
	b.finishDiff()
	b.r.Sum = hex.EncodeToString(b.sum.Sum(nil))
	b.challenge()
	return b.r
}

func (b *builder) call() {
	c := b.Call
	calls := append([]effect.Call{c}, c.Parts...)
	for _, c := range calls {
		b.bind(string(c.Action), c.Dir, c.Command, c.Path, c.Content, c.URL, c.Server.Name, c.Server.Launch, c.Tool, string(c.Args))
	}
	text := c.Command
	switch c.Action {
	case effect.Shell, effect.OtherShell, effect.Several:
	case effect.MCP:
		text = c.Server.Name + ": " + c.Tool + " " + string(c.Args)
	default:
		text = strings.Join(strings.Fields(cmp.Or(c.Tool, string(c.Action))), " ") + " " + cmp.Or(c.Path, c.URL, c.Command, string(c.Args))
	}
	b.r.Command, b.r.Dir = safe.Text(b.redact(b.hideWritten(text))), b.clean(c.Dir)
	for _, script := range slices.Compact(slices.Sorted(slices.Values(b.Label.Scripts))) {
		b.bindFile(script)
	}
	for _, c := range calls {
		if c.Action == effect.WriteFile {
			b.include(b.newChanges().addEdit(c.Path, c.Replaces, c.Content))
		}
	}
	if c.Unsandboxed {
		b.warn("This runs outside the agent's sandbox.")
	}
}

// subjects returns the effects to describe: the held ones, and others that a signer would want to know of.
func (b *builder) subjects() []effect.Effect {
	type key struct {
		effect.Effect
		ref effect.Ref
	}
	seen := map[key]bool{}
	var subjects []effect.Effect
	others := slices.Clone(b.Label.Effects)
	slices.SortStableFunc(others, func(x, y effect.Effect) int {
		return rank(y.Kind == effect.Irreversible) - rank(x.Kind == effect.Irreversible)
	})
	for i, e := range slices.Concat(b.Held, others) {
		if e.Kind == effect.Irreversible && e.Scope == effect.Branch { // the push is what there is to describe
			if at := slices.IndexFunc(others, func(push effect.Effect) bool {
				return push.Ref != nil && push.Command == e.Command &&
					(push.Target == e.Target || push.Ref.Remote == e.Target && b.Boundary.Protected(push.Target))
			}); at >= 0 {
				e = others[at]
			}
		}
		k := key{Effect: e}
		k.Ref = nil
		if e.Ref != nil {
			k.ref = *e.Ref
		}
		if !seen[k] && (i < len(b.Held) || b.notable(e)) {
			subjects, seen[k] = append(subjects, e), true
		}
	}
	return subjects
}

func (b *builder) notable(e effect.Effect) bool {
	switch e.Kind {
	case effect.Commit, effect.Push, effect.Irreversible:
		return true
	case effect.Delete, effect.Discard:
		return len(b.Held) == 0
	case effect.Send:
		return len(b.Held) == 0 && e.Scope == "" && !slices.ContainsFunc(b.Label.Effects, func(other effect.Effect) bool {
			return other.Kind == effect.Irreversible && other.Command == e.Command
		})
	}
	return false
}

func (b *builder) describe(subjects []effect.Effect) {
	var rest []string
	described := map[*shell.Command]bool{}
	for _, e := range subjects {
		alike := func(other effect.Effect) bool {
			return destroys(other) && other.Command == e.Command && other.Elsewhere == ""
		}
		switch {
		case alike(e) && described[e.Command]:
		case len(b.r.Sections) >= maxSections:
			rest = append(rest, cmp.Or(e.Program, string(e.Kind))+" "+e.Target)
		case e.Elsewhere != "" && (destroys(e) || e.Kind == effect.Commit || e.Kind == effect.Push):
			b.elsewhere(e)
		case destroys(e):
			described[e.Command] = true
			b.destroy(slices.DeleteFunc(slices.Clone(subjects), func(other effect.Effect) bool { return !alike(other) }))
		default:
			b.effect(e)
			if e.Kind == effect.Irreversible { // if it found no target, the folder is what decides it
				b.askFolder()
			}
		}
	}
	if len(rest) > 0 {
		b.section("And %s", plural.Of(len(rest), "more effect")).list(rest)
	}
}

func destroys(e effect.Effect) bool {
	return e.Kind == effect.Delete || e.Kind == effect.Discard ||
		e.Kind == effect.Irreversible && (e.Scope == effect.Files || e.Scope == effect.Everything) && strings.HasPrefix(e.Target, "/")
}

func (b *builder) effect(e effect.Effect) {
	switch {
	case e.Kind == effect.Commit:
		b.commit(e)
	case e.Ref != nil:
		b.push(e)
	case e.Kind == effect.Send:
		b.request(e)
	case b.Call.Action == effect.MCP:
		b.tool(e)
	case e.Kind == effect.Irreversible && e.Scope == effect.Database:
		b.database(e)
	case e.Kind == effect.Irreversible && e.Scope == effect.Publish:
		b.publish(e)
	case e.Kind == effect.Irreversible || e.Kind == effect.Change:
		b.operation(e)
	default:
		b.other(e)
	}
}

// bind adds text to the digest.
func (b *builder) bind(texts ...string) {
	for _, text := range texts {
		fmt.Fprintf(b.sum, "%d:", len(text))
		_, _ = io.WriteString(b.sum, text)
	}
}

// bindFile adds a file's content to the digest.
func (b *builder) bindFile(path string) {
	link, _ := os.Readlink(path)
	file, info, err := open(path)
	if err != nil {
		b.bind(path, link, err.Error())
		return
	}
	defer file.Close()
	b.bind(path, link, info.Mode().String(), fmt.Sprint(info.Size()))
	if b.hashed+info.Size() > maxHashed {
		b.bind(info.ModTime().UTC().String())
		return
	}
	b.hashed += info.Size()
	if _, err := io.Copy(b.sum, io.LimitReader(file, info.Size())); err != nil {
		b.bind(err.Error())
	}
}

func (b *builder) redact(text string) string {
	text, categories := safe.Redact(text)
	b.redacted(categories...)
	return text
}

// hideWritten is for the call's own text alone: a call mustn't hide evidence by writing it to a file.
func (b *builder) hideWritten(text string) string {
	hidden := safe.Values(text, b.written)
	if hidden != text {
		b.redacted(safe.Secret)
	}
	return hidden
}

func (b *builder) redacted(categories ...string) {
	for _, category := range categories {
		if !slices.Contains(b.r.Redacted, category) {
			b.r.Redacted = append(b.r.Redacted, category)
		}
	}
}

// clean returns text as one line of the record.
func (b *builder) clean(text string) string {
	return safe.Line(shorten(b.redact(safe.NamedValues(shell.Show(text), b.written)), maxValue))
}

// show is clean for evidence.
func (b *builder) show(text string) string {
	b.bind(text)
	return b.clean(text)
}

func (b *builder) warn(format string, args ...any) {
	b.note(&b.r.Warnings, fmt.Sprintf(format, args...))
}

func (b *builder) unknown(format string, args ...any) {
	b.note(&b.r.Unknown, fmt.Sprintf(format, args...))
}

// note keeps a list short, since it follows the evidence and could push that off the screen.
func (b *builder) note(list *[]string, text string) {
	line := b.show(text)
	if len(*list) >= maxItems && !slices.Contains(*list, line) {
		line = "... and more"
	}
	*list = appendNew(*list, line)
}

func appendNew(list []string, line string) []string {
	if slices.Contains(list, line) {
		return list
	}
	return append(list, line)
}

// near writes a path in the project from its root.
func (b *builder) near(path string) string {
	if root := b.Boundary.Root; path != root && glob.Under(root, path) {
		return strings.TrimPrefix(path[len(root):], "/")
	}
	return path
}

// shorten cuts the middle out of text, since a host or a path is told by its end.
func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit*2/3], "") + " ... " + strings.ToValidUTF8(text[len(text)-limit/3:], "")
}

// rank is 1 or 0, for sorting and counting.
func rank(worse bool) int {
	if worse {
		return 1
	}
	return 0
}
