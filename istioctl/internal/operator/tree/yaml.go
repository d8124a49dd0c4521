package tree

import (
	"go.yaml.in/yaml/v3"

	"github.com/mizzen-mesh/mizzen/internal/document"
)

// Parse returns the documents that are not empty, of the file called name. Unquoted scalars become literals.
func Parse(name string, text []byte) ([]any, error) {
	var documents []any
	for d, err := range document.All(name, text) {
		if err != nil {
			return nil, err
		}
		// The library refuses runaway and circular aliases only when it decodes a document in one piece.
		if err := d.Decode(new(any)); err != nil {
			return nil, err
		}
		var root decoded
		if err := d.Decode(&root); err != nil {
			return nil, err
		}
		if root.node != nil {
			documents = append(documents, root.node)
		}
	}
	return documents, nil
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
