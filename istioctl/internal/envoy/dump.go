// Package envoy reads what an Envoy's admin port says, and makes tables and data of it. No view has a private key or a
// token: Envoy hides only some of those itself, and a saved file may come from anywhere.
package envoy

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mizzen-mesh/mizzen/internal/document"
	"github.com/mizzen-mesh/mizzen/internal/envoyjson"
	"github.com/mizzen-mesh/mizzen/internal/redact"
)

// The paths on the admin port that [Parse] takes the answers of.
const (
	ConfigPath    = "/config_dump"
	EndpointsPath = "/clusters?format=json"
	FullPath      = ConfigPath + "?include_eds"
)

// Dump is one answer of the admin port. It is kept untyped, since it has the settings of filters that this program
// does not know.
type Dump struct{ root *structpb.Value }

// View is a part of a dump.
type View struct {
	// Table has a row of titles first.
	Table [][]string
	// Warnings name what Envoy has rejected or cannot use yet.
	Warnings []string
	// Data makes the same entries in full, with the field names that Istio's istioctl prints.
	Data func() json.Marshaler
}

// Parse reads JSON, or the YAML that was made of it.
func Parse(text []byte) (*Dump, error) {
	root := &structpb.Value{}
	err := protojson.Unmarshal(text, root)
	if err != nil {
		for d, failure := range document.All("", text) {
			if err = failure; err == nil {
				text, err = d.JSON()
			}
			if err == nil {
				err = protojson.Unmarshal(text, root)
			}
			break
		}
	}
	switch {
	case err != nil:
		return nil, errors.New("is not a whole JSON or YAML document; it may have been cut short")
	case field(root, "workloads") != nil:
		return nil, errors.New("is a ztunnel's dump. Read it with istioctl ztunnel-config")
	case field(root, "configs") == nil && field(root, "cluster_statuses") == nil:
		return nil, errors.New("is neither Envoy's " + ConfigPath + " nor its " + EndpointsPath)
	}
	return &Dump{root}, nil
}

// Whole returns the dump as Envoy wrote it, less its credentials.
func (d *Dump) Whole() json.Marshaler { return hidden(d.root) }

// field follows some names, which are in snake case. It returns nil if one is missing.
func field(value *structpb.Value, path ...string) *structpb.Value {
	for _, name := range path {
		value = envoyjson.Field(value.GetStructValue(), name)
	}
	return value
}

func items(value *structpb.Value, path ...string) []*structpb.Value {
	return field(value, path...).GetListValue().GetValues()
}

// section returns the part of a configuration dump that has a type, such as ClustersConfigDump. Envoy leaves out one
// that is empty.
func (d *Dump) section(name string) (*structpb.Value, error) {
	if field(d.root, "configs") == nil {
		return nil, errors.New("has only endpoints. Save Envoy's " + ConfigPath + " for the rest")
	}
	for _, section := range items(d.root, "configs") {
		if strings.HasSuffix(field(section, "@type").GetStringValue(), "."+name) {
			return section, nil
		}
	}
	return structpb.NewStructValue(&structpb.Struct{}), nil
}

// entry is one resource, both as it was written and as far as this program knows its types.
type entry[M proto.Message] struct {
	message M
	written *structpb.Value
}

func decode(written *structpb.Value, into proto.Message) error {
	text, err := protojson.Marshal(written)
	if err == nil {
		err = protojson.UnmarshalOptions{DiscardUnknown: true, Resolver: envoyjson.LenientTypes}.Unmarshal(text, into)
	}
	if err != nil { // The parser's error would quote a value, which may be a key.
		return fmt.Errorf("%s %q has a field of the wrong type", proto.MessageName(into).Name(),
			field(written, "name").GetStringValue())
	}
	return nil
}

// entries decodes what each item of a list has at a path. It passes over an item that has nothing there.
func entries[T any, M interface {
	*T
	proto.Message
}](list []*structpb.Value, path ...string) (found []entry[M], err error) {
	for _, item := range list {
		if e := (entry[M]{new(T), field(item, path...)}); e.written != nil {
			if err := decode(e.written, e.message); err != nil {
				return nil, err
			}
			found = append(found, e)
		}
	}
	return found, nil
}

// listView has rows for the entries that it is given, and leaves out of the data those that have no rows.
func listView[M proto.Message](all []entry[M], titles []string, rowsOf func(M) [][]string) View {
	view := View{Table: [][]string{titles}}
	all = slices.DeleteFunc(all, func(e entry[M]) bool {
		rows := rowsOf(e.message)
		for _, row := range rows {
			for i := range row {
				row[i] = redact.Text(row[i])
			}
		}
		view.Table = append(view.Table, rows...)
		return len(rows) == 0
	})
	view.Data = func() json.Marshaler {
		list := &structpb.ListValue{}
		for _, e := range all {
			list.Values = append(list.Values, dataOf(e.written, e.message))
		}
		return list
	}
	return view
}

// rejections describes the items whose last update Envoy has refused.
func rejections(kind string, list []*structpb.Value) (warnings []string) {
	for _, item := range list {
		if details := field(item, "error_state", "details").GetStringValue(); details != "" {
			warnings = append(warnings, redact.Text(fmt.Sprintf("Envoy rejected the last update of %s %s: %s", kind,
				field(item, "name").GetStringValue(), details)))
		}
	}
	return warnings
}
