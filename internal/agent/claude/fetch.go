package claude

import (
	"net/url"
	"path"
	"strings"

	"countersign/internal/shell"
	"countersign/internal/wordlist"
)

// documentation is what WebFetch reaches without a rule: whole hosts, and folders of some.
const documentation = "docs.python.org platform.claude.com code.claude.com claude.com/docs modelcontextprotocol.io " +
	"github.com/anthropics agentskills.io en.cppreference.com docs.oracle.com learn.microsoft.com " +
	"developer.mozilla.org go.dev/doc go.dev/ref www.php.net docs.swift.org kotlinlang.org ruby-doc.org " +
	"doc.rust-lang.org www.typescriptlang.org react.dev angular.io vuejs.org nextjs.org expressjs.com nodejs.org " +
	"bun.sh jquery.com getbootstrap.com tailwindcss.com d3js.org threejs.org redux.js.org webpack.js.org jestjs.io " +
	"reactrouter.com docs.djangoproject.com flask.palletsprojects.com fastapi.tiangolo.com pandas.pydata.org " +
	"numpy.org www.tensorflow.org pytorch.org scikit-learn.org matplotlib.org requests.readthedocs.io jupyter.org " +
	"laravel.com symfony.com wordpress.org/documentation docs.spring.io hibernate.org tomcat.apache.org gradle.org " +
	"maven.apache.org asp.net dotnet.microsoft.com blazor.net reactnative.dev docs.flutter.dev developer.apple.com " +
	"developer.android.com keras.io spark.apache.org huggingface.co/docs www.kaggle.com/docs www.mongodb.com " +
	"redis.io www.postgresql.org dev.mysql.com www.sqlite.org graphql.org prisma.io docs.getdbt.com " +
	"docs.aws.amazon.com cloud.google.com kubernetes.io www.docker.com www.terraform.io www.ansible.com " +
	"vercel.com/docs docs.stripe.com docs.netlify.com devcenter.heroku.com cypress.io selenium.dev docs.unity.com " +
	"docs.unrealengine.com git-scm.com nginx.org httpd.apache.org"

func isDocumentation(u *url.URL) bool {
	host := strings.ToLower(u.Hostname())
	top, _, _ := strings.Cut(strings.TrimPrefix(path.Clean(u.Path), "/"), "/")
	return wordlist.Has(documentation, host) || wordlist.Has(documentation, host+"/"+top) && !strings.Contains(u.EscapedPath(), "%")
}

func plainHost(host string) string { return strings.TrimRight(strings.ToLower(host), ".") }

// fetchFamily returns the addresses that a WebFetch rule is about.
func (r *rule) fetchFamily() string {
	return "https://" + strings.Join(r.pattern.parts, shell.Rest) + "/" + shell.Rest
}

// forHost returns a WebFetch rule that covers a host. A star stays within one label, unless it is
// the whole pattern or its whole first label.
func (set *ruleSet) forHost(host string) *rule {
	host = plainHost(host)
	return set.hosts.find(host, func(r *rule) bool {
		pattern := strings.Join(r.pattern.parts, "*")
		want, have := strings.Split(pattern, "."), strings.Split(host, ".")
		if want[0] == "*" && len(have) > len(want) {
			have = have[len(have)-len(want):]
		}
		if len(want) != len(have) {
			return false
		}
		for i, label := range want {
			if !parseWildcard(label).match(have[i]) {
				return false
			}
		}
		return true
	})
}
