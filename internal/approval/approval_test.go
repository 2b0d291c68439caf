package approval

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, what string, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
		t.Errorf("%s: got %v, want %q", what, err, text)
	}
}

type pair struct {
	Key
	sign Signer
}

func newPair() pair {
	_, private, _ := ed25519.GenerateKey(nil)
	signer := must(ssh.NewSignerFromKey(private))
	return pair{SSHKey(signer.PublicKey()), SSHSigner(signer)}
}

func (p pair) link(r Roster, c Change) Link { return Link{c, must(p.sign(r.Statement(c)))} }

// crew has an administrator, and a developer with two keys and a machine.
type crew struct {
	Roster
	admin, dev, spare, laptop pair
}

func newCrew() *crew {
	c := &crew{admin: newPair(), dev: newPair(), spare: newPair(), laptop: newPair()}
	c.change(c.admin, Change{Op: AddPerson, Person: "admin", Admin: true, Key: c.admin.Key})
	c.change(c.admin, Change{Op: AddPerson, Person: "dev", Key: c.dev.Key})
	c.change(c.dev, Change{Op: AddKey, Person: "dev", Key: c.spare.Key})
	c.change(c.dev, Change{Op: AddMachine, Person: "dev", Machine: "laptop", Key: c.laptop.Key})
	return c
}

func (c *crew) change(by pair, change Change) { c.Roster = must(c.Extend(by.link(c.Roster, change))) }

func TestRosterRules(t *testing.T) {
	c, fresh := newCrew(), newPair()
	for _, test := range []struct {
		what   string
		by     pair
		change Change
		want   string
	}{
		{"an administrator adds a person", c.admin, Change{Op: AddPerson, Person: "ops", Key: fresh.Key}, ""},
		{"a stranger adds themselves", fresh, Change{Op: AddPerson, Person: "ops", Admin: true, Key: fresh.Key}, "not a member's own"},
		{"a member adds a person", c.dev, Change{Op: AddPerson, Person: "ops", Key: fresh.Key}, "only an administrator"},
		{"a machine adds a key", c.laptop, Change{Op: AddKey, Person: "dev", Key: fresh.Key}, "not a member's own"},
		{"an administrator gives another a key", c.admin, Change{Op: AddKey, Person: "dev", Key: fresh.Key}, "only by the person"},
		{"an administrator adds a member again", c.admin, Change{Op: AddPerson, Person: "dev", Key: fresh.Key}, "member already"},
		{"the same name in capitals", c.admin, Change{Op: AddPerson, Person: "Dev", Key: fresh.Key}, "won't do as a name"},
		{"the same name in Cyrillic", c.admin, Change{Op: AddPerson, Person: "d\u0435v", Key: fresh.Key}, "won't do as a name"},
		{"one key for two people", c.admin, Change{Op: AddPerson, Person: "ops", Key: Key{Public: c.dev.Public + " comment"}}, "one person"},
		{"a machine's key as a person", c.admin, Change{Op: AddPerson, Person: "ops", Key: c.laptop.Key}, "one person"},
		{"a machine's key as its person's own", c.dev, Change{Op: AddKey, Person: "dev", Key: c.laptop.Key}, "use a new one"},
		{"a person's key for their machine", c.dev, Change{Op: AddMachine, Person: "dev", Machine: "desk", Key: c.dev.Key}, ""},
		{"a key that promotes", c.dev, Change{Op: AddKey, Person: "dev", Admin: true, Key: fresh.Key}, "malformed"},
		{"a machine's name twice", c.admin, Change{Op: AddMachine, Person: "admin", Machine: "laptop", Key: fresh.Key}, "another name"},
		{"a member revokes a person", c.dev, Change{Op: RevokePerson, Person: "admin"}, "only an administrator"},
		{"a member revokes another's key", c.dev, Change{Op: RevokeKey, Person: "dev", Key: c.admin.Key}, "nothing of that name"},
		{"the last administrator", c.admin, Change{Op: RevokePerson, Person: "admin"}, "no administrator"},
		{"an unknown change", c.admin, Change{Op: "promote", Person: "dev"}, "upgrade"},
	} {
		_, err := c.Extend(test.by.link(c.Roster, test.change))
		wantError(t, test.what, err, test.want)
	}

	link := c.admin.link(c.Roster, Change{Op: AddPerson, Person: "ops", Key: fresh.Key})
	swapped := link
	swapped.Change.Key = newPair().Key
	_, err := c.Extend(swapped)
	wantError(t, "another key in a signed change", err, "doesn't verify")

	before := c.Roster
	c.change(c.admin, Change{Op: RevokePerson, Person: "dev"})
	_, err = c.Extend(link)
	wantError(t, "a change signed for another place in the chain", err, "doesn't verify")
	_, err = c.Extend(c.admin.link(c.Roster, Change{Op: AddPerson, Person: "dev", Key: c.dev.Key}))
	wantError(t, "a revoked key again", err, "use a new one")
	wantError(t, "a later roster", c.Extends(before.Pin()), "")
	wantError(t, "an earlier roster", before.Extends(c.Pin()), "lacks changes")
	wantError(t, "a fork", must(before.Extend(link)).Extends(c.Pin()), "lacks changes")
	wantError(t, "another team", newCrew().Extends(c.Pin()), "another team")
	if _, ok := before.Machine("laptop"); !ok {
		t.Error("a revocation changed the roster that it extended")
	}
}

// TestPinCoversWhatIsNotCheckedAgain changes each part of a pinned link, whose signature Follow takes on trust.
func TestPinCoversWhatIsNotCheckedAgain(t *testing.T) {
	admin, spare, dev := newPair(), newPair(), newPair()
	var r Roster
	var links []Link
	for _, c := range []Change{{Op: AddPerson, Person: "admin", Admin: true, Key: admin.Key}, {Op: AddKey, Person: "admin", Key: spare.Key},
		{Op: AddPerson, Person: "dev", Key: dev.Key}, {Op: AddPerson, Person: "ops", Key: newPair().Key}} {
		links = append(links, admin.link(r, c))
		r = must(r.Extend(links[len(links)-1]))
	}
	for what, change := range map[string]func(*Link){
		"":       func(*Link) {},
		"key":    func(l *Link) { l.Change.Key = newPair().Key },
		"rank":   func(l *Link) { l.Change.Admin = true },
		"signer": func(l *Link) { l.Signature.Key = spare.ID() },
		"time":   func(l *Link) { l.Signature.At++ },
	} {
		for i := 2; i < len(links); i++ {
			changed := slices.Clone(links)
			change(&changed[i])
			for _, length := range []int{0, 3, 4} {
				pin := must(Roster{}.Extend(links[:max(length, 1)]...)).Pin()
				if _, err := (Roster{}).Follow(pin, changed...); (err == nil) != (what == "") {
					t.Errorf("with the %s of link %d changed, and %d pinned: %v", what, i, length, err)
				}
			}
		}
	}
}

func TestCheck(t *testing.T) {
	c, now := newCrew(), time.Now()
	q := Request{ID: "a", Machine: "laptop", Digest: "d", Shown: "s", Updates: []Update{{"h/r", "refs/heads/main", "1", "2"}}, Expires: now.Unix() + 3600}
	sign := func(first, second pair) Approval {
		s := q.Statement(c.Team(), Approve, "")
		return Approval{q, must(first.sign(s)), must(second.sign(s))}
	}
	check := func(what string, a Approval, at time.Time, want string) {
		t.Helper()
		_, _, err := c.Check(a, at, 0)
		wantError(t, what, err, want)
	}
	good := sign(c.laptop, c.admin)
	if first, second, err := c.Check(good, now, 0); first != "dev" || second != "admin" {
		t.Fatal(first, second, err)
	}
	check("the same person", sign(c.laptop, c.dev), now, "own second person")
	check("their second key", sign(c.laptop, c.spare), now, "own second person")
	check("the machine twice", sign(c.laptop, c.laptop), now, "not a member's own")
	check("one member twice", sign(c.admin, c.admin), now, "first signature")
	check("too late", good, now.Add(Life+2*time.Second), "expired")
	check("too early", good, now.Add(-Skew-2*time.Second), "future")
	for what, change := range map[string]func(*Approval){
		"request": func(a *Approval) { a.Request.ID = "b" },
		"digest":  func(a *Approval) { a.Request.Digest = "e" },
		"record":  func(a *Approval) { a.Request.Shown = "t" },
		"expiry":  func(a *Approval) { a.Request.Expires++ },
		"time":    func(a *Approval) { a.Second.At++ },
		"commit":  func(a *Approval) { a.Request.Updates = []Update{{"h/r", "refs/heads/main", "1", "3"}} },
		"words":   func(a *Approval) { a.Request.Updates = []Update{{"h/r", "refs/heads/main", `1" "2`, ""}} },
		"verdict": func(a *Approval) { a.Second = must(c.admin.sign(q.Statement(c.Team(), Refuse, ""))) },
		"team":    func(a *Approval) { a.Second = must(c.admin.sign(q.Statement("other", Approve, ""))) },
	} {
		a := good
		change(&a)
		check("another "+what, a, now, "doesn't verify")
	}
	c.change(c.admin, Change{Op: RevokePerson, Person: "dev"})
	check("a revoked person's machine", good, now, "revoked")
}

func TestAnAliasIsNoSecondPerson(t *testing.T) {
	c, alias, further, desk := newCrew(), newPair(), newPair(), newPair()
	c.change(c.admin, Change{Op: AddMachine, Person: "admin", Machine: "desk", Key: desk.Key})
	c.change(c.admin, Change{Op: AddPerson, Person: "alias", Admin: true, Key: alias.Key})
	c.change(alias, Change{Op: AddPerson, Person: "further", Key: further.Key})
	seconds := func(machine string, first, second pair) error {
		q := Request{Machine: machine, Expires: time.Now().Unix() + 60}
		s := q.Statement(c.Team(), Approve, "")
		_, _, err := c.Check(Approval{q, must(first.sign(s)), must(second.sign(s))}, time.Now(), 0)
		return err
	}
	vouch := Change{Op: Vouch, Person: "alias", Key: alias.Key}
	wantError(t, "the first that the founder added", seconds("desk", desk, c.dev), "")
	wantError(t, "an alias", seconds("desk", desk, alias), "vouches for alias")
	wantError(t, "an alias's alias", seconds("desk", desk, further), "vouches for further")
	wantError(t, "another member's call", seconds("laptop", c.laptop, alias), "")
	for _, by := range []pair{c.admin, alias, further} {
		if _, err := c.Extend(by.link(c.Roster, vouch)); err == nil {
			t.Error("an alias was vouched for by its own maker")
		}
	}
	_, err := c.Extend(c.dev.link(c.Roster, Change{Op: Vouch, Person: "alias", Key: further.Key}))
	wantError(t, "another's key", err, "not the key")
	c.change(c.dev, vouch)
	wantError(t, "once vouched for", seconds("desk", desk, alias), "")
	wantError(t, "whom they added before that", c.Apart("alias", "further"), "vouches for further")
}

// Signatures that exist were made over exactly this text.
func TestStatementIsStable(t *testing.T) {
	q := Request{ID: "a", Machine: "laptop", Run: "r", Why: "irreversible", Digest: "d", Shown: "s", Updates: []Update{{"h/r", "refs/heads/main", "", "2"}}, Expires: 60}
	want := `countersign 1 verdict
team "t"
request "a"
machine "laptop"
run "r"
why "irreversible"
digest "d"
shown "s"
update "h/r" "refs/heads/main" "" "2"
expires "1970-01-01T00:01:00Z"
verdict "refuse"
reason "\u00e9\nverdict \"approve\""
signed "1970-01-01T00:00:01Z"
`
	if got := string(q.Statement("t", Refuse, "é\nverdict \"approve\"").Message(1)); got != want {
		t.Error(got)
	}
}

func TestPasskeys(t *testing.T) {
	_, edwards, _ := ed25519.GenerateKey(nil)
	for _, private := range []crypto.Signer{must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), must(rsa.GenerateKey(rand.Reader, 2048)), edwards} {
		key := Key{Public: base64.StdEncoding.EncodeToString(must(x509.MarshalPKIXPublicKey(private.Public()))), Site: "team.test"}
		s := SignIn("t", "https://team.test", "n")
		challenge := base64.RawURLEncoding.EncodeToString(Challenge(s.Message(1)))
		assert := func(old, changed, site string, flags byte) Signature {
			client := fmt.Sprintf(`{"type":"webauthn.get","challenge":%q,"origin":"https://team.test","crossOrigin":false}`, challenge)
			a := &Assertion{ClientData: []byte(strings.Replace(client, old, changed, 1))}
			siteHash, clientHash := sha256.Sum256([]byte(site)), sha256.Sum256(a.ClientData)
			a.AuthenticatorData = append(siteHash[:], flags, 0, 0, 0, 0)
			hash := crypto.SHA256
			if _, ok := private.(ed25519.PrivateKey); ok {
				hash = 0
			}
			a.Signature = must(crypto.SignMessage(private, rand.Reader, append(a.AuthenticatorData[:37:37], clientHash[:]...), hash))
			return Signature{Key: key.ID(), At: 1, Passkey: a}
		}
		wantError(t, "a sound assertion", key.Verify(s, assert("", "", "team.test", 5)), "")
		wantError(t, "another statement", key.Verify(s+"x", assert("", "", "team.test", 5)), "something else")
		wantError(t, "a registration", key.Verify(s, assert(".get", ".create", "team.test", 5)), "something else")
		wantError(t, "a subdomain", key.Verify(s, assert("//team", "//pages.team", "team.test", 5)), "another site")
		wantError(t, "no TLS", key.Verify(s, assert("https", "http", "team.test", 5)), "another site")
		wantError(t, "a frame", key.Verify(s, assert("false", "true", "team.test", 5)), "another site")
		wantError(t, "another relying party", key.Verify(s, assert("", "", "test", 5)), "another site")
		wantError(t, "no PIN or fingerprint", key.Verify(s, assert("", "", "team.test", 1)), "who was using it")
		sig := assert("", "", "team.test", 1)
		sig.Passkey.AuthenticatorData[32] = 5
		wantError(t, "a flag set afterwards", key.Verify(s, sig), "wasn't made by")
		sig.Passkey.AuthenticatorData = sig.Passkey.AuthenticatorData[:32]
		wantError(t, "short data", key.Verify(s, sig), "another site")
	}
}
