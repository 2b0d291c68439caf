package team

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"unicode"
)

// Link is an invitation, or a verifier's credential: SERVER/join#TOKEN.TEAM. A browser keeps what
// follows the # out of every log.
type Link struct {
	Client
	Team string // empty for the link that founds one
}

func (l Link) String() string { return strings.TrimSuffix(l.Server+"/join#"+l.Token+"."+l.Team, ".") }

// ParseLink reads a link as a person pasted it. Its errors don't quote it, since it is a secret.
func ParseLink(text string) (l Link, err error) {
	address, secret, _ := strings.Cut(strings.Trim(text, "\"' \t\r\n"), "/join#")
	l.Token, l.Team, _ = strings.Cut(secret, ".")
	if l.Token+l.Team == "" || strings.ContainsFunc(secret, unicode.IsSpace) {
		return l, errors.New("that is not a link from a team's server, which looks like https://HOST/join#...; copy all of it, in quotes")
	}
	u, err := ParseServer(address)
	if err != nil {
		return l, err
	}
	l.Server = u.String()
	proxy, err := http.ProxyFromEnvironment(&http.Request{URL: u})
	if proxy != nil {
		l.Proxy = proxy.String()
	}
	return l, err
}

// ParseServer reads a server's address, which needs TLS unless it is this machine.
func ParseServer(address string) (*url.URL, error) {
	u, err := url.Parse(strings.ToLower(strings.TrimSuffix(address, "/")))
	switch {
	case err != nil || u.Hostname() == "" || u.String() != u.Scheme+"://"+u.Host:
		return nil, errors.New("a server's address is a scheme and a host, with no path, as in https://countersign.example.com")
	case u.Scheme != "https" && (u.Scheme != "http" || !Loopback(u.Hostname())):
		return nil, fmt.Errorf("%s would carry tokens in the clear; use https", u)
	}
	if u.Scheme == "https" { // a browser leaves the usual port out of what it signs
		u.Host = strings.TrimSuffix(u.Host, ":443")
	} else {
		u.Host = strings.TrimSuffix(u.Host, ":80")
	}
	return u, nil
}

// Loopback reports whether only this machine can reach host.
func Loopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && addr.IsLoopback()
}
