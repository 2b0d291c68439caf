package record

import (
	"cmp"
	"path/filepath"
	"strings"

	"countersign/internal/effect"
	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// place is one part of where an operation lands, such as an account or a namespace.
type place struct {
	name string
	value
}

// operation describes a change to a cloud, a cluster, a deployment or another service.
func (b *builder) operation(e effect.Effect) {
	set := b.settings(e)
	what := map[effect.Scope]string{
		effect.Cluster: "Change a cluster", effect.Cloud: "Change cloud resources", effect.Infrastructure: "Change infrastructure",
		effect.Deploy: "Deploy", effect.Payment: "Move money", effect.Forge: "Change the git host", effect.System: "Change this system",
	}[e.Scope]
	s := b.section("%s, with %s", cmp.Or(what, "Make a change outside the project"), cmp.Or(e.Program, "the call"))
	s.fact("runs on", plain(e.Elsewhere))
	if e.Scope == effect.Payment {
		for _, arg := range set.args {
			if amount, ok := strings.CutPrefix(arg, "amount="); ok {
				s.target("amount", plain(amount))
			}
		}
		s.target("amount", set.option("--amount"))
	}
	// "default" is what people would guess, so it is asked for last.
	var guessable []func()
	places := set.places()
	for i, p := range places {
		switch {
		case i == 0 && (p.text == "" || !shell.Known(p.text)):
			b.unknown("Which %s it acts on.", p.name)
			s.fact(p.name, p.value)
		case p.text == "default" || wordlist.Has("region server", p.name):
			line := s.fact(p.name, p.value)
			guessable = append(guessable, func() { b.ask("the "+p.name, line, p.text) })
		default:
			s.target(p.name, p.value)
		}
	}
	s.target("target", plain(e.Target))
	if e.Elsewhere != "" {
		b.ask("the host or container that it runs on", "runs on: "+b.clean(e.Elsewhere), e.Elsewhere)
	}
	if len(guessable) > 0 && e.Scope == effect.Infrastructure {
		s.target("folder", plain(set.dir), filepath.Base(set.dir))
	}
	for _, ask := range guessable {
		ask()
	}
	if len(places) == 0 && (e.Scope == effect.Cloud || e.Scope == effect.Cluster || e.Scope == effect.Infrastructure || e.Scope == effect.Deploy) {
		b.unknown("Which account %s acts on.", program(e))
	}
	for _, file := range options(set.args, "-f --filename --values -var-file --template-file") {
		if path := absolute(set.dir, file); e.Elsewhere == "" && exists(path) {
			s.fact("file", plain(b.near(path)))
			b.bindFile(path)
		}
	}
	b.input(s, e)
	b.wantsTree = b.wantsTree || e.Scope == effect.Deploy || e.Scope == effect.Infrastructure
}

// places returns where the tool acts, the most telling first, by the tool's own order of precedence.
func (s settings) places() []place {
	switch program(s.e) {
	case "kubectl", "oc", "helm", "helmfile", "flux", "istioctl", "skaffold", "k9s", "velero":
		return s.kubernetes()
	case "aws", "cdk", "sam", "eksctl", "copilot", "eb", "amplify":
		return s.aws()
	case "serverless", "sls", "sst":
		return append([]place{{"stage", or(s.option("--stage -s"), s.document(s.find("serverless.yml")).get("provider", "stage"))}}, s.aws()...)
	case "gcloud", "gsutil", "bq":
		return s.google()
	case "az":
		profile := s.document(filepath.Join(cmp.Or(s.env("AZURE_CONFIG_DIR").text, s.home(".azure")), "azureProfile.json"))
		current := profile.at("subscriptions").where("isDefault", "true")
		return []place{
			{"subscription", or(s.option("--subscription"), s.switched("az account set"), current.get("name"))},
			{"resource group", s.option("-g --resource-group")},
			{"name", s.option("-n --name")},
		}
	case "terraform", "tofu", "terragrunt":
		data := absolute(s.dir, cmp.Or(s.env("TF_DATA_DIR").text, ".terraform"))
		backend := s.document(filepath.Join(data, "terraform.tfstate")).at("backend")
		chosen := s.switched("workspace select", "workspace new")
		return []place{
			{"workspace", or(s.env("TF_WORKSPACE"), chosen, s.file(filepath.Join(data, "environment")), value{"default", "none is selected"})},
			{"state", or(backend.get("config", "bucket"), backend.get("config", "organization"), backend.get("config", "storage_account_name"))},
			{"state key", or(backend.get("config", "key"), backend.get("config", "prefix"))},
			{"AWS profile", s.env("AWS_PROFILE")},
		}
	case "pulumi":
		return []place{{"stack", or(s.option("-s --stack"), s.env("PULUMI_STACK"), s.switched("stack select"))}, {"project", s.document(s.find("Pulumi.yaml")).get("name")}}
	case "docker", "docker-compose":
		config := s.document(filepath.Join(cmp.Or(s.env("DOCKER_CONFIG").text, s.home(".docker")), "config.json"))
		return []place{{"context", or(s.option("--context --host -H"), s.env("DOCKER_HOST DOCKER_CONTEXT"), s.switched("context use"), config.get("currentContext"), plain("default"))}}
	case "fly", "flyctl":
		return []place{{"app", or(s.option("-a --app"), s.env("FLY_APP"), s.document(s.find(cmp.Or(option(s.args, "-c --config"), "fly.toml"))).get("app"))}}
	case "heroku":
		return []place{{"app", or(s.option("-a --app"), s.env("HEROKU_APP"))}}
	case "vercel":
		link := s.document(s.find(".vercel/project.json"))
		return []place{{"project", or(s.env("VERCEL_PROJECT_ID"), link.get("projectName"), link.get("projectId"))}, {"team", or(s.option("--scope"), link.get("orgId"))}}
	case "netlify":
		return []place{{"site", or(s.option("-s --site"), s.env("NETLIFY_SITE_ID"), s.document(s.find(".netlify/state.json")).get("siteId"))}}
	case "firebase":
		aliases := s.document(s.find(".firebaserc")).at("projects")
		chosen := or(s.option("-P --project"), s.switched("firebase use"))
		return []place{{"project", or(aliases.get(cmp.Or(chosen.text, "default")), chosen)}}
	case "wrangler":
		config := s.document(s.find("wrangler.toml"))
		return []place{{"worker", or(s.option("--name"), config.get("name"))}, {"environment", s.option("-e --env")}, {"account", or(s.env("CLOUDFLARE_ACCOUNT_ID"), config.get("account_id"))}}
	case "ansible", "ansible-playbook":
		return []place{{"inventory", or(s.option("-i --inventory"), s.env("ANSIBLE_INVENTORY"), s.ini(s.find("ansible.cfg"), "defaults", "inventory"))}, {"limit", s.option("-l --limit")}}
	case "gh", "glab":
		return []place{{"repository", or(s.option("-R --repo"), s.env("GH_REPO"), s.origin())}}
	}
	return nil
}

// origin returns OWNER/NAME of the project's main remote, unless the command names a repository itself.
func (s settings) origin() value {
	if len(s.args) > 2 && s.args[0] == "repo" && s.args[1] != "rename" && !strings.HasPrefix(s.args[2], "-") {
		return plain(s.args[2])
	}
	url := s.ini(s.find(".git/config"), `remote "origin"`, "url").text
	parts := strings.FieldsFunc(strings.TrimSuffix(url, ".git"), func(r rune) bool { return r == '/' || r == ':' })
	if len(parts) < 3 {
		return value{}
	}
	return value{strings.Join(parts[len(parts)-2:], "/"), "the remote origin"}
}

func (s settings) kubernetes() []place {
	var files []document
	for _, path := range filepath.SplitList(cmp.Or(option(s.args, "--kubeconfig"), s.env("KUBECONFIG").text, s.home(".kube/config"))) {
		files = append(files, s.document(absolute(s.dir, path)))
	}
	// Of several files, the first that sets a value wins.
	merged := func(get func(document) value) (found value) {
		for _, file := range files {
			found = or(found, get(file))
		}
		return found
	}
	context, namespace := s.option("--context --kube-context"), s.option("-n --namespace")
	if program(s.e) == "helm" {
		context, namespace = or(context, s.env("HELM_KUBECONTEXT")), or(namespace, s.env("HELM_NAMESPACE"))
	}
	context = or(context, s.switched("config use-context", "kubectx"), merged(func(d document) value { return d.get("current-context") }))
	ofContext := func(key string) value {
		return merged(func(d document) value { return d.at("contexts").where("name", context.text).get("context", key) })
	}
	cluster := or(s.option("--cluster"), ofContext("cluster"))
	for _, arg := range s.args {
		if arg == "-A" || arg == "--all-namespaces" {
			namespace = plain("all namespaces")
		}
	}
	return []place{
		{"context", context},
		{"server", or(s.option("--server"), merged(func(d document) value { return d.at("clusters").where("name", cluster.text).get("cluster", "server") }))},
		{"namespace", or(namespace, s.switched("kubens"), ofContext("namespace"), value{"default", "unless a manifest names another"})},
	}
}

func (s settings) aws() []place {
	profile := s.option("--profile")
	if profile.text == "" && s.env("AWS_ACCESS_KEY_ID").text != "" { // keys outrank AWS_PROFILE
		return []place{{"account", value{}}, {"region", or(s.option("--region"), s.env("AWS_REGION AWS_DEFAULT_REGION"))}}
	}
	profile = or(profile, s.env("AWS_PROFILE AWS_DEFAULT_PROFILE"), value{"default", "none is chosen"})
	section := "profile " + profile.text
	if profile.text == "default" {
		section = "default"
	}
	file := cmp.Or(s.env("AWS_CONFIG_FILE").text, s.home(".aws/config"))
	account := s.ini(file, section, "sso_account_id")
	if role := s.ini(file, section, "role_arn"); strings.Count(role.text, ":") >= 5 {
		account = value{strings.Split(role.text, ":")[4], role.from}
	}
	return []place{
		{"profile", profile},
		{"account", account},
		{"region", or(s.option("--region"), s.env("AWS_REGION AWS_DEFAULT_REGION"), s.ini(file, section, "region"))},
		{"server", or(s.option("--endpoint-url"), s.env("AWS_ENDPOINT_URL"))},
	}
}

func (s settings) google() []place {
	dir := cmp.Or(s.env("CLOUDSDK_CONFIG").text, s.home(".config/gcloud"))
	active := or(s.option("--configuration"), s.env("CLOUDSDK_ACTIVE_CONFIG_NAME"), s.file(filepath.Join(dir, "active_config")), plain("default"))
	file := filepath.Join(dir, "configurations", "config_"+active.text)
	return []place{
		{"project", or(s.option("--project --project_id"), s.env("CLOUDSDK_CORE_PROJECT"), s.switched("config set project"), s.ini(file, "core", "project"))},
		{"account", or(s.option("--account"), s.env("CLOUDSDK_CORE_ACCOUNT"), s.ini(file, "core", "account"))},
	}
}
