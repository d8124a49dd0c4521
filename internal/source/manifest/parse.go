// Package manifest reads Kubernetes objects from YAML or JSON text, and refuses what an API server and our webhook
// would refuse among the fields that the mesh reads.
package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/document"
	"github.com/mizzen-mesh/mizzen/internal/kinds/decode"
	"github.com/mizzen-mesh/mizzen/internal/model"
)

// MaxSize is the most text that is read from one file.
const MaxSize = 256 << 20

// ErrTooLarge refuses a file of more than [MaxSize] bytes.
var ErrTooLarge = fmt.Errorf("larger than the limit of %d MiB; split it", MaxSize>>20)

// File is what one file holds.
type File struct {
	// Objects includes those of the kinds that Mizzen does not implement.
	Objects []Object
	// Warnings describe what was accepted and has no effect.
	Warnings []string
}

// Parse reads the text of the file called name. The file counts as a whole: on any error, which names the file and
// the document, it gives no objects. Other programs' kinds are skipped.
func Parse(name string, text []byte, install model.Install) (File, error) {
	if len(text) > MaxSize {
		return File{}, fmt.Errorf("%s: %w", name, ErrTooLarge)
	}
	p := &parser{install: install}
	for d := range asJSON(name, document.All(name, text)) {
		err := d.err
		if err == nil {
			err = p.document(d.place, d.json, metav1.TypeMeta{})
		}
		if err != nil && d.err == nil && isToolFile(d.json) {
			p.warn(d.place, notAnObject)
		} else if err != nil {
			return File{}, err
		}
	}
	return p.file, nil
}

const notAnObject = "skipped, since it is not a Kubernetes object"

// placed is one document of a file, or the reason why it does not parse.
type placed struct {
	place string
	json  []byte
	err   error
}

func asJSON(name string, documents iter.Seq2[document.Document, error]) iter.Seq[placed] {
	return func(yield func(placed) bool) {
		number := 0
		for d, err := range documents {
			number++
			next := placed{place: fmt.Sprintf("%s: document %d", name, number)}
			if err == nil {
				next.json, err = d.JSON()
			}
			if err != nil {
				next.err = fmt.Errorf("%s: %w", next.place, err)
			}
			if !yield(next) {
				return
			}
		}
	}
}

type parser struct {
	install model.Install
	file    File
	// keep, if set, is given each object as it is, in place of validating and converting it.
	keep func(Document) error
}

// document reads one object or list. Items of a typed list, such as a PodList, have their type implied.
func (p *parser) document(place string, document []byte, implied metav1.TypeMeta) error {
	var head struct {
		metav1.TypeMeta
		Metadata json.RawMessage   `json:"metadata"`
		Items    []json.RawMessage `json:"items"`
	}
	switch document[0] {
	case 'n': // An empty document.
		return nil
	case '{':
	default:
		return fmt.Errorf("%s: expected a Kubernetes object, with apiVersion and kind", place)
	}
	head.TypeMeta = implied
	if err := decode.Unmarshal("", document, &head); err != nil {
		return fmt.Errorf("%s: %w", place, err)
	}
	itemKind, isList := strings.CutSuffix(head.Kind, "List")
	switch {
	case head.APIVersion == "" && head.Kind == "" && head.Metadata == nil && head.Items == nil:
		p.warn(place, notAnObject)
	case head.APIVersion == "" || head.Kind == "":
		return fmt.Errorf("%s: apiVersion and kind are required", place)
	case isList && (itemKind == "" || head.Items != nil):
		if head.Items == nil { // A misspelt "items" would lose them all.
			if err := decode.RefuseUnknown[metav1.List](document); err != nil {
				return fmt.Errorf("%s: List: %w", place, err)
			}
		}
		itemType := metav1.TypeMeta{APIVersion: head.APIVersion, Kind: itemKind}
		var faults []error
		for i, item := range head.Items {
			if err := p.document(fmt.Sprintf("%s: item %d", place, i+1), item, itemType); err != nil && p.keep == nil {
				return err
			} else if err != nil {
				faults = append(faults, err)
			}
		}
		return errors.Join(faults...)
	case p.keep != nil:
		return p.keep(Document{Place: place, TypeMeta: head.TypeMeta, JSON: document, metadata: head.Metadata})
	default:
		return p.object(place, head.TypeMeta, head.Metadata, document)
	}
	return nil
}

func (p *parser) warn(place, text string) { p.file.Warnings = append(p.file.Warnings, place+": "+text) }
