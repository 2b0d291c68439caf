package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"countersign/internal/approval"
	"countersign/internal/config"
	"countersign/internal/safe"
	"countersign/internal/team"
)

func teamCommand() *cobra.Command {
	var f format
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
		RunE: func(cmd *cobra.Command, _ []string) error { return showTeam(cmd.Context(), f) },
	}
	f.addTo(cmd)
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
		return nil, errors.New("nobody has joined a team here with an SSH key.\n" +
			"To join one, run `countersign team join LINK --key FILE`. To start one, run `countersign serve`.\n" +
			"With a passkey, use the team's page instead")
	}
	return s, s.SignIn(ctx)
}

// teamList is the keys on the roster that aren't revoked.
type teamList struct {
	Schema int       `json:"schema"`
	Team   string    `json:"team"`
	Server string    `json:"server"`
	Keys   []teamKey `json:"keys"`
}

type teamKey struct {
	Person      string   `json:"person"`
	Kind        string   `json:"kind"` // SSH key, passkey or machine
	Machine     string   `json:"machine,omitempty"`
	Admin       bool     `json:"admin"`
	Sponsors    []string `json:"sponsors,omitempty"`
	Fingerprint string   `json:"fingerprint"`
}

func (l teamList) String() string {
	var out strings.Builder
	fmt.Fprintf(&out, "Team %s\nat %s\n\n", l.Team, l.Server)
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, key := range l.Keys {
		what := strings.TrimSpace(key.Kind + " " + key.Machine)
		if key.Admin {
			what += ", administrator"
		}
		if key.Sponsors != nil && key.Machine == "" {
			what += ", not vouched for yet"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", key.Person, what, key.Fingerprint)
	}
	table.Flush()
	return out.String()
}

func showTeam(ctx context.Context, f format) error {
	s, err := team.Open(team.MachineFile(config.StateDir()))
	if s != nil {
		err = s.Refresh(ctx)
	} else if err == nil {
		s, err = signIn(ctx)
	}
	if err != nil {
		return err
	}
	list := teamList{Schema: 1, Team: s.Pin.Team, Server: s.Server}
	for _, h := range s.Roster.Holdings {
		kind := "SSH key"
		switch {
		case h.Revoked:
			continue
		case h.Machine != "":
			kind = "machine"
		case h.Key.Site != "":
			kind = "passkey"
		}
		list.Keys = append(list.Keys, teamKey{h.Person, kind, h.Machine, h.Admin, h.Sponsors, h.ID})
	}
	slices.SortStableFunc(list.Keys, func(a, b teamKey) int { return cmp.Compare(a.Person, b.Person) })
	return f.print(list)
}

func teamJoinCommand() *cobra.Command {
	var keyFile, name string
	var f format
	cmd := &cobra.Command{
		Use:     "join LINK",
		Short:   "Take up an invitation, for this machine or for your SSH key",
		Example: examples("countersign team join LINK                             # a link for this machine", "countersign team join LINK --key ~/.ssh/id_ed25519    # a link for you"),
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return joinTeam(cmd.Context(), args[0], keyFile, name, f)
		},
	}
	cmd.Flags().StringVar(&keyFile, "key", "", "the `file` of an SSH key to sign with; without it, a machine makes a key of its own")
	cmd.Flags().StringVar(&name, "name", "", "your `name`, if you are the first administrator (default: $USER)")
	f.addTo(cmd)
	return cmd
}

// joined is a seat that was taken. Its key counts at once, unless it is Waiting.
type joined struct {
	Schema  int         `json:"schema"`
	Person  string      `json:"person"`
	Server  string      `json:"server"`
	Waiting *waitingKey `json:"waiting,omitempty"`
	founded bool
}

func (j joined) String() string {
	switch {
	case j.founded:
		return "You are " + j.Person + ", the team's first administrator. Next:\n" +
			"  countersign team add person NAME    # invite a second person\n" +
			"  countersign team add machine        # have this machine's cosign calls wait for them\n"
	case j.Waiting == nil:
		return "You are " + j.Person + " here.\n"
	case j.Waiting.Op == approval.AddPerson:
		return fmt.Sprintf("Tell whoever invited you this fingerprint:\n  %s\nYour key counts once they have signed for it, at %s or with:\n  %s\n",
			j.Waiting.Fingerprint, j.Server, j.Waiting.Command)
	}
	text := fmt.Sprintf("Offered the key %s\nIt counts once %s has signed for it, at %s or with:\n  %s\n", j.Waiting.Fingerprint, j.Person, j.Server, j.Waiting.Command)
	if j.Waiting.Machine != "" {
		text += "From now on, no cosign call runs here without a second person.\n"
	}
	return text
}

func joinTeam(ctx context.Context, text, keyFile, name string, f format) error {
	link, err := team.ParseLink(text)
	if err != nil {
		return err
	}
	var key *team.KeyFile
	if keyFile != "" {
		opened, err := team.OpenKey(keyFile)
		if err != nil {
			return err
		}
		key = &opened
	}
	c, err := link.Enrol(ctx, config.StateDir(), cmp.Or(name, signer()), key)
	if err != nil {
		return err
	}
	j := joined{Schema: 1, Person: c.Person, Server: link.Server, founded: link.Team == ""}
	if !j.founded && link.Token != "" {
		j.Waiting = new(waitingKeyOf(c))
	}
	return f.print(j)
}

func teamLeaveCommand() *cobra.Command {
	var f format
	cmd := &cobra.Command{
		Use:     "leave",
		Short:   "Forget the team here, so that one person clears a cosign again",
		Example: examples("countersign team leave"),
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			left, err := team.Leave(cmd.Context(), config.StateDir())
			if err != nil {
				return err
			}
			l := leftTeam{Schema: 1, Left: left.Any, Machine: left.Machine, Revoked: left.Revoked}
			if p := left.Person; p != nil {
				l.WayBack = "countersign team join " + shellText([]string{p.WayBack().String(), "--key", p.Key.Path})
			}
			return f.print(l)
		},
	}
	f.addTo(cmd)
	return cmd
}

type leftTeam struct {
	Schema  int    `json:"schema"`
	Left    bool   `json:"left"` // false if no team was joined
	Machine string `json:"machine,omitempty"`
	Revoked bool   `json:"revoked"`
	WayBack string `json:"way_back,omitempty"` // the command that takes the person's seat again
}

func (l leftTeam) String() string {
	if !l.Left {
		return "No team was joined here.\n"
	}
	text := "Left the team. A cosign here is signed alone, and a git host that runs verify rejects its push.\n"
	if l.Revoked {
		text += "The machine " + l.Machine + " is revoked.\n"
	} else if l.Machine != "" {
		text += "Revoke the machine " + l.Machine + " on the team's page, unless that was done.\n"
	}
	if l.WayBack != "" {
		text += "Your key stays on the roster. To use it here again:\n  " + safe.Line(l.WayBack) + "\n"
	}
	return text
}
