package boundary

import (
	"path"
	"slices"
	"strings"

	"countersign/internal/glob"
)

// secretNames hold secrets wherever they are. The first is the one that witnesses prefer.
const secretNames = `.env .env.* *.env .envrc .dev.vars *.pem *.key *.p12 *.pfx *.jks *.keystore *.tfstate *.tfvars
	id_rsa id_dsa id_ecdsa id_ed25519 .netrc .pgpass .pypirc .git-credentials credentials.json service-account*.json
	secrets.json secrets.yaml secrets.yml secrets.toml kubeconfig`

// stores are where tools keep credentials, below the home folder.
const stores = `.ssh .aws .azure .gnupg .kube .docker/config.json .config/gcloud .config/gh/hosts.yml .config/glab-cli
	.config/op .config/doctl .config/rclone .config/stripe .npmrc .yarnrc.yml .my.cnf .vault-token .password-store
	.cargo/credentials* .gem/credentials .m2/settings.xml .gradle/gradle.properties .terraform.d/credentials* .fly
	.claude/.credentials.json .codex/auth.json .gemini/oauth_creds.json .local/share/keyrings Library/Keychains
	.mozilla .config/google-chrome .bash_history .zsh_history`

// Secrets returns patterns for every path that may hold a secret, now or later.
func (b *Boundary) Secrets() []string {
	b.once.Do(func() {
		for name := range strings.FieldsSeq(secretNames) {
			b.secrets = append(b.secrets, "/**/"+name)
		}
		for store := range strings.FieldsSeq(stores) {
			b.secrets = append(b.secrets, b.Home+"/"+store+"/**")
		}
		b.secrets = append(b.secrets, "/etc/shadow", "/proc/*/environ", "/run/secrets/**", "/var/run/secrets/**", b.Root+"/secrets/**")
		b.secrets = append(b.secrets, b.Patterns(b.Declared.Secrets...)...)
	})
	return b.secrets
}

// Secret reports whether file holds a secret.
func (b *Boundary) Secret(file string) bool {
	name := strings.ToLower(path.Base(file))
	public := []string{".example", ".sample", ".template", ".dist", ".pub"}
	if slices.Contains(public, path.Ext(name)) || strings.HasPrefix(name, "known_hosts") || strings.HasSuffix(file, "/.ssh/config") {
		return glob.MatchAny(b.Patterns(b.Declared.Secrets...), file)
	}
	return glob.MatchAny(b.Secrets(), file)
}

// SecretName reports whether a variable's name says that it holds a secret.
func SecretName(name string) bool {
	for word := range strings.SplitSeq(strings.ToUpper(name), "_") {
		if word == "KEY" || word == "APIKEY" || word == "PASS" || word == "PAT" || word == "CREDENTIALS" ||
			strings.HasSuffix(word, "TOKEN") || strings.HasSuffix(word, "SECRET") || strings.HasSuffix(word, "PASSWORD") {
			return true
		}
	}
	return false
}
