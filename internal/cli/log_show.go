package cli

import (
	"fmt"
	"strconv"
	"time"

	"countersign/internal/ledger"
	"countersign/internal/safe"
)

type shownEntry struct{ ledger.Entry }

func (e shownEntry) String() string {
	var signed string
	if e.By != "" {
		signed = fmt.Sprintf("%s, through %s, after %s", e.By, e.Via, time.Duration(e.TookMS)*time.Millisecond)
	}
	if e.Alone {
		signed += ", signed alone"
	}
	text := ""
	for _, field := range [][2]string{
		{"Entry", fmt.Sprint(e.Seq)}, {"Time", e.Time.Local().Format(time.RFC3339)}, {"Outcome", string(e.Outcome)}, {"Tier", e.Tier},
		{"Reasons", e.Why}, {"Answer", signed}, {"Second", e.Second}, {"Note", e.Note}, {"Source", e.Source}, {"Run", e.Run}, {"Folder", e.Dir},
		{"Tool", e.Tool}, {"Call", e.Call},
	} {
		if field[1] != "" {
			text += fmt.Sprintf("%-9s%s\n", field[0], safe.Line(field[1]))
		}
	}
	if e.Summary != "" {
		text += "\nThe signer saw this summary of the record below:\n\n" + safe.Text(e.Summary) + "\n"
	}
	if e.Record != "" {
		text += "\n" + safe.Text(e.Record)
	}
	return text
}

func showEntry(number string, output format) error {
	seq, err := strconv.ParseInt(number, 10, 64)
	if err != nil || seq < 1 {
		return fmt.Errorf("%q is not an entry's number; take one from the first column of `countersign log`", number)
	}
	var found shownEntry
	if err := readLog(userLedger().Search(ledger.Query{Seq: seq, Last: 1}), func(e ledger.Entry, _ []byte) { found.Entry = e }); err != nil {
		return err
	}
	if found.Seq == 0 {
		return exitError{1, fmt.Errorf("the ledger has no entry %d; `countersign log` lists the latest", seq)}
	}
	return output.print(found)
}
