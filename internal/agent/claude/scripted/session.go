package scripted

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"countersign/internal/policy"
)

// The outcomes of a call on which the agent decided nothing.
const (
	Refused    policy.Outcome = "error" // the tool refused its input
	NotReached policy.Outcome = "none"  // the agent stopped first
)

// apiKey is accepted by the scripted model, and by nothing else.
const apiKey = "scripted"

// Env returns the variables that point the agent at the model.
func Env() []string {
	return []string{"ANTHROPIC_BASE_URL=http://" + Address, "ANTHROPIC_API_KEY=" + apiKey, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"}
}

// StateFile is where, in the home folder, the agent keeps its State.
const StateFile = ".claude.json"

// State returns what gets the agent past its first-run questions about a project.
func State(project string, trusted bool) string {
	return fmt.Sprintf(`{"hasCompletedOnboarding":true,"customApiKeyResponses":{"approved":[%q]},"projects":{%s:{"hasTrustDialogAccepted":%t}}}`,
		apiKey, encode(project), trusted)
}

// Args returns the flags of an agent that Converse can talk to. An empty mode is left to the settings.
// The agent takes one --settings, so flagSettings, unless it is empty, replaces the usual one.
func Args(mode, flagSettings string) []string {
	if flagSettings == "" {
		flagSettings = `{"skipWebFetchPreflight": true}`
	}
	args := []string{
		"-p", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json",
		"--permission-prompt-tool", "stdio", "--settings", flagSettings,
	}
	if mode != "" {
		args = append(args, "--permission-mode", mode)
	}
	return args
}

// Converse starts the agent's turn and follows it to its end, answering no to every prompt. It returns
// what the agent decided on each step, and why it asked or else what it told the model.
func (m *Model) Converse(stdin io.Writer, stdout io.Reader) (decisions []policy.Outcome, results []string, err error) {
	fmt.Fprintln(stdin, `{"type":"user","message":{"role":"user","content":"go"}}`)
	reasons := map[string]string{}
	for events := json.NewDecoder(stdout); ; {
		var event struct {
			Type    string
			ID      string `json:"request_id"`
			Request struct {
				Subtype string
				Call    string `json:"tool_use_id"`
				Reason  string `json:"decision_reason"`
			}
		}
		if err := events.Decode(&event); err != nil {
			return nil, nil, fmt.Errorf("the agent stopped early: %w", err)
		}
		if event.Type == "result" {
			break
		}
		if event.Request.Subtype == "can_use_tool" {
			reasons[event.Request.Call] = event.Request.Reason
			fmt.Fprintf(stdin, `{"type":"control_response","response":{"subtype":"success","request_id":%q,"response":%s}}`+"\n", event.ID, No)
		}
	}
	decisions, results = m.Decisions()
	for i := range results {
		results[i] = cmp.Or(reasons[callID(i)], results[i])
	}
	return decisions, results, nil
}

// No is the answer to every prompt. The agent passes it on to the model, which is how a prompt is noticed.
const No = `{"behavior":"deny","message":"` + answeredNo + `"}`

const answeredNo = "the script answered no"

// Decisions returns what the agent has decided on each step so far, and what it told the model.
func (m *Model) Decisions() (decisions []policy.Outcome, results []string) {
	for i := range m.steps {
		result, reached := m.Result(i)
		decisions, results = append(decisions, decision(result, reached)), append(results, result.Text)
	}
	return decisions, results
}

// decision works out what the agent decided from what it told the model.
func decision(result ToolResult, reached bool) policy.Outcome {
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(result.Text, phrase) })
	}
	switch {
	case result.IsError && says(answeredNo):
		return policy.Ask
	case !reached:
		return NotReached
	case !result.IsError, strings.HasPrefix(result.Text, "Exit code "), says("getaddrinfo"): // it ran, if only to fail
		return policy.Allow
	case says("Auto mode is unavailable", "This app must approve") && !says("don't ask mode"): // the scripted model is no classifier
		return policy.Classifier
	case says(" denied", "No such tool available", "is disabled", "deny rule", "hook error", "was blocked. For security") && !says("EACCES"):
		return policy.Deny
	}
	return Refused
}
