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
