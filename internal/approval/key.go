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
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"
)

// Namespace keeps an SSH signature of ours from meaning anything to git, and git's from meaning anything to us.
const Namespace = "countersign"

const minRSABits = 2048

// Key is a public key: an SSH key, or a passkey if it has a Site.
type Key struct {
	// Public is a line of authorized_keys, or a passkey's SubjectPublicKeyInfo in base64.
	Public     string `json:"public"`
	Site       string `json:"site,omitempty"`       // the passkey's relying party: the server's host name
	Credential []byte `json:"credential,omitempty"` // what the browser calls the passkey
}

// Signature is a key's signature of a statement.
type Signature struct {
	Key     string     `json:"key"` // its ID
	At      int64      `json:"at"`  // Unix seconds, by the signer's word
	SSH     string     `json:"ssh,omitempty"`
	Passkey *Assertion `json:"passkey,omitempty"`
}

// Assertion is a WebAuthn assertion whose challenge is Challenge of the message.
type Assertion struct {
	AuthenticatorData []byte `json:"authenticator_data"`
	ClientData        []byte `json:"client_data"`
	Signature         []byte `json:"signature"`
}

// A Signer signs statements with one key.
type Signer func(Statement) (Signature, error)

// SSHKey returns public as a Key.
func SSHKey(public ssh.PublicKey) Key {
	return Key{Public: strings.TrimSpace(string(ssh.MarshalAuthorizedKey(public)))}
}

// SSHSigner signs as `ssh-keygen -Y sign` does.
func SSHSigner(private ssh.Signer) Signer {
	return func(s Statement) (Signature, error) {
		at := time.Now().Unix()
		sig, err := sshsig.Sign(bytes.NewReader(s.Message(at)), private, sshsig.HashSHA512, Namespace)
		if err != nil {
			return Signature{}, err
		}
		return Signature{Key: ssh.FingerprintSHA256(private.PublicKey()), At: at, SSH: string(sshsig.Armor(sig))}, nil
	}
}

// Challenge returns what a browser is given to sign for a message.
func Challenge(message []byte) []byte {
	sum := sha256.Sum256(message)
	return sum[:]
}

// ID returns the key's fingerprint as `ssh-keygen -l` prints it, or "" if it isn't a usable key.
// One key pair has one ID, however it is written and whether it is an SSH key or a passkey.
func (k Key) ID() string {
	public, err := k.parse()
	if err != nil {
		return ""
	}
	return ssh.FingerprintSHA256(public)
}

func (k Key) parse() (public ssh.PublicKey, err error) {
	if k.Site == "" {
		public, _, _, _, err = ssh.ParseAuthorizedKey([]byte(k.Public))
	} else {
		public, err = parsePasskey(k.Public)
	}
	if err != nil {
		return nil, fmt.Errorf("that is not a public key: %w", err)
	}
	plain, ok := public.(ssh.CryptoPublicKey)
	if !ok || public.Type() == "ssh-dss" {
		return nil, fmt.Errorf("a key of type %s won't do: use Ed25519, ECDSA or RSA, and no certificate", public.Type())
	}
	if key, ok := plain.CryptoPublicKey().(*rsa.PublicKey); ok && key.N.BitLen() < minRSABits {
		return nil, fmt.Errorf("an RSA key needs at least %d bits", minRSABits)
	}
	return public, nil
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

// Verify checks that sig is this key's signature of s.
func (k Key) Verify(s Statement, sig Signature) error {
	public, err := k.parse()
	if err != nil {
		return err
	}
	switch message := s.Message(sig.At); {
	case sig.Key != ssh.FingerprintSHA256(public):
		err = errors.New("it names another key")
	case k.Site == "":
		err = verifySSH(public, message, sig.SSH)
	case sig.Passkey == nil:
		err = errors.New("it is not a passkey's")
	default:
		err = sig.Passkey.verify(public.(ssh.CryptoPublicKey).CryptoPublicKey(), k.Site, message)
	}
	if err != nil {
		return fmt.Errorf("the signature doesn't verify: %w", err)
	}
	return nil
}

func verifySSH(public ssh.PublicKey, message []byte, armored string) error {
	sig, err := sshsig.Unarmor([]byte(armored))
	if err != nil {
		return err
	}
	return sshsig.Verify(bytes.NewReader(message), sig, public, sig.HashAlgorithm, Namespace)
}

// clientData is what the browser says of an assertion.
type clientData struct {
	Type, Challenge, Origin string
	CrossOrigin             bool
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
	origin, err := url.Parse(client.Origin)
	siteHash := sha256.Sum256([]byte(site))
	switch data := a.AuthenticatorData; {
	case client.Type != "webauthn.get" || client.Challenge != base64.RawURLEncoding.EncodeToString(Challenge(message)):
		return errors.New("it is for something else")
	case err != nil || client.CrossOrigin || origin.Hostname() != site || origin.Scheme != "https" && site != "localhost",
		len(data) < size || !bytes.Equal(data[:flags], siteHash[:]):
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
