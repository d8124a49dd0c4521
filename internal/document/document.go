// Package document takes a file of YAML or JSON apart into its documents, for the mesh's objects and an install's input
// alike.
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
	return func(yield func(Document, error) bool) {
		text, err := toUTF8(text)
		if err != nil {
			yield(Document{}, err)
			return
		}
		next := yamlDocuments(text)
		if strings.EqualFold(filepath.Ext(name), ".json") || isJSON(text) {
			next = jsonDocuments(text)
		}
		for {
			document, err := next()
			if errors.Is(err, io.EOF) || !yield(document, err) || err != nil {
				return
			}
		}
	}
}

func toUTF8(text []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return nil, err
	}
	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("line %d: is not UTF-8 text; save the file as UTF-8", number)
		}
	}
	// Files that were joined have each kept their byte-order mark.
	return bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n")), nil
}

// yamlDocuments has one parser read the whole file. Splitting it at "---" first, as kubectl does, silently loses
// whatever follows a document in any other way.
func yamlDocuments(text []byte) func() (Document, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	return func() (Document, error) {
		var root yaml.Node
		if err := decoder.Decode(&root); err != nil {
			return Document{}, explain(err)
		}
		return Document{yaml: &root}, checkMerges(&root)
	}
}

func jsonDocuments(text []byte) func() (Document, error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	return func() (document Document, err error) {
		err = decoder.Decode(&document.json)
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			err = fmt.Errorf("json: line %d: %w", 1+bytes.Count(text[:min(int(syntax.Offset), len(text))], []byte("\n")), err)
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

// Decode fills out as [yaml.Node.Decode] does. A repeated key is refused, since that is how a forgotten "---" shows.
func (d Document) Decode(out any) error {
	root := d.yaml
	if root == nil {
		root = nodeOf(d.json)
	}
	return explain(root.Decode(out))
}

// JSON returns the document as kubectl would send it.
func (d Document) JSON() ([]byte, error) {
	if d.yaml == nil {
		return d.json, nil
	}
	asKubectlReads(d.yaml)
	var value any
	if err := d.Decode(&value); err != nil {
		return nil, err
	}
	return json.Marshal(withTextKeys(value))
}
