// Package document is the one reader of YAML: files, the values of ConfigMaps, variables and an install's input alike.
// It takes JSON too.
//
// Reading costs time and memory in proportion to the text. How deep a document is and how much its aliases stand for
// are measured, and refused past a limit, before anything is expanded.
package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Document is one document, which may be empty.
type Document struct {
	json json.RawMessage
	yaml *yaml.Node
}

// All yields the documents of the file called name, and ends after the first error. As for kubectl, JSON values may
// follow one another with nothing between them.
func All(name string, text []byte) iter.Seq2[Document, error] {
	return all(name, text, aliasLimit(len(text)))
}

func all(name string, text []byte, aliasLimit int) iter.Seq2[Document, error] {
	return func(yield func(Document, error) bool) {
		text, err := toUTF8(text)
		if err != nil {
			yield(Document{}, err)
			return
		}
		next := yamlDocuments(text, aliasLimit)
		if hasJSONName(name) || isJSON(text) {
			next = jsonDocuments(text)
		}
		for {
			document, err := next()
			if err == nil {
				err = checkDepth(document.json)
			}
			if errors.Is(err, io.EOF) || !yield(document, err) || err != nil {
				return
			}
		}
	}
}

func hasJSONName(name string) bool { return strings.EqualFold(filepath.Ext(name), ".json") }

func toUTF8(text []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return nil, err
	}
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("line %d: is not UTF-8 text; save the file as UTF-8", number)
		}
	}
	// Files that were joined have each kept their byte-order mark.
	return bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n")), nil
}

// yamlDocuments has one parser read the whole file. Splitting it at "---" first, as kubectl does, silently loses
// whatever follows a document in any other way.
func yamlDocuments(text []byte, aliasLimit int) func() (Document, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	m := newMeter(aliasLimit)
	return func() (Document, error) {
		var root yaml.Node
		if err := decoder.Decode(&root); err != nil {
			return Document{}, explain(err)
		}
		_, err := m.measure(&root)
		return Document{yaml: &root}, err
	}
}

func jsonDocuments(text []byte) func() (Document, error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	return func() (document Document, err error) {
		err = decoder.Decode(&document.json)
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			err = fmt.Errorf("json: line %d: %w",
				1+bytes.Count(text[:min(int(syntax.Offset), len(text))], []byte("\n")), err)
		}
		return document, err
	}
}

func isJSON(text []byte) bool {
	for next := jsonDocuments(text); ; {
		if document, err := next(); err != nil || document.json[0] != '{' {
			return errors.Is(err, io.EOF)
		}
	}
}

// build refuses a repeated key, since that is how a forgotten "---" shows.
func (d Document) build(b builder) (any, error) {
	root := d.yaml
	if root == nil {
		root = nodeOf(d.json)
	}
	value, err := b.build(root, "")
	return value, explain(err)
}

// Tree returns the document as map[string]any, []any, string and nil, with what unquoted makes of each other scalar
// that is written without quotes. An empty item of a list is left out.
func (d Document) Tree(unquoted func(string) any) (any, error) {
	return d.build(builder{
		key: func(node *yaml.Node) (string, error) { return node.Value, nil },
		scalar: func(node *yaml.Node) (any, error) {
			switch value, err := asKubectlReads(node); {
			case err != nil || value == nil:
				return nil, err
			case node.Style == 0:
				return unquoted(node.Value), nil
			}
			return node.Value, nil
		},
		dropsNilItem: true,
	})
}

// JSON returns the document as kubectl would send it.
func (d Document) JSON() ([]byte, error) {
	if d.yaml != nil {
		return d.sortedJSON()
	}
	if hasHugeExponent(d.json) { // Building it tells whether that is a quantity's.
		if _, err := d.sortedJSON(); err != nil {
			return nil, err
		}
	}
	return d.json, nil
}

func (d Document) sortedJSON() ([]byte, error) {
	value, err := d.build(builder{key: textKey, scalar: asKubectlReads})
	if err != nil {
		return nil, err
	}
	return json.Marshal(value)
}
