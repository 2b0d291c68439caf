package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"countersign/internal/server/store"
	"countersign/internal/team"
)

const (
	webhookLimit = 10 * time.Second
	webhookRetry = 30 * time.Second
)

// announcement is the webhook's body. It holds nothing that an agent wrote, and no way to decide:
// the record is read, and the answer typed, on the page.
type announcement struct {
	Text    string `json:"text"` // which is what Slack and its like show
	URL     string `json:"url"`
	Person  string `json:"person"`
	Machine string `json:"machine"`
}

// announce posts each waiting request at least once, whichever replica took it, until ctx ends.
func (s *Server) announce(ctx context.Context) {
	for ctx.Err() == nil {
		err := s.await(ctx, topic{}, func() (bool, error) {
			for {
				r, err := s.store.Claim(ctx, webhookRetry)
				if errors.Is(err, store.ErrNotFound) {
					return false, nil
				} else if err != nil {
					return false, err
				}
				if err := s.post(ctx, r); err != nil {
					return false, err
				}
			}
		})
		if err != nil && ctx.Err() == nil {
			s.config.Log.Error("the webhook failed, and will be tried again", "error", err)
			team.Pause(ctx, time.Second)
		}
	}
}

func (s *Server) post(ctx context.Context, r store.Request) error {
	a := announcement{URL: s.URL() + "/requests/" + r.ID, Person: r.Person, Machine: r.Machine}
	a.Text = fmt.Sprintf("A call on %s's machine %s is waiting for a second person: %s", a.Person, a.Machine, a.URL)
	body, err := json.Marshal(a)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.config.Webhook, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	// A redirect would be followed without the body, and its 200 would pass for a delivery.
	client := http.Client{Timeout: webhookLimit, CheckRedirect: team.NoRedirect}
	response, err := client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err // without the URL, which is a secret
	} else if err != nil {
		return err
	}
	response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("it answered %d", response.StatusCode)
	}
	return s.store.Announced(ctx, r.ID)
}
