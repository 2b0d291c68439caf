// Package record builds the evidence that a person sees before signing for one call, and the
// questions that show that they looked. It comes from the call and the machine, never from what the
// agent says, and building it runs nothing but git and uses no network.
package record

import (
	"slices"
	"strings"

	"countersign/internal/approval"
	"countersign/internal/boundary"
	"countersign/internal/effect"
	"countersign/internal/meter"
	"countersign/internal/wordlist"
)

// Schema is the version of a Record's JSON.
const Schema = 1

// Input is what a record is built from.
type Input struct {
	Call     effect.Call
	Label    effect.Label
	Boundary *boundary.Boundary
	// Held are the effects for which the gate holds the call, worst first. It may be empty.
	Held []effect.Effect
	// Traffic is what the run has contacted, and Signed the off-list hosts that it needn't be asked about again.
	Traffic meter.Traffic
	Signed  []string
	// Read is what the run has read, oldest first.
	Read []Step
}

// Step is an earlier call that read something.
type Step struct {
	Kind   effect.Kind `json:"kind"` // ReadSecret, ReadUntrusted or ReadSource
	Target string      `json:"target"`
	Call   string      `json:"call,omitempty"`
}

// Record is the evidence for one call. Every string in it is redacted, and has its control characters
// escaped; only Command and Diff keep newlines and tabs.
type Record struct {
	Schema   int       `json:"schema"`
	Command  string    `json:"command"` // in full
	Dir      string    `json:"dir"`
	Sections []Section `json:"sections"` // what it will do, worst first
	Warnings []string  `json:"warnings,omitempty"`
	// Hosts are those that the run has contacted: off-list ones first, the worst at the top.
	Hosts []Host `json:"hosts,omitempty"`
	// HostsUnknown is why Hosts may not be all of them.
	HostsUnknown string   `json:"hosts_unknown,omitempty"`
	Read         []Step   `json:"read,omitempty"`
	Redacted     []string `json:"redacted,omitempty"` // categories
	Unknown      []string `json:"unknown,omitempty"`  // what could not be determined
	Files        int      `json:"files"`              // changed, sent or lost
	Lines        int      `json:"lines"`              // added and removed
	Diff         string   `json:"diff,omitempty"`     // ends with a note if it was cut short
	Brief        []string `json:"summary"`            // three lines for a small form, which hold every answer
	Sum          string   `json:"digest"`
	// Updates are the call's pushes to branches, where both commits are known before it runs.
	Updates []approval.Update `json:"updates,omitempty"`

	// Questions must all be answered. There is at least one. They aren't part of the record's JSON,
	// so that a stored or displayed record doesn't say which of its facts are the answers.
	Questions []Question `json:"-"`
}

// Section is one thing that the call will do.
type Section struct {
	Title string   `json:"title"`
	Facts []Fact   `json:"facts,omitempty"`
	Items []string `json:"items,omitempty"` // files, commits, statements
}

// Fact is one named value.
type Fact struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	From  string `json:"from,omitempty"` // where it was found, if not in the call
}

// Host is a host that the run has contacted.
type Host struct {
	meter.Host
	Flow    *meter.Flow `json:"flow,omitempty"` // if our own proxy counted it
	OffList bool        `json:"off_list,omitempty"`
	Signed  bool        `json:"signed,omitempty"` // off the list, but signed for earlier in the run
}

// Digest identifies the call, its folder, its scripts and the evidence, all before redaction.
// Building the record again gives the same digest unless one of those has changed. It covers no
// clock, no count of requests, no listed host, and of what the run has read only its secrets.
func (r *Record) Digest() string { return r.Sum }

// OffList returns the off-list hosts that the run has contacted, worst first.
func (r *Record) OffList() (names []string) {
	for _, host := range r.Hosts {
		if host.OffList {
			names = append(names, host.Name)
		}
	}
	return names
}

// Question asks for one fact of the record.
type Question struct {
	Prompt  string   `json:"prompt"`
	Answers []string `json:"answers"` // any one will do
	// Host is set if the answer is an off-list host, which an approval then signs for.
	Host string `json:"host,omitempty"`
}

// Accepts reports whether typed is right. Case and surrounding space don't matter.
func (q Question) Accepts(typed string) bool {
	typed = Normal(typed)
	return !reflex(typed) && slices.ContainsFunc(q.Answers, func(answer string) bool { return Normal(answer) == typed })
}

// Normal returns the form in which answers are compared, for those who store only their hashes.
func Normal(typed string) string { return strings.ToLower(strings.TrimSpace(typed)) }

// reflex reports whether text is what people type without looking, or to refuse.
func reflex(text string) bool {
	_, refuses := Refusal(text)
	return refuses || text == "" || wordlist.Has("y yes", strings.ToLower(text))
}

// Refusal reports whether typed is "no", and returns the reason that follows.
func Refusal(typed string) (reason string, refuses bool) {
	word, reason, _ := strings.Cut(strings.TrimSpace(typed), " ")
	word = strings.ToLower(strings.TrimRight(word, ":,."))
	return strings.TrimSpace(reason), word == "no" || word == "n"
}
