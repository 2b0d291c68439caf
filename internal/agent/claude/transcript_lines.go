package claude

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"os"
)

const (
	lineBuffer = 1 << 20
	// maxCallString bounds each string of a line that overflows lineBuffer, and maxLine all of it.
	maxCallString = 1 << 20
	maxLine       = 4 << 20
	// maxOtherString is enough for a path, and for the start of a result, which says how a call ended.
	maxOtherString = 1024
)

// jsonLine is one line of a transcript. It is valid until the next is read.
type jsonLine []byte

// has is a cheap test for a key or value. Given its closing quote, it doesn't match inside a string.
func (l jsonLine) has(text string) bool { return bytes.Contains(l, []byte(text)) }

func (l jsonLine) hasCall() bool { return l.has(`tool_use"`) }

// lineReader reads files of JSON lines in bounded memory.
type lineReader struct {
	in          *bufio.Reader
	long, short abridger
}

func newLineReader() *lineReader { return &lineReader{in: bufio.NewReaderSize(nil, lineBuffer)} }

// each yields the lines in the first size bytes of a file, which a live session may be adding to.
func (r *lineReader) each(name string, size int64, advance func(int)) iter.Seq2[jsonLine, error] {
	return func(yield func(jsonLine, error) bool) {
		file, err := os.Open(name)
		if err != nil {
			yield(nil, err)
			return
		}
		defer file.Close()
		r.in.Reset(meteredReader{io.LimitReader(file, size), advance})
		for err == nil {
			var line []byte
			if line, err = r.next(); len(line) > 0 && !yield(trimMark(line), nil) {
				return
			}
		}
		if !errors.Is(err, io.EOF) {
			yield(nil, err)
		}
	}
}

func (r *lineReader) next() ([]byte, error) {
	line, err := r.in.ReadSlice('\n')
	if !errors.Is(err, bufio.ErrBufferFull) {
		return line, err
	}
	if r.long.reset(maxOtherString); jsonLine(line).hasCall() {
		r.long.reset(maxCallString)
	}
	for r.long.write(line); errors.Is(err, bufio.ErrBufferFull); r.long.write(line) {
		line, err = r.in.ReadSlice('\n')
	}
	return r.long.out, err
}

// decode reports whether line is whole. Most of a transcript is results, whose text isn't needed,
// and it is several times quicker to drop that than to parse it.
func (r *lineReader) decode(line jsonLine, into *row) bool {
	if len(line) > 4*maxOtherString && !line.hasCall() {
		r.short.reset(maxOtherString)
		r.short.write(line)
		line = r.short.out
	}
	err := json.Unmarshal(line, into)
	_, mistyped := errors.AsType[*json.UnmarshalTypeError](err) // such as a prompt, where content is a string
	return err == nil || mistyped
}

// meteredReader reads a little at a time, since often only the start of a file is wanted.
type meteredReader struct {
	io.Reader
	advance func(int)
}

func (m meteredReader) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p[:min(len(p), 64<<10)])
	if m.advance != nil {
		m.advance(n)
	}
	return n, err
}

// abridger copies JSON, which may arrive in pieces, and cuts each string at a limit. Past maxLine
// it copies nothing, which leaves the JSON broken.
type abridger struct {
	out              []byte
	limit, start     int // start is where in out the open string's text begins
	inString, escape bool
	cut              bool
}

func (a *abridger) reset(limit int) { *a = abridger{out: a.out[:0], limit: limit} }

func (a *abridger) write(text []byte) {
	for len(text) > 0 && len(a.out) < maxLine {
		end := bytes.IndexByte(text, '"')
		if end < 0 {
			end = len(text)
		}
		part, quote := text[:end], end < len(text)
		text = text[min(end+1, len(text)):]
		if !a.inString {
			if a.out = append(a.out, part...); quote {
				a.out = append(a.out, '"')
				a.inString, a.cut, a.start = true, false, len(a.out)
			}
			continue
		}
		slashes := trailingSlashes(part)
		a.escape = (slashes%2 == 1) != (a.escape && slashes == len(part))
		a.keep(part)
		switch {
		case quote && a.escape:
			a.keep([]byte{'"'})
			a.escape = false
		case quote:
			a.out, a.inString = append(a.out, '"'), false
		}
	}
}

func (a *abridger) keep(part []byte) {
	if a.cut {
		return
	}
	room := a.limit - (len(a.out) - a.start)
	a.out = append(a.out, part[:min(room, len(part))]...)
	if a.cut = len(part) > room; a.cut {
		// Don't end inside an escape, of which the longest has six bytes.
		from := max(a.start, len(a.out)-5)
		if at := bytes.LastIndexByte(a.out[from:], '\\'); at >= 0 && trailingSlashes(a.out[a.start:from+at+1])%2 == 1 {
			a.out = a.out[:from+at]
		}
	}
}

func trailingSlashes(text []byte) (n int) {
	for n < len(text) && text[len(text)-1-n] == '\\' {
		n++
	}
	return n
}
