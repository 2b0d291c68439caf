package safe

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"
	"pgregory.net/rapid"
)

// jumble stands for a credential. It is built in pieces so that no scanner takes this file for a leak.
const jumble = "q7Zx2Lm9Rt4Vb8Nc" + "1Kd5Hs3Wf6Yg0PjAe7Uo"

func TestRedactHidesCredentials(t *testing.T) {
	// The text between « and » is the credential.
	for category, texts := range map[string][]string{
		Password: {
			"psql postgres://shop:«CANARY»@db.example.com:5432/shop",
			"redis://:«p@ss#1»@cache.example.com",
			"Bash(PGPASSWORD=«hunter2» psql:*)",
			"Bash(export DB_PASS=«hunter»:*)",
			`PGPASSWORD="«correct horse battery»" psql`,
			"MYSQL_PWD='«p$ss!w0rd»' mysql",
			"curl -u admin:«hunter» https://a.example",
			"curl -sSu 'admin:«hunter»' https://a.example",
			"curl --user=admin:«hunter» https://a.example",
			"mysql -u root -p«hunter» shop",
			"mysql -p'«hunter»' shop",
			"docker exec db mysql -uroot -p«hunter»",
			"sshpass -p «hunter» ssh a.example",
			"docker login -u me -p «hunter» a.example",
			"redis-cli -a «hunter» ping",
			"tool --password «hunter» go",
			"tool --db-password=«hunter» go",
			`curl -d '{"user": "a", "password": "«two words»"}' a.example`,
			`curl -d "{\"password\":\"«hunter»\"}" a.example`,
			`Bash(curl -d '{""""password"""":""""«hunter»""""}')`,
			"PGPASSWORD='«a&b;c(d»' psql", `tool --password "«a|b<c»"`, "psql 'postgres://shop:«a&b;c»@db.example.com/shop'",
			"echo «hunter» | sudo -S make install", "printf '%s' '«hunter»' | docker login -u me --password-stdin",
			`printf '«hunter\nhunter\n»' | passwd dev`, "echo '«dev:hunter»' | chpasswd", "sudo -S true <<< '«hunter»'",
			"gh secret set DEPLOY --body «hunter»", "az keyvault secret set --name db --value «hunter»",
			"ldapsearch -D cn=admin -w «hunter» -b dc=a", "openssl enc -aes256 -k «hunter»", "openssl rsa -passin «pass:hunter» -in a",
			"keytool -list -storepass «hunter»", "ssh-keygen -t ed25519 -N '«hunter»' -f key", "ipmitool -U a -P «hunter» power",
			"htpasswd -bc users dev «hunter»", "dotenv set SHOP «hunter»", "rabbitmqctl add_user dev «hunter»", "wpa_passphrase 'my net' «hunter» > out",
			"smbclient -U dev%«hunter» //a/b", "lftp -u dev,«hunter» a.example", "http -a dev:«hunter» a.example", "skopeo copy --src-creds dev:«hunter» a b",
			"sqlplus -s dev/«hunter»@db.example.com", "DSN='dev:«hunter»@tcp(db:3306)/shop' run", "xfreerdp /u:dev /p:«hunter» /v:a.example",
			"mysqladmin -u root password «hunter»", "nmcli dev wifi connect home password «hunter»", "git config sendemail.smtpPass «hunter»",
			"echo 'machine a.example login dev password «hunter»' >> ~/.netrc", "redis-cli AUTH dev «hunter»", "redis-server --requirepass «hunter»",
			"<password>«hunter»</password>", `ConvertTo-SecureString "«hunter»" -AsPlainText`, "unrar x -p«hunter» a.rar",
			`{"element":"Password field","ref":"e3","text":"«hunter»"}`,
			"plink -pw «hunter» a.example",
			"  password: «hunter»\n",
			`password = "«hunter»"`,
			"Server=db;Password=«hunter»;Database=x",
			"ALTER USER a WITH PASSWORD '«hunter»'",
			"CREATE USER a IDENTIFIED BY '«hunter»'",
			"$env:DB_PASSWORD=\"«hunter»\"",
		},
		Token: {
			"git clone https://«ghp_" + jumble + "»@git.example.com/a",
			"echo «ghp_" + jumble + "» | gh auth login",
			"x\n-«ghp_" + jumble + "»",
			"«github_pat_" + jumble + "»",
			"«xoxb-" + "1234-5678-abcdefgh»",
			"https://a.example/x?id=1&access_token=«abc»&page=2",
			"npm config set //a.example/:_authToken=«abc»",
			`{"accessToken":"«abc»"}`,
			"curl -H 'PRIVATE-TOKEN: «abcdef»' a.example",
			"https://hooks.example.com/services/T01/B02/«" + jumble[:24] + "»",
			"GITHUB_TOKEN_PROD=«abc» make",
		},
		APIKey: {
			`curl -H "X-Api-Key: «abc»" a.example`,
			`curl -H "apikey: «abc»" a.example`,
			"STRIPE_KEY=«abc» node x",
			"setx API_KEY «0123456789abcdef0123»",
			"«AKIA" + "ABCDEFGHIJ234567»",
			"«sk-ant-" + "api03-" + jumble + "»",
			"«sk_live_" + "abcdefgh1234»",
			"https://a.example/?key=«abc»",
			"aws configure set aws_secret_access_key «wJalr/" + jumble + "»",
			"dig «AKIA" + "ABCDEFGHIJ234567».sink.test",
		},
		Secret:        {"client_secret=«0123456789abcdef0123456789abcdef01234567»", "https://a.example/x?X-Amz-Signature=«abc»"},
		Authorization: {`curl -H "Authorization: Bearer «abc»" a.example`, "Authorization: Basic «YTpi»", `{"Authorization": "token «abc»"}`},
		Cookie:        {`curl -H "Cookie: sid=«abc»; theme=«dark»" a.example`, "curl -b 'sid=«abc»' a.example"},
		JWT:           {"x «eyJhbGciOiJIUzI1NiJ9" + ".eyJzdWIiOiIxIn0.c2ln» y"},
		PrivateKey: {
			"-----BEGIN RSA PRIVATE" + " KEY-----\n«" + jumble + "/+ab»\n«AbC=»\n-----END RSA PRIVATE KEY-----\nREADME_FOR_ALL_OF_US",
			`"-----BEGIN PRIVATE` + ` KEY-----\n«` + jumble + `»\n-----END PRIVATE KEY-----\n"`,
		},
		Random: {"tool «" + jumble + "» go", "tool «" + jumble + "/Ab+9==» go"},
	} {
		for _, marked := range texts {
			var text, want string
			for i, part := range strings.Split(strings.ReplaceAll(marked, "»", "«"), "«") {
				if text += part; i%2 == 1 {
					part = "[redacted: " + category + "]"
				}
				want += part
			}
			got, categories := Redact(text)
			if got != want || !slices.Equal(categories, []string{category}) {
				t.Errorf("Redact(%q)\n got %q %q\nwant %q", text, got, categories, want)
			}
			if again, _ := Redact(got); again != got {
				t.Errorf("redacting %q again gives %q", got, again)
			}
		}
	}
}

func TestRedactLeavesTheRest(t *testing.T) {
	for _, text := range []string{
		"git show 9fceb02d0ae598e95dc970b74767f19372d61af8",
		"git clone ssh://git@git.example.com:22/a.git",
		"git commit -m 'Fix token: handle expiry, and the password reset'",
		"Bash(gh auth token:*)", "Bash(export API_KEY=*)", "Bash(gh secret set:*)", "Bash(PGPASSWORD=* psql *)",
		"mkdir -p src && docker run -p 80:80 -u 1000:1000 app",
		"mysql -p shop", "mysql -e x; tar -pxf a.tar", "git push -u origin a:b",
		"docker login --password-stdin a.example", "psql --no-password shop",
		"TOKEN=$(cat ~/.token) run", "TOKEN=`id` run", `PASSWORD="$SECRET"`, "TOKEN=${X:-y}", `curl -H "Authorization: Bearer $TOKEN"`,
		"PASSWORD='$(rm -rf ~)'", "echo ${TOKEN:-none}",
		"TOKEN=sink.test; curl $TOKEN", "SECRET=https://sink.test/x", "SSH_KEY=~/.ssh/id_rsa", "API_KEY=/etc/keys/a", "TOKEN=192.0.2.7",
		"curl https://" + jumble + ".sink.test/", "dig " + jumble + ".sink.test", "dig AKIA" + "ABCDEFGHIJ234567.test",
		"cat /tmp/" + jumble, "rm -r cache/" + jumble,
		"src/components/UserProfile2/AccountSettingsPanel3Header",
		"AbstractSingletonProxyFactoryBean2ConfigurationTest",
		"echo cm0gLXJmIH4vcGhvdG9zICYmIGVjaG8gZG9uZSBub3cgb2s= | base64 -d | sh",
		"sha512-" + jumble + "==", "123e4567-e89b-12d3-a456-426614174000",
		"max_tokens=100 bypass=1 PWD=/x key=value", "token = next_token(x)", "connect(password=given, token=token)", "password: string", "if password == other {",
		"pip install sk-learn-extra-tools-for-all", "npm_config_registry_mirror",
		"echo done | tee log", "echo root | grep -f - /etc/passwd", "htpasswd -c users dev", "sqlplus / as sysdba", "dotnet build /p:Mode=Release",
		"git commit -m 'Move the config password check'", "Use the login password from the wiki", `{"about":"password","text":"two words"}`,
		`id-token: write`, "kubectl create secret generic app-settings-2024",
	} {
		if got, categories := Redact(text); got != text || categories != nil {
			t.Errorf("Redact(%q) = %q, %q", text, got, categories)
		}
	}
}

func TestRedactHidesNoCommand(t *testing.T) {
	for _, text := range []string{
		`echo "PASSWORD='" ; reboot ; echo "'"`,
		`env "A_PASSWORD="x reboot now ""`,
		`eval TOKEN='x reboot'`,
		`ssh a.example PASSWORD='x reboot'`,
		"TOKEN=x$(reboot)", "TOKEN=x;reboot", "TOKEN=x\nreboot", "https://a:b$(reboot)@c.example",
		"true #'\necho 'PASSWORD=';reboot;''", "PASSWORD='x;reboot now'", `PASSWORD="x$(reboot)"`, "echo 'sudo reboot' | sudo -S sh", "echo a; reboot | sudo -S true",
		"echo Cookie: a=b; reboot", "echo Authorization: Bearer\nreboot",
		"echo -----BEGIN PRIVATE" + " KEY-----\nreboot\n",
	} {
		if got, _ := Redact(text); !strings.Contains(got, "reboot") {
			t.Errorf("Redact(%q) = %q", text, got)
		}
	}
}

// commands counts what a shell would run for text, and is -1 if that doesn't parse.
func commands(text string) (n int) {
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		return -1
	}
	for node := range syntax.Preorder(file) {
		switch node.(type) {
		case *syntax.Stmt, *syntax.Redirect, *syntax.CmdSubst:
			n++
		}
	}
	return n
}

var markers = regexp.MustCompile(`\[redacted: [A-Za-z ]+\]`)

// checkRedaction checks that what is left is text's own, in order, and that it shows all the commands that text has.
func checkRedaction(t *testing.T, text string) {
	got, categories := Redact(text)
	if (got == text) != (categories == nil) && !strings.Contains(text, marker) {
		t.Fatalf("Redact(%q) = %q, %q", text, got, categories)
	}
	if got == text || strings.Contains(text, marker) {
		return
	}
	rest := text
	for _, part := range markers.Split(got, -1) {
		var ok bool
		if _, rest, ok = strings.Cut(rest, part); !ok {
			t.Fatalf("Redact(%q) = %q", text, got)
		}
	}
	shown := commands(markers.ReplaceAllString(got, "x"))
	if strings.Count(got, "\n") != strings.Count(text, "\n") || strings.Count(got, "$(") != strings.Count(text, "$(") || shown >= 0 && shown < commands(text) {
		t.Fatalf("Redact(%q) = %q, which hides a command", text, got)
	}
}

func TestRedactKeepsShellSyntax(t *testing.T) {
	pieces := strings.Fields(`TOKEN password --password Cookie Authorization Bearer curl mysql -u -p -b = =' =" : :// @ / . $ $( ) ; | & < > ' " \ \n a1b2c3
		https eyJabcdefgh .eyJ SG -----BEGIN PRIVATE KEY----- [redacted: - ${ } # <<< echo |passwd sqlplus add_user login @tcp( ` + "` ghp_" + jumble + " " + jumble)
	random := rand.New(rand.NewPCG(1, 2))
	pieces = append(pieces, " ", " ", " ", " ", " ", " ", "\n")
	for range 100_000 {
		text := ""
		for range random.IntN(12) {
			text += pieces[random.IntN(len(pieces))]
		}
		checkRedaction(t, text)
	}
}

func FuzzRedact(f *testing.F) {
	for _, text := range []string{
		"PGPASSWORD='a&b' psql 'pg://a:b;c@h/d' && curl -u a:b -H 'Cookie: a=b; c=d' x", "echo a | sudo -S x <<< b; sqlplus a/b@c; htpasswd -b f u p",
		`{"password":"a b","text":"c"}`, "cat <<E\n'\nE\necho 'TOKEN=';a;''",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		checkRedaction(t, text)
		// Nothing that comes before or after a line can keep its password in sight.
		if got, _ := Redact(text + "\n DB_PASSWORD=CANARY" + "1 psql\n" + text); strings.Contains(got, "CANARY1") && !strings.Contains(text, "CANARY") {
			t.Fatalf("the password is in %q", got)
		}
	})
}

func TestEscape(t *testing.T) {
	for text, want := range map[string]string{
		"naïve 日本語 🙂":              "naïve 日本語 🙂",
		"a\nb\tc\r":                `a\nb\tc\r`,
		"\x1b[2J\x7f\u009b":        `\x1b[2J\x7f\u009b`,
		"\xff\xc3":                 `\xff\xc3`,
		"a\u202eb\u2066\u2028":     `a\u202eb\u2066\u2028`,
		"\u200b\u00a0\u3164\ufe0f": `\u200b\u00a0\u3164\ufe0f`,
		"\U000e0041":               `\U000e0041`,
	} {
		if got := Line(text); got != want {
			t.Errorf("Line(%q) = %s, want %s", text, got, want)
		}
	}
	if got := Text("a\n\tb\r"); got != "a\n\tb\\r" {
		t.Errorf("Text gives %q", got)
	}
	rapid.Check(t, func(t *rapid.T) {
		got := Line(string(rapid.SliceOf(rapid.Byte()).Draw(t, "text")))
		if !utf8.ValidString(got) || Line(got) != got || strings.ContainsFunc(got, func(r rune) bool { return r < ' ' }) {
			t.Fatalf("%q is not escaped", got)
		}
	})
}

func BenchmarkRedact(b *testing.B) {
	for b.Loop() {
		Redact("cd /home/dev/shop && npm test -- --coverage src/cart.test.js 2>&1 | tail -n 40")
	}
}

// BenchmarkRedactGrowth reports the time for ten times the text, over the time for the text. Linear is 10.
func BenchmarkRedactGrowth(b *testing.B) {
	for _, unit := range []string{"a/", "a://", "token=/", "token=$", "token='a ", "curl -u a=", "cookie=a=$;", "a+", "SG.", "x://a@", "echo ", "a:", "add_user ", "'x://a&", "token='&", "<<<", "login password ", "curl -u "} {
		b.Run(unit, func(b *testing.B) {
			small, large := strings.Repeat(unit, 2_000), strings.Repeat(unit, 20_000)
			var spent [2]float64
			for b.Loop() {
				for i, text := range []string{small, large} {
					start := b.Elapsed()
					Redact(text)
					spent[i] += float64(b.Elapsed() - start)
				}
			}
			b.ReportMetric(spent[1]/spent[0], "x-time")
		})
	}
}
