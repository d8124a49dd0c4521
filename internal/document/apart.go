package document

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"regexp"

	"go.yaml.in/yaml/v3"
)

var separator = regexp.MustCompile(`(?m)^---(?:[ \t\r]|$)`)

// maxErrors is how many errors [Apart] yields before it ends.
const maxErrors = 20

// Apart is [All] for a YAML file with errors. It reads the text between each pair of "---" lines by itself, so it goes
// on after a document that does not parse. The limit on aliases is still for the whole text.
func Apart(name string, text []byte) iter.Seq2[Document, error] {
	whole, err := toUTF8(text)
	if err != nil || hasJSONName(name) || !separator.Match(whole) {
		return All(name, text)
	}
	return func(yield func(Document, error) bool) {
		m, line, start, failures := newMeter(aliasLimit(len(whole))), 0, 0, 0
		for _, bounds := range append(separator.FindAllIndex(whole, -1), []int{len(whole)}) {
			part := whole[start:bounds[0]]
			for decoder := yaml.NewDecoder(bytes.NewReader(part)); ; {
				root := &yaml.Node{}
				err := decoder.Decode(root)
				if errors.Is(err, io.EOF) {
					break
				}
				if err != nil {
					err = errorAt(line, part)
				} else {
					moveDown(root, line)
					_, err = m.measure(root)
				}
				if !yield(Document{yaml: root}, err) {
					return
				} else if err != nil {
					failures++
					break
				}
			}
			if failures == maxErrors {
				return
			}
			line, start = line+bytes.Count(part, []byte("\n")), bounds[0]
		}
	}
}

// errorAt parses a broken part again below some empty lines, so that the error counts lines as the file does.
func errorAt(line int, part []byte) (err error) {
	decoder := yaml.NewDecoder(bytes.NewReader(append(bytes.Repeat([]byte("\n"), line), part...)))
	for err == nil {
		err = decoder.Decode(&yaml.Node{})
	}
	return explain(err)
}

func moveDown(node *yaml.Node, lines int) {
	node.Line += lines
	for _, child := range node.Content {
		moveDown(child, lines)
	}
}
