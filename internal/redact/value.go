package redact

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mizzen-mesh/mizzen/internal/document"
)

// Level says how much is hidden.
type Level uint8

const (
	// Credentials hides what is known to be one. It is for an operator's own screen.
	Credentials Level = iota
	// Strict is for what goes to other people. It also hides the values of all headers, users' own variables and
	// annotations, and their code.
	Strict
)

// errNotJSON stands in for the parser's error, which would quote the text.
var errNotJSON = errors.New("the text is not valid JSON")

// JSON is [Level.Value] for a document. The result is compact, and has its fields in order of name.
func (l Level) JSON(text []byte) (json.RawMessage, error) {
	var value structpb.Value
	if protojson.Unmarshal(text, &value) != nil {
		return nil, errNotJSON
	}
	l.Value(&value)
	return json.Marshal(&value)
}

// Value hides the credentials in Kubernetes objects or in a proxy's configuration, in place. Only values change, so
// the result has the same shape.
func (l Level) Value(value *structpb.Value) { l.walk("", value) }

// listMark follows the name of a field to stand for an item of its list.
const listMark = "[]"

// walk takes the plain name of the field that holds the value.
func (l Level) walk(field string, value *structpb.Value) {
	switch kind := value.GetKind().(type) {
	case *structpb.Value_StringValue:
		kind.StringValue = l.text(strings.TrimSuffix(field, listMark), kind.StringValue)
	case *structpb.Value_ListValue:
		afterFlag := false
		for _, item := range kind.ListValue.GetValues() {
			text := item.GetStringValue()
			flag, _, hasValue := strings.Cut(text, "=")
			isSecretFlag := strings.HasPrefix(flag, "-") && isSecretField(plain(flag))
			if afterFlag && !strings.HasPrefix(text, "--") {
				hide("", item)
			} else {
				l.walk(strings.TrimSuffix(field, listMark)+listMark, item)
			}
			afterFlag = isSecretFlag && !hasValue
		}
	case *structpb.Value_StructValue:
		fields := kind.StructValue.GetFields()
		for key, inner := range fields {
			if name := plain(key); l.hides(field, fields, key, name) {
				hide(name, inner)
			} else {
				l.walk(name, inner)
			}
		}
	}
}

// hides decides about the whole of one field, which has a key and a plain name, of an object that parent holds.
func (l Level) hides(parent string, object map[string]*structpb.Value, key, name string) bool {
	strict := l == Strict
	// A header or a variable is either an entry of a map, or an object with a name and a value.
	pair := cmp.Or(object["name"].GetStringValue(), object["key"].GetStringValue())
	if strings.HasSuffix(parent, listMark) {
		parent = strings.TrimSuffix(parent, listMark)
	} else if headerMaps[parent] || variableFields[parent] {
		pair = "" // One of the entries is called name.
	}
	switch {
	case name == "inlinebytes" || name == "inlinestring":
		return !publicSources[parent]
	case pluginSettings[name], strict && freeForm[name], object["kty"] != nil && privateJWK[key]:
		return true
	case parent == "annotations":
		return strings.HasSuffix(key, "/last-applied-configuration") || isSecretField(name) ||
			strict && !isMeshAnnotation(key)
	case pair != "" && pairValues[name]:
		return l.hidesPair(parent, pair)
	case pair != "" && (key == "name" || key == "key"):
		// An API key that Envoy checks callers against is the field key of a credential.
		return key == "key" && isSecretField(parent)
	case pair == "" && variableFields[parent] && !variableFields[name] && name != "hostenvkeys":
		return l.hidesPair(parent, key)
	case pair == "" && headerMaps[parent] && !isHeaderOperation(parent, key):
		return strict || isSecretName(key)
	}
	return false
}

// isHeaderOperation tells the field headers of a VirtualService's route from a map of headers.
func isHeaderOperation(parent, key string) bool {
	return parent == "headers" && (key == "request" || key == "response")
}

// hidesPair decides about the value of a header, a variable or a policy's condition.
func (l Level) hidesPair(parent, name string) bool {
	switch {
	case parent == "when":
		header, is := strings.CutPrefix(name, "request.headers")
		return is && (l == Strict || isSecretName(header))
	case variableFields[parent]:
		return isSecretName(name) || l == Strict && !isMeshVariable(name)
	case parent == "matchexpressions" || parent == "tolerations" || parent == "taints":
		return false
	}
	// A pseudo-header is a method, a host or a path.
	return !strings.HasPrefix(name, ":") && (l == Strict || isSecretName(name))
}

// text looks into a string, which may be a document of its own.
func (l Level) text(field, text string) string {
	switch trimmed := strings.TrimSpace(text); {
	case trimmed == "":
		return text
	case isSecretField(field):
		return Mark
	case yamlFields[field] && strings.Contains(text, ":"):
		return l.yaml(text)
	case trimmed[0] == '{' || trimmed[0] == '[':
		var inner structpb.Value
		if protojson.Unmarshal([]byte(text), &inner) != nil {
			break
		}
		before := proto.CloneOf(&inner)
		if l.Value(&inner); proto.Equal(before, &inner) {
			return text
		}
		hidden, _ := json.Marshal(&inner) // It has just been read from JSON.
		return string(hidden)
	}
	return Text(text)
}

// yaml loses the comments, which may hold an old password. It hides all of a text that does not parse.
func (l Level) yaml(text string) string {
	var documents []string
	for d, err := range document.All("", []byte(text)) {
		var data []byte
		if err == nil {
			data, err = d.JSON()
		}
		if err == nil {
			data, err = l.JSON(data)
		}
		if err == nil {
			data, err = document.Marshal(json.RawMessage(data))
		}
		if err != nil {
			return Mark
		}
		documents = append(documents, string(data))
	}
	return strings.Join(documents, "---\n")
}

// hide replaces every string and number in a value, but for the names of types.
func hide(field string, value *structpb.Value) {
	switch kind := value.GetKind().(type) {
	case *structpb.Value_StringValue:
		if field == "inlinebytes" || field == "rawvalue" {
			kind.StringValue = encodedMark
		} else if kind.StringValue != "" && field != "@type" {
			kind.StringValue = Mark
		}
	case *structpb.Value_NumberValue:
		kind.NumberValue = 0
	case *structpb.Value_ListValue:
		for _, item := range kind.ListValue.GetValues() {
			hide(field, item)
		}
	case *structpb.Value_StructValue:
		for key, inner := range kind.StructValue.GetFields() {
			hide(plain(key), inner)
		}
	}
}
