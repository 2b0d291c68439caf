package cli

import (
	"fmt"
	"io"
	"iter"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"countersign/internal/agent/claude"
)

// withProgress returns a history's calls, and draws a bar while they are read, if w is a terminal.
func withProgress(h *claude.History, w io.Writer) iter.Seq[claude.PastCall] {
	if f, ok := w.(*os.File); !ok || !term.IsTerminal(int(f.Fd())) || os.Getenv("TERM") == "dumb" {
		return h.Calls()
	}
	return func(yield func(claude.PastCall) bool) {
		const width = 24
		var drawn time.Time
		h.Progress = func(read int64) {
			if time.Since(drawn) >= 100*time.Millisecond {
				drawn = time.Now()
				done := int(width * read / max(h.Size, 1))
				fmt.Fprintf(w, "\rReading transcripts [%s%s] %d of %d MB", strings.Repeat("#", done), strings.Repeat(" ", width-done), read>>20, h.Size>>20)
			}
		}
		h.Calls()(yield)
		fmt.Fprint(w, "\r\x1b[K")
	}
}

// historyGaps says what was left out of a history that has been read.
func historyGaps(h *claude.History) []string {
	gaps := []string{}
	if h.Damaged > 0 {
		gaps = append(gaps, fmt.Sprintf("transcript lines that were torn, damaged or too large, and skipped: %d", h.Damaged))
	}
	for _, err := range h.Errors {
		gaps = append(gaps, "transcripts weren't read: "+err.Error())
	}
	return gaps
}
