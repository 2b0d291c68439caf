package ledger

import (
	"cmp"
	"fmt"
	"slices"
)

// Anchor is a past head of the log, kept where this machine can't change it.
type Anchor struct {
	Seq  int64  `json:"seq"`
	Hash string `json:"hash"`
}

// Head returns the anchor of the last entry. Its Seq is 0 if there is none.
func (l Ledger) Head() (Anchor, error) {
	h, _, _, err := l.snapshot()
	return Anchor{h.seq, h.hash}, err
}

// Holds returns Damage unless the log has the entry that each anchor names. With Verify, that
// shows that nothing up to the last anchor was changed, even by one who rewrote every hash.
func (l Ledger) Holds(anchors []Anchor) error {
	anchors = slices.SortedFunc(slices.Values(anchors), func(a, b Anchor) int { return cmp.Compare(a.Seq, b.Seq) })
	var line int64
	for e, err := range l.Reader().Entries() {
		if err != nil {
			return err
		}
		for line++; len(anchors) > 0 && anchors[0].Seq <= line; anchors = anchors[1:] {
			if anchors[0].Hash != e.Hash {
				return Damage{line, "the team server holds another hash for it, so the ledger was rewritten here or earlier"}
			}
		}
	}
	if len(anchors) > 0 {
		return Damage{line + 1, fmt.Sprintf("it is missing: the team server has seen %d entries, so the ledger was cut short", anchors[len(anchors)-1].Seq)}
	}
	return nil
}
