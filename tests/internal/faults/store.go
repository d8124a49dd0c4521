// Package faults changes a cluster at random and breaks what lies between it and the proxies, for the suites that
// check that the control plane holds up.
package faults

import (
	"context"
	"path"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/emptypb"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// store writes to a cluster's etcd. Watchers cannot tell that from a write through another API server, it costs a
// tenth as much, and it goes on while the API server is down. Each write has a revision of its own, as watches need.
type store struct {
	t        testing.TB
	conn     *grpc.ClientConn
	keys     map[string]struct{}
	revision uint64
}

// newStore deletes what it has written once the test ends.
func newStore(t testing.TB, c *harness.Cluster) *store {
	conn, err := grpc.NewClient(strings.TrimPrefix(c.Etcd, "http://"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	harness.Must(t, err)
	s := &store{t: t, conn: conn, keys: map[string]struct{}{}}
	t.Cleanup(func() {
		for key := range s.keys {
			s.delete(key)
		}
		_ = conn.Close()
	})
	return s
}

// call takes the encoded request of a method of etcd's KV service.
func (s *store) call(method string, request []byte) {
	var in, out emptypb.Empty
	in.ProtoReflect().SetUnknown(request)
	harness.Must(s.t, s.conn.Invoke(context.Background(), "/etcdserverpb.KV/"+method, &in, &out))
	field(out.ProtoReflect().GetUnknown(), 1, func(header []byte) {
		field(header, 3, func(revision []byte) { s.revision, _ = protowire.ConsumeVarint(revision) })
	})
}

func field(message []byte, wanted int, visit func([]byte)) {
	harness.EachField(message, func(number int, value []byte) {
		if number == wanted {
			visit(value)
		}
	})
}

func appendBytes(out []byte, number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(out, number, protowire.BytesType), value)
}

func keyOf(resource, namespace, name string) string {
	return path.Join("/registry", resource, namespace, name)
}

func (s *store) put(key string, value []byte) {
	s.keys[key] = struct{}{}
	s.call("Put", appendBytes(appendBytes(nil, 1, []byte(key)), 2, value))
}

func (s *store) delete(key string) {
	delete(s.keys, key)
	s.call("DeleteRange", appendBytes(nil, 1, []byte(key)))
}

// compact discards the history that a watch could have resumed from.
func (s *store) compact() {
	s.put("/faults/compacted", nil) // etcd refuses to compact one revision twice.
	s.call("Compact", protowire.AppendVarint(protowire.AppendTag(nil, 1, protowire.VarintType), s.revision))
}

type builtIn interface {
	runtime.Object
	metav1.Object
}

func (s *store) putBuiltIn(resource string, o builtIn) {
	kinds, _, err := scheme.Scheme.ObjectKinds(o)
	harness.Must(s.t, err)
	o.GetObjectKind().SetGroupVersionKind(kinds[0])
	value, err := runtime.Encode(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), o)
	harness.Must(s.t, err)
	s.put(keyOf(resource, o.GetNamespace(), o.GetName()), value)
}
