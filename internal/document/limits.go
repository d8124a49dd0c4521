package document

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

// MaxDepth is far above any real object's. The libraries allow 10,000, but Lists within Lists are read once for each
// level.
const MaxDepth = 100

var errTooDeep = fmt.Errorf("nested deeper than the limit of %d levels", MaxDepth)

// aliasLimit is how many bytes the aliases of a text of that length may stand for, in all its documents together.
func aliasLimit(length int) int { return min(1<<20+16*length, 64<<20) }

// expandedSize is how large a node is with its aliases expanded. Its size is about its length in JSON.
type expandedSize struct{ size, depth int }

// meter measures the documents of one text without expanding them. It visits each node once.
type meter struct {
	limit, aliased int
	// anchors has those that have been measured. An alias can name an anchor of an earlier document.
	anchors map[*yaml.Node]expandedSize
}

func newMeter(limit int) *meter { return &meter{limit: limit, anchors: map[*yaml.Node]expandedSize{}} }

func (m *meter) measure(node *yaml.Node) (expandedSize, error) {
	if node.Kind == yaml.AliasNode {
		e, complete := m.anchors[node.Alias]
		if !complete {
			return e, fmt.Errorf("line %d: anchor %.100q contains itself", node.Line, node.Value)
		}
		m.aliased += e.size
		if m.aliased > m.limit {
			return e, fmt.Errorf("line %d: excessive aliasing: the aliases stand for more than the limit of %d KiB",
				node.Line, m.limit>>10)
		}
		return e, nil
	}
	e := expandedSize{size: len(node.Value) + 1}
	for _, child := range node.Content {
		inner, err := m.measure(child)
		if err != nil {
			return e, err
		}
		e.size, e.depth = e.size+inner.size, max(e.depth, inner.depth)
	}
	if node.Kind == yaml.MappingNode || node.Kind == yaml.SequenceNode {
		e.size, e.depth = e.size+1, e.depth+1
	}
	if e.depth > MaxDepth {
		return e, errTooDeep
	}
	if node.Anchor != "" {
		m.anchors[node] = e
	}
	return e, nil
}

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
			depth++
			if depth > MaxDepth {
				return errTooDeep
			}
		}
	}
	return nil
}
