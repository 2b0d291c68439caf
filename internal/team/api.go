// Package team is the client of a team's server, and what a machine or a person keeps in order to
// use it. Nothing that the server says of signatures or members is taken on trust.
package team

import (
	"strings"

	"countersign/internal/approval"
	"countersign/internal/gate"
	"countersign/internal/ledger"
	"countersign/internal/safe"
)

// The bodies of the API, which docs/reference/server.md lists.

// Problem is the body of every answer but a success.
type Problem struct {
	Status  int    `json:"-"`
	Message string `json:"error"`
	// Challenge is what a browser's passkey is to sign, dated At, before the call is made again.
	Challenge []byte `json:"challenge,omitempty"`
	At        int64  `json:"at,omitempty"`
}

func (p *Problem) Error() string { return p.Message }

// Token is a secret that the server keeps only the hash of.
type Token struct {
	Token string `json:"token"`
}

// Invitation is what a link invites its holder to become.
type Invitation struct {
	Team   string          `json:"team"`   // empty if this founds it
	Change approval.Change `json:"change"` // with no key, and for a founder no name
	// Passkeys are the other members'. A browser makes no new one on a device that holds any.
	Passkeys [][]byte `json:"passkeys,omitempty"`
}

// Join takes up an invitation. Its signature is the new key's, of approval.Joining.
type Join struct {
	Token     string              `json:"token"`
	Name      string              `json:"name,omitempty"` // the founder's
	Key       approval.Key        `json:"key"`
	Signature *approval.Signature `json:"signature,omitempty"`
}

// Joined holds a token that works once the key is on the roster.
type Joined struct {
	Token string `json:"token"`
	Team  string `json:"team"`
	Key   string `json:"key"` // its ID, for whoever confirms it to compare
}

// SignIn opens a session. Its signature is of approval.SignIn.
type SignIn struct {
	Nonce     string              `json:"nonce"`
	Signature *approval.Signature `json:"signature,omitempty"`
}

// Amendment is the next link of the roster.
type Amendment struct {
	Change    approval.Change     `json:"change"`
	Signature *approval.Signature `json:"signature,omitempty"`
}

// Issued is a link that holds a token.
type Issued struct {
	Link string `json:"link"`
}

// Named names a verifier.
type Named struct {
	Name string `json:"name"`
}

// Submission asks for a second person.
type Submission struct {
	Request   approval.Request   `json:"request"`
	First     approval.Signature `json:"first"`
	Record    string             `json:"record"` // JSON, byte for byte as Request.Shown hashes it
	Challenge gate.Challenge     `json:"challenge"`
}

// Detail is a request as an approver gets it: with the questions, and nothing of their answers.
type Detail struct {
	Request approval.Request   `json:"request"`
	First   approval.Signature `json:"first"`
	Record  string             `json:"record"`
	Prompts []string           `json:"prompts"`
	// Earlier is the last refusal of an identical call, or of the same push.
	Earlier *Decision `json:"earlier,omitempty"`
}

// Answer decides a request. Its signature is of the request's statement.
type Answer struct {
	Verdict   approval.Verdict    `json:"verdict"`
	Typed     []string            `json:"typed,omitempty"`
	Reason    string              `json:"reason,omitempty"`
	TookMS    int64               `json:"took_ms,omitempty"`
	Signature *approval.Signature `json:"signature,omitempty"`
}

// Reason returns a refusal's reason as it is signed, stored and given to the agent.
func Reason(typed string) string {
	text, _ := safe.Redact(strings.TrimSpace(typed))
	return safe.Line(text)
}

// How a request can end. Only the first two are signed.
const (
	Approved = "approved"
	Refused  = "refused"
	Wrong    = "wrong"   // the answer to the challenge was
	Stopped  = "stopped" // its run was
)

// Decision is how a request ended. It is never changed or removed.
type Decision struct {
	Outcome   string             `json:"outcome"`
	By        string             `json:"by"`
	Reason    string             `json:"reason,omitempty"`
	Signature approval.Signature `json:"signature,omitzero"`
}

// Note says why a request that wasn't approved ended.
func (d Decision) Note() string {
	switch {
	case d.Outcome == Wrong:
		return d.By + "'s answer was wrong"
	case d.Outcome == Stopped:
		return d.By + " stopped the run"
	case d.Reason == "":
		return d.By + " declined"
	}
	return d.By + " says: " + d.Reason
}

// Outcome is a request as its machine gets it.
type Outcome struct {
	Request  approval.Request   `json:"request"`
	First    approval.Signature `json:"first"`
	Decision *Decision          `json:"decision,omitempty"`
	Roster   int                `json:"roster"` // how many links it has now
}

// AnchorPage is the most heads that one answer holds.
const AnchorPage = 20_000

// Sync is a machine's call for orders.
type Sync struct {
	Head ledger.Anchor `json:"head,omitzero"`
	Done []string      `json:"done,omitempty"` // the stops that it has acted on
	Wait bool          `json:"wait,omitempty"` // for a stop, if there is none
}

// Stop ends one run of a machine's, or all of them if Run is empty.
type Stop struct {
	ID      string `json:"id,omitempty"`
	Machine string `json:"machine"`
	Run     string `json:"run,omitempty"`
	By      string `json:"by,omitempty"`
}
