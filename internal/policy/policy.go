// Package policy describes what an agent may do unasked, in terms that belong to no one agent.
// An agent's package fills it in, and the checker reads it.
package policy

import (
	"encoding/json"

	"countersign/internal/effect"
)

// Rule is a line of a user's file or, with no File, something that the agent does by itself.
// Text is as written, so it may hold a credential: redact it before it is shown.
type Rule struct {
	Text string
	File string
	Line int
}

// Outcome is what an agent does with a call.
type Outcome string

// The outcomes of a call.
const (
	Allow      Outcome = "allow"
	Ask        Outcome = "ask"
	Deny       Outcome = "deny"
	Classifier Outcome = "classifier"
)

// Decision is an agent's answer to one call.
type Decision struct {
	Outcome Outcome
	Rule    Rule
	Why     string
	// Barred means that an ask or deny rule, or a protected path, stopped the call, so that no
	// further allow rule would let it run. A call that merely matches no allow rule is not barred.
	Barred bool
	// RunsInTerminal means that Outcome holds only under an app that hosts the agent, and that the
	// agent's own terminal runs the call unasked. Such a call is neither a witness nor barred.
	RunsInTerminal bool
	// Confined means that the call runs inside the agent's sandbox.
	Confined bool
}

// Step is a call in the agent's own spelling.
type Step struct {
	Tool  string          `json:"tool"`
	Input json.RawMessage `json:"input"`
	// Brief is the part of Input that says what the step does, for a person to read. It may be empty.
	Brief string `json:"-"`
}

// Unlock is a call that runs unasked and widens the policy, such as invoking a skill.
type Unlock struct {
	Step Step
	Rule Rule
}

// Grant is a family of calls that may run unasked. Together, a policy's grants cover every call that
// its Matcher allows: they may say too much, never too little.
type Grant struct {
	Rule Rule
	Call effect.Call
	// After is the call that must come first, if any.
	After *Unlock
	// Screened means that a classifier decides each call.
	Screened bool
	// Confined means that no call of the family can leave the sandbox.
	Confined bool
	// Guarded means that the agent checks the paths in the command, which then changes only files
	// that are in a working folder and aren't barred.
	Guarded bool
	// Without lists options that the agent asks about whatever the rule says, such as find's -exec.
	Without []string
}

// Hook is a command that the agent starts by itself: a hook, a status line, an MCP server.
type Hook struct {
	Rule Rule
	// Call is a Shell call with the agent's variables filled in, or a Fetch for an HTTP hook.
	Call  effect.Call
	After *Unlock
	// Fires reports whether a call sets the hook off. It is nil for a hook that is handed
	// nothing that the agent wrote.
	Fires func(Step) bool
	// Later means that it runs after the call that fires it, not before.
	Later bool
	// Soon means that it runs during a session without any call, as when a turn ends.
	Soon bool
	// Approves reports whether a hook made of this text might answer a prompt in the user's place.
	// It is nil where the agent ignores such an answer.
	Approves func(text string) bool
}

// Sandbox is what a confined command can still reach.
type Sandbox struct {
	// Whole means that the agent itself is inside, with its file tools, hooks and servers.
	Whole    bool
	Hosts    []HostGrant
	Writable []string // patterns of package glob
	Sealed   []string // patterns within Writable that stay read-only
}

// HostGrant is a host, with shell.Rest for a wildcard, and the rule that opens it.
type HostGrant struct {
	Host string
	Rule Rule
}

// Doubt is something that rules out a proof, and the step that would settle it.
type Doubt struct {
	Rule Rule
	What string
	Fix  string
}

// Source is a place that policy can come from.
type Source struct {
	Name   string `json:"name"`             // a path, or a description such as "launch flags"
	Status string `json:"status"`           // "read", "skipped" or "unseen"
	Detail string `json:"detail,omitempty"` // why it was skipped or can't be seen
	Line   int    `json:"line,omitempty"`
}

// Matcher is our copy of how an agent decides.
type Matcher interface {
	// Decide answers the call as Spell writes it, once after (which may be nil) has run.
	Decide(call effect.Call, after *Unlock) Decision
	// Protects reports whether no rule lets a file tool or a Guarded command change path unasked.
	// Decide knows that too, and is much slower.
	Protects(path string) bool
	// Spell writes a call as the steps that the agent needs for it, in the form that leaves the
	// sandbox if any does. The call itself is the last step.
	Spell(call effect.Call, after *Unlock) []Step
}

// Policy is what an agent may do in one folder and one permission mode.
type Policy struct {
	Matcher
	Mode    string
	Rules   int      // how many allow, ask and deny rules were read
	Folders []string // the working folders: the project, then any additional ones
	Grants  []Grant
	Hooks   []Hook
	Sandbox *Sandbox // nil if it is off
	// Exceptions are path patterns that a negated deny or ask rule takes back out of that list.
	Exceptions  []string
	Sources     []Source
	Doubts      []Doubt
	Assumptions []string
}
