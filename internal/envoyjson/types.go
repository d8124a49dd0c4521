package envoyjson

import (
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"
)

// LenientTypes is a resolver for protojson. It takes a type that the program does not link as an empty message, so
// that one unknown filter does not make a whole listener unreadable.
var LenientTypes = lenientTypes{protoregistry.GlobalTypes}

type lenientTypes struct{ *protoregistry.Types }

func (t lenientTypes) FindMessageByURL(url string) (protoreflect.MessageType, error) {
	if linked, err := t.Types.FindMessageByURL(url); err == nil {
		return linked, nil
	}
	return (&emptypb.Empty{}).ProtoReflect().Type(), nil
}
