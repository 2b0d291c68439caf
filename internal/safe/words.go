package safe

import (
	"encoding/base64"
	"net/netip"
	"strings"

	"countersign/internal/wordlist"
)

func upper(c byte) bool    { return c >= 'A' && c <= 'Z' }
func lower(c byte) bool    { return c >= 'a' && c <= 'z' }
func letter(c byte) bool   { return upper(c) || lower(c) }
func digit(c byte) bool    { return c >= '0' && c <= '9' }
func space(c byte) bool    { return c == ' ' || c == '\t' }
func quote(c byte) bool    { return c == '"' || c == '\'' }
func wordByte(c byte) bool { return letter(c) || digit(c) || c == '_' || c == '-' }

// valueByte is false for all that could end a shell word or start a command.
func valueByte(c byte) bool {
	switch c {
	case '"', '\'', '`', '\\', ';', '|', '&', '<', '>', '(', ')':
		return false
	}
	return c > ' '
}

// quotable is true for the bytes of a quoted password. Without a space or a path, no command with arguments fits in them.
func quotable(c byte) bool { return c > ' ' && !quote(c) && c != '`' && c != '/' && c != '{' }

func hasDigit(text string) bool { return strings.ContainsAny(text, "0123456789") }

// nameCategory returns the category of the values that go by a name such as DB_PASSWORD or apiKey.
func nameCategory(name string, inQuery bool) string {
	name = strings.TrimRight(name, "0123456789_-")
	if len(name) < 3 {
		return ""
	}
	ends := func(suffix string) bool {
		at := len(name) - len(suffix)
		return at >= 0 && name[at]|0x20 == suffix[0] && strings.EqualFold(name[at:], suffix)
	}
	// part is like ends, for a suffix that is also the end of ordinary words, as in "bypass".
	part := func(suffix string) bool {
		at := len(name) - len(suffix)
		return ends(suffix) && at > 0 && (!letter(name[at-1]) || lower(name[at-1]) && upper(name[at]))
	}
	switch {
	case strings.HasPrefix(name, "--no-"):
		return ""
	case ends("password"), ends("passwd"), ends("passphrase"), part("pass"), part("pwd"), part("pw"), wordlist.Has(" pass PASS SSHPASS pwd Pwd ", name),
		ends("storepass"), ends("keypass"), ends("requirepass"), ends("masterauth"), ends("passcode"), part("passin"), part("passout"), part("psk"), name == "psk":
		return Password
	case ends("token"), part("pat"), name == "--otp", ends("sessionid"), ends("jwt"):
		return Token
	case ends("secret"), ends("secret_key_base"), ends("secret-string"), ends("credential"), ends("credentials"), part("auth") && name[0] != '-',
		inQuery && (ends("signature") || name == "sig" || name == "auth"):
		return Secret
	case ends("authorization"):
		return Authorization
	case ends("cookie"):
		return Cookie
	case ends("key"):
		rest := strings.ToLower(strings.TrimRight(name[:len(name)-len("key")], "_-"))
		for kind := range strings.FieldsSeq("api secret access private account master signing encryption license auth app subscription role") {
			if strings.HasSuffix(rest, kind) {
				return APIKey
			}
		}
		last := rest[strings.LastIndexByte(rest, '_')+1:]
		if inQuery && rest == "" || strings.HasSuffix(name, "_KEY") && !wordlist.Has(" public primary foreign cache sort partition storage ", last) {
			return APIKey
		}
	}
	if at := strings.LastIndexByte(name, '_'); at > 0 && wordlist.Has(" PROD PRODUCTION STAGING DEV TEST LIVE VALUE ", name[at+1:]) {
		return nameCategory(name[:at], false)
	}
	return ""
}

// shape returns the category of a token that starts with its issuer's prefix.
func shape(word string) string {
	if len(word) < 16 {
		return ""
	}
	if len(word) == 20 && (word[:4] == "AKIA" || word[:4] == "ASIA") && strings.ToUpper(word) == word || len(word) >= 35 && word[:4] == "AIza" {
		return APIKey
	}
	at := strings.IndexAny(word[:8], "_-") + 1
	prefix, rest := word[:at], word[at:]
	switch prefix {
	case "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "glpat-", "glrt-", "xoxb-", "xoxp-", "xoxa-", "xoxs-", "xapp-", "whsec_", "shpat_":
		return Token
	case "sk_", "rk_":
		if strings.HasPrefix(rest, "live_") || strings.HasPrefix(rest, "test_") {
			return APIKey
		}
	case "github_":
		if strings.HasPrefix(rest, "pat_") && len(rest) > 24 {
			return Token
		}
	case "sk-", "npm_", "pypi-", "hf_", "sbp_", "dop_", "dckr_", "lin_", "ntn_", "gsk_", "xai-", "sntrys_", "nfp_", "figd_":
		// These prefixes also start ordinary names, whose parts are short.
		for part := range strings.FieldsFuncSeq(rest, func(r rune) bool { return r == '-' || r == '_' }) {
			if len(part) >= 20 || len(part) >= 12 && hasDigit(part) {
				return APIKey
			}
		}
	}
	return ""
}

// placeholder reports whether value only stands for a credential, or is a setting.
func placeholder(value string) bool {
	if value[0] == '$' { // a variable, but not a password hash such as $2b$10$...
		return len(value) < 3 || !digit(value[1])
	}
	return strings.HasPrefix(value, "[redacted") || strings.HasPrefix(value, "{") || strings.Trim(value, "*.:,") == "" || len(value) == 2 && value[0] == '%' ||
		strings.Contains(value, "\ue000") || strings.Contains(value, "\ue001") ||
		wordlist.Has(" true false null nil none undefined yes no on off 0 1 read write include omit same-origin ", strings.ToLower(value))
}

// place reports whether value is a path, a URL or a host, which the signer has to see.
func place(value string) bool {
	if strings.Contains(value, "://") || strings.HasPrefix(value, "./") || strings.HasPrefix(value, "../") || strings.HasPrefix(value, "~/") ||
		value[0] == '/' && !jumbled(value) || strings.HasPrefix(value, "@/") || strings.HasPrefix(value, "@.") {
		return true
	}
	host := value[strings.LastIndexByte(value, '@')+1:]
	if end := strings.IndexAny(host, ":/"); end >= 0 {
		host = host[:end]
	}
	dot := strings.LastIndexByte(host, '.')
	if dot <= 0 {
		return false
	}
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	top := host[dot+1:]
	return len(top) >= 2 && len(top) <= 12 && !hasDigit(top) && (top == strings.ToLower(top) || host == strings.ToUpper(host)) &&
		!strings.ContainsFunc(host, func(r rune) bool { return r != '.' && r < 0x80 && !wordByte(byte(r)) })
}

// jumbled reports whether text switches between capitals, small letters and digits as random text does.
// Names in camel case switch about half as often, and hexadecimal has only one case.
func jumbled(text string) bool {
	var seen, previous, switches, run, spelled int
	for i := range len(text) {
		class := 0
		switch c := text[i]; {
		case upper(c):
			class = 1
		case lower(c):
			class = 2
		case digit(c):
			class = 4
		case c == '/' && previous == 2 && run >= 3 && run == i:
			return false // it starts with a folder's name
		}
		if class != previous {
			run = 0
			if class != 0 && previous != 0 {
				switches++
			}
		}
		seen, previous, run = seen|class, class, run+1
		if class == 2 && run >= 3 {
			spelled++
		}
	}
	return seen == 7 && switches*100 >= len(text)*42 && spelled*100 < len(text)*25
}

func checksum(before, run string) bool {
	return strings.HasPrefix(run, "sha") || strings.HasSuffix(before, "h1:") || strings.HasSuffix(before, "SHA256:")
}

// encodedText reports whether run is base64 for several words, which could be a command.
func encodedText(run string) bool {
	text, err := base64.RawStdEncoding.DecodeString(run[:min(len(run), 256)/4*4])
	return err == nil && strings.ContainsAny(string(text), " $") &&
		!strings.ContainsFunc(string(text), func(r rune) bool { return r > '~' || r < ' ' && r != '\n' && r != '\t' })
}
