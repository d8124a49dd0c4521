package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/mizzen-mesh/mizzen/internal/document"
)

// This file restates the decoders' errors, which speak of Go's types and of JSON that the user never saw.

// Unmarshal decodes the part of an object that lies at a path, with an error that names the field at fault.
func Unmarshal(path string, text []byte, into any) error {
	return mistyped(path, text, json.Unmarshal(text, into))
}

// mistyped names the field of text that a JSON decoder could not take. The path of text itself is prefix.
func mistyped(prefix string, text []byte, err error) error {
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return err
	}
	want := "a whole number in range"
	switch wrong.Type.Kind() {
	case reflect.String:
		want = "text"
	case reflect.Bool:
		want = "true or false"
	case reflect.Slice:
		want = "a list"
	case reflect.Map, reflect.Struct:
		want = "a map"
	}
	// A type that decodes itself gives an offset within its own value.
	v := valueAt(text, wrong.Offset)
	if !strings.Contains(v.Path, wrong.Field[strings.LastIndex(wrong.Field, ".")+1:]) {
		return fmt.Errorf("%s: must be %s", join(prefix, wrong.Field), want)
	}
	return mustBe(join(prefix, v.Path), want, v)
}

// unreadable names the field of an Istio object's spec that the cause is about.
func unreadable(object []byte, spec proto.Message, cause string) error {
	var parts envelope
	var text bytes.Buffer
	if json.Unmarshal(object, &parts) == nil && json.Compact(&text, parts.Spec) == nil {
		// The position is only in the error's text, and counts characters.
		message := fmt.Sprint(protojson.Unmarshal(text.Bytes(), spec))
		_, position, _ := strings.Cut(message, "(line 1:")
		var column int
		if _, err := fmt.Sscan(strings.Replace(position, ")", " ", 1), &column); err == nil && strings.HasSuffix(message, cause) {
			characters := []rune(text.String())
			v := valueAt(text.Bytes(), int64(len(string(characters[:min(column, len(characters))]))))
			switch path := join("spec", v.Path); {
			case strings.HasPrefix(cause, "invalid value for string field"):
				return mustBe(path, "text", v)
			case strings.HasPrefix(cause, "unexpected token"):
				return fmt.Errorf("%s: cannot be %s", path, show(v))
			default:
				return fmt.Errorf("%s: %s", path, cause)
			}
		}
	}
	return fmt.Errorf("spec: %s", cause)
}

func valueAt(text []byte, offset int64) document.Value {
	for v := range document.Values(text) {
		if v.End >= offset {
			return v
		}
	}
	return document.Value{}
}

func join(prefix, path string) string { return strings.Trim(prefix+"."+path, ".") }

func mustBe(path, want string, v document.Value) error {
	advice := ""
	switch token := v.Token.(type) {
	case bool:
		if want == "text" {
			advice = "; put it in quotes, as also yes, no, on and off"
		}
	case json.Number:
		if want == "text" {
			advice = "; put it in quotes"
		}
	case string:
		if want != "a list" && want != "a map" && json.Valid([]byte(token)) {
			advice = "; take the quotes off"
		}
	}
	return fmt.Errorf("%s: must be %s, not %s%s", path, want, show(v), advice)
}

func show(v document.Value) string {
	switch v.Token {
	case nil:
		return "left without a value"
	case json.Delim('['):
		return "a list"
	case json.Delim('{'):
		return "a map"
	}
	if text, ok := v.Token.(string); ok {
		return fmt.Sprintf("the text %.60q", text)
	}
	return fmt.Sprint(v.Token)
}
