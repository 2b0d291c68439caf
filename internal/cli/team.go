package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"countersign/internal/approval"
	"countersign/internal/config"
	"countersign/internal/team"
)

func teamCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "team",
		Short:   "Show the team, join one, or change who is in it",
		Example: examples("countersign team", "countersign team add person NAME"),
		Args:    cobra.NoArgs,
		PersistentPreRunE: func(*cobra.Command, []string) error {
			if surroundings().Inside {
				return errors.New("team doesn't run inside an agent: a person runs it in a terminal of their own")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return showTeam(cmd.Context()) },
	}
	cmd.AddCommand(teamJoinCommand(), teamAddCommand(), teamConfirmCommand(), teamRevokeCommand(), teamLeaveCommand())
	return cmd
}

// signIn returns the session of the person who has joined here with an SSH key.
func signIn(ctx context.Context) (*team.Session, error) {
	s, err := team.Open(team.PersonFile(config.StateDir()))
	if err != nil {
		return nil, err
	}
	if s == nil {
		return nil, errors.New("nobody has joined a team here with an SSH key: use the team's page, or `countersign team join LINK --key FILE`")
	}
	return s, s.SignIn(ctx)
}

func showTeam(ctx context.Context) error {
	s, err := team.Open(team.MachineFile(config.StateDir()))
	if s != nil {
		err = s.Refresh(ctx)
	} else if err == nil {
		s, err = signIn(ctx)
	}
	if err != nil {
		return err
	}
	fmt.Printf("Team %s\nat %s\n\n", s.Pin.Team, s.Server)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, h := range slices.SortedStableFunc(slices.Values(s.Roster.Holdings), func(a, b approval.Holding) int { return cmp.Compare(a.Person, b.Person) }) {
		what := "SSH key"
		switch {
		case h.Revoked:
			continue
		case h.Machine != "":
			what = "machine " + h.Machine
		case h.Key.Site != "":
			what = "passkey"
		}
		if h.Admin {
			what += ", administrator"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", h.Person, what, h.ID)
	}
	return table.Flush()
}

func teamJoinCommand() *cobra.Command {
	var keyFile, name string
	cmd := &cobra.Command{
		Use:     "join LINK",
		Short:   "Take up an invitation, for this machine or for your SSH key",
		Example: examples("countersign team join LINK                             # a link for this machine", "countersign team join LINK --key ~/.ssh/id_ed25519    # a link for you"),
		Args:    cobra.ExactArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return joinTeam(cmd.Context(), args[0], keyFile, name) },
	}
	cmd.Flags().StringVar(&keyFile, "key", "", "the `file` of an SSH key to sign with; without it, a machine makes a key of its own")
	cmd.Flags().StringVar(&name, "name", "", "your `name`, if you are the first administrator (default: $USER)")
	return cmd
}

func joinTeam(ctx context.Context, text, keyFile, name string) error {
	link, err := team.ParseLink(text)
	if err != nil {
		return err
	}
	invitation, err := link.Invitation(ctx)
	if err != nil {
		return err
	}
	c, file := invitation.Change, team.PersonFile(config.StateDir())
	if c.Person = cmp.Or(c.Person, strings.ToLower(cmp.Or(name, signer()))); c.Machine != "" {
		file = team.MachineFile(config.StateDir())
	}
	if err := cmp.Or(approval.CheckName(c.Person), approval.CheckName(cmp.Or(c.Machine, c.Person))); err != nil {
		return err
	}
	var key team.KeyFile
	switch {
	case keyFile != "":
		key, err = team.OpenKey(keyFile)
	case c.Machine != "":
		key, err = team.NewKey()
	default:
		err = errors.New("this link is for a person: add --key with your SSH key's file, or open the link in a browser to make a passkey")
	}
	if err != nil {
		return err
	}
	err = file.Update(func(seat **team.Seat) error {
		if *seat != nil && (*seat).Pin.Team != link.Team {
			return errors.New("another team was joined here; run `countersign team leave` first")
		}
		joined, err := link.Join(ctx, c, key)
		if err == nil && *seat != nil {
			joined.Pin = (*seat).Pin
		}
		*seat = joined
		return err
	})
	if err != nil {
		return err
	}

	confirmer := c.Person
	if link.Team == "" {
		fmt.Printf("You are %s, the team's first administrator. Next: countersign team add person NAME\n", c.Person)
		return nil
	} else if c.Op == approval.AddPerson {
		confirmer = "an administrator"
	}
	c.Key = key.Key
	fmt.Printf("Offered the key %s\nIt counts once %s has signed for it, at %s or with:\n  %s\n", c.Key.ID(), confirmer, link.Server, confirmation(c))
	if c.Machine != "" {
		fmt.Println("From now on, no cosign call runs here without a second person.")
	}
	return nil
}

func teamLeaveCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "leave",
		Short:   "Forget the team here, so that one person clears a cosign again",
		Example: examples("countersign team leave"),
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			for _, file := range []team.SeatFile{team.MachineFile(config.StateDir()), team.PersonFile(config.StateDir())} {
				if err := os.Remove(file.Path); err != nil && !errors.Is(err, fs.ErrNotExist) {
					return err
				}
			}
			fmt.Println("No team is joined here: a cosign is signed alone, and a git host that runs verify rejects its push. Revoke this machine on the team's page.")
			return nil
		},
	}
}
