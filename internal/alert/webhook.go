package alert

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"countersign/internal/config"
)

const (
	attempts     = 5
	attemptLimit = 10 * time.Second
	firstPause   = time.Second // each is twice the last
	longestPause = 60          // seconds that a server may ask for
)

// message is what Slack takes, with the event beside it. Previews are off, because a refused
// address may carry a secret, and fetching it for a preview would deliver it.
type message struct {
	Text        string `json:"text"`
	Markdown    bool   `json:"mrkdwn"`
	UnfurlLinks bool   `json:"unfurl_links"`
	UnfurlMedia bool   `json:"unfurl_media"`
	Event       Event  `json:"countersign"`
}

func post(a config.Alert, e Event, sleep func(time.Duration)) error {
	text := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(e.Text())
	body, err := json.Marshal(message{Text: text, Event: e})
	if err != nil {
		return err
	}
	for attempt, pause := 1, firstPause; ; attempt, pause = attempt+1, 2*pause {
		retry, asked, err := postOnce(a, body)
		if !retry || attempt == attempts {
			return err
		}
		sleep(max(pause, asked))
	}
}

// postOnce also returns whether a retry could help, and how long the server asked it to wait.
func postOnce(a config.Alert, body []byte) (retry bool, after time.Duration, _ error) {
	request, err := http.NewRequest(http.MethodPost, a.Webhook, bytes.NewReader(body))
	if err != nil {
		return false, 0, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "countersign")
	if a.Secret != "" {
		now, mac := strconv.FormatInt(time.Now().Unix(), 10), hmac.New(sha256.New, []byte(a.Secret))
		fmt.Fprintf(mac, "%s.%s", now, body)
		request.Header.Set("X-Countersign-Timestamp", now)
		request.Header.Set("X-Countersign-Signature", fmt.Sprintf("v1=%x", mac.Sum(nil)))
	}
	// A redirect would send the event to a host that the user didn't name.
	client := http.Client{Timeout: attemptLimit, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return true, 0, err
	}
	response.Body.Close()
	code := response.StatusCode
	if code/100 == 2 {
		return false, 0, nil
	}
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	retry = code >= 500 || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout
	return retry, time.Duration(min(max(seconds, 0), longestPause)) * time.Second, fmt.Errorf("it answered %d %s", code, http.StatusText(code))
}
