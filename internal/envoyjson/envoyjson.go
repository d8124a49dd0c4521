// Package envoyjson reads the Envoy configuration that users write in EnvoyFilters.
//
// It imports none of Envoy's types, and knows those that the program links. Settings of any other type become a
// TypedStruct, which Envoy reads itself.
package envoyjson

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"

	"github.com/golang/protobuf/jsonpb" //nolint:staticcheck // Like Istio, it takes 1m as a duration.
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/structpb"
	networkingapi "istio.io/api/networking/v1alpha3"
)

const (
	typedStruct  = "type.googleapis.com/udpa.type.v1.TypedStruct"
	managerTypes = "envoy.extensions.filters.network.http_connection_manager.v3."
)

// messages has the type of a patch's value.
var messages = map[networkingapi.EnvoyFilter_ApplyTo]protoreflect.FullName{
	networkingapi.EnvoyFilter_LISTENER:            "envoy.config.listener.v3.Listener",
	networkingapi.EnvoyFilter_LISTENER_FILTER:     "envoy.config.listener.v3.ListenerFilter",
	networkingapi.EnvoyFilter_FILTER_CHAIN:        "envoy.config.listener.v3.FilterChain",
	networkingapi.EnvoyFilter_NETWORK_FILTER:      "envoy.config.listener.v3.Filter",
	networkingapi.EnvoyFilter_HTTP_FILTER:         managerTypes + "HttpFilter",
	networkingapi.EnvoyFilter_ROUTE_CONFIGURATION: "envoy.config.route.v3.RouteConfiguration",
	networkingapi.EnvoyFilter_VIRTUAL_HOST:        "envoy.config.route.v3.VirtualHost",
	networkingapi.EnvoyFilter_HTTP_ROUTE:          "envoy.config.route.v3.Route",
	networkingapi.EnvoyFilter_CLUSTER:             "envoy.config.cluster.v3.Cluster",
	networkingapi.EnvoyFilter_EXTENSION_CONFIG:    "envoy.config.core.v3.TypedExtensionConfig",
}

// ErrNoType means that the program does not link the type of a value.
var ErrNoType = errors.New("its type is not known")

// Encode returns a patch's value in the wire format. As in Istio, a field that the type lacks is left out. Skipped then
// describes one such field.
func Encode(to networkingapi.EnvoyFilter_ApplyTo, value *structpb.Struct) (encoded, skipped string, err error) {
	kind, err := protoregistry.GlobalTypes.FindMessageByName(messages[to])
	if err != nil {
		return "", "", ErrNoType
	}
	if value == nil {
		return "", "", nil
	}
	value = proto.CloneOf(value)
	wrapUnlinked(structpb.NewStructValue(value))
	text, err := protojson.Marshal(value)
	if err != nil {
		return "", "", err
	}
	message := kind.New().Interface()
	read := func(with jsonpb.Unmarshaler) error {
		proto.Reset(message)
		return with.Unmarshal(bytes.NewReader(text), protoadapt.MessageV1Of(message))
	}
	if strict := read(jsonpb.Unmarshaler{}); strict != nil {
		if err := read(jsonpb.Unmarshaler{AllowUnknownFields: true}); err != nil {
			return "", "", fmt.Errorf("%.300s", err.Error())
		}
		skipped = unknownField(text, message)
	}
	wire, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	return string(wire), skipped, err
}

var fieldInError = regexp.MustCompile(`unknown field (".{1,80}?")`)

// unknownField names the same one on every replica. The error of jsonpb would name any.
func unknownField(text []byte, message proto.Message) string {
	err := protojson.Unmarshal(text, message.ProtoReflect().New().Interface())
	if match := fieldInError.FindStringSubmatch(fmt.Sprint(err)); match != nil {
		return "the field " + match[1] + " is unknown"
	}
	return "a field is unknown"
}

// Settings takes apart the value of a field such as typed_config, which may be a TypedStruct. Name is that of the type.
func Settings(typed *structpb.Struct) (name string, fields *structpb.Struct) {
	url := typed.GetFields()["@type"].GetStringValue()
	if strings.HasSuffix(url, ".TypedStruct") {
		url, typed = Field(typed, "type_url").GetStringValue(), Field(typed, "value").GetStructValue()
	}
	fields = &structpb.Struct{Fields: map[string]*structpb.Value{}}
	for key, value := range typed.GetFields() {
		if key != "@type" {
			fields.Fields[key] = value
		}
	}
	return url[strings.LastIndex(url, "/")+1:], fields
}

// Field finds one by its name in snake case, whichever way it is written. It returns nil if there is none.
func Field(object *structpb.Struct, name string) (found *structpb.Value) {
	first := ""
	for key, value := range object.GetFields() {
		if Snake(key) == name && key > first {
			first, found = key, value
		}
	}
	return found
}

// Snake turns statPrefix into stat_prefix. It changes only ASCII, since the lower case of İ is i, and Envoy would not
// know a field that is written so.
func Snake(key string) string {
	var out strings.Builder
	for _, letter := range key {
		if 'A' <= letter && letter <= 'Z' {
			out.WriteByte('_')
			letter = unicode.ToLower(letter)
		}
		out.WriteRune(letter)
	}
	return out.String()
}

// Walk calls visit for each value in an object, at any depth, with the name in snake case of the field that holds it.
func Walk(object *structpb.Struct, visit func(name string, value *structpb.Value)) {
	var walk func(string, *structpb.Value)
	walk = func(name string, value *structpb.Value) {
		visit(name, value)
		Walk(value.GetStructValue(), visit)
		for _, item := range value.GetListValue().GetValues() {
			walk(name, item)
		}
	}
	for key, value := range object.GetFields() {
		walk(Snake(key), value)
	}
}

// wrapUnlinked gives each linked type its own form, and every other that of a TypedStruct.
func wrapUnlinked(value *structpb.Value) {
	for _, item := range value.GetListValue().GetValues() {
		wrapUnlinked(item)
	}
	object := value.GetStructValue()
	if object.GetFields()["@type"].GetStringValue() != "" {
		name, fields := Settings(object)
		url := structpb.NewStringValue("type.googleapis.com/" + name)
		if _, err := protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName(name)); err != nil {
			Walk(fields, inSeconds)
			object.Fields = map[string]*structpb.Value{
				"@type": structpb.NewStringValue(typedStruct), "type_url": url,
				"value": structpb.NewStructValue(fields),
			}
			return
		}
		object.Fields = fields.GetFields()
		object.Fields["@type"] = url
	}
	for _, field := range object.GetFields() {
		wrapUnlinked(field)
	}
}

// durationField matches the names that Envoy gives to durations.
var durationField = regexp.MustCompile(`(^|_)(timeout|interval|duration|delay|ttl|time|period|window|rate|expires_in)$`)

// inSeconds rewrites a duration such as 500ms, which Istio takes and Envoy does not.
func inSeconds(name string, value *structpb.Value) {
	text := value.GetStringValue()
	if length, err := time.ParseDuration(text); err == nil && length >= 0 && text != "0" &&
		durationField.MatchString(name) {
		seconds := strings.TrimRight(fmt.Sprintf("%d.%09d", length/time.Second, length%time.Second), "0")
		value.Kind = &structpb.Value_StringValue{StringValue: strings.TrimSuffix(seconds, ".") + "s"}
	}
}
