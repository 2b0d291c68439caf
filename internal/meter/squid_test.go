package meter

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

const start = 1790000000

// formats write the line of a tunnel to host that ended some seconds after the run's start.
var formats = map[string]func(after int, host string) string{
	"native": nativeLine,
	"common": func(after int, host string) string { return commonLine(after, host, "") },
	"combined": func(after int, host string) string {
		return commonLine(after, host, `"https://referer.test/" "agent 1.0 (a; b)" `)
	},
}

func nativeLine(after int, host string) string {
	return fmt.Sprintf("%d.250  90000 10.0.0.5 TCP_TUNNEL/200 4100 CONNECT %s:443 - HIER_DIRECT/192.0.2.7 -\n", start+after, host)
}

func commonLine(after int, host, extra string) string {
	when := time.Unix(int64(start+after), 0).In(time.FixedZone("", -7*3600)).Format("02/Jan/2006:15:04:05 -0700")
	return fmt.Sprintf("10.0.0.5 - - [%s] \"CONNECT %s:443 HTTP/1.1\" 200 4100 %sTCP_TUNNEL:HIER_DIRECT\n", when, host, extra)
}

func zipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	fmt.Fprint(w, text)
	w.Close()
	return out.String()
}

func wide(text string) string {
	out, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
	return out
}

// read writes access.log with each suffix, and reads them back.
func read(t *testing.T, logs map[string]string) Traffic {
	t.Helper()
	path := filepath.Join(t.TempDir(), "access.log")
	for suffix, text := range logs {
		if err := os.WriteFile(path+suffix, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	traffic, err := ReadSquid(path, time.Unix(start, 0))
	if err != nil {
		t.Fatal(err)
	}
	return traffic
}

func names(traffic Traffic) string {
	var all []string
	for _, host := range traffic.Hosts {
		all = append(all, host.Name)
	}
	return strings.Join(all, " ")
}

func TestReadSquid(t *testing.T) {
	for format, line := range formats {
		old, a, b := line(-9000, "old.test"), line(5, "a.test"), line(9, "b.test")
		history := strings.Repeat(old, 20_000)
		for name, c := range map[string]struct {
			logs           map[string]string
			hosts, unknown string
		}{
			"quiet run":              {map[string]string{"": old}, "", ""},
			"began before the run":   {map[string]string{"": old + line(-1, "early.test") + line(0, "a.test")}, "a.test", ""},
			"saved on Windows":       {map[string]string{"": "\ufeff" + strings.ReplaceAll(old+"\n"+a, "\n", "\r\n")}, "a.test", ""},
			"saved by PowerShell":    {map[string]string{"": wide(strings.Repeat(old, 3000) + a)}, "a.test", ""},
			"no final newline":       {map[string]string{"": old + strings.TrimSpace(a)}, "a.test", ""},
			"mixed formats":          {map[string]string{"": history + nativeLine(1, "a.test") + commonLine(2, "b.test", "")}, "a.test b.test", ""},
			"out of order":           {map[string]string{"": history + a + strings.Repeat(line(-60, "late.test"), 20_000) + b}, "a.test b.test", ""},
			"long run":               {map[string]string{"": history + a + strings.Repeat(b, 20_000)}, "a.test b.test", ""},
			"one line from the past": {map[string]string{"": history + a + strings.Repeat(b+old, 20_000)}, "a.test b.test", ""},
			"old damage":             {map[string]string{"": "junk\n" + old + a}, "a.test", ""},
			"damage, then the past":  {map[string]string{"": old + a + "junk\n" + old}, "a.test", "can't be read"},
			"rotated by Squid":       {map[string]string{"": "", ".0": b, ".1": old + a}, "a.test b.test", ""},
			"rotated and gzipped":    {map[string]string{"": b, ".1": a, ".2.gz": zipped(old + line(1, "c.test"))}, "a.test b.test c.test", ""},
			"rotated by date":        {map[string]string{"": b, "-20260921.gz": zipped(old + a), "-20260920": old}, "a.test b.test", ""},
			"old rotation is junk":   {map[string]string{"": old + a, ".1": "junk"}, "a.test", ""},
			"empty":                  {map[string]string{"": "\n"}, "", "empty"},
			"another format":         {map[string]string{"": `{"time": 1790000005, "host": "a.test"}` + "\n"}, "", "format"},
			"format changes":         {map[string]string{"": history + strings.Repeat("a.test 200\n", 100_000)}, "", "can't be read"},
			"torn last line":         {map[string]string{"": old + a + b[:60]}, "a.test", "cut short"},
			"torn, then continued":   {map[string]string{"": old + b[:75] + a}, "", "can't be read"},
			"over-long line":         {map[string]string{"": old + strings.TrimSpace(line(1, "b.test")) + " [" + strings.Repeat("x", 128<<10) + "] []\n" + a}, "a.test", "can't be read"},
			"over-long host":         {map[string]string{"": old + line(1, strings.Repeat("x", maxLoggedHost+1)) + a}, "a.test", "can't be read"},
			"starts late":            {map[string]string{"": a}, "a.test", "gap"},
			"rotation missing":       {map[string]string{"": b, ".0": a, ".2": old}, "a.test b.test", "gap"},
			"rotation is truncated":  {map[string]string{"": b, ".1.gz": zipped(old + a)[:40]}, "b.test", "damaged"},
		} {
			t.Run(format+"/"+name, func(t *testing.T) {
				got := read(t, c.logs)
				if names(got) != c.hosts || !strings.Contains(got.Unknown, c.unknown) || c.unknown == "" && got.Unknown != "" {
					t.Errorf("got %q, unknown %q; want %q, unknown %q", names(got), got.Unknown, c.hosts, c.unknown)
				}
			})
		}
	}
}

func TestHostsAndOutcomes(t *testing.T) {
	log := nativeLine(-9000, "old.test")
	for _, rest := range []string{
		"TCP_TUNNEL/200 1 CONNECT [2001:db8::1]:443 - HIER_DIRECT/2001:db8::1",
		"TCP_TUNNEL/200 1 CONNECT 192.0.2.7 - HIER_DIRECT/192.0.2.7",
		"TCP_MISS/403 1 GET http://listed.test:pw@A.Test.:8080/x@y - HIER_DIRECT/192.0.2.7",
		"TCP_DENIED/403 1 CONNECT a.test:443 - HIER_NONE/-",
		"NONE_NONE/503 1 CONNECT a.test:443 - HIER_NONE/-",
		"NONE_NONE/000 0 - error:transaction-end-before-headers - HIER_NONE/-",
		"NONE_NONE/400 0 GET - - HIER_NONE/-",
	} {
		log += "1790000001.000 1 10.0.0.5 " + rest + " -\n"
	}
	got := read(t, map[string]string{"": log})
	if want := "[{192.0.2.7 1 0 0} {2001:db8::1 1 0 0} {a.test 1 1 1}]"; fmt.Sprint(got.Hosts) != want || got.Unknown != "" {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestLoggedHostsAreBounded(t *testing.T) {
	var log strings.Builder
	log.WriteString(nativeLine(-9000, "old.test"))
	for i := range maxHosts + 1 {
		log.WriteString(nativeLine(1, fmt.Sprintf("h%d.test", i)))
	}
	if r := scanned(log.String()); len(r.hosts) != maxHosts || !strings.Contains(r.unknown, "more than 50000 hosts") {
		t.Error(len(r.hosts), r.unknown)
	}
}

func TestUnreadableLog(t *testing.T) {
	for _, path := range []string{t.TempDir(), filepath.Join(t.TempDir(), "absent")} {
		if traffic, err := ReadSquid(path, time.Now()); err == nil || traffic.Unknown == "" {
			t.Errorf("%s: %v, %v", path, traffic, err)
		}
	}
}
