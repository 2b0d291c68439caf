package dialog

import (
	"encoding/json"
	"strings"
)

// These are the few MCP messages that the dialog needs. An SDK would bring net/http and a schema
// library into the binary, and every tool call would pay for their start-up.

const (
	maxRPC        = 1 << 20
	rpcParseError = -32700
	rpcNoMethod   = -32601
)

// rpcIn is a request, a notification or a response from the client.
type rpcIn struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params struct {
		ProtocolVersion string             `json:"protocolVersion"`
		Capabilities    clientCapabilities `json:"capabilities"`
	} `json:"params"`
	Result struct {
		Action  string            `json:"action"`
		Content map[string]string `json:"content"`
	} `json:"result"`
}

type clientCapabilities struct {
	Elicitation *struct {
		Form *struct{} `json:"form"`
		URL  *struct{} `json:"url"`
	} `json:"elicitation"`
}

// forms reports whether the client shows forms. Naming no mode means that it does.
func (c clientCapabilities) forms() bool {
	return c.Elicitation != nil && (c.Elicitation.Form != nil || c.Elicitation.URL == nil)
}

type rpcOut struct {
	JSONRPC string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  any             `json:"params,omitempty"`
	Result  any             `json:"result,omitempty"`
	Error   *rpcError       `json:"error,omitempty"`
}

type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

type cancelParams struct {
	RequestID int `json:"requestId"`
}

// initializeResult agrees to either protocol that has elicitation outside a tool call.
func initializeResult(version string) json.RawMessage {
	if version != "2025-06-18" {
		version = "2025-11-25"
	}
	return json.RawMessage(`{"protocolVersion":"` + version + `","capabilities":{},"serverInfo":{"name":"countersign","version":"1"}}`)
}

// Hello is a client's first message.
const Hello = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{}}}` + "\n"

// Welcomes reports whether reply is a Server's answer to Hello.
func Welcomes(reply string) bool { return strings.Contains(reply, string(initializeResult(""))) }
