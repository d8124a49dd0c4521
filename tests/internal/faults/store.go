// Package faults changes a cluster at random and breaks what lies between it and the proxies, for the suites that
// check that the control plane holds up.
package faults

import (
	"context"
	"path"
	"strings"
	"sync"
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
	t    testing.TB
	conn *grpc.ClientConn
	keys map[string]struct{}
	// Writes to different keys overlap. Unfinished has the keys of those that nobody has waited for.
	unfinished map[string]struct{}
	writing    sync.WaitGroup
}

// newStore deletes what it has written once the test ends.
func newStore(t testing.TB, c *harness.Cluster) *store {
	conn, err := grpc.NewClient(strings.TrimPrefix(c.Etcd, "http://"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	harness.Must(t, err)
	s := &store{t: t, conn: conn, keys: map[string]struct{}{}, unfinished: map[string]struct{}{}}
	t.Cleanup(func() {
		for key := range s.keys {
			s.delete(key)
		}
		s.flush()
		_ = conn.Close()
	})
	return s
}

// call takes the encoded request of a method of etcd's KV service.
func (s *store) call(method string, request []byte) (revision uint64) {
	var in, out emptypb.Empty
	in.ProtoReflect().SetUnknown(request)
	if err := s.conn.Invoke(context.Background(), "/etcdserverpb.KV/"+method, &in, &out); err != nil {
		s.t.Errorf("etcd: %s: %v", method, err)
	}
	field(out.ProtoReflect().GetUnknown(), 1, func(header []byte) {
		field(header, 3, func(value []byte) { revision, _ = protowire.ConsumeVarint(value) })
	})
	return revision
}

func (s *store) write(method, key string, rest []byte) {
	if _, busy := s.unfinished[key]; busy || len(s.unfinished) == 64 {
		s.flush()
	}
	s.unfinished[key] = struct{}{}
	s.writing.Go(func() { s.call(method, appendBytes(rest, 1, []byte(key))) })
}

func (s *store) flush() {
	s.writing.Wait()
	clear(s.unfinished)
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
	s.write("Put", key, appendBytes(nil, 2, value))
}

func (s *store) delete(key string) {
	delete(s.keys, key)
	s.write("DeleteRange", key, nil)
}

// compact discards the history that a watch could have resumed from.
func (s *store) compact() {
	revision := s.call("Put", appendBytes(nil, 1, []byte("/faults/compacted"))) // etcd refuses to compact one revision twice.
	s.call("Compact", protowire.AppendVarint(protowire.AppendTag(nil, 1, protowire.VarintType), revision))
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
