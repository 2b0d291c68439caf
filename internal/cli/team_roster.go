package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"countersign/internal/approval"
	"countersign/internal/safe"
	"countersign/internal/team"
)

// addition reads "person NAME", "machine NAME" or "key" as a change that me could make, but for its key.
func addition(args []string, admin bool, me string) (approval.Change, bool) {
	switch what, name := subject(args); {
	case what == "person" && name != "":
		return approval.Change{Op: approval.AddPerson, Person: strings.ToLower(name), Admin: admin}, true
	case what == "machine" && name != "":
		return approval.Change{Op: approval.AddMachine, Person: me, Machine: strings.ToLower(name)}, !admin
	default:
		return approval.Change{Op: approval.AddKey, Person: me}, what == "key" && name == "" && !admin
	}
}

// subject reads "KIND" or "KIND NAME".
func subject(args []string) (what, name string) {
	if len(args) == 0 || len(args) > 2 {
		return "", ""
	}
	return args[0], strings.Join(args[1:], "")
}

func teamAddCommand() *cobra.Command {
	var admin bool
	cmd := &cobra.Command{
		Use:     "add {person NAME | machine NAME | key | verifier NAME}",
		Short:   "Print an invitation, or a verifier's link",
		Example: examples("countersign team add person NAME", "countersign team add machine laptop", "countersign team add verifier git-host"),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := signIn(cmd.Context())
			if err != nil {
				return err
			}
			var issued team.Issued
			if c, ok := addition(args, admin, s.Person); ok {
				issued, err = team.Call[team.Issued](cmd.Context(), s.Client, "/api/invitations", c)
			} else if what, name := subject(args); what == "verifier" && !admin {
				issued, err = team.Call[team.Issued](cmd.Context(), s.Client, "/api/verifiers", team.Named{Name: name})
			} else {
				err = errors.New("give one of: person NAME [--admin], machine NAME, key, verifier NAME")
			}
			if err != nil {
				return err
			}
			link, err := team.ParseLink(issued.Link)
			link.Server, link.Team = s.Server, s.Pin.Team // what the newcomer pins comes from here, not from the server
			if err == nil {
				fmt.Println(safe.Line(link.String()))
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&admin, "admin", false, "invite the person as an administrator")
	return cmd
}

// teamConfirmCommand signs what its arguments say. From the server it takes only the key, by its fingerprint.
func teamConfirmCommand() *cobra.Command {
	var admin bool
	cmd := &cobra.Command{
		Use:     "confirm [{person NAME | machine NAME | key} FINGERPRINT]",
		Short:   "List the keys that wait for your signature, or sign for one",
		Example: examples("countersign team confirm", "countersign team confirm machine laptop FINGERPRINT"),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := signIn(cmd.Context())
			if err != nil {
				return err
			}
			proposals, err := team.Call[[]approval.Change](cmd.Context(), s.Client, "/api/proposals", nil)
			if err != nil {
				return err
			}
			if len(args) == 0 {
				listProposals(proposals)
				return nil
			}
			c, ok := addition(args[:len(args)-1], admin, s.Person)
			for _, p := range proposals {
				if c.Key = p.Key; ok && p.Key.ID() == args[len(args)-1] && confirmation(p) == confirmation(c) {
					return amend(cmd.Context(), s, c)
				}
			}
			return errors.New("no such key waits for you; `countersign team confirm` lists those that do")
		},
	}
	cmd.Flags().BoolVar(&admin, "admin", false, "make the person an administrator")
	return cmd
}

func listProposals(proposals []approval.Change) {
	if len(proposals) == 0 {
		fmt.Println("No key waits for your signature.")
		return
	}
	fmt.Println("Sign for a key only if its holder has told you that fingerprint:")
	for _, c := range proposals {
		if approval.CheckName(c.Person) == nil && approval.CheckName(cmp.Or(c.Machine, c.Person)) == nil { // it is about to be pasted into a shell
			fmt.Println(" ", confirmation(c))
		}
	}
}

// confirmation is the command that signs for an offered key.
func confirmation(c approval.Change) string {
	what := "key"
	switch {
	case c.Op == approval.AddPerson && c.Admin:
		what = "--admin person " + c.Person
	case c.Op == approval.AddPerson:
		what = "person " + c.Person
	case c.Op == approval.AddMachine:
		what = "machine " + c.Machine
	}
	return "countersign team confirm " + what + " " + c.Key.ID()
}

func amend(ctx context.Context, s *team.Session, c approval.Change) error {
	if err := s.Amend(ctx, c); err != nil {
		return err
	}
	fmt.Printf("Signed: %s.\n", safe.Line(c.String()))
	return nil
}

func teamRevokeCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "revoke {person NAME | machine NAME | verifier NAME | key FINGERPRINT}",
		Short:   "Take someone or something out of the team",
		Example: examples("countersign team revoke machine laptop"),
		RunE: func(cmd *cobra.Command, args []string) error {
			what, name := subject(args)
			if name == "" || !slices.Contains([]string{"person", "machine", "verifier", "key"}, what) {
				return errors.New("give one of: person NAME, machine NAME, verifier NAME, key FINGERPRINT")
			}
			s, err := signIn(cmd.Context())
			if err != nil {
				return err
			}
			if what == "verifier" {
				_, err := team.Call[struct{}](cmd.Context(), s.Client, "/api/verifiers/revoke", team.Named{Name: name})
				return err
			}
			if h, ok := s.Roster.Person(strings.ToLower(name)); ok && what == "person" {
				return amend(cmd.Context(), s, approval.Change{Op: approval.RevokePerson, Person: h.Person})
			}
			if h, ok := s.Roster.Machine(strings.ToLower(name)); ok && what == "machine" {
				return amend(cmd.Context(), s, h.Revocation())
			}
			if h, ok := s.Roster.Key(name); ok && what == "key" {
				return amend(cmd.Context(), s, h.Revocation())
			}
			return fmt.Errorf("the team has no such %s; `countersign team` lists what it has", what)
		},
	}
}
