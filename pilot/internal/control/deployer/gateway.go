// Package deployer derives what the Gateway controller wants of the cluster: for each waypoint and ingress gateway of
// this revision the objects that run it, and the status of Gateways, their ListenerSets and their classes. It is pure.
// Package controller, below it, fills its inputs and applies its results.
//
// A gateway that runs is never harmed by bad input: its objects stay as they are and it keeps its address. Traffic
// would bypass a waypoint that had none, and DNS records follow an ingress gateway's.
package deployer

import (
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/proxypod"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/podcache"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// LiveSelector is the label selector of the objects of waypoints and ingress gateways.
const LiveSelector = config.LabelGatewayManaged + " in (" + attach.ManagedBy + "," + attach.IngressManagedBy + ")"

// labelClassDefaults, on a ConfigMap of the system namespace, names the class whose Gateways it patches.
const labelClassDefaults = attach.LabelClassDefaults

// Options say what the controller may do.
type Options struct {
	// Deploy is for writing each Gateway's objects, Status for writing status, and Class for creating the classes.
	Deploy, Status, Class bool
	// CopyMetadata gives a Gateway's own labels and annotations to its objects, unless it has infrastructure ones.
	CopyMetadata bool
	// RootConfigMap holds the CA's roots in each namespace.
	RootConfigMap string
}

// Inputs are what only the controller reads. They count as synced from the start, so that serving never waits for
// them, and the writer has to fill them before it acts on a result.
type Inputs struct {
	Gateways *krt.Input[model.Key, *gatewayv1.Gateway]
	Classes  *krt.Input[model.Key, *gatewayv1.GatewayClass]
	// DefaultRevision has one entry, if some revision has claimed the objects that name none.
	DefaultRevision *krt.Input[model.Key, string]
	// System has the system namespace's ConfigMaps that [Gateways.Reads] picks.
	System *krt.Input[model.Key, *corev1.ConfigMap]
	// Parameters has an entry for each key of [Gateways.Referenced] that has been looked for: nil if it is absent.
	Parameters *krt.Input[model.Key, *corev1.ConfigMap]
	// Live has the objects of each kind that match [LiveSelector].
	Live map[*Kind]*krt.Input[model.Key, Live]
	// Outcomes has the result of the last attempt at each Gateway's [Work].
	Outcomes *krt.Input[model.Key, Outcome]
}

// Sources are the parts of the mesh that the controller reads.
type Sources struct {
	Inputs    *model.Inputs
	Settings  *settings.Settings
	Cache     *podcache.Cache
	Ingresses *gatewayapi.Gateways
}

// Gateways are the controller's inputs and results. Each result but Plans has an entry only while there is something
// to do.
type Gateways struct {
	Inputs
	// Referenced has the ConfigMaps that Gateways name in parametersRef.
	Referenced *krt.Collection[model.Key, struct{}]
	Plans      *krt.Collection[model.Key, *Plan]
	Work       *krt.Collection[model.Key, *Work]
	// These three have the objects with the status that they should have.
	Statuses      Updates[gatewayv1.Gateway]
	SetStatuses   Updates[gatewayv1.ListenerSet]
	ClassStatuses *krt.Collection[model.Key, *gatewayv1.GatewayClass]
	// MissingClass has each built-in class while the cluster lacks it.
	MissingClass *krt.Collection[model.Key, *gatewayv1.GatewayClass]

	mesh          Sources
	options       Options
	classDefaults *krt.Index[string, model.Key, *corev1.ConfigMap]
	owned         map[*Kind]*krt.Index[model.Key, model.Key, Live]
	controls      *krt.Collection[model.Key, Control]
	setPorts      *krt.Collection[model.Key, []port]
	exposures     *krt.Collection[model.Key, *exposure]
	lookingUp     *krt.Collection[model.Key, struct{}]
}

// New adds the controller to the mesh's graph.
func New(mesh Sources, options Options) *Gateways {
	graph := mesh.Inputs.Graph
	g := &Gateways{mesh: mesh, options: options, owned: map[*Kind]*krt.Index[model.Key, model.Key, Live]{},
		Inputs: Inputs{
			Gateways:        input(graph, "Gateways to control", sameVersion[*gatewayv1.Gateway]),
			Classes:         input(graph, "GatewayClasses to control", sameVersion[*gatewayv1.GatewayClass]),
			DefaultRevision: input(graph, "default revision", krt.Same[string]),
			System:          input(graph, "gateway defaults", sameConfigMap),
			Parameters:      input(graph, "gateway parameters", sameConfigMap),
			Outcomes:        input(graph, "outcomes of gateway writes", krt.Same[Outcome]),
			Live:            map[*Kind]*krt.Input[model.Key, Live]{},
		}}
	for _, kind := range Kinds {
		g.Live[kind] = input(graph, "gateways' "+kind.Resource.Resource, krt.Same[Live])
		g.owned[kind] = krt.NewIndex(g.Live[kind].Collection, func(key model.Key, live Live) []model.Key {
			return []model.Key{{Namespace: key.Namespace, Name: live.gateway}}
		})
	}
	g.classDefaults = krt.NewIndex(g.System.Collection, func(_ model.Key, c *corev1.ConfigMap) []string {
		return []string{c.Labels[labelClassDefaults]}
	})
	ours := krt.Map("Gateways of this revision", g.Gateways.Collection, krt.Same, g.claim)
	byParameters := krt.NewIndex(ours, func(_ model.Key, gateway claimed) []model.Key {
		if key, err := parametersOf(gateway.Gateway); err == nil && key.Name != "" && g.deploys(gateway) {
			return []model.Key{key}
		}
		return nil
	})
	g.Referenced = krt.Group("ConfigMaps that Gateways name", byParameters, krt.Same, exists[claimed])
	g.findControls(ours)
	g.setPorts = krt.Map("ports of ListenerSets", mesh.Ingresses.Listeners, slices.Equal, portsOfSets)
	g.Plans = krt.Map("gateway plans", ours, (*Plan).equal, g.plan)
	g.Work = krt.Map("gateway objects to write", g.Plans, (*Work).equal, g.work)
	g.findLookUps()
	g.exposures = krt.Map("how ingress gateways run", ours, (*exposure).equal, g.exposure)
	g.Statuses = split("Gateway", krt.Map("Gateway statuses to write", ours, krt.Same, g.status))
	g.SetStatuses = split("ListenerSet",
		krt.Map("ListenerSet statuses to write", mesh.Inputs.ListenerSets.Collection, krt.Same, g.setStatus))
	g.ClassStatuses = krt.Map("GatewayClass statuses to write", g.Classes.Collection, krt.Same, g.classStatus)

	builtIn := krt.NewInput[model.Key](graph, "built-in GatewayClasses", krt.Same[*gatewayv1.GatewayClass])
	builtIn.Replace(builtInClasses())
	g.MissingClass = krt.Map("GatewayClass to create", builtIn.Collection, krt.Same,
		func(ctx *krt.Context, key model.Key, class *gatewayv1.GatewayClass) (*gatewayv1.GatewayClass, bool) {
			_, present := g.Classes.Fetch(ctx, key)
			return class, !present
		})
	return g
}

func input[V any](graph *krt.Graph, name string, equal func(a, b V) bool) *krt.Input[model.Key, V] {
	in := krt.NewInput[model.Key](graph, name, equal)
	in.Replace(nil)
	return in
}

func sameVersion[O metav1.Object](a, b O) bool {
	return a.GetResourceVersion() == b.GetResourceVersion()
}

func sameConfigMap(a, b *corev1.ConfigMap) bool {
	return a == b || a != nil && b != nil && sameVersion(a, b)
}

func exists[V any](*krt.Context, model.Key, iter.Seq2[model.Key, V]) (struct{}, bool) {
	return struct{}{}, true
}

// Reads reports whether a ConfigMap of the system namespace belongs in [Inputs.System].
func (g *Gateways) Reads(c *corev1.ConfigMap) bool {
	return c.Labels[labelClassDefaults] != "" ||
		slices.Contains(proxypod.ValuesConfigMaps(g.mesh.Settings.Install), model.KeyOf(c))
}
