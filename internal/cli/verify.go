package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"countersign/internal/git"
	"countersign/internal/safe"
	"countersign/internal/team"
	"countersign/internal/textfile"
)

const (
	verifierVariable = "COUNTERSIGN_VERIFIER"
	verifyRejected   = 1
	maxLinkFile      = 4 << 10
)

// verification is one run of verify.
type verification struct {
	linkFile        string
	repos, branches []string
	grace           time.Duration
	format          format
}

func verifyCommand() *cobra.Command {
	var v verification
	cmd := &cobra.Command{
		Use:     "verify [OLD NEW REF]",
		Short:   "Accept an update to a protected branch only if two people signed for it",
		Example: examples("countersign verify --link-file /etc/countersign/verifier    # in hooks/pre-receive", `countersign verify --repo git@git.example.com:shop.git "$OLD" "$NEW" refs/heads/main`),
		Long: `With no arguments, verify is a git pre-receive hook: it reads the updates from its input, and
accepts each approval once. With arguments it checks one update and keeps nothing, as a CI step does.

It exits 0 if all is accepted, 1 if an update is rejected, and 3 for a usage error.`,
		RunE: func(cmd *cobra.Command, args []string) error { return v.run(cmd.Context(), args) },
	}
	cmd.Flags().StringVar(&v.linkFile, "link-file", "", "the `file` that holds a verifier's link (default: the link in $"+verifierVariable+")")
	cmd.Flags().StringArrayVar(&v.repos, "repo", nil, "an `address` that people push to for this repository; repeatable (default in a hook: its path)")
	cmd.Flags().StringSliceVar(&v.branches, "branch", nil, "a `pattern` of more branches to protect; repeatable, or with commas between")
	cmd.Flags().DurationVar(&v.grace, "grace", 5*time.Minute, "how long after its end an approval is still accepted")
	v.format.addTo(cmd)
	return cmd
}

// verified is what verify found. It lists nothing as signed if the push is rejected.
type verified struct {
	Schema      int           `json:"schema"`
	Accepted    bool          `json:"accepted"`
	Signed      []team.Signed `json:"signed"`
	Unprotected []string      `json:"unprotected"`
	Rejected    string        `json:"rejected,omitempty"` // the first such ref
	Why         string        `json:"why,omitempty"`
	inHook      bool          // where each line is shown to whoever pushes
}

func (v verified) String() (text string) {
	for _, s := range v.Signed {
		text += fmt.Sprintf("countersign: the update to %s is signed by %s and %s\n", safe.Line(s.Ref), s.First, s.Second)
	}
	if !v.inHook && len(v.Unprotected) > 0 {
		text += "countersign: " + safe.Line(v.Unprotected[0]) + " is not protected\n"
	}
	return text
}

func (v verification) run(ctx context.Context, args []string) error {
	checked, err := v.check(ctx, args)
	rejection, rejected := errors.AsType[team.Rejection](err)
	if err != nil && !rejected {
		return err
	}
	result := verified{
		Schema: 1, Accepted: !rejected, inHook: len(args) == 0,
		Signed: append([]team.Signed{}, checked.Signed...), Unprotected: append([]string{}, checked.Unprotected...),
	}
	if rejected {
		result.Rejected, result.Why = rejection.Ref, rejection.Err.Error()
		err = exitError{verifyRejected, errors.New(safe.Line(err.Error()))}
	}
	return cmp.Or(err, v.format.print(result))
}

func (v verification) check(ctx context.Context, args []string) (none team.Checked, _ error) {
	verifier, err := v.verifier()
	if err != nil {
		return none, err
	}
	if len(args) == 0 {
		updates, err := team.ReadUpdates(textfile.NewReader(os.Stdin))
		if err != nil {
			return none, err
		}
		return verifier.PreReceive(ctx, git.Repo{Dir: "."}, updates)
	}
	u, err := team.ParseUpdate(args)
	if err != nil {
		return none, err
	}
	if len(v.repos) == 0 {
		return none, errors.New("give --repo, the address that people push to")
	}
	return verifier.Step(ctx, u)
}

func (v verification) verifier() (team.Verifier, error) {
	text := os.Getenv(verifierVariable)
	if v.linkFile != "" {
		content, err := textfile.Read(v.linkFile, maxLinkFile)
		if err != nil {
			return team.Verifier{}, fmt.Errorf("can't read the verifier's link: %w", err)
		}
		text = string(content)
	}
	if text == "" {
		return team.Verifier{}, fmt.Errorf("give a verifier's link with --link-file or $%s; an administrator makes one on the team's page, or with `countersign team add verifier NAME`", verifierVariable)
	}
	if v.grace < 0 || v.grace > team.MaxGrace {
		return team.Verifier{}, fmt.Errorf("--grace is from 0s to %s", team.MaxGrace)
	}
	link, err := team.ParseLink(text)
	verifier := team.Verifier{Link: link, Grace: v.grace, Branches: v.branches}
	for _, address := range v.repos {
		verifier.Repos = append(verifier.Repos, git.RepoName(address, realPath(".")))
	}
	return verifier, err
}
