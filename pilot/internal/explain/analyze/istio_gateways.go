package analyze

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istiogateway"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/virtualservice"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file rewords what the derivation says of Istio's Gateways. An application's files often have a Gateway and not
// its pods, or a VirtualService and not its Gateway. That is a fault only if a name seems to be misspelt.

// inContext returns a diagnostic of the derivation's as it applies to the input.
func (a *analyzer) inContext(d diag.Diagnostic) diag.Diagnostic {
	switch kind := kinds.OfID(d.Object); {
	case kind == kinds.IstioGateway && d.Code == diag.NotFound && d.Field == selectorField:
		return a.unlessElsewhere(d, a.nearGatewayLabel(d.Object), "If its pods are in other files, add those.")
	case kind == kinds.VirtualService && d.Code == diag.NotFound && d.Field == "spec.gateways":
		return a.unlessElsewhere(d, a.nearGateway(d), "If that Gateway is in other files, add those.")
	case kind == kinds.Ingress && d.Code == diag.NotFound && (d.Field == "" || d.Field == "spec.ingressClassName"):
		return a.unlessElsewhere(d, "", "If that is in other files, add those.") // Its gateway, or its class.
	case (kind == kinds.AuthorizationPolicy || kind == kinds.RequestAuthentication) && d.Code == diag.NotFound:
		d.Remedy = cmp.Or(a.targetOfIstios(d), d.Remedy)
	case kind == kinds.DestinationRule && d.Code == diag.NeedsWaypoint:
		if a.gateways.unseen[a.hostOfRule(d.Object.Key)] {
			d.Severity = diag.None
		}
	}
	return d
}

func (a *analyzer) unlessElsewhere(d diag.Diagnostic, suggestion, elsewhere string) diag.Diagnostic {
	switch {
	case suggestion != "":
		d.Severity, d.Remedy = a.severityOfAbsence(), suggestion
	case !a.Live():
		d.Severity, d.Remedy = diag.Info, elsewhere+" "+d.Remedy
	}
	return d
}

var missingTarget = regexp.MustCompile(`Gateway (\S+) does not exist`)

// targetOfIstios is the remedy for a policy whose missing target has the name of one of Istio's Gateways.
func (a *analyzer) targetOfIstios(d diag.Diagnostic) string {
	for _, match := range missingTarget.FindAllStringSubmatch(d.Message, -1) {
		key := model.Key{Namespace: d.Object.Key.Namespace, Name: match[1]}
		if _, exists := a.IstioServers.All.Fetch(a.ctx, kinds.IstioGateway.ID(key)); exists {
			return key.String() + " is Istio's kind of Gateway, which cannot be a target. Put the policy in the " +
				"namespace of the gateway's pods, with a selector for them in place of targetRefs."
		}
	}
	return ""
}

func (a *analyzer) hostOfRule(key model.Key) string {
	rule, _ := a.DestinationRules.Fetch(a.ctx, key)
	if host := rule.Spec.GetHost(); strings.Contains(host, ".") {
		return host
	}
	return a.mesh.Install.Hostname(model.Key{Namespace: key.Namespace, Name: rule.Spec.GetHost()})
}

// nearGatewayLabel suggests a label of some gateway's pods in place of one in a selector.
func (a *analyzer) nearGatewayLabel(id model.ID) (suggestion string) {
	gateway, _ := a.IstioServers.All.Fetch(a.ctx, id)
	present := func() (pairs []string) {
		for _, w := range a.labelled[label{scope: krt.Everywhere}] {
			for key, value := range w.Labels.All() {
				if !w.Captured && istiogateway.IsGatewayPod(w.Labels) {
					pairs = append(pairs, key+"="+value)
				}
			}
		}
		return pairs
	}
	for key, value := range gateway.Selector.All() {
		suggestion = cmp.Or(suggestion, a.suggest("labels of gateways", key+"="+value, present))
	}
	// The gateway chart and istioctl label the same gateway differently.
	for _, w := range a.labelled[label{krt.Everywhere, "istio", "ingress"}] {
		if gateway.Selector.Get("istio") == "ingressgateway" {
			return cmp.Or(suggestion, "The pods of "+w.Group+" have istio=ingress. Did you mean that?")
		}
	}
	return suggestion
}

// nearGateway suggests one in place of the missing Gateway that a diagnostic names.
func (a *analyzer) nearGateway(d diag.Diagnostic) string {
	service, _ := a.IstioRoutes.All.Fetch(a.ctx, d.Object.Key)
	at := slices.IndexFunc(service.Gateways, func(id model.ID) bool {
		return strings.Contains(d.Message, " "+id.Key.String()+" ")
	})
	if at < 0 {
		return ""
	}
	missing := service.Gateways[at].Key
	if _, ofAPI := a.Gateways.Fetch(a.ctx, missing); ofAPI {
		return d.Remedy
	}
	var names []string
	for id := range a.IstioServers.All.All(a.ctx) {
		if id.Kind == kinds.IstioGateway.ID(id.Key).Kind {
			names = append(names, id.Key.String())
		}
	}
	slices.Sort(names)
	if at := slices.IndexFunc(names, func(name string) bool {
		return strings.HasSuffix(name, "/"+missing.Name)
	}); at >= 0 &&
		missing.Namespace == d.Object.Key.Namespace {
		return "To name the Gateway of another namespace, write " + names[at] + "."
	}
	return a.suggest("Istio's Gateways", missing.String(), func() []string { return names })
}

// indexUnattached notes the destinations of the VirtualServices whose Gateways are not in the files.
func (a *analyzer) indexUnattached() {
	for id := range a.mesh.Missing {
		if id.Kind != virtualservice.Kind {
			continue
		}
		service, _ := a.IstioRoutes.All.Fetch(a.ctx, id.Key)
		for i := range service.HTTP {
			for d := range service.HTTP[i].Destinations {
				a.gateways.unseen[d.Host] = true
			}
		}
		for _, rule := range slices.Concat(service.TLS, service.TCP) {
			for _, backend := range rule.Backends {
				a.gateways.unseen[backend.Host] = true
			}
		}
	}
}
