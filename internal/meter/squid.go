package meter

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"countersign/internal/textfile"
)

const (
	// disorder is how far a line's time may lag behind that of a line before it. Workers buffer their
	// lines, and clocks are stepped.
	disorder = 5 * 60 * 1000 // ms
	// tail is how much of a log's end is always read, whatever its times say.
	tail          = 256 << 10
	maxLine       = 128 << 10 // Squid's own limit on a URL is 8 KB
	maxHosts      = 50_000
	maxLoggedHost = 1024
)

// ReadSquid returns the hosts of the requests that ended at or after since, from Squid's access log
// at path and the logs rotated out of it. It fails only if path can't be opened: whatever else is
// wrong, Traffic.Unknown says, beside the hosts that could be read.
//
// It finds the run's start by bisection, so its time depends on the run, not on the size of the log.
func ReadSquid(path string, since time.Time) (Traffic, error) {
	r := reader{since: since.UnixMilli(), hosts: map[string]*Host{}}
	// The log is opened before its rotations are listed, so that one made meanwhile hides nothing.
	current, err := openLog(path)
	if err != nil {
		return Traffic{Source: path, Unknown: "the log can't be read"}, err
	}
	defer current.Close()
	r.file(current)
	r.rotations(rotated(path))

	switch {
	case r.oldest == 0 && r.unknown == "":
		r.doubt("the log is empty")
	case !r.covered:
		r.doubt("there is a gap: the log starts at %s, after the run began", time.UnixMilli(r.oldest).UTC().Format(time.RFC3339))
	}
	traffic := Traffic{Source: path, Unknown: r.unknown}
	for _, host := range r.hosts {
		traffic.Hosts = append(traffic.Hosts, *host)
	}
	slices.SortFunc(traffic.Hosts, func(a, b Host) int { return cmp.Compare(a.Name, b.Name) })
	return traffic, nil
}

func openLog(path string) (*os.File, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a folder: name the access log in it", path)
	}
	return os.Open(path)
}

// reader gathers the hosts of one run from several logs.
type reader struct {
	parser
	since   int64
	hosts   map[string]*Host
	oldest  int64 // the time of the earliest line seen
	covered bool  // the log reaches back to the run's start
	peek    bool  // one line is enough
	unknown string
}

// early reports whether a time is so long before the run that no line of the run can precede it.
func (r *reader) early(ms int64) bool { return ms < r.since-disorder }

// doubt keeps the first reason that the hosts may be incomplete.
func (r *reader) doubt(format string, args ...any) {
	if r.unknown == "" {
		r.unknown = fmt.Sprintf(format, args...)
	}
}

func (r *reader) file(file *os.File) {
	name := filepath.Base(file.Name())
	raw := bufio.NewReader(file)
	var log io.Reader = raw
	if magic, _ := raw.Peek(2); string(magic) == "\x1f\x8b" {
		unzipped, err := gzip.NewReader(raw)
		if err != nil {
			r.doubt("%s is damaged", name)
			return
		}
		log = unzipped
	} else if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && !r.peek {
		start := r.seek(file, info.Size())
		log = io.NewSectionReader(file, start, info.Size()-start)
	}
	r.scan(bufio.NewReaderSize(textfile.NewReader(log), maxLine), name)
}

// seek returns the start of a line that is well before the run, or 0.
func (r *reader) seek(file io.ReaderAt, size int64) (start int64) {
	block := make([]byte, 32<<10)
	for end := size - tail; end-start > int64(len(block)); {
		middle := start + (end-start)/2
		n, _ := file.ReadAt(block, middle) // what can't be read counts as late, so that scan meets it
		// One odd line mustn't mislead the search: all of a block's lines have to be early.
		first := bytes.IndexByte(block[:n], '\n') + 1
		early := false
		for line := range bytes.Lines(block[first:max(first, bytes.LastIndexByte(block[:n], '\n'))]) {
			if request, ok := r.parse(bytes.TrimSpace(line)); ok {
				if early = r.early(request.ended); !early {
					break
				}
			}
		}
		if early {
			start = middle + int64(first)
		} else {
			end = middle
		}
	}
	return start
}

func (r *reader) scan(lines *bufio.Reader, name string) {
	unread := 0 // lines that weren't understood, and that may belong to the run
	parsed, inRun := false, false
	for {
		line, err := lines.ReadSlice('\n')
		long := errors.Is(err, bufio.ErrBufferFull)
		for errors.Is(err, bufio.ErrBufferFull) {
			_, err = lines.ReadSlice('\n')
		}
		if line = bytes.TrimSpace(line); len(line) > 0 || long {
			switch request, ok := r.parse(line); {
			case ok && !long:
				parsed, inRun = true, inRun || request.ended >= r.since
				// Damage is old if an early line follows it, but not once the run's own lines have begun.
				if !inRun && r.early(request.ended) {
					unread = 0
				}
				if !r.add(request) {
					unread++
				}
			case errors.Is(err, io.EOF) && parsed:
				r.doubt("the last line of %s is cut short", name)
			default:
				unread++
			}
		}
		if err != nil && !errors.Is(err, io.EOF) {
			r.doubt("%s is damaged", name)
		}
		if err != nil || r.peek && parsed && r.covered {
			break
		}
	}
	switch {
	case unread > 0 && !parsed:
		r.doubt("%s is not in Squid's native, common or combined format", name)
	case unread > 0:
		r.doubt("%s has lines that can't be read (%d)", name, unread)
	}
}

// add counts a request if it ended during the run, and reports whether it was understood.
func (r *reader) add(request request) bool {
	if r.oldest == 0 || request.ended < r.oldest {
		r.oldest = request.ended
	}
	r.covered = r.covered || request.ended/1000 <= r.since/1000
	if request.ended < r.since {
		return true
	}
	name, ok := request.host()
	if name == "" || !ok {
		return ok
	}
	host := r.hosts[name]
	if host == nil {
		if len(r.hosts) == maxHosts {
			r.doubt("there are more than %d hosts", maxHosts)
			return true
		}
		host = &Host{Name: strings.Clone(name)}
		r.hosts[host.Name] = host
	}
	request.count(host)
	return true
}
