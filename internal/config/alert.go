package config

import (
	"errors"
	"net/url"
)

// Alert is one place that is told of refusals. It has a Command or a Webhook.
type Alert struct {
	Command string `toml:"command"` // for sh
	Webhook string `toml:"webhook"`
	Secret  string `toml:"secret"` // signs what the webhook is sent
}

// validateAlerts quotes no webhook, since its address is often its only credential.
func validateAlerts(alerts []Alert) error {
	for _, a := range alerts {
		switch u, err := url.Parse(a.Webhook); {
		case (a.Command == "") == (a.Webhook == ""):
			return errors.New("each [[alert]] needs either a command or a webhook")
		case a.Command != "" && a.Secret != "":
			return errors.New("alert.secret signs a webhook; remove it from the alert that has a command")
		case a.Webhook != "" && (err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http"):
			return errors.New("alert.webhook must be a whole address, starting with https:// or http://")
		}
	}
	return nil
}
