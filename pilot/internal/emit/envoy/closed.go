package envoy

import (
	"cmp"
	"strings"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// This file puts chains with no filters in the place of others that have been written already. As with the chains of
// [refusal], all that follows the first bar in the name is what the refusal log gives as the cause.

const closedPrefix = refused + " "

func closedName(original string) string { return closedPrefix + strings.ReplaceAll(original, "|", "/") }

// ClosedChain returns one that closes the connections of the chain with a name, once [ChooseClosed] has been called.
func ClosedChain(original, cause string) *listenerv3.FilterChain {
	return &listenerv3.FilterChain{Name: closedName(original) + "|" + cause}
}

// ChooseClosed returns a matcher that picks the closed ones among some chains where it picked their originals.
func ChooseClosed[M proto.Message](matcher M, chains []*listenerv3.FilterChain) M {
	closed := map[string]string{}
	for _, chain := range chains {
		if name, _, _ := strings.Cut(chain.GetName(), "|"); strings.HasPrefix(name, closedPrefix) {
			closed[name] = chain.GetName()
		}
	}
	if len(closed) == 0 {
		return matcher
	}
	matcher = proto.CloneOf(matcher)
	// This goes into each Any, and encodes it again. Only the action of a matcher is a StringValue.
	_ = protorange.Range(matcher.ProtoReflect(), func(path protopath.Values) error {
		if message, is := path.Index(-1).Value.Interface().(protoreflect.Message); is {
			if action, is := message.Interface().(*wrapperspb.StringValue); is {
				action.Value = cmp.Or(closed[closedName(action.GetValue())], action.GetValue())
			}
		}
		return nil
	})
	return matcher
}
