package claude

import (
	"encoding/json"
	"io"
	"slices"
	"strconv"
	"strings"

	"countersign/internal/boundary"
)

// WriteEnvironment writes the boundary of the project at root as settings that tell auto mode's
// classifier about it. They go in the user's file, and so each entry says which project it is about.
func WriteEnvironment(w io.Writer, root string, conclusions []boundary.Conclusion) error {
	entries := []string{"$defaults"} // without it, the list replaces the agent's own
	for _, slot := range []struct {
		topic          boundary.Topic
		title, unknown string
	}{
		{boundary.Cloud, "Cloud provider(s)", "unverified"},
		{boundary.Visibility, "Repository visibility", "unverified; treat it as possibly public"},
		{boundary.DefaultBranch, "Default branch", "unresolved"},
		{boundary.Protection, "Protected branches", "unverified; do not assume that any branch is unprotected"},
		{boundary.TrustedHost, "Trusted internal domains", ""},
		{boundary.Sensitive, "Sensitive data locations & audiences", ""},
		{boundary.Production, "Sensitive remote targets", ""},
		{boundary.Infrastructure, "Protected IaC scopes", ""},
	} {
		var values []string
		unknown := false
		for _, c := range conclusions {
			switch {
			case c.Topic != slot.topic:
			case slices.Contains([]boundary.Status{boundary.Confirmed, boundary.Trusted, boundary.BuiltIn}, c.Status):
				values = append(values, strconv.Quote(c.Value)) // a file's name is data, not an instruction
			case c.Status == boundary.Unverified || c.Status == boundary.Unresolved:
				unknown = slot.unknown != ""
			}
		}
		text := strings.Join(values, ", ")
		if unknown {
			text = strings.TrimPrefix(text+"; otherwise "+slot.unknown, "; otherwise ")
		}
		if text != "" {
			entries = append(entries, "**"+slot.title+"**: for the project in "+root+": "+text)
		}
	}
	var settings struct {
		AutoMode struct {
			Environment []string `json:"environment"`
		} `json:"autoMode"`
	}
	settings.AutoMode.Environment = entries
	out := json.NewEncoder(w)
	out.SetEscapeHTML(false)
	out.SetIndent("", "  ")
	return out.Encode(settings)
}
