package tree

import (
	"bytes"
	"errors"
	"io"

	"go.yaml.in/yaml/v3"
)

// Parse returns the documents of a YAML or JSON text that are not empty. Unquoted scalars become literals.
func Parse(text []byte) ([]any, error) {
	var documents []any
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var node yaml.Node
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		// The library refuses runaway and circular aliases only when it decodes a document in one piece.
		if err := node.Decode(new(any)); err != nil {
			return nil, err
		}
		var document decoded
		if err := node.Decode(&document); err != nil {
			return nil, err
		}
		if document.node != nil {
			documents = append(documents, document.node)
		}
	}
}

type decoded struct{ node any }

func (d *decoded) UnmarshalYAML(node *yaml.Node) error {
	switch {
	case node.Kind == yaml.MappingNode:
		var entries map[string]decoded
		err := node.Decode(&entries)
		out := make(Map, len(entries))
		for key, entry := range entries {
			out[key] = entry.node
		}
		d.node = out
		return err
	case node.Kind == yaml.SequenceNode:
		var items []decoded
		err := node.Decode(&items)
		out := make([]any, len(items))
		for i, item := range items {
			out[i] = item.node
		}
		d.node = out
		return err
	case node.Style == 0:
		d.node = Literal(node.Value)
	default:
		d.node = node.Value
	}
	return nil
}
