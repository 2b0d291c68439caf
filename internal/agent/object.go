package agent

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// Object is a JSON object whose keys must match exactly, as they do for an agent: decoding into a
// struct would let "Command" stand in for "command". A value of the wrong type reads as zero.
type Object map[string]json.RawMessage

// ParseObject reads an object whose values share data's bytes. It refuses a repeated key, which two
// readers may take differently. A call may hold a whole file, over which encoding/json is ten times slower.
func ParseObject(data []byte) (Object, error) {
	in := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowInvalidUTF8(true)) // JavaScript may send half a character
	if open, err := in.ReadToken(); err != nil || open.Kind() != '{' {
		return nil, errors.New("it is not a JSON object")
	}
	o := Object{}
	for {
		token, err := in.ReadToken()
		if err != nil {
			return nil, err
		}
		if token.Kind() == '}' {
			break
		}
		key := token.String()
		value, err := in.ReadValue()
		if err != nil {
			return nil, err
		}
		end := int(in.InputOffset())
		o[key] = data[end-len(value) : end : end]
	}
	if _, err := in.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("more follows the JSON object")
	}
	return o, nil
}

// Get returns the value of key as a T.
func Get[T any](o Object, key string) (value T) {
	if raw := o[key]; raw != nil {
		_ = json.Unmarshal(raw, &value)
	}
	return value
}

// Text returns a string.
func (o Object) Text(key string) string {
	if !o.isText(key) {
		return ""
	}
	text, _ := jsontext.AppendUnquote(nil, o[key]) // it replaces half a character, as the agent does
	return string(text)
}

func (o Object) isText(key string) bool { return len(o[key]) > 0 && o[key][0] == '"' }

// Object returns an object.
func (o Object) Object(key string) Object { return Get[Object](o, key) }

// Need returns a string that says what a call of tool does, and fails if there is none.
func (o Object) Need(tool, key string) (string, error) {
	if !o.isText(key) {
		return "", fmt.Errorf("the input of %s needs a string %q", tool, key)
	}
	return o.Text(key), nil
}

// Strings fails if one of keys, which may be left out, has a value that Text would take for none.
func (o Object) Strings(tool string, keys ...string) error {
	for _, key := range keys {
		if o[key] != nil && string(o[key]) != "null" && !o.isText(key) {
			return fmt.Errorf("the input of %s needs a string %q", tool, key)
		}
	}
	return nil
}
