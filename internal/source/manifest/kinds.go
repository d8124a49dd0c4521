package manifest

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"google.golang.org/protobuf/proto"
	networkingapi "istio.io/api/networking/v1alpha3"
	securityapi "istio.io/api/security/v1beta1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// kind says how objects of one kind are read and where they go.
type kind struct {
	group, name string
	versions    []string
	clusterWide bool
	read        func(reading) (value, error) // A nil value leaves the object out.
	clear       func(*model.Inputs)
	remove      func(*model.Inputs, model.Key) bool
}

// reading is one object on its way in.
type reading struct {
	meta     *metav1.ObjectMeta // With the namespace defaulted.
	document []byte
	install  model.Install
	warn     func(string)
}

var (
	v1                 = []string{"v1"}
	securityVersions   = []string{"v1", "v1beta1"}
	networkingVersions = []string{"v1", "v1beta1", "v1alpha3"}
	gatewayVersions    = []string{"v1", "v1beta1"}
)

var kinds = []kind{
	feeds(kind{name: "ConfigMap", versions: v1}, readMesh, (*config.Mesh).Equal,
		func(in *model.Inputs) *krt.Input[model.Key, *config.Mesh] { return in.Mesh }),
	feeds(kind{name: "Namespace", versions: v1, clusterWide: true}, readNamespace, krt.Same,
		func(in *model.Inputs) *krt.Input[model.Key, model.Namespace] { return in.Namespaces }),
	feeds(kind{name: "Node", versions: v1, clusterWide: true}, readNode, krt.Same,
		func(in *model.Inputs) *krt.Input[model.Key, model.Node] { return in.Nodes }),
	feeds(kind{name: "Pod", versions: v1}, readPod, (*model.Pod).Equal,
		func(in *model.Inputs) *krt.Input[model.Key, *model.Pod] { return in.Pods }),
	feeds(kind{name: "Service", versions: v1}, readService, (*model.Service).Equal,
		func(in *model.Inputs) *krt.Input[model.Key, *model.Service] { return in.Services }),
	feeds(kind{group: discoveryv1.GroupName, name: "EndpointSlice", versions: v1}, readSlice, (*model.EndpointSlice).Equal,
		func(in *model.Inputs) *krt.Input[model.Key, *model.EndpointSlice] { return in.Slices }),
	feeds(kind{group: "security.istio.io", name: "AuthorizationPolicy", versions: securityVersions},
		readPolicy[securityapi.AuthorizationPolicy](config.ValidateAuthorizationPolicy), (*model.AuthorizationPolicy).Equal,
		func(in *model.Inputs) *krt.Input[model.Key, *model.AuthorizationPolicy] {
			return in.AuthorizationPolicies
		}),
	feeds(kind{group: "security.istio.io", name: "PeerAuthentication", versions: securityVersions},
		readPolicy[securityapi.PeerAuthentication](config.ValidatePeerAuthentication), (*model.PeerAuthentication).Equal,
		func(in *model.Inputs) *krt.Input[model.Key, *model.PeerAuthentication] { return in.PeerAuthentications }),
	feeds(kind{group: "security.istio.io", name: "RequestAuthentication", versions: securityVersions},
		readPolicy[securityapi.RequestAuthentication](config.ValidateRequestAuthentication), (*model.RequestAuthentication).Equal,
		func(in *model.Inputs) *krt.Input[model.Key, *model.RequestAuthentication] {
			return in.RequestAuthentications
		}),
	feeds(kind{group: model.NetworkingGroup, name: "ServiceEntry", versions: networkingVersions}, readServiceEntry, (*model.ServiceEntry).Equal,
		func(in *model.Inputs) *krt.Input[model.Key, *model.ServiceEntry] { return in.ServiceEntries }),
	feeds(kind{group: model.NetworkingGroup, name: "WorkloadEntry", versions: networkingVersions},
		readCustom[networkingapi.WorkloadEntry](config.ValidateWorkloadEntry), (*model.WorkloadEntry).Equal,
		func(in *model.Inputs) *krt.Input[model.Key, *model.WorkloadEntry] { return in.WorkloadEntries }),
	feeds(kind{group: model.NetworkingGroup, name: "DestinationRule", versions: networkingVersions},
		readCustom[networkingapi.DestinationRule](config.ValidateDestinationRule), (*model.DestinationRule).Equal,
		func(in *model.Inputs) *krt.Input[model.Key, *model.DestinationRule] { return in.DestinationRules }),
	feeds(kind{group: gatewayv1.GroupName, name: "GatewayClass", versions: gatewayVersions, clusterWide: true},
		readGatewayAPI(model.NewGatewayClass), krt.Same,
		func(in *model.Inputs) *krt.Input[model.Key, model.GatewayClass] { return in.GatewayClasses }),
	feeds(kind{group: gatewayv1.GroupName, name: "Gateway", versions: gatewayVersions}, readGatewayAPI(model.NewGateway), (*model.Gateway).Equal,
		func(in *model.Inputs) *krt.Input[model.Key, *model.Gateway] { return in.Gateways }),
	feeds(kind{group: gatewayv1.GroupName, name: "HTTPRoute", versions: gatewayVersions}, readGatewayAPI(model.NewHTTPRoute), (*model.Route).Equal,
		func(in *model.Inputs) *krt.Input[model.Key, *model.Route] { return in.HTTPRoutes }),
	feeds(kind{group: gatewayv1.GroupName, name: "GRPCRoute", versions: v1}, readGatewayAPI(model.NewGRPCRoute), (*model.Route).Equal,
		func(in *model.Inputs) *krt.Input[model.Key, *model.Route] { return in.GRPCRoutes }),
	feeds(kind{group: gatewayv1.GroupName, name: "ReferenceGrant", versions: gatewayVersions},
		readGatewayAPI(model.NewReferenceGrant), (*model.ReferenceGrant).Equal,
		func(in *model.Inputs) *krt.Input[model.Key, *model.ReferenceGrant] { return in.ReferenceGrants }),
}

// Clear empties every input and marks it synced.
func Clear(in *model.Inputs) {
	for _, k := range kinds {
		k.clear(in)
	}
}

// errSkip is how a reader leaves an object out.
var errSkip = errors.New("of no use to the mesh")

// value is a model with its type forgotten.
type value interface {
	set(*model.Inputs)
	delete(*model.Inputs)
	equal(value) bool
}

type typed[V any] struct {
	key   model.Key
	model V
	input func(*model.Inputs) *krt.Input[model.Key, V]
	same  func(a, b V) bool
}

func (t typed[V]) set(in *model.Inputs)    { t.input(in).Set(t.key, t.model) }
func (t typed[V]) delete(in *model.Inputs) { t.input(in).Delete(t.key) }

func (t typed[V]) equal(other value) bool {
	o, ok := other.(typed[V])
	return ok && t.same(t.model, o.model)
}

func feeds[V any](k kind, read func(reading) (V, error), same func(a, b V) bool, input func(*model.Inputs) *krt.Input[model.Key, V]) kind {
	k.clear = func(in *model.Inputs) { input(in).Replace(nil) }
	k.remove = func(in *model.Inputs, key model.Key) bool { return remove(in.Graph, input(in), key) }
	k.read = func(r reading) (value, error) {
		v, err := read(r)
		switch {
		case errors.Is(err, errSkip):
			return nil, nil
		case errors.Is(err, model.ErrUnknownDistribution):
			r.warn(err.Error())
		case err != nil:
			return nil, err
		}
		return typed[V]{model.KeyOf(r.meta), v, input, same}, nil
	}
	return k
}

func readMesh(r reading) (*config.Mesh, error) {
	if wanted := r.install.MeshConfigMap(); model.KeyOf(r.meta) != wanted {
		if r.meta.Name == wanted.Name {
			r.warn("skipped, since mesh settings are read only in namespace " + wanted.Namespace)
		}
		return nil, errSkip
	}
	configMap, err := decode[corev1.ConfigMap](r)
	if err != nil {
		return nil, err
	}
	if _, has := configMap.Data[config.MeshKey]; !has {
		r.warn(model.NoMeshKey)
	}
	mesh, err := config.ParseMesh(configMap.Data[config.MeshKey])
	if err != nil {
		return nil, fmt.Errorf("data.%s: %w", config.MeshKey, err)
	}
	return mesh, nil
}

func readCustom[T any, S interface {
	*T
	proto.Message
}](validate func(S) error) func(reading) (*model.Custom[S], error) {
	return func(r reading) (*model.Custom[S], error) {
		if !r.install.Reads(r.meta) {
			r.warn("skipped, since its " + config.LabelRevision + " label names another revision")
			return nil, errSkip
		}
		// A misplaced or mistyped field would otherwise change what a policy means without a word.
		if err := refuseUnknown[envelope](r.document); err != nil {
			return nil, err
		}
		object, err := model.NewCustom[T, S](r.document)
		if err != nil {
			return nil, err
		}
		if object.Unreadable != "" {
			return nil, unreadable(r.document, S(new(T)), object.Unreadable)
		}
		return object, validate(object.Spec)
	}
}

func readPolicy[T any, S interface {
	*T
	proto.Message
}](validate func(S) error) func(reading) (*model.Custom[S], error) {
	return func(r reading) (*model.Custom[S], error) {
		policy, err := readCustom[T](validate)(r)
		if err != nil {
			return nil, err
		}
		return policy, checkEmptied(r)
	}
}

func readServiceEntry(r reading) (*model.ServiceEntry, error) {
	if _, err := readCustom[networkingapi.ServiceEntry](config.ValidateServiceEntry)(r); err != nil {
		return nil, err
	}
	entry, err := model.NewServiceEntry(r.document)
	if err != nil {
		return nil, err
	}
	for i, stored := range entry.VIPs {
		if _, err := netip.ParseAddr(stored.Value); err != nil || stored.Host == "" {
			r.warn(fmt.Sprintf("status.addresses[%d] is ignored, since it is not a host and an IP address", i))
		}
	}
	return entry, nil
}

func readGatewayAPI[T any, O interface {
	*T
	metav1.Object
}, V comparable](convert func(O) (V, error)) func(reading) (V, error) {
	return func(r reading) (none V, err error) {
		// A route or a grant that lacks a misspelt field would match more.
		object, err := decode[T](r, "spec")
		if err != nil {
			return none, err
		}
		O(object).SetNamespace(r.meta.Namespace)
		v, err := convert(object)
		if err == nil && v == none {
			err = errSkip
		}
		return v, err
	}
}

func kindOf(group, name string) int {
	return slices.IndexFunc(kinds, func(k kind) bool { return k.group == group && k.name == name })
}

// Reads reports whether the mesh reads objects of a kind.
func Reads(group, kind string) bool { return kindOf(group, kind) >= 0 }

// Validate checks an object in JSON, of a kind that the mesh reads, as [Parse] would for any revision.
func Validate(group, kind string, object []byte) error {
	_, err := kinds[kindOf(group, kind)].read(reading{meta: &metav1.ObjectMeta{}, document: object, warn: func(string) {}})
	return err
}
