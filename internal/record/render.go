package record

import (
	"fmt"
	"io"
	"strings"

	"countersign/internal/effect"
	"countersign/internal/safe"
)

// Render writes the record for a terminal, without its diff. The command comes first, so that a long
// one can't push the evidence off the screen, and behind a bar, so that it can't pose as evidence.
// Text is escaped again here, since a record may have been stored, or sent by another machine.
func (r *Record) Render(w io.Writer) error {
	var out strings.Builder
	line := func(format string, args ...any) { out.WriteString(safe.Line(fmt.Sprintf(format, args...)) + "\n") }
	list := func(title string, items []string) {
		if len(items) > 0 {
			out.WriteString("\n" + title + "\n")
		}
		for _, item := range items {
			line("  %s", item)
		}
	}

	line("Command, in %s", r.Dir)
	for text := range strings.SplitSeq(strings.TrimRight(r.Command, "\n"), "\n") {
		out.WriteString("  | " + safe.Text(text) + "\n")
	}
	for _, section := range r.Sections {
		line("")
		line("%s", section.Title)
		width := 0
		for _, fact := range section.Facts {
			width = max(width, len(fact.Name)+1)
		}
		for _, fact := range section.Facts {
			if fact.From != "" {
				fact.Value += "  (" + fact.From + ")"
			}
			line("  %-*s %s", min(width, 24), fact.Name+":", fact.Value)
		}
		for _, item := range section.Items {
			line("    %s", item)
		}
	}
	list("Hosts contacted since the run began", r.hostLines())
	list("This run has read", r.readLines())
	list("Not determined", r.Unknown)
	if len(r.Redacted) > 0 {
		line("")
		line("Redacted: %s", strings.Join(r.Redacted, ", "))
	}
	list("Warnings", r.Warnings)
	_, err := io.WriteString(w, out.String())
	return err
}

func (r *Record) hostLines() (lines []string) {
	for _, host := range r.Hosts {
		standing := "listed  "
		switch {
		case host.Signed:
			standing = "signed  "
		case host.OffList:
			standing = "OFF-LIST"
		}
		lines = append(lines, fmt.Sprintf("%s  %s  (%s)", standing, host.Name, host.Describe(host.Flow)))
	}
	switch {
	case r.HostsUnknown != "" && len(lines) > 0:
		return append(lines, "others are not known, because "+r.HostsUnknown)
	case r.HostsUnknown != "":
		return []string{"not known, because " + r.HostsUnknown}
	case len(lines) == 0:
		return []string{"none so far"}
	}
	return lines
}

func (r *Record) readLines() (lines []string) {
	for _, step := range r.Read {
		what := "source"
		switch step.Kind {
		case effect.ReadSecret:
			what = "a secret"
		case effect.ReadUntrusted:
			what = "untrusted content"
		}
		what += ", " + step.Target
		if step.Call != "" {
			what += "  (" + step.Call + ")"
		}
		lines = append(lines, what)
	}
	return lines
}
