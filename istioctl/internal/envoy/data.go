package envoy

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mizzen-mesh/mizzen/internal/redact"
)

func hidden(written *structpb.Value) *structpb.Value {
	written = proto.CloneOf(written)
	redact.Credentials.Value(written)
	return written
}

// dataOf is a message as Istio's istioctl prints it: Envoy writes filter_chains, and users' scripts read filterChains.
func dataOf(written *structpb.Value, like proto.Message) *structpb.Value {
	data := hidden(written)
	delete(data.GetStructValue().GetFields(), "@type")
	toCamelCase(data, like.ProtoReflect().Descriptor())
	return data
}

// toCamelCase renames the fields that a type is known to have. The keys of maps, and the settings of a filter that this
// program does not link, stay as they are.
func toCamelCase(value *structpb.Value, of protoreflect.MessageDescriptor) {
	for _, item := range value.GetListValue().GetValues() {
		toCamelCase(item, of)
	}
	object := value.GetStructValue()
	if object == nil || of == nil {
		return
	}
	if of.FullName() == "google.protobuf.Any" {
		packed, err := protoregistry.GlobalTypes.FindMessageByURL(object.Fields["@type"].GetStringValue())
		if err != nil {
			return
		}
		of = packed.Descriptor()
	}
	if of.FullName().Parent() == "google.protobuf" {
		return
	}
	renamed := make(map[string]*structpb.Value, len(object.Fields))
	for key, inner := range object.Fields {
		known := of.Fields().ByName(protoreflect.Name(key))
		switch {
		case known == nil:
			renamed[key] = inner
			continue
		case known.IsMap():
			for _, mapped := range inner.GetStructValue().GetFields() {
				toCamelCase(mapped, known.MapValue().Message())
			}
		default:
			toCamelCase(inner, known.Message())
		}
		renamed[known.JSONName()] = inner
	}
	object.Fields = renamed
}
