package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	kubeyaml "sigs.k8s.io/yaml"
)

// ToJSON reads a text that is one document, such as a ConfigMap's value, into JSON with sorted keys. A text with
// nothing in it is null.
func ToJSON(text []byte) ([]byte, error) { return ToJSONWithin(text, aliasLimit(len(text))) }

// ToJSONWithin is [ToJSON] for a text whose aliases may stand for no more than limit bytes.
func ToJSONWithin(text []byte, limit int) ([]byte, error) {
	null := []byte("null")
	only := null
	for d, err := range all("", text, limit) {
		var object []byte
		if err == nil {
			object, err = d.sortedJSON()
		}
		switch {
		case err != nil:
			return nil, err
		case bytes.Equal(object, null):
		case !bytes.Equal(only, null):
			return nil, errors.New("expected one document, and found a second; take out the --- between them")
		default:
			only = object
		}
	}
	return only, nil
}

// Unmarshal decodes a text that is one document by the JSON tags of out. A field of text takes a number or a boolean
// as it is printed.
func Unmarshal(text []byte, out any) error { return unmarshal(text, out) }

// UnmarshalStrict is [Unmarshal], and refuses a field that out does not have.
func UnmarshalStrict(text []byte, out any) error {
	return unmarshal(text, out, kubeyaml.DisallowUnknownFields)
}

func unmarshal(text []byte, out any, options ...kubeyaml.JSONOpt) error {
	object, err := ToJSON(text)
	if err != nil {
		return err
	}
	return kubeyaml.Unmarshal(asYAML(object), out, options...) // JSON has no aliases for it to expand.
}

// Marshal writes value as YAML, by its JSON tags and with sorted keys.
func Marshal(value any) ([]byte, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return kubeyaml.JSONToYAML(asYAML(text))
}

// asYAML makes JSON fit for a reader of YAML.
func asYAML(text []byte) []byte {
	return notInYAML.ReplaceAllFunc(text, func(character []byte) []byte {
		return fmt.Appendf(nil, `\u%04x`, bytes.Runes(character)[0])
	})
}

// notInYAML matches the characters that JSON leaves as they are, and that YAML reads only as escapes.
var notInYAML = regexp.MustCompile(`[\x{7f}-\x{9f}\x{feff}\x{fffe}\x{ffff}]`)
