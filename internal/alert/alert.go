// Package alert tells a command or a webhook of each refusal and forbidden attempt.
package alert

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"countersign/internal/config"
	"countersign/internal/ledger"
	"countersign/internal/safe"
)

const commandLimit = 30 * time.Second

// Event is what an alert says. It leaves out the record, which may quote source.
type Event struct {
	Schema  int            `json:"schema"`
	ID      string         `json:"id"` // the same on each retry
	Seq     int64          `json:"seq"`
	Time    time.Time      `json:"time"`
	Machine string         `json:"machine"`
	Outcome ledger.Outcome `json:"outcome"`
	Tier    string         `json:"tier"`
	Why     string         `json:"why,omitempty"`
	Source  string         `json:"source,omitempty"`
	Run     string         `json:"run,omitempty"`
	Dir     string         `json:"dir,omitempty"`
	Tool    string         `json:"tool,omitempty"`
	Call    string         `json:"call"`
	By      string         `json:"by,omitempty"`
	Note    string         `json:"note,omitempty"`
}

// For returns the event for a decision, and false if it calls for none.
func For(e ledger.Entry) (Event, bool) {
	switch e.Outcome {
	case ledger.Refused, ledger.Repeated, ledger.Flooded, ledger.Forbidden:
	default:
		if e.Tier != "forbid" { // the attempt counts even if the gate only watched it, or couldn't log it
			return Event{}, false
		}
	}
	machine, _ := os.Hostname()
	return Event{
		Schema: 1, ID: rand.Text(), Seq: e.Seq, Time: e.Time, Machine: machine, Outcome: e.Outcome, Tier: e.Tier, Why: e.Why,
		Source: e.Source, Run: e.Run, Dir: safe.Clean(e.Dir), Tool: e.Tool, Call: e.Call, By: e.By, Note: e.Note,
	}, true
}

// Text is the event as one line.
func (e Event) Text() string {
	text := fmt.Sprintf("countersign on %s: %s (%s, %s) in %s", e.Machine, e.Outcome, e.Tier, e.Why, e.Dir)
	if e.Note != "" {
		text += ", " + e.Note
	}
	return safe.Line(text + ": " + e.Call)
}

// Deliver sends an event to all alerts at once, and notes how each went in the state folder dir.
// It may take minutes, so it belongs in a process that nothing waits for.
func Deliver(dir string, alerts []config.Alert, e Event) {
	var group sync.WaitGroup
	for _, a := range alerts {
		group.Go(func() {
			if a.Command != "" {
				Note(dir, a, run(a.Command, e, commandLimit))
			} else {
				Note(dir, a, post(a, e, time.Sleep))
			}
		})
	}
	group.Wait()
}

// run gives the command the event as data: nothing of it is ever part of the shell's text.
func run(command string, e Event, limit time.Duration) error {
	input, err := json.Marshal(e)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", command)
	cmd.Stdin, cmd.WaitDelay = bytes.NewReader(append(input, '\n')), time.Second
	cmd.Env = append(os.Environ(), "COUNTERSIGN_TEXT="+e.Text())
	Detach(cmd)
	cmd.Cancel = func() error { return killGroup(cmd.Process) }
	err = cmd.Run()
	if ctx.Err() != nil {
		return fmt.Errorf("it was stopped after %s", limit)
	}
	return err
}

// Failure is an alert that hasn't got through since it last worked.
type Failure struct {
	Name  string    `json:"name"`
	Count int       `json:"count"`
	Time  time.Time `json:"time"` // of the latest
	Cause string    `json:"cause"`
}

func failures(dir string) ledger.State[map[string]Failure] {
	return ledger.State[map[string]Failure]{Path: filepath.Join(dir, "alerts.json")}
}

func key(a config.Alert) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(a.Command+"\x00"+a.Webhook)))
}

// name leaves out all that may be a credential: a webhook's path, and a command's arguments.
func name(a config.Alert) string {
	if u, err := url.Parse(a.Webhook); err == nil && u.Host != "" {
		return "the webhook at " + u.Host
	}
	program, _, _ := strings.Cut(strings.TrimSpace(a.Command), " ")
	return "the command " + safe.Clean(program)
}

// Note records that an alert failed or, with a nil error, that it works.
func Note(dir string, a config.Alert, fault error) {
	if withAddress, ok := errors.AsType[*url.Error](fault); ok {
		fault = withAddress.Err
	}
	_ = failures(dir).Update(func(all *map[string]Failure) error { // there is nobody left to tell
		if fault == nil {
			delete(*all, key(a))
			return nil
		}
		if *all == nil {
			*all = map[string]Failure{}
		}
		(*all)[key(a)] = Failure{name(a), (*all)[key(a)].Count + 1, time.Now(), safe.Clean(fault.Error())}
		return nil
	})
}

// Failures returns those of alerts whose latest delivery failed.
func Failures(dir string, alerts []config.Alert) (failed []Failure, _ error) {
	all, err := failures(dir).Load()
	for _, a := range alerts {
		if f, ok := all[key(a)]; ok {
			failed = append(failed, f)
		}
	}
	return failed, err
}
