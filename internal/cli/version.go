package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// Version is that of the newest entry in CHANGELOG.md. The release takes its file names from it.
const Version = "0.1.0"

// build says which binary this is.
type build struct {
	Schema   int    `json:"schema"`
	Version  string `json:"version"`
	Commit   string `json:"commit,omitempty"`
	Modified bool   `json:"modified"` // built with changes that are not in the commit
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func thisBuild() build {
	b := build{Schema: 1, Version: Version, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, s := range info.Settings {
			switch s.Key {
			case "vcs.revision":
				b.Commit = s.Value
			case "vcs.modified":
				b.Modified = s.Value == "true"
			}
		}
	}
	return b
}

func (b build) String() string {
	source := ""
	switch {
	case b.Modified:
		source = fmt.Sprintf("%.12s with changes, ", b.Commit)
	case b.Commit != "":
		source = fmt.Sprintf("%.12s, ", b.Commit)
	}
	return fmt.Sprintf("countersign %s (%s%s, %s)\n", b.Version, source, b.Go, b.Platform)
}

func versionCommand() *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the version, and the commit that it was built from",
		Example: examples("countersign version", "countersign version --format json"),
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return output.print(thisBuild()) },
	}
	output.addTo(cmd)
	return cmd
}
