package xds

import (
	"errors"
	"unicode/utf8"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/mizzen-mesh/mizzen/internal/wire"
)

// initialVersionsField is the number of DeltaDiscoveryRequest.initial_resource_versions.
const initialVersionsField = 5

// codec hands responses to gRPC without copying them, and leaves requests to [request.parse]. Other messages on the
// same server, such as the CA's, go through the usual codec.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(grpcproto.Name)} }

func (c codec) Marshal(message any) (mem.BufferSlice, error) {
	r, ok := message.(*response)
	if !ok {
		return c.CodecV2.Marshal(message)
	}
	out := make(mem.BufferSlice, 0, len(r.parts))
	written := r.written
	for _, part := range r.parts {
		switch {
		case len(part) == 0:
		case written != nil && !mem.IsBelowBufferPoolingThreshold(cap(part)):
			out, written = append(out, mem.NewBuffer(new(part), onPut(written))), nil
		default:
			out = append(out, mem.SliceBuffer(part))
		}
	}
	if written != nil { // Too small to be worth waiting for.
		written()
	}
	return out, nil
}

// onPut is a buffer pool only so as to hear when gRPC has finished with a buffer.
type onPut func()

func (onPut) Get(size int) *[]byte { return new(make([]byte, size)) }
func (f onPut) Put(*[]byte)        { f() }

func (c codec) Unmarshal(data mem.BufferSlice, message any) error {
	r, ok := message.(*request)
	if !ok {
		return c.CodecV2.Unmarshal(data, message)
	}
	r.buffer, r.holders = data.MaterializeToBuffer(mem.DefaultBufferPool()), 1
	return nil
}

// request is a DeltaDiscoveryRequest or, with world set, a DiscoveryRequest.
type request struct {
	world          bool
	node           *corev3.Node
	typeURL, nonce string
	// subscribe is the whole list of names for a state-of-the-world request.
	subscribe, unsubscribe []string
	rejected               bool
	reason                 string

	buffer  mem.Buffer // The encoded request, until the last holder releases it.
	holders int
}

func (r *request) parse() error {
	var err error
	if r.world {
		var m discoveryv3.DiscoveryRequest
		err = proto.Unmarshal(r.buffer.ReadOnlyData(), &m)
		r.node, r.typeURL, r.nonce, r.subscribe = m.GetNode(), m.GetTypeUrl(), m.GetResponseNonce(), m.GetResourceNames()
		r.rejected, r.reason = m.GetErrorDetail() != nil, m.GetErrorDetail().GetMessage()
	} else {
		var m discoveryv3.DeltaDiscoveryRequest
		err = decodeAllButHeld(r.buffer.ReadOnlyData(), &m)
		r.node, r.typeURL, r.nonce = m.GetNode(), m.GetTypeUrl(), m.GetResponseNonce()
		r.subscribe, r.unsubscribe = m.GetResourceNamesSubscribe(), m.GetResourceNamesUnsubscribe()
		r.rejected, r.reason = m.GetErrorDetail() != nil, m.GetErrorDetail().GetMessage()
	}
	if err == nil && r.typeURL == "" {
		err = errors.New("type_url is empty")
	}
	if err != nil {
		return status.Errorf(codes.InvalidArgument, "malformed xDS request: %v", err)
	}
	return nil
}

// decodeAllButHeld only checks initial_resource_versions, which names every resource in the mesh on a reconnect.
func decodeAllButHeld(message []byte, into *discoveryv3.DeltaDiscoveryRequest) error {
	var reader wire.Reader
	rest := make([]byte, 0, min(len(message), 1024))
	for field := range reader.Fields(message) {
		if field.Number != initialVersionsField {
			rest = append(rest, field.Raw...)
		} else if name, _ := reader.Entry(field.Bytes); !utf8.Valid(name) {
			return errors.New("initial_resource_versions has a name that is not UTF-8")
		}
	}
	if reader.Err != nil {
		return reader.Err
	}
	return proto.Unmarshal(rest, into)
}

// held yields initial_resource_versions. The slices point into the request.
func (r *request) held(yield func(name, version []byte) bool) {
	if r.world {
		return
	}
	var reader wire.Reader
	for field := range reader.Fields(r.buffer.ReadOnlyData()) {
		if field.Number == initialVersionsField && !yield(reader.Entry(field.Bytes)) {
			return
		}
	}
}

func (r *request) retain() *request {
	r.holders++
	return r
}

func (r *request) release() {
	if r.holders--; r.holders == 0 {
		r.buffer.Free()
	}
}
