package team

import (
	"bytes"
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"countersign/internal/approval"
	"countersign/internal/textfile"
)

const maxKeyFile = 64 << 10

// KeyFile is an SSH key on this machine.
type KeyFile struct {
	Key approval.Key `json:"key"`
	// Path is a key of the person's own. It is used through ssh-keygen, as git uses it, so a
	// passphrase, an agent and a hardware key all work.
	Path string `json:"path,omitempty"`
	// Private is a key that was made for this machine, if there is no Path.
	Private string `json:"private,omitempty"`
}

// NewKey makes a key.
func NewKey() (KeyFile, error) {
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return KeyFile{}, err
	}
	signer, err := ssh.NewSignerFromKey(private)
	if err != nil {
		return KeyFile{}, err
	}
	block, err := ssh.MarshalPrivateKey(private, "")
	return KeyFile{Key: approval.SSHKey(signer.PublicKey()), Private: string(pem.EncodeToMemory(block))}, err
}

// OpenKey takes the path of either half of a key pair.
func OpenKey(path string) (KeyFile, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return KeyFile{}, err
	}
	name := strings.TrimSuffix(path, ".pub") + ".pub"
	text, err := textfile.Read(name, maxKeyFile)
	if err != nil {
		return KeyFile{}, fmt.Errorf("can't read the public key: %w; `ssh-keygen -t ed25519` makes a pair", err)
	}
	public, _, _, _, err := ssh.ParseAuthorizedKey(text)
	if err != nil {
		return KeyFile{}, fmt.Errorf("%s is not an SSH public key: %w", name, err)
	}
	return KeyFile{Key: approval.SSHKey(public), Path: path}, nil
}

// Sign is an approval.Signer.
func (k KeyFile) Sign(s approval.Statement) (approval.Signature, error) {
	if k.Path == "" {
		private, err := ssh.ParsePrivateKey([]byte(k.Private))
		if err != nil {
			return approval.Signature{}, fmt.Errorf("this machine's key is damaged: %w", err)
		}
		return approval.SSHSigner(private)(s)
	}
	sig := approval.Signature{Key: k.Key.ID(), At: time.Now().Unix()}
	var stderr bytes.Buffer
	cmd := exec.Command("ssh-keygen", "-q", "-Y", "sign", "-n", approval.Namespace, "-f", k.Path)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(s.Message(sig.At)), &stderr
	out, err := cmd.Output()
	if err != nil {
		return sig, fmt.Errorf("ssh-keygen can't sign with %s: %w: %s; a key with a passphrase needs a terminal or ssh-add", k.Path, err, strings.TrimSpace(stderr.String()))
	}
	sig.SSH = string(out)
	return sig, k.Key.Verify(s, sig)
}
