package server

import (
	"strings"
	"testing"
)

func TestConfigNeedsTLSBeyondLoopback(t *testing.T) {
	const public = "https://team.test"
	for _, test := range []struct {
		Config
		want string
	}{
		{Config{Listen: "127.0.0.1:7420"}, ""},
		{Config{Listen: "[::1]:7420"}, ""},
		{Config{Listen: ":7420", BehindProxy: true, URL: public + "/"}, ""},
		{Config{Listen: ":7420", Cert: "c", Key: "k", URL: public}, ""},
		{Config{Listen: ":7420"}, "needs TLS"},
		{Config{Listen: "0.0.0.0:7420"}, "needs TLS"},
		{Config{Listen: "[::]:7420", URL: public}, "needs TLS"},
		{Config{Listen: "team.test:7420"}, "needs TLS"},
		{Config{Listen: "7420"}, "HOST:PORT"},
		{Config{Listen: ":7420", Cert: "c"}, "go together"},
		{Config{Listen: ":7420", BehindProxy: true}, "give --url"},
		{Config{Listen: ":7420", BehindProxy: true, URL: "http://team.test"}, "in the clear"},
		{Config{Listen: ":7420", BehindProxy: true, URL: public + "/team"}, "no path"},
		{Config{Listen: "localhost:7420", URL: public}, "exactly when there is TLS"},
		{Config{Listen: "localhost:7420", URL: "http://127.0.0.1:7420"}, "host name"},
		{Config{Listen: "localhost:7420", Webhook: "chat"}, "webhook"},
	} {
		if _, err := test.check(); (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+v: got %v, want %q", test.Config, err, test.want)
		}
	}
}
