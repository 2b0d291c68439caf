package evidence

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"countersign/internal/boundary"
	"countersign/internal/git"
	"countersign/internal/plural"
)

const (
	ghWait       = 15 * time.Second // for all the questions together
	branchesPage = 100
)

// remote is a repository at a git host.
type remote struct{ name, host, path string }

// forge asks gh about a project's remotes.
type forge struct {
	ctx  context.Context
	home string
	now  time.Time
}

// repository is gh's answer about one. A field that is missing stays unknown.
type repository struct {
	Private       *bool  `json:"private"`
	DefaultBranch string `json:"default_branch"`
}

// askForge concludes on visibility, the default branch and branch protection. An error, whatever it
// is, confirms nothing: a host answers 404 for what it won't show, as well as for what isn't there.
func askForge(root, home string) []boundary.Conclusion {
	ctx, cancel := context.WithTimeout(context.Background(), ghWait)
	defer cancel()
	f, repo := forge{ctx, home, time.Now().UTC().Truncate(time.Second)}, git.Repo{Dir: root}
	remotes := remotesOf(repo)
	if len(remotes) == 0 {
		const why = "the project has no git remote to ask about"
		return []boundary.Conclusion{
			{Topic: boundary.Visibility, Status: boundary.Unverified, Derivation: why},
			{Topic: boundary.DefaultBranch, Status: boundary.Unresolved, Derivation: why},
			{Topic: boundary.Protection, Status: boundary.Unverified, Derivation: why},
		}
	}
	answers, errs := make([]repository, len(remotes)), make([]error, len(remotes))
	for i, r := range remotes {
		if errs[i] = f.get(r, "", &answers[i]); errs[i] == nil && answers[i].Private == nil {
			errs[i] = errors.New("gh's answer doesn't say")
		}
	}
	main := remotes[0]
	branch := boundary.Conclusion{Topic: boundary.DefaultBranch, Status: boundary.Unresolved, Derivation: "gh gave none, and " + main.name + "/HEAD isn't set"}
	if name := answers[0].DefaultBranch; name != "" {
		branch = f.said(boundary.DefaultBranch, name, boundary.Confirmed, "gh says so of "+main.path)
	} else if ref, err := repo.Run("symbolic-ref", "--quiet", "refs/remotes/"+main.name+"/HEAD"); err == nil {
		branch.Value, branch.Status, branch.Derivation = strings.TrimPrefix(ref, "refs/remotes/"+main.name+"/"), boundary.Confirmed, main.name+"/HEAD points to it"
	}
	return append([]boundary.Conclusion{f.visibility(remotes, answers, errs), branch}, f.protection(main, branch.Value)...)
}

func (f forge) said(topic boundary.Topic, value string, status boundary.Status, how string) boundary.Conclusion {
	return boundary.Conclusion{Topic: topic, Value: value, Status: status, Derivation: how, Asked: f.now}
}

// remotesOf returns every place that the project fetches from or pushes to, origin first.
func remotesOf(repo git.Repo) []remote {
	listing, _ := repo.Run("remote", "-v") // outside a repository there are none
	var remotes []remote
	for line := range strings.Lines(listing) {
		name, rest, _ := strings.Cut(line, "\t")
		address, _, _ := strings.Cut(strings.TrimSpace(rest), " (")
		r := remote{name: name}
		if u, err := url.Parse(address); err == nil && u.Host != "" {
			r.host, r.path = strings.ToLower(u.Hostname()), u.Path
		} else if _, path, ok := strings.Cut(address, ":"); ok && !strings.Contains(address, "://") {
			r.host, r.path = boundary.Host(address), path
		}
		r.path = strings.TrimSuffix(strings.Trim(r.path, "/"), ".git")
		switch {
		case slices.Contains(remotes, r):
		case name == "origin" && (len(remotes) == 0 || remotes[0].name != name):
			remotes = slices.Insert(remotes, 0, r)
		default:
			remotes = append(remotes, r)
		}
	}
	return remotes
}

// visibility holds only if every remote agrees, since the gate goes by it for a push to any of them.
func (f forge) visibility(remotes []remote, answers []repository, errs []error) boundary.Conclusion {
	var paths []string
	for i, r := range remotes {
		if errs[i] != nil {
			return boundary.Conclusion{Topic: boundary.Visibility, Status: boundary.Unverified, Derivation: fmt.Sprintf("for %s, %v", r.name, errs[i])}
		}
		if paths = append(paths, r.path); *answers[i].Private != *answers[0].Private {
			return f.said(boundary.Visibility, "", boundary.Unverified, "gh says that one of "+paths[0]+" and "+r.path+" is public, and the other isn't")
		}
	}
	value := map[bool]string{true: "private", false: "public"}[*answers[0].Private]
	return f.said(boundary.Visibility, value, boundary.Confirmed, "gh says so of "+strings.Join(slices.Compact(paths), ", "))
}

func (f forge) protection(r remote, defaultBranch string) (found []boundary.Conclusion) {
	var branches []struct {
		Name      string
		Protected bool
	}
	err := f.get(r, fmt.Sprintf("/branches?protected=true&per_page=%d", branchesPage), &branches)
	for _, b := range branches {
		if err == nil && b.Protected && b.Name != "" {
			found = append(found, f.said(boundary.Protection, b.Name, boundary.Confirmed, "gh lists it as protected"))
		}
	}
	unverified := func(branch string, why any) []boundary.Conclusion {
		return append(found, boundary.Conclusion{Topic: boundary.Protection, Value: branch, Status: boundary.Unverified, Derivation: fmt.Sprint(why)})
	}
	if len(branches) == branchesPage {
		err = fmt.Errorf("only the first %d protected branches were asked for", branchesPage)
		found = unverified("", err)
	}
	if slices.ContainsFunc(found, func(c boundary.Conclusion) bool { return c.Value == defaultBranch }) {
		return found
	}
	if defaultBranch == "" {
		return unverified("", cmp.Or(err, errors.New("there is no default branch to ask about")))
	}
	var rules []struct{ Type string }
	err = cmp.Or(err, f.get(r, "/rules/branches/"+url.PathEscape(defaultBranch), &rules))
	switch {
	case len(rules) > 0:
		return append(found, f.said(boundary.Protection, defaultBranch, boundary.Confirmed, "gh lists "+plural.Of(len(rules), "rule")+" for it"))
	case err != nil:
		return unverified(defaultBranch, err)
	}
	return append(found, f.said(boundary.Protection, defaultBranch, boundary.Unprotected, "gh lists neither protection nor rules for it; the gate holds a push to it all the same"))
}

// get asks gh for part of the API's account of a repository.
func (f forge) get(r remote, part string, into any) error {
	if owner, name, _ := strings.Cut(r.path, "/"); !f.serves(r.host) || !plainName(owner) || !plainName("x"+name) || strings.Trim(name, ".") == "" || strings.Contains(name, "/") {
		return errors.New("the remote isn't a repository at a host that gh is set up for")
	}
	cmd := exec.CommandContext(f.ctx, "gh", "api", "--hostname", r.host, "repos/"+r.path+part)
	cmd.Dir, cmd.WaitDelay = "/", time.Second // away from the project's git configuration
	cmd.Env = append(os.Environ(), "GH_PROMPT_DISABLED=1", "GH_NO_UPDATE_NOTIFIER=1", "GH_FORCE_TTY=", "CLICOLOR_FORCE=0", "GH_DEBUG=0")
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	// Only the status is taken from gh's message, which is a server's text.
	_, status, _ := strings.Cut(stderr.String(), "HTTP ")
	status = status[:len(status)-len(strings.TrimLeft(status, "0123456789"))]
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return errors.New("gh isn't installed")
	case err == nil && json.Unmarshal(out, into) != nil:
		return errors.New("gh's answer can't be read")
	case err == nil:
		return nil
	case f.ctx.Err() != nil:
		return fmt.Errorf("gh gave no answer in %v", ghWait)
	case status == "401", strings.Contains(stderr.String(), "gh auth login"):
		return errors.New("gh is logged out; run `gh auth login`")
	case status != "":
		return errors.New("gh was answered HTTP " + status + ", so this login may not be allowed to see it")
	}
	return fmt.Errorf("gh failed (%w); `gh auth status` may say why", err)
}

// serves reports whether the user has pointed gh at a host. A remote alone, which comes from the
// project, must not be enough to make gh send a token somewhere.
func (f forge) serves(host string) bool {
	config := cmp.Or(os.Getenv("GH_CONFIG_DIR"), cmp.Or(os.Getenv("XDG_CONFIG_HOME"), f.home+"/.config")+"/gh")
	return host != "" && (host == "github.com" || host == os.Getenv("GH_HOST") || strings.Contains("\n"+head(config+"/hosts.yml", 1<<20), "\n"+host+":"))
}
