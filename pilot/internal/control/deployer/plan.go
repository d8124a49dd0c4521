package deployer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/proxypod"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Object is one of a Gateway's objects, in its namespace.
type Object struct {
	Kind *Kind
	Name string
	// JSON is what to apply.
	JSON string
	// Borrowable means that an object of this name which is not the Gateway's is used as it is.
	Borrowable bool
}

// Fault says why a Gateway's objects cannot be written. The zero value is no fault.
type Fault struct {
	// Reason makes the Gateway not Accepted. Without one the fault is not the Gateway's, and may be transient.
	Reason  gatewayv1.GatewayConditionReason
	Message string
}

// Plan is what a Gateway should be made of. With a fault it has no objects, and those in the cluster are left alone.
type Plan struct {
	Fault   Fault
	objects []Object
	hash    uint64
	patched bool
	ingress bool
}

func (p *Plan) equal(other *Plan) bool {
	return p.Fault == other.Fault && p.patched == other.patched && slices.Equal(p.objects, other.objects)
}

// plan gives no result for a Gateway whose parameters have yet to be looked for.
func (g *Gateways) plan(ctx *krt.Context, key model.Key, gateway claimed) (*Plan, bool) {
	invalid := func(err error) (*Plan, bool) {
		return &Plan{Fault: Fault{gatewayv1.GatewayReasonInvalidParameters, err.Error()}}, true
	}
	if fault := gateway.check(); fault != (Fault{}) {
		return &Plan{Fault: fault}, true
	}
	if !g.deploys(gateway) {
		return &Plan{}, true
	}
	patches := g.defaultsOf(ctx, gateway.Spec.GatewayClassName)
	if named, err := parametersOf(gateway.Gateway); err != nil {
		return invalid(err)
	} else if named.Name != "" {
		parameters, lookedFor := g.Parameters.Fetch(ctx, named)
		if !lookedFor {
			return nil, false
		} else if parameters == nil {
			return invalid(fmt.Errorf("spec.infrastructure.parametersRef: ConfigMap %s does not exist", named))
		}
		patches = append(patches, parameters)
	}
	values, err := proxypod.FindValues(g.mesh.Settings.Install, func(key model.Key) (*corev1.ConfigMap, bool) {
		return g.System.Fetch(ctx, key)
	})
	if err != nil {
		return &Plan{Fault: Fault{Message: err.Error()}}, true
	}
	b := &blueprint{
		gateway: gateway, install: g.mesh.Settings.Install, mesh: g.mesh.Settings.Fetch(ctx), values: values,
		options:  g.options,
		selector: g.selector(ctx, key, gateway.objectName()),
	}
	if gateway.ingress {
		fromSets, _ := g.setPorts.Fetch(ctx, key)
		b.ports = append(gateway.ports(), fromSets...)
	}
	p := &Plan{patched: len(patches) > 0, ingress: gateway.ingress}
	if p.objects, err = b.build(patches); err != nil {
		return invalid(err)
	}
	digest := xxhash.New()
	for _, object := range p.objects {
		_, _ = digest.WriteString(object.JSON) // It never fails.
	}
	p.hash = digest.Sum64()
	return p, true
}

// check finds what keeps a Gateway from being deployed, whatever its patches are.
func (c claimed) check() Fault {
	if c.ingress {
		return c.checkAddresses()
	}
	if !slices.ContainsFunc(c.Spec.Listeners, func(l gatewayv1.Listener) bool {
		return validateListener(l) == Fault{}
	}) {
		return Fault{gatewayv1.GatewayReasonListenersNotValid, "spec.listeners: " + needsHBONE}
	}
	return Fault{}
}

// defaultsOf returns the oldest ConfigMap of a class's defaults, if it has any.
func (g *Gateways) defaultsOf(ctx *krt.Context, class gatewayv1.ObjectName) (oldest []*corev1.ConfigMap) {
	for _, configMap := range g.classDefaults.Fetch(ctx, string(class)) {
		oldest = append(oldest, configMap)
	}
	slices.SortFunc(oldest, func(a, b *corev1.ConfigMap) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
	})
	return oldest[:min(1, len(oldest))]
}

// selector keeps that of a Deployment which an early istiod made, since a selector cannot be changed.
func (g *Gateways) selector(ctx *krt.Context, gateway model.Key, name string) map[string]string {
	const earlyLabel = "istio.io/gateway-name"
	var d appsv1.Deployment
	if live, _ := g.Live[deployments].Fetch(ctx,
		model.Key{Namespace: gateway.Namespace, Name: name}); live.gateway == gateway.Name &&
		json.Unmarshal([]byte(live.object), &d) == nil && d.Spec.Selector != nil &&
		d.Spec.Selector.MatchLabels[earlyLabel] != "" {
		return d.Spec.Selector.MatchLabels
	}
	return map[string]string{config.LabelGatewayName: gateway.Name}
}

// Work is how a Gateway's objects differ from its plan.
type Work struct {
	Apply  []Object
	Delete []Leftover
	// seen is the state of the objects to apply, so that one more change to them is new work.
	seen []Live
	plan *Plan
}

// Leftover is an object of a Gateway's that is no longer wanted.
type Leftover struct {
	Kind      *Kind
	Name, UID string
}

func (w *Work) equal(other *Work) bool {
	return w.plan == other.plan && slices.Equal(w.Apply, other.Apply) && slices.Equal(w.Delete, other.Delete) &&
		slices.Equal(w.seen, other.seen)
}

func (g *Gateways) work(ctx *krt.Context, gateway model.Key, plan *Plan) (*Work, bool) {
	if len(plan.objects) == 0 {
		return nil, false
	}
	w, replaced := &Work{plan: plan}, false
	for _, object := range plan.objects {
		at := model.Key{Namespace: gateway.Namespace, Name: object.Name}
		live, present := g.Live[object.Kind].Fetch(ctx, at)
		if !present && object.Kind == services && object.Borrowable { // So that its deletion is new work.
			if borrowed, exists := g.mesh.Inputs.Services.Fetch(ctx, at); exists {
				live.uid = borrowed.UID
			}
		}
		if present && live.gateway != gateway.Name && object.Borrowable {
			continue
		}
		if !present || !object.Kind.satisfies(live, object.JSON) {
			w.Apply, w.seen = append(w.Apply, object), append(w.seen, live)
		} else if object.Kind == deployments {
			replaced = live.rolledOut
		}
	}
	// What a change of name leaves behind may still carry traffic, until the new pods have taken over.
	for _, kind := range Kinds {
		if kind == services && plan.ingress { // It still leads to the pods, and DNS may name its load balancer.
			continue
		}
		first := len(w.Delete)
		for key, live := range g.owned[kind].Fetch(ctx, gateway) {
			wanted := slices.ContainsFunc(plan.objects, func(o Object) bool {
				return o.Kind == kind && o.Name == key.Name
			})
			if !wanted && (kind.optional || replaced && kind != serviceAccounts) {
				w.Delete = append(w.Delete, Leftover{kind, key.Name, live.uid})
			}
		}
		slices.SortFunc(w.Delete[first:], func(a, b Leftover) int { return strings.Compare(a.Name, b.Name) })
	}
	return w, len(w.Apply)+len(w.Delete) > 0
}

// Outcome is what came of an attempt at some [Work].
type Outcome struct {
	Fault Fault
	plan  uint64
}

// reasonNameInUse says that an object which a Gateway needs exists, and is not the Gateway's.
const reasonNameInUse gatewayv1.GatewayConditionReason = "NameInUse"

// Done is the outcome of work that the API server took.
func (w *Work) Done() Outcome { return Outcome{plan: w.plan.hash} }

// InUse is the outcome of work that found an object of the same name that is not the Gateway's.
func (w *Work) InUse(o Object) Outcome {
	remedy := "Remove it, or give the Gateway's objects another name in the annotation " + annotationName
	if o.Kind == serviceAccounts {
		remedy = "To use that account or another one, name it in the annotation " + config.AnnotationGatewayAccount
	}
	return Outcome{
		Fault{reasonNameInUse, fmt.Sprintf(
			"%s %s exists and does not belong to this Gateway. %s", o.Kind.Name, o.Name, remedy)},
		w.plan.hash,
	}
}

// Invalid is the outcome of work with an object that the API server found invalid.
func (w *Work) Invalid(err error) Outcome {
	reason := gatewayv1.GatewayReasonInvalid
	if w.plan.patched {
		reason = gatewayv1.GatewayReasonInvalidParameters
	}
	return Outcome{Fault{reason, err.Error()}, w.plan.hash}
}

// Failed is the outcome of work that met any other error.
func (w *Work) Failed(err error) Outcome { return Outcome{Fault{Message: err.Error()}, w.plan.hash} }
