package boundary

import (
	"strings"
	"testing"

	"countersign/internal/shell"
)

func TestStranger(t *testing.T) {
	for want, hosts := range map[bool]string{
		true:  "* *.io *.co.uk *.github.io a.example.* x.webhook.site *.slack.com *.google.com *.archive.org *.atlassian.net *.core.windows.net s3.amazonaws.com web.archive.org",
		false: "example.com *.example.com me.github.io acme.atlassian.net archive.org github.com 203.0.113.7",
	} {
		for host := range strings.FieldsSeq(hosts) {
			if Stranger(strings.ReplaceAll(host, "*", shell.Rest)) != want {
				t.Errorf("Stranger(%s) is not %v", host, want)
			}
		}
	}
}
