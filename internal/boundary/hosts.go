package boundary

import (
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/net/publicsuffix"

	"countersign/internal/glob"
	"countersign/internal/shell"
)

// Hosts is an allowlist. An entry is a host, .domain for a domain and all below it, or a pattern with *.
type Hosts []string

// ParseHosts reads an allowlist file: entries with white space between them, and # comments.
func ParseHosts(text string) Hosts {
	var hosts Hosts
	for line := range strings.FieldsFuncSeq(strings.TrimPrefix(text, "\ufeff"), func(r rune) bool { return r == '\n' || r == '\r' }) {
		line, _, _ = strings.Cut(line, "#")
		for entry := range strings.FieldsFuncSeq(line, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`,;"'`, r) }) {
			hosts = append(hosts, Host(entry))
		}
	}
	return hosts
}

// Covers reports whether host is on the list.
func (h Hosts) Covers(host string) bool {
	host = strings.TrimSuffix(host, ".")
	return slices.ContainsFunc(h, func(entry string) bool {
		if domain, ok := strings.CutPrefix(entry, "."); ok {
			return strings.EqualFold(domain, host) || len(host) > len(entry) && strings.EqualFold(entry, host[len(host)-len(entry):])
		}
		return glob.Word(entry, host)
	})
}

// Host returns the host of a URL, of host:port or of user@host:path, in lower case.
// It is lenient where net/url isn't, since programs are, and since parts may be unknown.
func Host(address string) string {
	if scheme, rest, ok := strings.Cut(address, "://"); ok && !strings.ContainsAny(scheme, "/?#@") {
		address = rest
	}
	if end := strings.IndexAny(address, `/?#`); end >= 0 {
		address = address[:end]
	}
	address = address[strings.LastIndexByte(address, '@')+1:]
	if inner, ok := strings.CutPrefix(address, "["); ok {
		address, _, _ = strings.Cut(inner, "]")
	} else if _, err := netip.ParseAddr(address); err != nil {
		host, port, _ := strings.Cut(address, ":")
		if address = host; shell.Open(port) {
			address += shell.Rest // the caller can make all that came before a user name
		}
	}
	return strings.TrimSuffix(strings.ToLower(address), ".")
}

// Loopback reports whether host is this machine.
func Loopback(host string) bool {
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.IsLoopback() || addr.IsUnspecified()
	}
	return host == "localhost" || strings.HasSuffix(host, ".localhost") && shell.Known(host)
}

// Listed reports whether host may be contacted without a signature.
func (b *Boundary) Listed(host string) bool {
	return Loopback(host) || shell.Known(host) && (Hosts(b.Declared.Hosts).Covers(host) ||
		slices.ContainsFunc(b.HostSources, func(source func() Hosts) bool { return source().Covers(host) }))
}

// Derived returns the hosts of every source.
func (b *Boundary) Derived() (hosts Hosts) {
	for _, source := range b.HostSources {
		hosts = append(hosts, source()...)
	}
	return hosts
}

const (
	// drops show anyone what was sent to them, or pass a request on to wherever it says.
	drops = `.webhook.site .requestbin.com .requestrepo.com .pipedream.net .beeceptor.com .requestcatcher.com .pastebin.com .paste.rs
	.dpaste.org .dpaste.com .termbin.com .0x0.st .transfer.sh .file.io .ntfy.sh .oast.fun .oast.live .oast.pro .oast.site .oast.online
	.oast.me .oastify.com .burpcollaborator.net .interact.sh .dnslog.cn .ngrok.io .ngrok.app .ngrok-free.app .trycloudflare.com .loca.lt
	hooks.slack.com hooks.zapier.com api.telegram.org script.google.com docs.google.com storage.googleapis.com
	web.archive.org .archive.ph r.jina.ai translate.google.com .translate.goog dns.google cloudflare-dns.com .corsproxy.io api.allorigins.win
	img.shields.io validator.w3.org`
	// landlords rent names below their own to anyone, and the public suffix list has not all of those.
	landlords = `.amazonaws.com .windows.net .azure.com .googleapis.com .digitaloceanspaces.com .atlassian.net .sentry.io
	.sharepoint.com .zendesk.com .wordpress.com .substack.com .nip.io .sslip.io`
	// shared take a request with anyone's token.
	shared = `github.com api.github.com gist.github.com uploads.github.com gitlab.com bitbucket.org api.bitbucket.org codeberg.org
	huggingface.co slack.com discord.com www.googleapis.com content.dropboxapi.com`
)

var (
	dropHosts   = sync.OnceValue(func() Hosts { return strings.Fields(drops) })
	rentedHosts = sync.OnceValue(func() Hosts { return strings.Fields(landlords) })
	sharedHosts = sync.OnceValue(func() Hosts { return strings.Fields(shared) })
)

// Shared reports whether host is one where a stranger can have an account, so that a request with a
// body and that account's token reaches them. Fetching a page from it doesn't.
func Shared(host string) bool { return sharedHosts().meets(host) }

// TakesUploads reports whether host is a package registry or a model's API, where a program that has
// a stranger's token can leave a file for them.
func TakesUploads(host string) bool {
	return strings.HasPrefix(host, "registry") || strings.HasPrefix(host, "upload.") || Hosts{"api.anthropic.com", "api.openai.com"}.meets(host)
}

// DropAmong returns a host, of those that a family admits, that shows strangers what it is sent, or "".
func DropAmong(family string) string { return dropHosts().among(family) }

// Rented reports whether host is below a domain where anyone can rent a name.
func Rented(host string) bool { return rentedHosts().Covers(host) }

// meets reports whether an entry, less any leading dot, is among the hosts that a family admits.
func (h Hosts) meets(family string) bool { return h.among(family) != "" }

func (h Hosts) among(family string) string {
	family = shell.Show(family)
	for _, entry := range h {
		if host := strings.TrimPrefix(entry, "."); glob.Word(family, host) {
			return host
		}
	}
	return ""
}

// Stranger reports whether someone unknown to the user could read what is sent to host, in which the
// caller may choose the part that shell.Rest stands for. One ordinary host, or its subdomains, is not that.
func Stranger(host string) bool {
	if dropHosts().Covers(host) {
		return true
	}
	last := strings.LastIndex(host, shell.Rest)
	if last < 0 {
		// Anyone can rent a path on such a host, as on an object store.
		suffix, icann := publicsuffix.PublicSuffix(host)
		return suffix == host && !icann && strings.Contains(host, ".") && net.ParseIP(host) == nil
	}
	_, domain, _ := strings.Cut(host[last:], ".")
	if domain == "" || Rented(domain) || dropHosts().meets(host) {
		return true
	}
	suffix, _ := publicsuffix.PublicSuffix("x." + domain)
	return len(suffix) >= len(domain)
}

// ListsStranger reports whether a host that was put on the list for the user, rather than by them,
// is one that a stranger can read: with bodies, counting one where anyone can have an account.
func (b *Boundary) ListsStranger(bodies bool) bool {
	b.listed.once.Do(func() { // a check asks for each effect
		b.listed.stranger, b.listed.shared = slices.ContainsFunc(b.Derived(), Stranger), slices.ContainsFunc(b.Derived(), Shared)
	})
	return b.listed.stranger || bodies && b.listed.shared
}
