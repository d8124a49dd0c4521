package derive_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"github.com/rogpeppe/go-internal/diff"
	"github.com/rogpeppe/go-internal/txtar"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"sigs.k8s.io/yaml"

	"github.com/mizzen-mesh/mizzen/pilot/internal/derive/meshtest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// client is an entry in the file clients.yaml of a case.
type client struct {
	Namespace, Pod string
	// Waypoint or Gateway names the Gateway of a waypoint or an ingress gateway. IPFamilies is "IPv4" if it is not set.
	Waypoint, Gateway, IPFamilies string
	Telemetry                     bool
	// Listeners are the names that a gRPC client or server starts with.
	Listeners []string
}

// proxy is zero for a gRPC client.
func (c client) proxy() ir.Proxy {
	name := cmp.Or(c.Waypoint, c.Gateway)
	if name == "" {
		return ir.Proxy{}
	}
	return ir.Proxy{
		Namespace: c.Namespace, Name: name, Telemetry: c.Telemetry, Ingress: c.Gateway != "",
		IPv4: c.IPFamilies != "IPv6", IPv6: strings.Contains(c.IPFamilies, "IPv6"),
		Labels: krt.NewLabels(map[string]string{config.LabelGatewayName: name}),
	}
}

// TestGolden holds what clients are sent to testdata/golden. Each NAME.txtar there has some objects and some clients,
// and NAME.golden has the warnings and the resources. A resource's version is a hash of its encoding, so the files
// change with any byte on the wire. NAME.ir has the IR of the waypoints, and so shows whether a change comes from a
// translator or from the emitter.
func TestGolden(t *testing.T) {
	cases, err := filepath.Glob("testdata/golden/*.txtar")
	if err != nil || len(cases) == 0 {
		t.Fatal("found no cases: ", err)
	}
	for _, path := range cases {
		name := strings.TrimSuffix(path, ".txtar")
		t.Run(filepath.Base(name), func(t *testing.T) {
			t.Parallel()
			sent, inIR := runCase(t, path)
			compare(t, name+".golden", sent)
			if len(inIR) > 0 {
				compare(t, name+".ir", inIR)
			}
		})
	}
}

func compare(t *testing.T, path string, got []byte) {
	if *update {
		check(t, os.WriteFile(path, got, 0o644))
	}
	want, err := os.ReadFile(path)
	check(t, err)
	if difference := diff.Diff(path, want, "derived", got); difference != nil {
		t.Errorf("%s\nIf that change is meant, run \"make golden\".", difference)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func runCase(t *testing.T, path string) (sent, inIR []byte) {
	archive, err := txtar.ParseFile(path)
	check(t, err)
	files := map[string][]byte{}
	for _, file := range archive.Files {
		files[file.Name] = file.Data
	}
	var clients []client
	check(t, yaml.UnmarshalStrict(files["clients.yaml"], &clients))

	r := recorder{t: t, mesh: meshtest.New(t), shown: map[string]string{}}
	r.mesh.LooksUpCredentials = true
	r.mesh.Become(string(files["objects.yaml"]))
	if filepath.Base(path) != bareCase {
		bare := recorder{
			t: t, mesh: meshtest.New(t), shown: r.shown, place: strings.TrimSuffix(bareCase, "txtar") + "golden",
		}
		bare.record(client{Namespace: "shop", Waypoint: "edge"})
	}
	for i, c := range clients {
		r.place = fmt.Sprint("client ", i+1)
		r.record(c)
	}
	warnings := txtar.File{
		Name: "warnings", Data: []byte(strings.Join(slices.Sorted(slices.Values(r.mesh.Warnings)), "\n")),
	}
	return txtar.Format(&txtar.Archive{Files: append([]txtar.File{warnings}, r.files...)}), recordIR(r.mesh, clients)
}

// bareCase shows what every waypoint has, so that the other cases need not repeat it.
const bareCase = "waypoint-bare.txtar"

// recorder subscribes as clients do, and writes down what they get.
type recorder struct {
	t    *testing.T
	mesh *meshtest.Mesh
	// place names the current client. shown says, by type and version, where a resource has been written out in full.
	place string
	shown map[string]string
	files []txtar.File
}

func (r *recorder) record(c client) {
	base := resource.Key{Client: ir.Client{Namespace: c.Namespace, Name: c.Pod}, Proxy: c.proxy()}
	sent := map[resource.Key]*resource.Resource{}
	var follow func(key resource.Key, got *resource.Resource)
	subscribe := func(typeURL, name string) {
		key := base
		key.TypeURL, key.Name = typeURL, name
		if sent[key] == nil {
			follow(key, r.mesh.Subscribe(key))
		}
	}
	follow = func(key resource.Key, got *resource.Resource) {
		sent[key] = got
		if got.Class != resource.Missing {
			references(r.t, decode(r.t, key.TypeURL, got), base.Proxy.Name == "", subscribe)
		}
	}

	for _, name := range c.Listeners {
		subscribe(resource.ListenerType, name)
	}
	if base.Proxy.Name != "" {
		r.mesh.Configure(base.Proxy, true)
		r.mesh.Graph.Flush()
		for key, owned := range maps.Clone(r.mesh.Owned) {
			if key.Proxy == base.Proxy && owned != nil {
				follow(key, owned)
			}
		}
	}

	order := []string{
		resource.ListenerType, resource.ExtensionType, resource.RouteType, resource.ClusterType, resource.EndpointType,
	}
	for _, key := range slices.SortedFunc(maps.Keys(sent), func(a, b resource.Key) int {
		if a.TypeURL != b.TypeURL {
			return slices.Index(order, a.TypeURL) - slices.Index(order, b.TypeURL)
		}
		return strings.Compare(a.Name, b.Name)
	}) {
		r.write(key, "", sent[key])
		if fallback := sent[key].Fallback; fallback != nil {
			r.write(key, " after a NACK", fallback)
		}
	}
}

func (r *recorder) write(key resource.Key, remark string, sent *resource.Resource) {
	kind := key.TypeURL[strings.LastIndex(key.TypeURL, ".")+1:]
	file := txtar.File{Name: fmt.Sprintf("%s: %s %s%s, version %s", r.place, kind, key.Name, remark, sent.Version)}
	switch place, shown := r.shown[kind+sent.Version]; {
	case sent.Class == resource.Missing:
		file.Name = fmt.Sprintf("%s: %s %s does not exist", r.place, kind, key.Name)
	case shown:
		file.Name += ", as in " + place
	default:
		message := decode(r.t, key.TypeURL, sent)
		r.shortenLogs(message)
		text, err := protojson.Marshal(message)
		check(r.t, err)
		file.Data, err = yaml.JSONToYAML(text)
		check(r.t, err)
		r.shown[kind+sent.Version] = r.place
	}
	r.files = append(r.files, file)
}

// shortenLogs leaves only a name and a hash of each access log that has been written out before. Most chains have the
// same ones.
func (r *recorder) shortenLogs(message proto.Message) {
	check(r.t, protorange.Options{Stable: true}.Range(message.ProtoReflect(), func(at protopath.Values) error {
		part, isMessage := at.Index(-1).Value.Interface().(protoreflect.Message)
		if !isMessage {
			return nil
		}
		if log, is := part.Interface().(*accesslogv3.AccessLog); is {
			name := log.GetName() + " " + resource.New(resource.Other, "", log).Version
			if place, shown := r.shown[name]; shown {
				proto.Reset(log)
				name += ", as in " + place
			} else {
				r.shown[name] = r.place
			}
			log.Name = name
		}
		return nil
	}, nil))
}

func decode(t *testing.T, typeURL string, r *resource.Resource) proto.Message {
	kind, err := protoregistry.GlobalTypes.FindMessageByURL(typeURL)
	check(t, err)
	message := kind.New().Interface()
	check(t, r.Decode(message))
	return message
}

// references calls subscribe for each resource that a message names. Only gRPC asks for clusters by name.
func references(t *testing.T, message proto.Message, isGRPC bool, subscribe func(typeURL, name string)) {
	check(t, protorange.Range(message.ProtoReflect(), func(at protopath.Values) error {
		part, isMessage := at.Index(-1).Value.Interface().(protoreflect.Message)
		if !isMessage {
			return nil
		}
		switch part := part.Interface().(type) {
		case *hcmv3.HttpFilter:
			if part.GetConfigDiscovery() != nil {
				subscribe(resource.ExtensionType, part.GetName())
			}
		case *hcmv3.Rds:
			subscribe(resource.RouteType, part.GetRouteConfigName())
		case *clusterv3.Cluster:
			if name := part.GetEdsClusterConfig().GetServiceName(); name != "" {
				subscribe(resource.EndpointType, name)
			} else if part.GetEdsClusterConfig() != nil {
				subscribe(resource.EndpointType, part.GetName())
			}
		case *routev3.RouteAction:
			if isGRPC && part.GetCluster() != "" {
				subscribe(resource.ClusterType, part.GetCluster())
			}
		case *routev3.WeightedCluster_ClusterWeight:
			if isGRPC {
				subscribe(resource.ClusterType, part.GetName())
			}
		}
		return nil
	}))
}
