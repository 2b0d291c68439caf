package approval

import (
	"bytes"
	"crypto/rsa"
	"errors"
	"fmt"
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
