package scripted

import (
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
// what the agent decided on each step, and what it told the model.
func (m *Model) Converse(stdin io.Writer, stdout io.Reader) (decisions []policy.Outcome, results []string, err error) {
	fmt.Fprintln(stdin, `{"type":"user","message":{"role":"user","content":"go"}}`)
	prompted := map[string]bool{}
	for events := json.NewDecoder(stdout); ; {
		var event struct {
			Type    string
			ID      string `json:"request_id"`
			Request struct {
				Subtype string
				Call    string `json:"tool_use_id"`
			}
		}
		if err := events.Decode(&event); err != nil {
			return nil, nil, fmt.Errorf("the agent stopped early: %w", err)
		}
		if event.Type == "result" {
			break
		}
		if event.Request.Subtype == "can_use_tool" {
			prompted[event.Request.Call] = true
			fmt.Fprintf(stdin, `{"type":"control_response","response":{"subtype":"success","request_id":%q,`+
				`"response":{"behavior":"deny","message":"answered no"}}}`+"\n", event.ID)
		}
	}
	for i := range m.steps {
		result, reached := m.Result(i)
		decisions, results = append(decisions, decision(result, reached, prompted[callID(i)])), append(results, result.Text)
	}
	return decisions, results, nil
}

// decision works out what the agent decided from what it told the model.
func decision(result ToolResult, reached, prompted bool) policy.Outcome {
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(result.Text, phrase) })
	}
	switch {
	case prompted:
		return policy.Ask
	case !reached:
		return NotReached
	case !result.IsError, strings.HasPrefix(result.Text, "Exit code "), says("getaddrinfo"): // it ran, if only to fail
		return policy.Allow
	case says("Auto mode is unavailable"): // the scripted model is no classifier
		return policy.Classifier
	case says(" denied", "No such tool available", "is disabled", "deny rule", "hook error") && !says("EACCES"):
		return policy.Deny
	}
	return Refused
}
