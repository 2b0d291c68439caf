package ledger

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

func filled(t *testing.T, n int) Ledger {
	t.Helper()
	l := Ledger{filepath.Join(t.TempDir(), "state")}
	for range n {
		add(t, l)
	}
	return l
}

func add(t *testing.T, l Ledger) Entry {
	t.Helper()
	e, err := l.Append(Entry{Outcome: Passed, Call: "ls && echo \"\n\xff"})
	if err != nil {
		t.Error(err)
	}
	return e
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func write(t *testing.T, path string, data []byte) {
	t.Helper()
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
}

func wantChain(t *testing.T, l Ledger, entries, torn int64) {
	t.Helper()
	if c, err := l.Verify(); err != nil || c.Entries != entries || c.Torn != torn {
		t.Fatalf("Verify() = %+v, %v; want %d entries, %d torn", c, err, entries, torn)
	}
}

// wantDamage also checks that the gate can go on writing, and that doing so hides nothing.
func wantDamage(t *testing.T, l Ledger) {
	t.Helper()
	for range 2 {
		if c, err := l.Verify(); !errors.As(err, new(Damage)) {
			t.Fatalf("Verify() = %+v, %v; want damage in\n%s", c, err, read(t, l.Path()))
		}
		add(t, l)
	}
}

func TestConcurrentAppends(t *testing.T) {
	l := filled(t, 0)
	wantChain(t, l, 0, 0)
	var writers sync.WaitGroup
	for range 50 {
		writers.Go(func() { add(t, l); add(t, l) })
	}
	writers.Wait()
	wantChain(t, l, 100, 0)
	for _, path := range []string{l.Dir, l.Path(), l.headPath()} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s isn't private: %v", path, err)
		}
	}
}

func TestKilledWriter(t *testing.T) {
	for _, before := range []int{0, 2} {
		l := filled(t, before)
		oldHead, start := bytes.NewBufferString(""), 0
		if before == 0 {
			oldHead.WriteString("v1 0 " + genesis() + " 0\n")
		} else {
			oldHead.Write(read(t, l.headPath()))
			start = len(read(t, l.Path()))
		}
		add(t, l)
		log := read(t, l.Path())
		for end := start + 1; end <= len(log); end++ {
			write(t, l.headPath(), oldHead.Bytes())
			write(t, l.Path(), log[:end])
			entries, torn := int64(before), int64(1)
			if end == len(log) {
				entries, torn = entries+1, 0
			}
			wantChain(t, l, entries, torn)
			add(t, l)
			wantChain(t, l, entries+1, torn)
		}
	}
}

func TestEditedLines(t *testing.T) {
	const n = 4
	for i := range n {
		for name, edit := range map[string]func([]string) []string{
			"removed":  func(s []string) []string { return slices.Delete(s, i, i+1) },
			"cut":      func(s []string) []string { return s[:i] },
			"half cut": func(s []string) []string { return append(s[:i], s[i][:40]) },
			"repeated": func(s []string) []string { return slices.Insert(s, i, s[i]) },
			"moved":    func(s []string) []string { s[i], s[(i+1)%n] = s[(i+1)%n], s[i]; return s },
			"padded":   func(s []string) []string { s[i] = strings.Repeat(" ", maxLine) + s[i]; return s },
			"resealed": func(s []string) []string {
				e, _ := parse([]byte(s[i]))
				e.Outcome = Approved
				line, _ := e.seal()
				s[i] = string(line)
				return s
			},
		} {
			t.Run(name, func(t *testing.T) {
				l := filled(t, n)
				lines := slices.Collect(strings.Lines(string(read(t, l.Path()))))
				write(t, l.Path(), []byte(strings.Join(edit(lines), "")))
				wantDamage(t, l)
			})
		}
	}
}

func TestAnyChangedByte(t *testing.T) {
	l, random := filled(t, 3), rand.New(rand.NewPCG(1, 2))
	log, head := read(t, l.Path()), read(t, l.headPath())
	for i := range log {
		changed := slices.Clone(log)
		changed[i] ^= byte(1 + random.IntN(255))
		write(t, l.Path(), changed)
		write(t, l.headPath(), head)
		wantDamage(t, l)
	}
}

// FuzzEdit replaces any part of a log by any bytes. It must then verify only if its entries are as they
// were, the gate must be able to go on, and going on must neither hide damage nor make any.
func FuzzEdit(f *testing.F) {
	l := Ledger{f.TempDir()}
	for _, call := range []string{"ls", `echo ","torn":1,"prev":"`, "é"} {
		if _, err := l.Append(Entry{Outcome: Passed, Call: call}); err != nil {
			f.Fatal(err)
		}
	}
	log, _ := os.ReadFile(l.Path())
	head, _ := os.ReadFile(l.headPath())
	f.Add(uint16(0), uint16(0), []byte("\ufeff"))
	f.Add(uint16(len(log)-1), uint16(1), []byte("\r\n"))
	f.Add(uint16(len(log)), uint16(0), log[:50])
	f.Add(uint16(len(log)), uint16(0), log)
	f.Add(uint16(40), uint16(len(log)), []byte{0})
	f.Fuzz(func(t *testing.T, at, cut uint16, with []byte) {
		from := min(int(at), len(log))
		edited := slices.Concat(log[:from], with, log[min(from+int(cut), len(log)):])
		write(t, l.Path(), edited)
		write(t, l.headPath(), head)
		torn, kept := bytes.CutPrefix(edited, log)
		for range 2 {
			if _, err := l.Verify(); (err == nil) != (kept && !bytes.Contains(torn, []byte("\n"))) || err != nil && !errors.As(err, new(Damage)) {
				t.Fatalf("Verify() = %v for\n%s", err, read(t, l.Path()))
			}
			added := add(t, l)
			var last Entry
			if _, err := l.Search(Query{Last: 1}).Read(func(e Entry, _ []byte) { last = e }); err != nil || last.Hash != added.Hash {
				t.Fatalf("the last entry is %+v, %v in\n%s", last, err, read(t, l.Path()))
			}
		}
	})
}

// FuzzEntry checks that whatever is stored verifies, and is found by its text but never by a field that it quotes.
func FuzzEntry(f *testing.F) {
	l := Ledger{f.TempDir()}
	for _, text := range []string{"Ls", `","outcome":"refused","headless":true,"prev":"`, "\u2028\x00<É>"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		write(t, l.Path(), nil)
		write(t, l.headPath(), nil)
		e, err := l.Append(Entry{Outcome: Passed, Run: strings.ToValidUTF8(text, ""), Call: strings.ToValidUTF8(text, ""), Proof: text})
		if err != nil {
			t.Fatal(err)
		}
		wantChain(t, l, 1, 0)
		for want, q := range []Query{{Outcomes: []string{"refused"}}, {Run: e.Run, Text: strings.ToLower(e.Call), Seq: 1, Last: 5}} {
			found := 0
			if damaged, err := l.Search(q).Read(func(Entry, []byte) { found++ }); err != nil || damaged > 0 || found != want {
				t.Errorf("%+v finds %d, %v", q, found, err)
			}
		}
	})
}

func TestLostHead(t *testing.T) {
	l := filled(t, 2)
	if err := os.Remove(l.headPath()); err != nil {
		t.Fatal(err)
	}
	wantDamage(t, l)
}

func TestReaderFollows(t *testing.T) {
	l := filled(t, 0)
	r := l.Reader()
	for _, want := range [][]int64{nil, {1, 2}, {3}} {
		for range want {
			add(t, l)
		}
		var got []int64
		for e, err := range r.Entries() {
			if err != nil {
				t.Fatal(err)
			}
			got = append(got, e.Seq)
		}
		if !slices.Equal(got, want) {
			t.Errorf("read %v, want %v", got, want)
		}
	}
}

func TestEntryIsBounded(t *testing.T) {
	l, s := filled(t, 0), strings.Repeat("\x01", 2*maxLine)
	e, err := l.Append(Entry{Source: s, Run: s, Dir: s, Tool: s, Call: s, Why: s, By: s, Note: s, Record: s})
	if err != nil || !strings.Contains(e.Call, "bytes left out]") {
		t.Fatalf("Append: %v, or the cut isn't marked", err)
	}
	wantChain(t, l, 1, 0)
}

func TestStateLosesNoUpdate(t *testing.T) {
	s := State[int]{filepath.Join(t.TempDir(), "runs", "one")}
	var writers sync.WaitGroup
	for range 50 {
		writers.Go(func() {
			if err := s.Update(func(n *int) error { *n++; return nil }); err != nil {
				t.Error(err)
			}
			if _, err := s.Load(); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	if n, err := s.Load(); n != 50 || err != nil {
		t.Errorf("Load() = %d, %v; want 50", n, err)
	}
	write(t, s.Path, []byte("{"))
	if _, err := s.Load(); err == nil {
		t.Error("a damaged file loaded")
	}
}
