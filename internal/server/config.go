package server

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"

	"countersign/internal/team"
)

// Config is how a server is run.
type Config struct {
	Listen      string
	URL         string // where people reach it; by default, localhost
	Database    string // a PostgreSQL URL, or a SQLite file
	Cert, Key   string // files, for TLS of its own
	BehindProxy bool   // a proxy in front of it ends TLS
	Webhook     string
	Log         *slog.Logger
}

// check returns the server's URL, which lacks its host if none was given.
func (c Config) check() (*url.URL, error) {
	host, _, err := net.SplitHostPort(c.Listen)
	secure := c.Cert != "" || c.BehindProxy
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w; --listen takes HOST:PORT", err)
	case (c.Cert == "") != (c.Key == ""):
		return nil, errors.New("--tls-cert and --tls-key go together")
	case !team.Loopback(host) && !secure:
		return nil, fmt.Errorf("%s is beyond loopback, which needs TLS: give --tls-cert and --tls-key, or --behind-proxy if a proxy in front ends TLS", c.Listen)
	case c.URL == "" && (c.BehindProxy || !team.Loopback(host)):
		return nil, errors.New("give --url, the https address at which people reach this server: their passkeys are bound to its name")
	}
	if c.Webhook != "" && !webAddress(c.Webhook) {
		return nil, errors.New("the webhook must be an http or https URL")
	}
	if c.URL == "" && secure {
		return &url.URL{Scheme: "https"}, nil
	} else if c.URL == "" {
		return &url.URL{Scheme: "http"}, nil
	}
	u, err := team.ParseServer(c.URL)
	switch {
	case err != nil:
		return nil, err
	case secure != (u.Scheme == "https"):
		return nil, errors.New("--url is https exactly when there is TLS, by --tls-cert and --tls-key or --behind-proxy")
	case net.ParseIP(u.Hostname()) != nil:
		return nil, errors.New("--url needs a host name, such as localhost: browsers make no passkey for an address")
	}
	return u, nil
}

func webAddress(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host != "" && (u.Scheme == "https" || u.Scheme == "http")
}
