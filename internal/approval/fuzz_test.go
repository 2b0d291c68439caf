package approval

import (
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// FuzzStatement reads a statement back, so no two requests can share one, and checks that it is safe to show.
func FuzzStatement(f *testing.F) {
	f.Add("a", "b\"\nverdict \"approve", "\xff\u202e", `c" "d`)
	f.Fuzz(func(t *testing.T, id, why, repo, reason string) {
		q := Request{ID: id, Why: why, Updates: []Update{{Repo: repo, New: id}}}
		text := string(q.Statement("t", Refuse, reason).Message(0))
		var values []string
		for _, line := range slices.Collect(strings.Lines(text))[1:] {
			for _, rest, _ := strings.Cut(line, " "); rest != ""; {
				quoted := must(strconv.QuotedPrefix(rest))
				values, rest = append(values, must(strconv.Unquote(quoted))), rest[len(quoted)+1:]
			}
		}
		const zero = "1970-01-01T00:00:00Z"
		if want := []string{"t", id, "", "", why, "", "", repo, "", "", id, zero, "refuse", reason, zero}; !slices.Equal(values, want) {
			t.Errorf("read %q from\n%s", values, text)
		}
		if strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && (r < ' ' || r > '~') }) {
			t.Errorf("%q is not plain ASCII", text)
		}
	})
}

// FuzzAssertion has a passkey sign whatever a browser and a device might give it. What verifies must
// be for this statement, at this site, with its user checked, and must stop verifying if a byte changes.
func FuzzAssertion(f *testing.F) {
	private := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	key := Key{Public: base64.StdEncoding.EncodeToString(must(x509.MarshalPKIXPublicKey(private.Public()))), Site: "team.test"}
	s, site := SignIn("t", "https://team.test", "n"), sha256.Sum256([]byte(key.Site))
	challenge := base64.RawURLEncoding.EncodeToString(Challenge(s.Message(1)))
	for _, origin := range []string{"https://team.test", "https://team.test:8443", "https://team.test@evil.test", "https://team.test.evil.test"} {
		f.Add(fmt.Appendf(nil, `{"type":"webauthn.get","challenge":%q,"origin":%q}`, challenge, origin), append(site[:], 5, 0, 0, 0, 0), uint(33))
	}
	f.Fuzz(func(t *testing.T, client, data []byte, at uint) {
		data, hash := slices.Clone(data), sha256.Sum256(client)
		a := &Assertion{data, slices.Clone(client), ed25519.Sign(private, slices.Concat(data, hash[:]))}
		sig := Signature{Key: key.ID(), At: 1, Passkey: a}
		if key.Verify(s, sig) != nil {
			return
		}
		host, _, _ := strings.Cut(strings.TrimPrefix(a.Origin(), "https://"), ":")
		if host != key.Site || !slices.Equal(data[:32], site[:]) || data[32]&5 != 5 || key.Verify(s+"x", sig) == nil {
			t.Errorf("%s, with %x, verifies", client, data)
		}
		for _, part := range [][]byte{a.AuthenticatorData, a.ClientData, a.Signature} {
			i := at % uint(len(part))
			if part[i] ^= 1; key.Verify(s, sig) == nil {
				t.Errorf("it verifies with byte %d of %x changed", i, part)
			}
			part[i] ^= 1
		}
	})
}

// FuzzSSHSignature checks that text which anyone can write is no signature of a statement that the key never signed.
func FuzzSSHSignature(f *testing.F) {
	p := newPair()
	other := must(p.sign(SignIn("t", "s", "another")))
	f.Add(other.SSH, p.Public)
	f.Fuzz(func(t *testing.T, armored, public string) {
		for _, key := range []Key{p.Key, {Public: public}, {Public: public, Site: "team.test"}} {
			if key.Verify(SignIn("t", "s", "n"), Signature{Key: key.ID(), At: other.At, SSH: armored}) == nil {
				t.Errorf("%q verifies for %q", armored, key.Public)
			}
		}
	})
}

// FuzzRoster lets one administrator, with any number of keys and names, sign any changes to a team
// that has another member. While that member stays, no two of those names are ever two people.
func FuzzRoster(f *testing.F) {
	c, ops := newCrew(), []Op{AddPerson, AddKey, AddMachine, Vouch, RevokePerson, RevokeKey, RevokeMachine}
	keys, names := []pair{c.admin, newPair(), newPair(), newPair(), newPair()}, []string{"admin", "a", "b", "c"}
	// Each change is four bytes: its kind, its signer, its name and its key.
	f.Add([]byte{0, 0, 1, 1, 0, 1, 2, 2, 3, 2, 1, 1, 3, 0, 2, 2})
	f.Add([]byte{0, 0, 1, 1, 4, 1, 0, 0, 0, 1, 0, 2, 0, 2, 2, 3, 3, 1, 2, 3})
	f.Fuzz(func(t *testing.T, moves []byte) {
		r := c.Roster
		for m := range slices.Chunk(moves[:min(len(moves)/4*4, 64)], 4) {
			change := Change{Op: ops[int(m[0])%len(ops)], Person: names[int(m[2])%len(names)], Key: keys[int(m[3])%len(keys)].Key}
			if change.Admin = change.Op == AddPerson; change.Op == AddMachine || change.Op == RevokeMachine {
				change.Machine = "m"
			}
			if next, err := r.Extend(keys[int(m[1])%len(keys)].link(r, change)); err == nil {
				r = next
			}
		}
		for _, a := range r.Holdings {
			for _, b := range r.Holdings {
				if !a.Revoked && !b.Revoked && a.Person != "dev" && b.Person != "dev" && r.Apart(a.Person, b.Person) == nil {
					t.Errorf("%s and %s pass for two people", a.Person, b.Person)
				}
			}
		}
	})
}
