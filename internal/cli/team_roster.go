package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"countersign/internal/approval"
	"countersign/internal/config"
	"countersign/internal/safe"
	"countersign/internal/team"
)

// subject reads "KIND" or "KIND NAME".
func subject(args []string) (what, name string) {
	if len(args) == 0 || len(args) > 2 {
		return "", ""
	}
	return args[0], strings.Join(args[1:], "")
}

// completeKind completes a command's first argument.
func completeKind(kinds ...string) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return kinds, cobra.ShellCompDirectiveNoFileComp
	}
}

// issuedLink is printed alone, so that a shell can take it.
type issuedLink struct {
	Schema int    `json:"schema"`
	Link   string `json:"link"`
}

func (l issuedLink) String() string { return l.Link + "\n" }

// linkAdvice says what to do with a link of some kind.
func linkAdvice(kind string, link team.Link) string {
	advice := map[string]string{
		"person":   "Send them this link, to open in a browser or give to `countersign team join LINK --key FILE`. It works once.",
		"key":      "Open this link in a browser, or give it to `countersign team join LINK --key FILE`. It works once.",
		"machine":  "On that machine, give this link to `countersign team join LINK`. It works once.",
		"verifier": "Keep this link secret, in the file that the git host gives to `countersign verify --link-file`.",
	}[kind]
	if server, err := team.ParseServer(link.Server); err == nil && team.Loopback(server.Hostname()) {
		advice += "\nIt leads to localhost. For other machines to reach the server, see `countersign serve --help`."
	}
	return advice
}

// signedChange is a change that is on the roster now.
type signedChange struct {
	Schema int             `json:"schema"`
	Change approval.Change `json:"signed"`
	Next   string          `json:"next,omitempty"`
}

func (s signedChange) String() string {
	return strings.TrimSpace("Signed: "+safe.Line(s.Change.String())+".\n"+s.Next) + "\n"
}

// signed says what a change still needs before calls can be countersigned.
func signed(s *team.Session, c approval.Change) signedChange {
	person, _ := s.Roster.Person(c.Person)
	switch {
	case c.Op == approval.AddMachine && !s.Roster.CanBeSeconded(c.Person):
		return signedChange{1, c, "Every cosign call there is denied until the team has a second person: countersign team add person NAME"}
	case c.Op == approval.AddMachine:
		return signedChange{1, c, "From now on, a cosign call there needs a second person."}
	case c.Op == approval.AddPerson && person.Sponsors != nil:
		return signedChange{1, c, fmt.Sprintf("%s can second your calls once another member has confirmed this key too.", c.Person)}
	}
	return signedChange{Schema: 1, Change: c}
}

func teamAddCommand() *cobra.Command {
	var admin bool
	var f format
	cmd := &cobra.Command{
		Use:   "add {machine [NAME] | person NAME | key | verifier NAME}",
		Short: "Add this machine, or print an invitation or a verifier's link",
		Example: examples("countersign team add machine           # this one", "countersign team add person NAME",
			"countersign team add machine laptop    # a link for another", "countersign team add verifier git-host"),
		ValidArgsFunction: completeKind("machine", "person", "key", "verifier"),
		Args: func(_ *cobra.Command, args []string) error {
			what, name := subject(args)
			fits := map[string]bool{"machine": true, "person": name != "", "key": name == "", "verifier": name != ""}
			if !fits[what] || admin && what != "person" {
				return errors.New("give one of: machine [NAME], person NAME [--admin], key, verifier NAME")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			s, err := signIn(ctx)
			if err != nil {
				return err
			}
			var link team.Link
			switch what, name := subject(args); {
			case what == "machine" && name == "":
				host, _ := os.Hostname() // without one, it gets a plain name
				c, err := s.AddThisMachine(ctx, config.StateDir(), host)
				if err != nil {
					return err
				}
				return f.print(signed(s, c))
			case what == "machine":
				link, err = s.Invite(ctx, approval.Change{Op: approval.AddMachine, Person: s.Person, Machine: name})
			case what == "person":
				link, err = s.Invite(ctx, approval.Change{Op: approval.AddPerson, Person: name, Admin: admin})
			case what == "key":
				link, err = s.Invite(ctx, approval.Change{Op: approval.AddKey, Person: s.Person})
			default:
				link, err = s.AddVerifier(ctx, name)
			}
			if err != nil {
				return err
			}
			if !f.json() && term.IsTerminal(int(os.Stdout.Fd())) {
				fmt.Fprintln(os.Stderr, linkAdvice(args[0], link))
			}
			return f.print(issuedLink{1, safe.Line(link.String())})
		},
	}
	cmd.Flags().BoolVar(&admin, "admin", false, "invite the person as an administrator")
	f.addTo(cmd)
	return cmd
}

// waitingKey is a key that was offered, and the command that signs for it.
type waitingKey struct {
	Op          approval.Op `json:"op"`
	Person      string      `json:"person"`
	Machine     string      `json:"machine,omitempty"`
	Admin       bool        `json:"admin,omitempty"`
	Fingerprint string      `json:"fingerprint"`
	Command     string      `json:"command"`
}

func waitingKeyOf(c approval.Change) waitingKey {
	what := "key"
	switch {
	case c.Admin:
		what = "--admin person " + c.Person
	case c.Op == approval.AddPerson || c.Op == approval.Vouch:
		what = "person " + c.Person
	case c.Op == approval.AddMachine:
		what = "machine " + c.Machine
	}
	return waitingKey{c.Op, c.Person, c.Machine, c.Admin, c.Key.ID(), "countersign team confirm " + what + " " + c.Key.ID()}
}

type waitingKeys struct {
	Schema  int          `json:"schema"`
	Waiting []waitingKey `json:"waiting"`
}

func (w waitingKeys) String() string {
	if len(w.Waiting) == 0 {
		return "No key waits for your signature.\n"
	}
	text := "Sign for a key only if its holder has told you that fingerprint:\n"
	for _, key := range w.Waiting {
		text += "  " + key.Command + "\n"
	}
	return text
}

func teamConfirmCommand() *cobra.Command {
	var admin bool
	var f format
	cmd := &cobra.Command{
		Use:               "confirm [{person NAME | machine NAME | key} FINGERPRINT]",
		Short:             "List the keys that wait for your signature, or sign for one",
		Example:           examples("countersign team confirm", "countersign team confirm machine laptop FINGERPRINT"),
		ValidArgsFunction: completeKind("person", "machine", "key"),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := signIn(cmd.Context())
			if err != nil {
				return err
			}
			if len(args) > 0 {
				c, err := s.Confirm(cmd.Context(), offerNamed(args[:len(args)-1], s.Person, admin), args[len(args)-1])
				if err != nil {
					return err
				}
				return f.print(signed(s, c))
			}
			proposals, err := s.Proposals(cmd.Context())
			if err != nil {
				return err
			}
			list := waitingKeys{1, []waitingKey{}}
			for _, c := range proposals {
				list.Waiting = append(list.Waiting, waitingKeyOf(c))
			}
			return f.print(list)
		},
	}
	cmd.Flags().BoolVar(&admin, "admin", false, "make the person an administrator")
	f.addTo(cmd)
	return cmd
}

// offerNamed returns the change, without its key, that a signer's words name. It has no Op if they name none.
func offerNamed(words []string, signer string, admin bool) approval.Change {
	what, name := subject(words)
	name = strings.ToLower(name)
	if what == "person" {
		return approval.Change{Op: approval.AddPerson, Person: name, Admin: admin}
	}
	ops := map[string]approval.Op{"machine": approval.AddMachine, "key": approval.AddKey}
	return approval.Change{Op: ops[what], Person: signer, Machine: name, Admin: admin}
}

func teamRevokeCommand() *cobra.Command {
	kinds := []string{"person", "machine", "verifier", "key"}
	var f format
	cmd := &cobra.Command{
		Use:               "revoke {person NAME | machine NAME | verifier NAME | key FINGERPRINT}",
		Short:             "Take someone or something out of the team",
		Example:           examples("countersign team revoke machine laptop"),
		ValidArgsFunction: completeKind(kinds...),
		Args: func(_ *cobra.Command, args []string) error {
			if what, name := subject(args); name == "" || !slices.Contains(kinds, what) {
				return errors.New("give one of: person NAME, machine NAME, verifier NAME, key FINGERPRINT")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, what, name := cmd.Context(), args[0], args[1]
			s, err := signIn(ctx)
			if err != nil {
				return err
			}
			if what == "verifier" {
				if err := s.RevokeVerifier(ctx, name); err != nil {
					return err
				}
				return f.print(revokedVerifier{1, name})
			}
			c, found := revocationNamed(s.Roster, what, name)
			if !found {
				return fmt.Errorf("the team has no such %s; `countersign team` lists what it has", what)
			}
			if err := s.Amend(ctx, c); err != nil {
				return err
			}
			return f.print(signed(s, c))
		},
	}
	f.addTo(cmd)
	return cmd
}

func revocationNamed(roster approval.Roster, what, name string) (approval.Change, bool) {
	switch what {
	case "person":
		h, found := roster.Person(strings.ToLower(name))
		return approval.Change{Op: approval.RevokePerson, Person: h.Person}, found
	case "machine":
		h, found := roster.Machine(strings.ToLower(name))
		return h.Revocation(), found
	}
	h, found := roster.Key(name)
	return h.Revocation(), found
}

type revokedVerifier struct {
	Schema int    `json:"schema"`
	Name   string `json:"revoked"`
}

func (revokedVerifier) String() string {
	return "Revoked: a git host with that link now rejects every update to a protected branch.\n"
}
