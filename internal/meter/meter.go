// Package meter says which hosts a run has contacted: it is a proxy, and it reads other proxies' logs.
package meter

// Traffic is what a run has contacted. Its zero value means that nothing was watching.
type Traffic struct {
	// Source names where this comes from, such as a log's path.
	Source string
	Hosts  []Host // in order of name
	// Unknown is why Hosts may not be all of them. Only when it is empty does an empty list mean "no hosts".
	Unknown string
	// Flows has more on each host that went through our own proxy.
	Flows map[string]Flow
}

// Host counts the requests to one host, by how they ended.
type Host struct {
	Name    string `json:"name"`
	Reached int    `json:"reached,omitempty"`
	Blocked int    `json:"blocked,omitempty"`
	Failed  int    `json:"failed,omitempty"`
}

// Count returns the number of requests.
func (h Host) Count() int { return h.Reached + h.Blocked + h.Failed }
