package alert

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"countersign/internal/config"
)

func TestWebhook(t *testing.T) {
	const s = time.Second
	for _, c := range []struct {
		codes  []int
		pauses []time.Duration
		fails  bool
	}{
		{[]int{500, 429, 200}, []time.Duration{s, 7 * s}, false},
		{[]int{503, 503, 503, 503, 503}, []time.Duration{s, 2 * s, 4 * s, 8 * s}, true},
		{[]int{403}, nil, true},
		{[]int{307}, nil, true},
	} {
		requests := 0
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			mac := hmac.New(sha256.New, []byte("key"))
			mac.Write([]byte(r.Header.Get("X-Countersign-Timestamp") + "." + string(body)))
			var m message
			if json.Unmarshal(body, &m) != nil || !strings.HasSuffix(m.Text, "&lt;!channel&gt; &amp;") ||
				r.Header.Get("X-Countersign-Signature") != "v1="+hex.EncodeToString(mac.Sum(nil)) {
				t.Errorf("got %v %s", r.Header, body)
			}
			if w.Header().Set("Location", "/elsewhere"); c.codes[requests] == http.StatusTooManyRequests {
				w.Header().Set("Retry-After", "7")
			}
			w.WriteHeader(c.codes[requests])
			requests++
		}))
		var pauses []time.Duration
		err := post(config.Alert{Webhook: server.URL, Secret: "key"}, Event{Call: "<!channel> &"}, func(d time.Duration) { pauses = append(pauses, d) })
		server.Close()
		if (err != nil) != c.fails || requests != len(c.codes) || !slices.Equal(pauses, c.pauses) {
			t.Errorf("%v: %d requests, pauses %v, error %v", c.codes, requests, pauses, err)
		}
	}
}
