package setup

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"

	"countersign/internal/agent"
	"countersign/internal/config"
	"countersign/internal/jsonedit"
	"countersign/internal/textfile"
)

// watchMark ends each line that init puts in the user's config, and only those are taken out again.
const watchMark = " # from countersign init --watch"

func watchSetting() agent.File {
	return agent.File{Path: config.UserFile(), What: "watch-only mode", Detail: "[gate] watch = true", Add: addWatch, Remove: removeWatch}
}

func watches(text []byte) (bool, error) {
	var c config.Config
	err := toml.Unmarshal(textfile.Decode(text), &c)
	return c.Gate.Watch, err
}

// addWatch starts each new line with its line break, so that taking it out leaves the text as it was.
func addWatch(text []byte, v jsonedit.Vacancy) ([]byte, jsonedit.Vacancy, error) {
	if on, _ := watches(text); on {
		return text, v, nil
	}
	text = editable(text)
	newline := "\n"
	if bytes.Contains(text, []byte("\r\n")) {
		newline = "\r\n"
	}
	lines, at := newline+"watch = true"+watchMark, len(bytes.TrimRight(text, "\r\n"))
	if header := regexp.MustCompile(`(?m)^\x{feff}?[ \t]*\[[ \t]*gate[ \t]*\][^\r\n]*`).FindIndex(text); header != nil {
		at = header[1]
	} else if lines = newline + "[gate]" + watchMark + lines; len(text) == 0 {
		text = []byte(newline)
	}
	text = slices.Concat(text[:at], []byte(lines), text[at:])
	if on, err := watches(text); err != nil || !on {
		return nil, v, errors.New("it sets gate.watch already, or isn't valid; set watch = true under [gate] by hand")
	}
	return text, v, nil
}

// removeWatch keeps the table's header if the user has put settings of their own under it.
func removeWatch(raw []byte, _ jsonedit.Vacancy) ([]byte, error) {
	text := editable(raw)
	if !bytes.Contains(text, []byte(watchMark)) {
		return raw, nil
	}
	text = regexp.MustCompile(`(?m)(\A|\r?\n)[ \t]*watch *= *true *`+watchMark).ReplaceAll(text, nil)
	return regexp.MustCompile(`(?:\A|\r?\n)\[gate\] *`+watchMark+`(\s*(\[|\z))`).ReplaceAll(text, []byte("$1")), nil
}

// editable leaves UTF-8 as it is, with any byte-order mark. UTF-16 that is edited becomes UTF-8.
func editable(raw []byte) []byte {
	if utf8.Valid(raw) {
		return raw
	}
	return textfile.Decode(raw)
}
