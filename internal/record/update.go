package record

import (
	"slices"
	"strings"

	"countersign/internal/approval"
	"countersign/internal/git"
	"countersign/internal/safe"
	"countersign/internal/shell"
)

const maxUpdates = 100

// update notes exactly what a push does to a branch at each of a remote's addresses, so that the
// git host can tell that push from any other. Its parts are in the digest already.
func (b *builder) update(top, addresses string, u approval.Update) {
	for address := range strings.SplitSeq(addresses, "\n") {
		u.Repo = git.RepoName(address, top)
		name, _ := safe.Redact(u.Repo + u.Ref)
		if u.Repo != "" && shell.Known(name) && safe.Line(name) == u.Repo+u.Ref && len(b.r.Updates) < maxUpdates && !slices.Contains(b.r.Updates, u) {
			b.r.Updates = append(b.r.Updates, u)
		}
	}
}
