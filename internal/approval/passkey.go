package approval

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/url"

	"golang.org/x/crypto/ssh"
)

// Assertion is a WebAuthn assertion whose challenge is Challenge of the message.
type Assertion struct {
	AuthenticatorData []byte `json:"authenticator_data"`
	ClientData        []byte `json:"client_data"`
	Signature         []byte `json:"signature"`
}

// Challenge returns what a browser is given to sign for a message.
func Challenge(message []byte) []byte {
	sum := sha256.Sum256(message)
	return sum[:]
}

func parsePasskey(text string) (ssh.PublicKey, error) {
	der, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, err
	}
	public, err := x509.ParsePKIXPublicKey(der)
	if err != nil {
		return nil, err
	}
	return ssh.NewPublicKey(public)
}

// clientData is what the browser says of an assertion.
type clientData struct {
	Type, Challenge, Origin string
	CrossOrigin             bool
}

// madeAt reports whether the page was one of site's own, over TLS unless that is this machine.
func (c clientData) madeAt(site string) bool {
	origin, err := url.Parse(c.Origin)
	return err == nil && !c.CrossOrigin && origin.Hostname() == site && (origin.Scheme == "https" || site == "localhost")
}

// Origin returns the page on which the assertion was made, with its port. A passkey works on every port of its site.
func (a *Assertion) Origin() string {
	var client clientData
	_ = json.Unmarshal(a.ClientData, &client) // then there is none
	return client.Origin
}

// verify follows WebAuthn's "Verifying an Authentication Assertion". It keeps no counter: passkeys
// that are synced have none, and each statement is good for one use.
func (a *Assertion) verify(public crypto.PublicKey, site string, message []byte) error {
	const (
		flags, size       = 32, 37 // the site's hash, a byte of flags, a counter
		present, verified = 0x01, 0x04
	)
	var client clientData
	if err := json.Unmarshal(a.ClientData, &client); err != nil {
		return err
	}
	siteHash := sha256.Sum256([]byte(site))
	switch data := a.AuthenticatorData; {
	case client.Type != "webauthn.get" || client.Challenge != base64.RawURLEncoding.EncodeToString(Challenge(message)):
		return errors.New("it is for something else")
	case !client.madeAt(site) || len(data) < size || !bytes.Equal(data[:flags], siteHash[:]):
		return errors.New("it was made on another site")
	case data[flags]&(present|verified) != present|verified:
		return errors.New("the passkey didn't check who was using it")
	}

	clientHash := sha256.Sum256(a.ClientData)
	signed := append(bytes.Clone(a.AuthenticatorData), clientHash[:]...)
	digest, valid := sha256.Sum256(signed), false
	switch key := public.(type) {
	case *ecdsa.PublicKey:
		valid = ecdsa.VerifyASN1(key, digest[:], a.Signature)
	case *rsa.PublicKey:
		valid = rsa.VerifyPKCS1v15(key, crypto.SHA256, digest[:], a.Signature) == nil
	case ed25519.PublicKey:
		valid = ed25519.Verify(key, signed, a.Signature)
	}
	if !valid {
		return errors.New("it wasn't made by that passkey")
	}
	return nil
}
