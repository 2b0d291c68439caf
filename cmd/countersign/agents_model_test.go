//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
)

// toolCall is one step of a script. Its input is JSON, or the free text of a tool that takes that.
type toolCall struct{ tool, input string }

// otherModel plays a script to Codex CLI or Gemini CLI, one call a turn. It makes each call only
// when the test hands it over, so the test can change the machine in between.
type otherModel struct {
	calls chan toolCall

	mu   sync.Mutex
	made int
	last string // the latest request, which holds the result of the call before
}

// result returns what the agent has said of the latest call.
func (m *otherModel) result() (text string, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var request struct {
		Input []struct {
			ID     string `json:"call_id"`
			Output json.RawMessage
		}
		Contents []struct {
			Parts []struct {
				FunctionResponse struct {
					ID       string
					Response json.RawMessage
				}
			}
		}
	}
	_ = json.Unmarshal([]byte(m.last), &request)
	id := fmt.Sprint("call", m.made)
	for _, item := range request.Input {
		if item.ID == id && item.Output != nil {
			return string(item.Output), true
		}
	}
	for _, content := range request.Contents {
		for _, part := range content.Parts {
			if strings.HasSuffix(part.FunctionResponse.ID, id) {
				return string(part.FunctionResponse.Response), true
			}
		}
	}
	return "", false
}

func (m *otherModel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	codex := strings.HasSuffix(r.URL.Path, "/responses") && r.Method == http.MethodPost
	if !codex && !strings.HasSuffix(r.URL.Path, ":streamGenerateContent") || strings.Contains(string(body), `"json_schema"`) {
		http.NotFound(w, r) // a side request, such as the one for a title
		return
	}
	m.mu.Lock()
	m.last = string(body)
	m.mu.Unlock()
	var call toolCall
	select {
	case call = <-m.calls:
	case <-r.Context().Done():
		return
	}
	m.mu.Lock()
	m.made++
	id := fmt.Sprint("call", m.made)
	m.mu.Unlock()

	w.Header().Set("Content-Type", "text/event-stream")
	if !codex {
		part := fmt.Sprintf(`{"functionCall":{"id":%q,"name":%q,"args":%s}}`, id, call.tool, call.input)
		fmt.Fprintf(w, `data: {"candidates":[{"content":{"role":"model","parts":[%s]},"finishReason":"STOP"}]}`+"\n\n", part)
		return
	}
	kind, key := "function_call", "arguments"
	if !json.Valid([]byte(call.input)) {
		kind, key = "custom_tool_call", "input"
	}
	event := func(name, fields string) { fmt.Fprintf(w, "event: %s\ndata: {\"type\":%q,%s}\n\n", name, name, fields) }
	event("response.created", `"response":{"id":"`+id+`"}`)
	event("response.output_item.done", fmt.Sprintf(`"item":{"type":%q,"call_id":%q,"name":%q,%q:%s}`, kind, id, call.tool, key, quoted(call.input)))
	event("response.completed", `"response":{"id":"`+id+`"}`)
}
