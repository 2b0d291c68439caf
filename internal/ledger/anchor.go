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
	r := l.Reader()
	var damage error
	err := r.lines(func(line []byte) bool {
		for ; len(anchors) > 0 && anchors[0].Seq <= r.line; anchors = anchors[1:] {
			if e, err := readLink(line); err != nil || anchors[0].Hash != string(e.hash) {
				damage = Damage{r.line, "the team server holds another hash for it, so the ledger was rewritten here or earlier"}
			}
		}
		return damage == nil && len(anchors) > 0
	})
	if damage != nil || err != nil {
		return cmp.Or(damage, err)
	}
	if len(anchors) > 0 {
		return Damage{r.line + 1, fmt.Sprintf("it is missing: the team server has seen %d entries, so the ledger was cut short", anchors[len(anchors)-1].Seq)}
	}
	return nil
}
