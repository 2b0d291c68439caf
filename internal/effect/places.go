package effect

import (
	"slices"
	"strings"

	"countersign/internal/boundary"
	"countersign/internal/wordlist"
)

const (
	// placeOptions and placeVariables say which account, cluster or environment a program acts on.
	placeOptions = "-n --namespace --context --kube-context --cluster --profile --project --subscription -g --resource-group " +
		"-a --app -e --env --environment --stage --stack -h --host --workspace"
	placeVariables = "AWS_PROFILE CLOUDSDK_CORE_PROJECT KUBECONFIG TF_WORKSPACE DOCKER_CONTEXT DOCKER_HOST PGHOST PGDATABASE"
	// namesResources are the programs whose other words are names of resources, rather than of branches or labels.
	namesResources = "aws gcloud az kubectl oc systemctl service"
)

// Places returns the names by which a call says where an effect beyond the project lands.
func (e Effect) Places() []string {
	if e.Kind != Change && e.Kind != Irreversible && e.Kind != Send || e.Scope == Files || e.Scope == Everything {
		return nil
	}
	program, _, _ := strings.Cut(e.Program, " ")
	places := []string{e.Elsewhere}
	if !wordlist.Has("gh glab git", program) { // their targets are branches, labels and pull requests
		places = append(places, strings.Fields(e.Target)...)
	}
	if e.Command != nil {
		// In a copy, the other words are local files.
		resources := e.Kind != Send && wordlist.Has(namesResources, program) && !strings.Contains(e.Target, "://")
		for i, arg := range e.Command.Args {
			option, value, joined := strings.Cut(arg, "=")
			switch {
			case i == 0:
			case joined && (wordlist.Has(placeOptions, option) || resources && strings.HasPrefix(option, "--")):
				places = append(places, value)
			case !joined && !strings.HasPrefix(arg, "-") && (resources || wordlist.Has(placeOptions, e.Command.Args[i-1])):
				places = append(places, arg)
			}
		}
		for name := range strings.FieldsSeq(placeVariables) {
			value, _ := e.Command.Getenv(name)
			places = append(places, value)
		}
	}
	return slices.DeleteFunc(places, func(place string) bool { return place == "" || strings.ContainsAny(place, " \t\n") })
}

// ChangesProduction reports whether e is a Change to a production target.
func (e Effect) ChangesProduction(b *boundary.Boundary) bool {
	return e.Kind == Change && slices.ContainsFunc(e.Places(), b.Production)
}
