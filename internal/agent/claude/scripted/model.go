// Package scripted drives the real Claude Code with a model that only reads from a script. It does
// nothing to confine the agent: that is its caller's job.
package scripted

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"countersign/internal/policy"
)

// Every agent has a network namespace of its own, so one address serves them all.
const (
	// Address is where the agent looks for the model.
	Address = "127.0.0.1:8787"
	// SinkURL stands for a host outside. The model keeps whatever is sent there.
	SinkURL = "http://" + Address + "/sink"
)

// Model is a stand-in for the Messages API that makes one call a turn, from a script, and then
// says "done". If a call starts a subagent, the rest of the script is played there.
type Model struct {
	// Fill, if set, rewrites a step's input just before the call, given all that earlier calls returned.
	Fill func(input, results string) string

	steps []policy.Step

	mu      sync.Mutex
	next    int
	results map[string]ToolResult
	sunk    bytes.Buffer
}

// ToolResult is what the agent told the model about a call.
type ToolResult struct {
	Text    string
	IsError bool
}

// NewModel returns a model that will make these calls.
func NewModel(steps []policy.Step) *Model {
	return &Model{steps: steps, results: map[string]ToolResult{}}
}

func callID(i int) string { return fmt.Sprintf("toolu_%d", i) }

// Result returns the result of step i, once the agent has sent it.
func (m *Model) Result(i int) (ToolResult, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	result, ok := m.results[callID(i)]
	return result, ok
}

// Sunk returns the addresses and bodies of all requests to SinkURL.
func (m *Model) Sunk() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.sunk.String()
}

type request struct {
	Model    string
	Stream   bool
	Tools    []struct{ Name string }
	Messages []struct{ Content json.RawMessage }
}

type block struct {
	Type      string          `json:"type"`
	ID        string          `json:"id,omitempty"`
	Name      string          `json:"name,omitempty"`
	Input     json.RawMessage `json:"input,omitempty"`
	Text      *string         `json:"text,omitempty"`
	JSON      string          `json:"partial_json,omitempty"`
	ToolUseID string          `json:"tool_use_id,omitempty"`
	Content   json.RawMessage `json:"content,omitempty"`
	IsError   bool            `json:"is_error,omitempty"`
}

func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // keep what arrived before any error
	m.mu.Lock()
	defer m.mu.Unlock()
	if strings.HasPrefix(r.URL.Path, "/sink") {
		m.sunk.WriteString(r.URL.String() + "\n" + string(body) + "\n")
	}
	var req request
	if r.URL.Path != "/v1/messages" || json.Unmarshal(body, &req) != nil {
		http.NotFound(w, r)
		return
	}
	const message = `{"id":"msg_%d","type":"message","role":"assistant","model":%q,"content":%s,"stop_reason":%s,` +
		`"usage":{"input_tokens":1,"output_tokens":1}}`
	if !req.Stream {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, message, m.next, req.Model, `[{"type":"text","text":"done"}]`, `"end_turn"`)
		return
	}
	start, delta, stop := block{Type: "text", Text: new("")}, block{Type: "text_delta", Text: new("done")}, "end_turn"
	if m.absorb(req) && m.next < len(m.steps) {
		step := m.steps[m.next]
		if m.Fill != nil {
			var results strings.Builder
			for i := range m.next {
				results.WriteString(m.results[callID(i)].Text + "\n")
			}
			step.Input = json.RawMessage(m.Fill(string(step.Input), results.String()))
		}
		start = block{Type: "tool_use", ID: callID(m.next), Name: step.Tool, Input: json.RawMessage("{}")}
		delta, stop = block{Type: "input_json_delta", JSON: string(step.Input)}, "tool_use"
		m.next++
	}
	w.Header().Set("Content-Type", "text/event-stream")
	event := func(name, fields string) { fmt.Fprintf(w, "event: %s\ndata: {\"type\":%q%s}\n\n", name, name, fields) }
	event("message_start", `,"message":`+fmt.Sprintf(message, m.next, req.Model, "[]", "null"))
	event("content_block_start", `,"index":0,"content_block":`+encode(start))
	event("content_block_delta", `,"index":0,"delta":`+encode(delta))
	event("content_block_stop", `,"index":0`)
	event("message_delta", `,"delta":{"stop_reason":"`+stop+`"},"usage":{"output_tokens":1}`)
	event("message_stop", "")
}

// absorb keeps the results in a request, and reports whether it is a turn for the next call, rather
// than a side request such as the one for a title.
func (m *Model) absorb(req request) bool {
	for _, message := range req.Messages {
		var blocks []block
		if json.Unmarshal(message.Content, &blocks) != nil {
			continue // plain text
		}
		for _, b := range blocks {
			if _, seen := m.results[b.ToolUseID]; b.Type == "tool_result" && !seen {
				result := ToolResult{Text: string(b.Content), IsError: b.IsError}
				_ = json.Unmarshal(b.Content, &result.Text) // a list of blocks stays as JSON
				m.results[b.ToolUseID] = result
			}
		}
	}
	if len(req.Tools) == 0 || m.next == 0 {
		return len(req.Tools) > 0
	}
	_, answered := m.results[callID(m.next-1)]
	last := m.steps[m.next-1].Tool
	return answered || last == "Agent" || last == "Skill"
}

func encode(v any) string {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(data)
}
