package meter

import (
	"cmp"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

const maxHostName = 253

// Target is where a client wants to go. Host is in lower case, with no brackets or final dot.
type Target struct {
	Host string
	Port uint16
}

func (t Target) String() string { return net.JoinHostPort(t.Host, strconv.Itoa(int(t.Port))) }

// targetOf takes only plain names and addresses, so that the host that is judged is the one that is dialled.
func targetOf(r *http.Request) (Target, bool) {
	port := r.URL.Port()
	if r.Method != http.MethodConnect {
		if r.URL.Scheme != "http" && r.URL.Scheme != "https" {
			return Target{}, false
		}
		port = cmp.Or(port, usualPort(r.URL))
	}
	number, err := strconv.ParseUint(port, 10, 16)
	t := Target{strings.TrimSuffix(r.URL.Hostname(), "."), uint16(number)}
	if err != nil || number == 0 {
		return t, false
	}
	if addr, err := netip.ParseAddr(t.Host); err == nil {
		t.Host = addr.Unmap().String()
		return t, addr.Zone() == ""
	}
	return Target{strings.ToLower(t.Host), t.Port}, plainName(t.Host)
}

func plainName(host string) bool {
	odd := strings.ContainsFunc(host, func(c rune) bool {
		return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && c != '-' && c != '_' && c != '.'
	})
	return !odd && len(host) <= maxHostName && !strings.Contains("."+host+".", "..")
}

func usualPort(u *url.URL) string {
	if u.Scheme == "https" {
		return "443"
	}
	return "80"
}
