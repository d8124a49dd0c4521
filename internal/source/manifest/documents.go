package manifest

import (
	"encoding/json"
	"fmt"
	"io"

	"go.yaml.in/yaml/v2"
)

// A documents function returns the next document of a file as JSON, or io.EOF.
type documents func() ([]byte, error)

func jsonDocuments(text io.Reader) documents {
	decoder := json.NewDecoder(text)
	return func() ([]byte, error) {
		var document json.RawMessage
		err := decoder.Decode(&document)
		return document, err
	}
}

// yamlDocuments has one parser read the whole file. Splitting it at "---" first, as kubectl does, silently loses
// whatever follows a document in any other way. A repeated key is refused, since that is how a forgotten "---" shows.
func yamlDocuments(text io.Reader) documents {
	decoder := yaml.NewDecoder(text)
	decoder.SetStrict(true)
	return func() ([]byte, error) {
		var document any
		if err := decoder.Decode(&document); err != nil {
			return nil, err
		}
		return json.Marshal(withTextKeys(document))
	}
}

// maxDepth is far above any real object's. The libraries allow 10,000, but Lists within Lists are read once for each
// level.
const maxDepth = 100

var errTooDeep = fmt.Errorf("nested deeper than the limit of %d levels", maxDepth)

// checkDepth takes valid JSON.
func checkDepth(document []byte) error {
	depth, quoted := 0, false
	for i := 0; i < len(document); i++ {
		switch c := document[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '}' || c == ']':
			depth--
		case c == '{' || c == '[':
			if depth++; depth > maxDepth {
				return errTooDeep
			}
		}
	}
	return nil
}

// withTextKeys makes decoded YAML fit for JSON, whose keys cannot be numbers as those of portLevelMtls are.
func withTextKeys(value any) any {
	switch value := value.(type) {
	case map[any]any:
		object := make(map[string]any, len(value))
		for key, entry := range value {
			object[fmt.Sprint(key)] = withTextKeys(entry)
		}
		return object
	case []any:
		for i, item := range value {
			value[i] = withTextKeys(item)
		}
	}
	return value
}
