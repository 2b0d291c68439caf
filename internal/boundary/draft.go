package boundary

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
)

// Topic is what a conclusion is about.
type Topic string

// The topics. Each comment says what Value holds.
const (
	Cloud          Topic = "cloud"             // a provider
	Visibility     Topic = "visibility"        // "public" or "private"
	DefaultBranch  Topic = "default-branch"    // a branch
	Protection     Topic = "branch-protection" // a branch
	TrustedHost    Topic = "host"              // one host
	Sensitive      Topic = "sensitive"         // a path, from the project or from ~
	Infrastructure Topic = "infrastructure"    // a path, from the project
	Production     Topic = "production"        // a name
)

// Status is how far a conclusion can be relied on.
type Status string

// The statuses. Only Confirmed and Trusted have any effect.
const (
	Confirmed   Status = "confirmed"
	Unverified  Status = "unverified"  // it couldn't be found out, which is not to say that there is none
	Unresolved  Status = "unresolved"  // nothing sets it
	Unprotected Status = "unprotected" // the git host said so
	Proposed    Status = "proposed"    // until the user says Trusted
	Withheld    Status = "withheld"    // a host that is never proposed
	BuiltIn     Status = "built-in"    // it is protected with no boundary saved
	Trusted     Status = "trusted"     // by the user
	Dropped     Status = "dropped"     // by the user
)

// UnmarshalText refuses a topic that would have no effect, as after a slip in editing the saved file.
func (t *Topic) UnmarshalText(text []byte) error {
	return oneOf(t, text, Cloud, Visibility, DefaultBranch, Protection, TrustedHost, Sensitive, Infrastructure, Production)
}

// UnmarshalText does the same for a status.
func (s *Status) UnmarshalText(text []byte) error {
	return oneOf(s, text, Confirmed, Unverified, Unresolved, Unprotected, Proposed, Withheld, BuiltIn, Trusted, Dropped)
}

func oneOf[T ~string](word *T, text []byte, known ...T) error {
	if *word = T(strings.ToLower(strings.TrimSpace(string(text)))); !slices.Contains(known, *word) {
		return fmt.Errorf("%.40q is not one of %q", text, known)
	}
	return nil
}

// Conclusion is one part of a drafted boundary, with how it was arrived at.
type Conclusion struct {
	Topic      Topic     `json:"topic"`
	Value      string    `json:"value,omitempty"`
	Status     Status    `json:"status"`
	Derivation string    `json:"derivation"`
	Asked      time.Time `json:"asked,omitzero"` // when the git host said so
}

// VisibilityLife is how long the git host's word on visibility counts. Either answer lets more through.
const VisibilityLife = 90 * 24 * time.Hour

// Adopt adds what has been concluded about the project at root.
func (d *Declared) Adopt(root string, conclusions []Conclusion) {
	for _, c := range conclusions {
		if c.Value == "" || c.Status != Confirmed && c.Status != Trusted {
			continue
		}
		switch c.Topic {
		case Visibility:
			// To be told "private" of what is known to be public would let secrets be pushed there.
			if time.Since(c.Asked) < VisibilityLife && (c.Value == "public" || c.Value == "private" && d.Visibility == "") {
				d.Visibility = c.Value
			}
		case DefaultBranch, Protection:
			d.Branches = append(d.Branches, c.Value)
		case TrustedHost:
			if c.Status == Trusted {
				d.Hosts = append(d.Hosts, c.Value)
			}
		case Sensitive:
			d.Secrets = append(d.Secrets, path.Join(root, c.Value))
		case Infrastructure:
			d.Infrastructure = append(d.Infrastructure, path.Join(root, c.Value))
		case Production:
			d.Production = append(d.Production, c.Value)
		}
	}
}
