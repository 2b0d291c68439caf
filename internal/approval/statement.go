// Package approval is the format of what a team's members sign, and the rules by which the gate, the
// server and the git host each check it. It uses no network and no clock, and trusts no server.
package approval

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"
)

// Version is that of every statement.
const Version = 1

// Statement is text to be signed: a line that names its version and kind, then a line for each fact.
// Values are quoted in ASCII, so different facts never give the same text.
type Statement string

func statement(kind, team string) Statement {
	return Statement(fmt.Sprintf("countersign %d %s\n", Version, kind)).with("team", team)
}

func (s Statement) with(name string, values ...string) Statement {
	for _, value := range values {
		name += fmt.Sprintf(" %+q", value)
	}
	return s + Statement(name+"\n")
}

// Message returns the bytes that are signed at a time, given in Unix seconds.
func (s Statement) Message(at int64) []byte { return []byte(s.with("signed", stamp(at))) }

func stamp(seconds int64) string { return time.Unix(seconds, 0).UTC().Format(time.RFC3339) }

// SignIn is the statement that opens a session at one server. The nonce is the signer's.
func SignIn(team, server, nonce string) Statement {
	return statement("sign-in", team).with("server", server).with("nonce", nonce)
}

// Hash returns the SHA-256 of text, in hex.
func Hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// CheckName refuses a name that could pass for another. Names of people and machines have one case and one script.
func CheckName(name string) error {
	const letters = "abcdefghijklmnopqrstuvwxyz0123456789"
	if name == "" || len(name) > 64 || !strings.Contains(letters, name[:1]) || strings.Trim(name, letters+".-_@") != "" {
		return fmt.Errorf("%.80q won't do as a name: start with a letter or digit, and use up to 64 of a-z 0-9 . - _ @", name)
	}
	return nil
}
