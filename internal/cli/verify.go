package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"countersign/internal/approval"
	"countersign/internal/boundary"
	"countersign/internal/git"
	"countersign/internal/ledger"
	"countersign/internal/safe"
	"countersign/internal/team"
)

const (
	verifierVariable = "COUNTERSIGN_VERIFIER"
	verifyRejected   = 1
)

// verification is one run of verify.
type verification struct {
	linkFile        string
	repos, branches []string
	grace           time.Duration
}

func verifyCommand() *cobra.Command {
	var v verification
	cmd := &cobra.Command{
		Use:     "verify [OLD NEW REF]",
		Short:   "Accept an update to a protected branch only if two people signed for it",
		Example: examples("countersign verify --link-file /etc/countersign/verifier    # in hooks/pre-receive", `countersign verify --repo git@git.example.com:shop.git "$OLD" "$NEW" refs/heads/main`),
		Long: "With no arguments, verify is a git pre-receive hook: it reads the updates from its input, and accepts each approval once.\n" +
			"With arguments it checks one update and keeps nothing, as a CI step does.",
		RunE: func(cmd *cobra.Command, args []string) error { return v.run(cmd.Context(), args) },
	}
	cmd.Flags().StringVar(&v.linkFile, "link-file", "", "the `file` that holds a verifier's link (default: the link in $"+verifierVariable+")")
	cmd.Flags().StringArrayVar(&v.repos, "repo", nil, "an `address` that people push to for this repository; repeatable (default in a hook: its path)")
	cmd.Flags().StringSliceVar(&v.branches, "branch", nil, "a `pattern` of more branches to protect; repeatable, or with commas between")
	cmd.Flags().DurationVar(&v.grace, "grace", 5*time.Minute, "how long after its end an approval is still accepted")
	return cmd
}

func (v verification) run(ctx context.Context, args []string) error {
	verifier, err := v.verifier()
	if err != nil {
		return err
	}
	if len(args) > 0 {
		u, err := parseUpdate(args)
		if err != nil {
			return err
		}
		if len(v.repos) == 0 {
			return errors.New("give --repo, the address that people push to")
		}
		if !v.protects(u) {
			fmt.Printf("countersign: %s is not protected\n", safe.Line(u.Ref))
			return nil
		}
		return verifyAll(ctx, verifier, []approval.Update{u}, &team.Memory{})
	}
	return v.hook(ctx, verifier)
}

func (v verification) hook(ctx context.Context, verifier team.Verifier) error {
	updates, err := readUpdates(os.Stdin)
	if err != nil {
		return err
	}
	repo := git.Repo{Dir: "."}
	dir, err := repo.Run("rev-parse", "--absolute-git-dir")
	if err != nil {
		return fmt.Errorf("as a hook, verify runs in a repository: %w", err)
	}
	head, _ := repo.Run("symbolic-ref", "--quiet", "HEAD") // a detached one names no default branch
	if updates = slices.DeleteFunc(updates, func(u approval.Update) bool { return u.Ref != head && !v.protects(u) }); len(updates) == 0 {
		return nil
	}
	if len(v.repos) == 0 {
		verifier.Repos = []string{git.RepoName(dir, "")}
	}
	// A rejected push spends nothing, but the roster that it saw stays pinned.
	var rejected error
	err = ledger.State[team.Memory]{Path: filepath.Join(dir, "countersign.json")}.Update(func(m *team.Memory) error {
		spent := maps.Clone(m.Spent)
		if rejected = verifyAll(ctx, verifier, updates, m); rejected != nil {
			m.Spent = spent
		}
		return nil
	})
	return cmp.Or(rejected, err)
}

func (v verification) verifier() (team.Verifier, error) {
	text := os.Getenv(verifierVariable)
	if v.linkFile != "" {
		content, err := os.ReadFile(v.linkFile)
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
	verifier := team.Verifier{Link: link, Grace: v.grace}
	for _, address := range v.repos {
		verifier.Repos = append(verifier.Repos, git.RepoName(address, realPath(".")))
	}
	return verifier, err
}

// protects also goes by the name in lower case, since on some disks Main is main.
func (v verification) protects(u approval.Update) bool {
	b := boundary.Boundary{Declared: boundary.Declared{Branches: v.branches}}
	branch, ok := strings.CutPrefix(u.Ref, "refs/heads/")
	return ok && (b.Protected(branch) || b.Protected(strings.ToLower(branch)))
}

func verifyAll(ctx context.Context, v team.Verifier, updates []approval.Update, m *team.Memory) error {
	var accepted strings.Builder
	for _, u := range updates {
		first, second, err := v.Verify(ctx, u, m)
		if err != nil {
			return exitError{verifyRejected, errors.New(safe.Line(fmt.Sprintf("the update to %s is rejected: %v", u.Ref, err)))}
		}
		fmt.Fprintf(&accepted, "countersign: the update to %s is signed by %s and %s\n", safe.Line(u.Ref), first, second)
	}
	fmt.Print(accepted.String())
	return nil
}

// readUpdates reads what git gives a pre-receive hook. None is an error, since a hook that lost its
// input would accept everything.
func readUpdates(in io.Reader) (updates []approval.Update, _ error) {
	lines := bufio.NewScanner(in)
	for lines.Scan() {
		line := strings.Trim(lines.Text(), "\ufeff \t\r")
		if line == "" {
			continue
		}
		u, err := parseUpdate(strings.SplitN(line, " ", 3))
		if err != nil {
			return nil, err
		}
		updates = append(updates, u)
	}
	if err := lines.Err(); err != nil || len(updates) > 0 {
		return updates, err
	}
	return nil, errors.New("there is no update to check: give OLD NEW REF, as arguments or on standard input")
}

func parseUpdate(words []string) (approval.Update, error) {
	malformed := errors.New("an update is OLD NEW REF: two commits in full, and a ref such as refs/heads/main")
	if len(words) != 3 || !strings.HasPrefix(words[2], "refs/") {
		return approval.Update{}, malformed
	}
	var commits [2]string
	for i, id := range words[:2] {
		if id = strings.ToLower(id); len(id) != 40 && len(id) != 64 || strings.Trim(id, "0123456789abcdef") != "" {
			return approval.Update{}, malformed
		}
		if strings.Trim(id, "0") != "" {
			commits[i] = id
		}
	}
	return approval.Update{Ref: words[2], Old: commits[0], New: commits[1]}, nil
}
