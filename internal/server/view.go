package server

import (
	"encoding/json"
	"fmt"
	"html/template"
	"slices"
	"strings"
	"time"

	"countersign/internal/approval"
	"countersign/internal/effect"
	"countersign/internal/safe"
	"countersign/internal/server/store"
	"countersign/internal/team"
)

// viewFuncs are what templates may call. A record comes from a machine, so each piece of it goes
// through line or text, whatever that machine did to it.
func viewFuncs() template.FuncMap {
	return template.FuncMap{
		"line": safe.Line, "text": safe.Text, "grave": grave, "diff": diffFiles, "ago": ago, "rate": approvalRate, "pace": pace,
		"stamp": func(seconds int64) string { return time.Unix(seconds, 0).UTC().Format(time.RFC3339) },
		"amend": func(c approval.Change) (string, error) {
			text, err := json.Marshal(team.Amendment{Change: c})
			return string(text), err
		},
		"secretKind":    func() effect.Kind { return effect.ReadSecret },
		"untrustedKind": func() effect.Kind { return effect.ReadUntrusted },
		"revokeWhole":   func(person string) approval.Change { return approval.Change{Op: approval.RevokePerson, Person: person} },
	}
}

// grave reports whether a call is held for something that can't be taken back, and not only for a new host.
func grave(why string) bool {
	return slices.ContainsFunc(strings.Split(why, ", "), func(reason string) bool {
		return reason == "irreversible" || reason == "production" || reason == "leak" || reason == "policy"
	})
}

func ago(seconds int64) string {
	switch d := time.Since(time.Unix(seconds, 0)); {
	case d < time.Minute:
		return "just now"
	case d < time.Hour:
		return fmt.Sprintf("%d min ago", int(d.Minutes()))
	case d < 48*time.Hour:
		return fmt.Sprintf("%d h ago", int(d.Hours()))
	}
	return time.Unix(seconds, 0).UTC().Format("2 Jan 2006")
}

// approvalRate is the share of answers that were approvals.
func approvalRate(t store.Tally) string {
	all := t.Approved + t.Refused + t.Wrong
	if all == 0 {
		return "–"
	}
	return fmt.Sprintf("%d%%", 100*t.Approved/all)
}

// pace is how long a record was open before its approval, on average.
func pace(t store.Tally) string {
	if t.Approved == 0 {
		return "–"
	}
	return (time.Duration(t.TookMS/t.Approved) * time.Millisecond).Round(time.Second).String()
}

type member struct {
	approval.Holding
	Holdings []approval.Holding
	Keys     int
}

func members(r approval.Roster) (all []*member) {
	named := map[string]*member{}
	for _, h := range r.Holdings {
		if h.Revoked {
			continue
		}
		m := named[h.Person]
		if m == nil {
			m = &member{}
			m.Holding, _ = r.Person(h.Person)
			named[h.Person], all = m, append(all, m)
		}
		m.Holdings = append(m.Holdings, h)
		if h.Machine == "" {
			m.Keys++
		}
	}
	return all
}
