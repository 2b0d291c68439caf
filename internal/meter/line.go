package meter

import (
	"bytes"
	"strings"
	"time"

	"countersign/internal/boundary"
)

// request is one line of Squid's access log.
type request struct {
	ended  int64 // in milliseconds; Squid writes the line when the request ends
	method []byte
	url    []byte
	result []byte // such as TCP_DENIED
	status int
	peer   []byte // such as HIER_DIRECT; the common format may lack it
}

// parser reads lines in any of Squid's native, common and combined formats.
type parser struct {
	// Neighbouring lines mostly share a time, which is slow to parse.
	stamp []byte
	ended int64
}

// field returns the text before the first space, and what follows the spaces.
func field(line []byte) (text, rest []byte) {
	text, rest, _ = bytes.Cut(line, []byte(" "))
	return text, bytes.TrimLeft(rest, " ")
}

func number(text []byte) (n int64, ok bool) {
	for _, c := range text {
		if c < '0' || c > '9' {
			return 0, false
		}
		n = n*10 + int64(c-'0')
	}
	return n, len(text) > 0 && len(text) < 16
}

func (p *parser) parse(line []byte) (request, bool) {
	if r, ok := native(line); ok {
		return r, true
	}
	return p.common(line)
}

// native reads: time duration client result/status bytes method URL user hierarchy/peer type
func native(line []byte) (r request, ok bool) {
	var f [10][]byte
	for i := range f {
		f[i], line = field(line)
	}
	whole, fraction, _ := bytes.Cut(f[0], []byte("."))
	seconds, okSeconds := number(whole)
	millis, okMillis := number(fraction)
	_, okDuration := number(bytes.TrimPrefix(f[1], []byte("-")))
	result, code, _ := bytes.Cut(f[3], []byte("/"))
	status, okStatus := number(code)
	_, okSize := number(f[4])
	peer, _, okPeer := bytes.Cut(f[8], []byte("/"))
	// Anything after the type is another line run into this one, unless it is the two bracketed
	// lists of headers, in which Squid escapes brackets.
	headers := bytes.HasPrefix(line, []byte("[")) && bytes.HasSuffix(line, []byte("]")) && bytes.Count(line, []byte("[")) == 2
	complete := len(f[9]) > 0 && (len(line) == 0 || headers)
	okTime := okSeconds && len(whole) >= 9 && len(whole) <= 10 && okMillis && len(fraction) == 3
	ok = okTime && okDuration && okStatus && okSize && okPeer && complete
	return request{ended: seconds*1000 + millis, method: f[5], url: f[6], result: result, status: int(status), peer: peer}, ok
}

// common reads: client ident user [time] "method URL version" status bytes ["referer" "agent"] result:hierarchy
func (p *parser) common(line []byte) (r request, ok bool) {
	const layout = "02/Jan/2006:15:04:05 -0700"
	// The user's name comes from the client, and could pose as a time; only a real one has a quote after it.
	head, rest, ok := bytes.Cut(line, []byte(`] "`))
	at := len(head) - len(layout)
	if !ok || at < 1 || head[at-1] != '[' || bytes.Count(head[:at], []byte(" ")) != 3 {
		return r, false
	}
	if stamp := head[at:]; !bytes.Equal(stamp, p.stamp) {
		when, err := time.Parse(layout, string(stamp))
		if err != nil {
			return r, false
		}
		// The time is rounded down, so the request may have ended at any moment of that second.
		p.stamp, p.ended = append(p.stamp[:0], stamp...), when.UnixMilli()+999
	}
	// Squid doesn't escape quotes in the headers that it logs, so only a second time shows two lines run together.
	if next := bytes.LastIndex(rest, []byte(`] "`)) - len(layout); next > 0 && rest[next-1] == '[' {
		return r, false
	}
	r.ended = p.ended
	r.method, rest = field(rest)
	r.url, rest = field(rest)
	version, rest := field(rest)
	code, rest := field(rest)
	size, rest := field(rest)
	status, okStatus := number(code)
	_, okSize := number(size)
	r.status = int(status)
	if bytes.HasPrefix(rest, []byte(`"`)) {
		rest = bytes.TrimLeft(rest[bytes.LastIndexByte(rest, '"')+1:], " ")
	}
	r.result, r.peer, _ = bytes.Cut(rest, []byte(":"))
	complete := bytes.HasSuffix(version, []byte(`"`)) && !bytes.ContainsRune(rest, ' ')
	return r, okStatus && (okSize || string(size) == "-") && complete
}

// host returns where the request went, or "" if it named nowhere. It isn't ok if that can't be read.
func (r request) host() (host string, ok bool) {
	switch address := string(r.url); {
	case address == "-" || strings.HasPrefix(address, "error:") && string(r.method) != "CONNECT" || strings.HasPrefix(address, "cache_object:"):
		return "", !r.forwarded()
	case strings.HasPrefix(address, "/") || address == "*": // asked of Squid itself, which refuses it
		return "", !r.forwarded() && r.status >= 400
	default:
		host = boundary.Host(address)
		return host, host != "" && len(host) <= maxLoggedHost
	}
}

// forwarded reports whether Squid says that it passed the request on.
func (r request) forwarded() bool { return len(r.peer) > 0 && !bytes.HasSuffix(r.peer, []byte("NONE")) }

// count adds the request to host. An error that the server itself sent shows that it was reached.
func (r request) count(host *Host) {
	switch {
	case r.forwarded() && r.status == 503: // Squid's word for a server that it tried, and couldn't reach
		host.Failed++
	case r.forwarded():
		host.Reached++
	case bytes.Contains(r.result, []byte("DENIED")):
		host.Blocked++
	case r.status == 0 || r.status >= 500:
		host.Failed++
	case r.status >= 400 && bytes.HasPrefix(r.result, []byte("NONE")): // an error of Squid's own
		host.Failed++
	default: // from the cache, or in a format that doesn't say where it went
		host.Reached++
	}
}
