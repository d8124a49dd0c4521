package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/document"
	"github.com/mizzen-mesh/mizzen/internal/model"
)

// Document is one object of any kind, not yet validated. It is for a caller that first fills in what a cluster would,
// such as the namespace.
type Document struct {
	Place string
	metav1.TypeMeta
	Meta metav1.ObjectMeta
	JSON []byte

	metadata []byte
}

// NoObjects follows the name of a file in the warning that [Split] gives if it has no sign of an object.
const NoObjects = ": skipped, since it holds no Kubernetes objects"

// Split returns the objects of a file, with lists taken apart, and warnings of what else it holds. Unlike [Parse], it
// returns the good objects beside an error for each broken one. A file with no sign of an object only gets a warning.
func Split(name string, text []byte) (documents []Document, warnings []string, err error) {
	if len(text) > MaxSize {
		return nil, nil, fmt.Errorf("%s: %w", name, ErrTooLarge)
	}
	s := split(asJSON(name, document.All(name, text)))
	if s.unparsed {
		s = split(asJSON(name, document.Apart(name, text)), s.faults...)
	}
	if !s.hasObject && len(s.faults)+len(s.file.Warnings) > 0 && (s.faults == nil || !mayHoldObject(text)) {
		return nil, []string{name + NoObjects}, nil
	}
	return s.documents, s.file.Warnings, errors.Join(s.faults...)
}

type splitter struct {
	parser
	documents []Document
	faults    []error
	// hasObject says that some document is an object or resembles one, and unparsed that some document does not parse.
	hasObject, unparsed bool
}

// split keeps the faults of an earlier try if it finds none itself.
func split(all iter.Seq[placed], earlier ...error) *splitter {
	s := &splitter{}
	s.keep = func(d Document) (err error) {
		if d.Meta, err = readMeta(d.metadata); err != nil {
			return metaError(d.Place, d.Kind, d.Meta.Name, err)
		}
		if d.IsCustom() {
			if err := refuseNestedPolicy(d.Place, d.JSON); err != nil {
				return err
			}
		}
		s.documents = append(s.documents, d)
		return nil
	}
	for d := range all {
		if err := s.take(d); err != nil {
			s.faults = append(s.faults, err)
		}
	}
	if s.faults == nil {
		s.faults = earlier
	}
	return s
}

func (s *splitter) take(d placed) error {
	if d.err != nil {
		s.unparsed = true
		return d.err
	}
	objects, warnings := len(s.documents), len(s.file.Warnings)
	err := s.document(d.place, d.json, metav1.TypeMeta{})
	switch {
	case len(s.documents) > objects:
		s.hasObject = true
	case d.json[0] != '{' && d.json[0] != '[': // A scalar may be an object that has lost its form.
	case err != nil && resemblesObject(d.json) && !isToolFile(d.json):
		s.hasObject = true
	default:
		if nested := refuseNestedPolicy(d.place, d.json); nested != nil {
			s.file.Warnings, s.hasObject = s.file.Warnings[:warnings], true
			return nested
		}
		if err != nil {
			s.file.Warnings = s.file.Warnings[:warnings]
			s.warn(d.place, notAnObject)
		}
		return nil
	}
	return err
}

// Read reads the document as [Parse] would, with the metadata of d.Meta.
func (d Document) Read(install model.Install) (File, error) {
	metadata, err := json.Marshal(d.Meta)
	if err != nil {
		return File{}, err
	}
	p := parser{install: install}
	err = p.object(d.Place, d.TypeMeta, metadata, d.JSON)
	return p.file, err
}
