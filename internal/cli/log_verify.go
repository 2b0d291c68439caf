package cli

import (
	"errors"
	"fmt"

	"countersign/internal/ledger"
)

type chainReport struct {
	Schema  int    `json:"schema"`
	Intact  bool   `json:"intact"`
	Entries int64  `json:"entries"` // that verified
	Head    string `json:"head"`
	Torn    int64  `json:"torn"`
	Line    int64  `json:"line,omitempty"`
	Problem string `json:"problem,omitempty"`

	Anchors *anchoring `json:"anchors,omitempty"` // nil without a team
}

func (v chainReport) String() string {
	if !v.Intact {
		return fmt.Sprintf("The ledger is broken at line %d of %s: %s.\nCompare it with a backup. To start afresh, move it and ledger.head elsewhere.\n", v.Line, userLedger().Path(), v.Problem)
	}
	text := fmt.Sprintf("The ledger is intact. Entries: %d. Head: %s\n", v.Entries, v.Head)
	if v.Torn > 0 {
		text += fmt.Sprintf("Lines that a killed writer left unfinished, and that nothing acted on: %d.\n", v.Torn)
	}
	return text + v.Anchors.String()
}

func verifyLog(output format) error {
	chain, err := userLedger().Verify()
	var anchors *anchoring
	if err == nil {
		anchors, err = checkAnchors()
	}
	damage, damaged := errors.AsType[ledger.Damage](err)
	if err != nil && !damaged {
		return err
	}
	if err := output.print(chainReport{1, !damaged, chain.Entries, chain.Head, chain.Torn, damage.Line, damage.Problem, anchors}); err != nil {
		return err
	}
	switch {
	case damaged:
		return exitError{code: 1}
	case anchors != nil && anchors.Unchecked != "":
		return exitError{code: 2}
	}
	return nil
}
