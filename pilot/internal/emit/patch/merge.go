package patch

import (
	"maps"
	"slices"

	udpav1 "github.com/cncf/xds/go/udpa/type/v1"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mizzen-mesh/mizzen/internal/envoyjson"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// merge is protobuf's, except that a duration is replaced whole.
func merge(into, from proto.Message, how ir.PatchOperation) {
	clearReplaced(into.ProtoReflect(), from.ProtoReflect(), how == ir.MergeReplacingLists)
	proto.Merge(into, from)
}

func clearReplaced(into, from protoreflect.Message, lists bool) {
	from.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case !into.Has(field) || field.IsMap():
		case field.IsList():
			if lists {
				into.Clear(field)
			}
		case field.Message() == nil:
		case field.Message().FullName() == "google.protobuf.Duration",
			field.Message().FullName() == "google.protobuf.Any":
			into.Clear(field)
		default:
			clearReplaced(into.Mutable(field).Message(), value.Message(), lists)
		}
		return true
	})
}

// mergeSettings merges two values of a field such as typed_config. It reports false if their types differ.
func mergeSettings(into, from *anypb.Any) bool {
	if into == nil || from == nil || into.GetTypeUrl() != from.GetTypeUrl() {
		return into != nil && from == nil
	}
	own, err := into.UnmarshalNew()
	added, otherErr := from.UnmarshalNew()
	if err != nil || otherErr != nil {
		return false
	}
	if typed, is := own.(*udpav1.TypedStruct); !is {
		merge(own, added, ir.Merge)
	} else if other := added.(*udpav1.TypedStruct); typed.GetTypeUrl() == other.GetTypeUrl() {
		typed.Value = mergeStructs(typed.GetValue(), other.GetValue())
	} else {
		return false
	}
	into.Value = resource.Marshal(nil, own)
	return true
}

// mergeStructs does to the JSON of two messages what [merge] would do to the messages.
func mergeStructs(into, from *structpb.Struct) *structpb.Struct {
	if len(into.GetFields()) == 0 {
		return from
	}
	added, existing := map[string]*structpb.Value{}, map[string]*structpb.Value{}
	for _, key := range slices.Sorted(maps.Keys(into.GetFields())) {
		existing[envoyjson.Snake(key)] = into.GetFields()[key]
	}
	for _, key := range slices.Sorted(maps.Keys(from.GetFields())) {
		switch own, value := existing[envoyjson.Snake(key)], from.GetFields()[key]; {
		case own == nil:
			added[key] = value
		case own.GetListValue() != nil && value.GetListValue() != nil:
			own.GetListValue().Values = append(own.GetListValue().Values, value.GetListValue().GetValues()...)
		case own.GetStructValue() != nil && value.GetStructValue() != nil &&
			value.GetStructValue().GetFields()["@type"] == nil:
			own.Kind = structpb.NewStructValue(mergeStructs(own.GetStructValue(), value.GetStructValue())).GetKind()
		default:
			own.Kind = value.GetKind()
		}
	}
	maps.Copy(into.Fields, added)
	return into
}

// sameSocket reports whether a patch's socket is to be merged into another. Istio then ignores the rest of the patch.
func sameSocket(own, added *corev3.TransportSocket) bool {
	return own != nil && added != nil && own.GetName() == added.GetName()
}
