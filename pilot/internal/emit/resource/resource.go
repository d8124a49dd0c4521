// Package resource holds xDS resources in the form that goes on the wire. A resource is encoded once, when it
// changes, and every stream then sends the same bytes.
package resource

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
)

// Class is what the server has to know of a resource to send it in a safe order.
type Class uint8

// The classes.
const (
	// Other has no place in any order.
	Other Class = iota
	// Service goes before the Workloads that are its members.
	Service
	Workload
	// BroadPolicy applies to a namespace or the mesh. SelectorPolicy applies to the Workloads that name it.
	BroadPolicy
	SelectorPolicy
	// Missing says that a name was asked for and there is no such resource.
	Missing
)

// Resource is one immutable, encoded resource.
type Resource struct {
	// Name and Version point into the encoding.
	Name, Version string
	// Node is where a Workload runs.
	Node string
	// Fallback, if set, goes to a client that has refused this resource and would keep a laxer one. It follows from
	// the resource's content.
	Fallback *Resource
	// Patched is set if EnvoyFilters have changed it in ways that Envoy might refuse.
	Patched *Patched
	// delta is an element of DeltaDiscoveryResponse.resources, tag and length included. It ends with the Any.
	delta string
	// parts is set for a large resource that [Join] made. It has delta, which then lacks the message, and the message.
	parts *[]string
	anyAt int32
	Class Class
	// NodeOnly keeps a Workload from every client but the ztunnel on its Node.
	NodeOnly bool
	// Confidential means that it holds a password. A client that may not have Secrets gets Fallback instead.
	Confidential bool
}

// Field numbers of DeltaDiscoveryResponse, Resource and Any.
const (
	fieldResources = 2
	fieldVersion   = 1
	fieldAny       = 2
	fieldName      = 3
	fieldAliases   = 4
	fieldTypeURL   = 1
	fieldValue     = 2
)

const versionSize = 11 // 64 bits in base 64.

// New encodes message.
func New(class Class, name string, message proto.Message) *Resource {
	return Frame(class, name, TypeURL(message), Marshal(nil, message))
}

// Pack encodes a message that goes inside a resource, in such a way that replicas agree on that one's version.
func Pack(message proto.Message) *anypb.Any {
	return &anypb.Any{TypeUrl: TypeURL(message), Value: Marshal(nil, message)}
}

// Marshal appends the encoding of message, which is the same on every replica.
func Marshal(out []byte, message proto.Message) []byte {
	body, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend(out, message)
	if err != nil { // Only text that is not UTF-8 fails, and the model holds none.
		panic(fmt.Sprintf("encode %s: %v", proto.MessageName(message), err))
	}
	return body
}

// Frame copies an encoded message. The version is a hash of that and of salt, so that replicas agree on it; salt covers
// anything else that must make a client receive the resource again.
func Frame(class Class, name, typeURL string, body []byte, salt ...string) *Resource {
	var hash xxhash.Digest
	hash.Reset()
	_, _ = hash.Write(body)
	for _, text := range salt {
		_, _ = hash.WriteString(text)
	}
	return frame(class, name, typeURL, hash.Sum64(), len(body), body)
}

// leastInParts is the size from which a copy of a resource costs more than keeping its parts.
const leastInParts = 64 << 10

// Join is [Frame] for a message in parts. A large one keeps them, so that a change to one part copies no other.
func Join[Part ~string](name, typeURL string, body []Part) *Resource {
	var hash xxhash.Digest
	hash.Reset()
	parts, size := make([]string, 1, 1+len(body)), 0
	for _, part := range body {
		_, _ = hash.WriteString(string(part))
		parts, size = append(parts, string(part)), size+len(part)
	}
	if size < leastInParts {
		return frame(Other, name, typeURL, hash.Sum64(), size, []byte(strings.Join(parts, "")))
	}
	r := frame(Other, name, typeURL, hash.Sum64(), size, nil)
	parts[0], r.parts = r.delta, &parts
	return r
}

// NewSecret is [New] for a message with a private key. The version is a hash of public, and says nothing of the key.
func NewSecret(name string, message proto.Message, public string) *Resource {
	body := Marshal(nil, message)
	return frame(Other, name, TypeURL(message), xxhash.Sum64String(public), len(body), body)
}

var confidentialSeed = maphash.MakeSeed()

// NewConfidential is [New] for a message with a password. Nobody can test a guess against its version, which therefore
// differs from one replica to the next.
func NewConfidential(name string, message proto.Message) *Resource {
	body := Marshal(nil, message)
	r := frame(Other, name, TypeURL(message), maphash.Bytes(confidentialSeed, body), len(body), body)
	r.Confidential = true
	return r
}

// frame takes a body of bodySize bytes, or none if that is kept in parts.
func frame(class Class, name, typeURL string, hash uint64, bodySize int, body []byte) *Resource {
	var version [versionSize]byte
	base64.RawURLEncoding.Encode(version[:], binary.BigEndian.AppendUint64(nil, hash))

	anySize := fieldSize(len(typeURL)) + fieldSize(bodySize)
	size := fieldSize(versionSize) + fieldSize(len(name)) + fieldSize(anySize)
	out := appendHeader(make([]byte, 0, 1024), fieldResources, size)
	out = append(appendHeader(out, fieldVersion, versionSize), version[:]...)
	versionEnd := len(out)
	out = append(appendHeader(out, fieldName, len(name)), name...)
	anyAt := len(out)
	out = appendHeader(out, fieldAny, anySize)
	out = append(appendHeader(out, fieldTypeURL, len(typeURL)), typeURL...)
	out = append(appendHeader(out, fieldValue, bodySize), body...)

	delta := string(out)
	return &Resource{
		Name: delta[anyAt-len(name) : anyAt], Version: delta[versionEnd-versionSize : versionEnd],
		delta: delta, anyAt: int32(anyAt), Class: class,
	}
}

// NewMissing is the answer to a subscription to a name that does not exist.
func NewMissing(name string) *Resource { return &Resource{Name: name, Class: Missing} }

// TypeURL returns the xDS type of message.
func TypeURL(message proto.Message) string {
	return "type.googleapis.com/" + string(proto.MessageName(message))
}

// Equal reports whether clients could tell the two apart.
func (r *Resource) Equal(other *Resource) bool {
	return r.delta == other.delta && slices.Equal(r.Parts(), other.Parts()) && r.NodeOnly == other.NodeOnly
}

// Delta is the resource as an element of DeltaDiscoveryResponse.resources.
func (r *Resource) Delta() string {
	if r.parts == nil {
		return r.delta
	}
	return strings.Join(*r.parts, "")
}

// Parts is nil, unless [Resource.Delta] would have to join them.
func (r *Resource) Parts() []string {
	if r.parts == nil {
		return nil
	}
	return *r.parts
}

// Size is the length of [Resource.Delta].
func (r *Resource) Size() (size int) {
	for _, part := range r.Parts() {
		size += len(part)
	}
	return max(size, len(r.delta))
}

// AppendAliased appends [Resource.Delta] with aliases added.
func (r *Resource) AppendAliased(out []byte, aliases []string) []byte {
	fields, _ := protowire.ConsumeBytes([]byte(r.Delta()[1:]))
	for _, alias := range aliases {
		fields = append(appendHeader(fields, fieldAliases, len(alias)), alias...)
	}
	return append(appendHeader(out, fieldResources, len(fields)), fields...)
}

// SotW is the resource as an element of DiscoveryResponse.resources, which has the number of Resource.resource.
func (r *Resource) SotW() string { return r.Delta()[r.anyAt:] }

// Decode unmarshals the resource into a message of its type.
func (r *Resource) Decode(message proto.Message) error { return proto.Unmarshal(r.body(), message) }

// Unwrap makes a resource of another type from the message in r's only field.
func (r *Resource) Unwrap(typeURL string) *Resource {
	inner, _ := protowire.ConsumeBytes(r.body()[1:])
	return Frame(r.Class, r.Name, typeURL, inner)
}

func (r *Resource) body() []byte {
	packed, _ := protowire.ConsumeBytes([]byte(r.SotW()[1:]))
	_, _, typeSize := protowire.ConsumeField(packed)
	body, _ := protowire.ConsumeBytes(packed[typeSize+1:])
	return body
}

func appendHeader(out []byte, number protowire.Number, size int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(out, number, protowire.BytesType), uint64(size))
}

// fieldSize holds for field numbers up to 15.
func fieldSize(content int) int { return 1 + protowire.SizeBytes(content) }
