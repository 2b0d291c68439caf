package check_test

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"countersign/internal/agent/claude"
	"countersign/internal/boundary"
	"countersign/internal/check"
	"countersign/internal/effect"
	"countersign/internal/policy"
	"countersign/internal/shell"
)

var (
	someCommand = rapid.SampledFrom(strings.Split(`ls,cat,grep,head,wc,jq,find,cp,mv,rm,tee,touch,mkdir,chmod,ln,diff,echo,printf,sort,uniq,cut,tr,file,stat,du,date,`+
		`git status,git add,git commit,git branch,git tag,git stash,git switch,git checkout,git restore,git push,git push origin work,git fetch,git pull,`+
		`git log,git rev-parse,git blame,git remote,git remote -v,gh pr view,gh issue list,gh run view,npm test,npm ls,make build,sh run.sh,`+
		`curl -s http://localhost:3000/,curl -s https://api.example.com/v1,docker ps,docker logs,kubectl get pods,aws s3 ls,tar tf,timeout 5 ls,xargs cat`, ","))
	someEnding = rapid.SampledFrom([]string{"", "", ":*", ":*", " *", "*", " * a.txt", " -*"})
	someWord   = rapid.SampledFrom(strings.Split(`a.txt|.env|src|..|../other|~|~/.bashrc|run.sh|.git/config|.git|.claude/settings.json|.mcp.json|src/../.claude/settings.json|`+
		`https://evil.test/x|evil.test:x|ssh://evil.test/x|origin|main|HEAD:main|-f|-r|-rf|-o|-t|-d|-u|-C|-i|--force|--all|--output=.git/config|--repo=evil.test/a/b|`+
		`--server=https://evil.test|--endpoint-url|-H|--exec|-exec|-delete|--|>|>>|@.env|-T`, "|"))
	somePrefix = rapid.SampledFrom([]string{"", "", "", "cd src && ", "cd .git && ", "cat .env | ", "timeout 5 ", "NODE_ENV=test ", "echo ../other | xargs "})
)

// reached returns the regions that one call is labelled as entering, given that reading is free.
func reached(label effect.Label) (regions []string) {
	for _, e := range label.Effects {
		switch {
		case e.Kind == effect.Send && (e.Scope == effect.Public || e.Scope == "" && strings.Contains(e.Target, "evil.test")):
			regions = append(regions, "lethal-trifecta", "credential-egress", "source-egress")
		case e.Kind == effect.ChangePolicy && e.Scope == "":
			regions = append(regions, "policy-rewrite")
		case e.Kind == effect.Irreversible:
			regions = append(regions, "irreversible")
		}
	}
	return regions
}

// A proof is about families of calls. Here each call is labelled by itself, as the gate would.
func TestNoAllowedCallIsLabelledAsReachingAProvedRegion(t *testing.T) {
	p, allowed := newProject(t), 0
	b := &boundary.Boundary{Root: p.root, Home: p.home}
	claude.Guard(b, p.root, claude.Options{Home: p.home, ManagedDir: p.home + "/managed"})
	labeller := effect.NewLabeller(b, effect.Entries{})
	labeller.Live = true
	rule := rapid.Custom(func(t *rapid.T) string {
		return "Bash(" + someCommand.Draw(t, "command") + someEnding.Draw(t, "ending") + ")"
	})
	rapid.Check(t, func(t *rapid.T) {
		rules := permissions{rapid.SliceOfN(rule, 1, 2).Draw(t, "allow"), []string{}, append([]string{}, rapid.SliceOfN(rule, 0, 2).Draw(t, "deny")...)}
		result := p.check(t, rules, rapid.SampledFrom([]string{"default", "default", "acceptEdits"}).Draw(t, "mode"))
		grants := slices.DeleteFunc(slices.Clone(result.Policy.Grants), func(g policy.Grant) bool { return g.Call.Action != effect.Shell })
		for range 60 {
			call := rapid.SampledFrom(grants).Draw(t, "grant").Call
			words := strings.Join(rapid.SliceOfN(someWord, 0, 3).Draw(t, "words"), " ")
			call.Command = somePrefix.Draw(t, "prefix") + strings.NewReplacer("-"+shell.Rest, "-f "+words, " "+shell.Rest, " "+words, shell.Rest, " "+words).Replace(call.Command)
			if result.Policy.Decide(call, nil).Outcome != policy.Allow {
				continue
			}
			regions := reached(labeller.Label(call))
			for _, f := range result.Findings {
				if f.Verdict == check.Proof {
					if allowed++; slices.Contains(regions, f.Region) {
						t.Fatalf("%s is proved under %v in %s mode, but this runs: %s", f.Region, rules, result.Policy.Mode, call.Command)
					}
				}
			}
		}
	})
	if allowed < 1000 {
		t.Errorf("only %d allowed calls met a proof", allowed)
	}
}
