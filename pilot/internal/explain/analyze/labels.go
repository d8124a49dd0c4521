package analyze

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/proxypod"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/simulate"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file checks labels and annotations against the table in keys.go.

// metadata is an object's labels and annotations.
type metadata struct{ labels, annotations map[string]string }

// gatherMetadata takes that of files as it was written, and that of a cluster's other objects from their models.
func (a *analyzer) gatherMetadata() map[model.ID]metadata {
	all := map[model.ID]metadata{}
	addModels(a, all, kinds.AuthorizationPolicy, a.AuthorizationPolicies)
	addModels(a, all, kinds.PeerAuthentication, a.PeerAuthentications)
	addModels(a, all, kinds.RequestAuthentication, a.RequestAuthentications)
	addModels(a, all, kinds.ServiceEntry, a.ServiceEntries)
	addModels(a, all, kinds.WorkloadEntry, a.WorkloadEntries)
	addModels(a, all, kinds.DestinationRule, a.DestinationRules)
	addModels(a, all, kinds.VirtualService, a.VirtualServices)
	addModels(a, all, kinds.IstioGateway, a.IstioGateways)
	addModels(a, all, kinds.Gateway, a.Gateways)
	addModels(a, all, kinds.ListenerSet, a.ListenerSets)
	addModels(a, all, kinds.BackendTLSPolicy, a.BackendTLSPolicies)
	for kind, routes := range a.routes() {
		addModels(a, all, kind, routes)
	}
	for id, meta := range a.Metadata {
		if id.Kind != kinds.Pod.Name {
			all[id] = metadata{meta.Labels, meta.Annotations}
		}
	}
	return all
}

func addModels[V interface{ Metadata() model.Meta }](
	a *analyzer, to map[model.ID]metadata, kind *kinds.Kind, objects *krt.Input[model.Key, V],
) {
	for key, object := range objects.All(a.ctx) {
		meta := object.Metadata()
		to[kind.ID(key)] = metadata{maps.Collect(meta.Labels.All()), maps.Collect(meta.Annotations.All())}
	}
}

// subject is an object whose keys are checked. For a pod, id is that of its template if it has one.
type subject struct {
	id   model.ID
	kind string
	metadata
	// proxy marks a Gateway, or a pod of one.
	proxy bool
	// injected marks a pod that is meant for injection as a gateway.
	injected bool
}

func (a *analyzer) labels() {
	var subjects []subject
	for id, meta := range a.metadata {
		subjects = append(subjects, subject{id, id.Kind, meta, id.Kind == kinds.Gateway.Name, false})
	}
	for _, w := range a.labelled[label{scope: krt.Everywhere}] {
		if w.Pod {
			meta := metadata{maps.Collect(w.Labels.All()), a.PodAnnotations[keyOf(w)]}
			subjects = append(subjects, subject{a.Origin(keyOf(w)), kinds.Pod.Name, meta,
				a.isGateway(w) || proxypod.IsGateway(meta.labels, meta.annotations), a.meantForInjection(keyOf(w))})
		}
	}
	for _, s := range subjects {
		if s.labels[config.LabelGatewayManaged] != "" { // What a Gateway's controller makes has the Gateway's keys.
			continue
		}
		for key, value := range s.labels {
			a.checkKey(s, asLabel, key, value)
		}
		for key, value := range s.annotations {
			a.checkKey(s, asAnnotation, key, value)
		}
		a.checkOtherKeys(s)
	}
}

// keySort is labels or annotations, and the other of the two.
type keySort struct {
	name       string
	table      map[string]meshKey
	other      string
	otherTable map[string]meshKey
}

var (
	asLabel      = keySort{"label", meshLabels, "annotation", meshAnnotations}
	asAnnotation = keySort{"annotation", meshAnnotations, "label", meshLabels}
)

func (a *analyzer) checkKey(s subject, sort keySort, key, value string) {
	bad := func(severity diag.Severity, remedy, format string, args ...any) {
		a.add(s.id, diag.New(diag.BadLabel, severity, "The %s %s%s", sort.name, key, fmt.Sprintf(format, args...)).
			WithRemedy(remedy))
	}
	has := func(key string) bool { return s.labels[key] != "" || s.annotations[key] != "" }
	entry, known := sort.table[key]
	_, isOther := sort.otherTable[key]
	switch {
	case isOther:
		if s.labels[key] == "" || s.annotations[key] == "" {
			bad(diag.Error, "Move it to metadata."+sort.other+"s.", " has no effect, because the mesh reads it only "+
				"from the %ss.", sort.other)
		}
	case !known && startsWithAny(key, passiveKeys):
	case !known:
		if near := a.near(key, sort); near != "" && !has(near) {
			bad(diag.Error, "Did you mean "+near+"?", " means nothing to the mesh.")
		} else if isIstioKey(key) && isRead(s) && (!s.proxy || !startsWithAny(key, proxyKeys)) &&
			(!proxypod.IsGateway(s.labels, s.annotations) || !slices.Contains(injectionKeys, key)) {
			a.add(s.id, unreadKey(sort.name, key))
		}
	case simulate.MakesPods(s.kind) && slices.Contains(entry.kinds, kinds.Pod.Name):
		if !a.podsHave(s.id, key, value) {
			bad(diag.Error, "Move it to the "+sort.name+"s of the pod template.", " has no effect on a %s itself.",
				s.kind)
		}
	case !slices.Contains(entry.kinds, s.kind):
		// Tools put the same labels on every object, and those that enrol pods or bind services are harmless there.
		common := sort.name == "label" && (key == config.LabelDataplaneMode || !slices.Contains(bindable, s.kind))
		if isRead(s) && !common {
			bad(diag.Warning, "It is read on these kinds: "+strings.Join(entry.kinds, ", ")+".",
				" has no effect on this %s.", s.kind)
		}
	case entry.values != nil && !slices.Contains(entry.values, value):
		bad(diag.Error, "Its value must be "+strings.Join(entry.values, " or ")+".", "=%s has no effect.", value)
	case entry.needs != "" && !a.hasCompanion(s, key, entry.needs):
		bad(diag.Warning, "Add that label, or remove this "+sort.name+".", " has no effect without the label %s.",
			entry.needs)
	}
}

// isRead reports whether the mesh reads the metadata of an object's kind.
func isRead(s subject) bool {
	return s.kind == kinds.Pod.Name || kinds.OfID(s.id).Implemented() && s.kind != kinds.ConfigMap.Name &&
		s.kind != kinds.Node.Name && s.kind != kinds.EndpointSlice.Name
}

// near remembers its answers, since a few keys are on nearly every object.
func (a *analyzer) near(key string, sort keySort) string {
	at := [...]string{sort.name, key}
	if _, known := a.nearKeys[at]; !known {
		a.nearKeys[at] = nearKey(key, sort.table)
	}
	return a.nearKeys[at]
}

func unreadKey(sort, key string) diag.Diagnostic {
	d := diag.NoEffect("", "The %s %s has no effect, because Mizzen does not read it.", sort, key)
	switch {
	case strings.HasPrefix(key, "traffic.sidecar.istio.io/"):
		return diag.NoEffect("",
			"The %s %s has no effect: it is for sidecars, and ambient mode captures all of a pod's "+
				"TCP traffic.", sort, key).
			WithRemedy("Remove it. To let plaintext reach a port, use portLevelMtls in a " +
				"PeerAuthentication.")
	case key == "networking.istio.io/exportTo":
		return diag.NoEffect("", "The %s %s has no effect on callers. It only limits where a VirtualService can send.",
			sort, key).
			WithRemedy("Every namespace can call a Service. Restrict its callers with an AuthorizationPolicy.")
	case strings.Contains(key, "sidecar.istio.io/") || startsWithAny(key, []string{"proxy.", "inject."}):
		return diag.NoEffect("", "The %s %s has no effect: it is for sidecars, which Mizzen does not run.", sort, key)
	}
	return d
}

// hasCompanion reports whether the label that a key needs is there. A key that names a namespace goes only with a label
// on its own object. Any other also goes with the namespace's, and on a namespace with those of its services.
func (a *analyzer) hasCompanion(s subject, key, needs string) bool {
	if s.labels[needs] != "" || strings.HasSuffix(key, "-namespace") {
		return s.labels[needs] != ""
	}
	namespace, _ := a.Namespaces.Fetch(a.ctx, model.Key{Name: s.id.Key.Namespace})
	return namespace.Labels.Has(needs) || s.kind == kinds.Namespace.Name && key != config.LabelCanary
}

// checkOtherKeys looks at the keys whose effect depends on their value or their kind.
func (a *analyzer) checkOtherKeys(s subject) {
	sidecars := func(key, value string) {
		a.add(s.id, diag.NoEffect("", "%s=%s asks for sidecars, which Mizzen does not inject.", key, value).
			WithRemedy("Use the label "+config.LabelDataplaneMode+"=ambient instead."))
	}
	const injection = "istio-injection"
	switch s.kind {
	case kinds.Namespace.Name:
		if s.labels[injection] == "enabled" && !a.injectsGatewaysOnly(s.id.Key.Name) {
			sidecars(injection, "enabled")
		}
	case kinds.Pod.Name:
		if cmp.Or(s.labels[inject], s.annotations[inject]) == "true" && !s.injected {
			sidecars(inject, "true")
		}
	case kinds.Service.Name:
		a.checkService(s)
	}
	ref, isService := attach.Target(s.id).Service()
	if isService && s.labels[config.LabelIngressUseWaypoint] == "true" && len(a.gateways.calls[ref]) == 0 {
		a.add(s.id, diag.New(diag.Ignored, diag.Info, "The label %s has no effect, because no ingress gateway that "+
			"Mizzen configures routes to this service.", config.LabelIngressUseWaypoint).
			WithRemedy("Route to it from a Gateway of the class "+attach.IngressClass+", or from one of Istio's. For "+
				"another ingress controller, put its pods in the mesh instead."))
	}
}

func (a *analyzer) checkService(s subject) {
	service, served := a.Services.Fetch(a.ctx, s.id.Key)
	if name := s.labels[config.LabelUseWaypoint]; !served && name != "" && name != "none" {
		a.add(s.id, diag.NoEffect("", "The label %s has no effect on an ExternalName Service, which is only an alias "+
			"in DNS.", config.LabelUseWaypoint).
			WithRemedy("Label the Service or ServiceEntry that the alias leads to."))
	}
	for _, key := range topologyKeys {
		if served && strings.EqualFold(s.annotations[key], "auto") && service.Distribution == model.DistributionUnset {
			a.add(s.id,
				diag.NoEffect("", "The annotation %s has no effect on callers in the mesh, whose connections do "+
					"not pass through kube-proxy.", key).
					WithRemedy("Set spec.trafficDistribution: PreferSameZone instead."))
		}
	}
}

func (a *analyzer) podsHave(id model.ID, key, value string) bool {
	return slices.ContainsFunc(a.workloads[id.Key.Namespace], func(w *reach.Workload) bool {
		return w.Pod && a.Origin(keyOf(w)) == id && cmp.Or(w.Labels.Get(key), a.PodAnnotations[keyOf(w)][key]) == value
	})
}
