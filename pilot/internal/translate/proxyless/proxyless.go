// Package proxyless says, in the IR, what proxyless gRPC clients and servers do.
//
// What a name means can depend on who asks. So each function takes a key that holds only the facts that matter to it,
// and clients with equal keys share the result.
//
// What gRPC cannot enforce fails closed, with a diagnostic. Those name their object themselves, since they come up
// only while some client uses it.
package proxyless

import (
	"strconv"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/authz"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/endpoints"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/entries"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/gatewayapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/virtualservice"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Sources are what gRPC's configuration is derived from.
type Sources struct {
	Inputs    *model.Inputs
	Settings  *settings.Settings
	Entries   *entries.Entries
	Endpoints *endpoints.Endpoints
	Routes    *gatewayapi.Routes
	Policies  *authz.Policies
	Rules     *istioapi.Rules

	VirtualServices *virtualservice.Services
	Hosts           *virtualservice.Hosts
}

// Translator derives each part of gRPC's configuration when it is asked for that part.
type Translator struct {
	from Sources
	// tlsRules has the DestinationRules that decide about TLS.
	tlsRules *istioapi.Rules
}

// New adds the index that the translator needs to the graph of its sources.
func New(sources Sources) *Translator {
	// Only rules with tls settings count, so that one without cannot turn off the mTLS of another.
	return &Translator{sources, istioapi.New(sources.Inputs, sources.Settings, istioapi.HasTLS)}
}

// Workload is a pod or a WorkloadEntry, as policies select it.
type Workload struct {
	// Known is false for a client that is neither.
	Known     bool
	namespace string
	labels    krt.Labels
}

func (w Workload) caller() krt.Scoped { return krt.Scoped{Scope: w.namespace, Labels: w.labels} }

// Identify finds a client's pod or WorkloadEntry.
func (t *Translator) Identify(ctx *krt.Context, client ir.Client) Workload {
	self, _ := t.identify(ctx, client)
	return self
}

// identify also says where the client is. The locality that it gives counts if its workload has none.
func (t *Translator) identify(ctx *krt.Context, client ir.Client) (self Workload, place endpoints.Place) {
	key := model.Key{Namespace: client.Namespace, Name: client.Name}
	self.namespace = key.Namespace
	if pod, is := t.from.Inputs.Pods.Fetch(ctx, key); is && t.from.Settings.Discovers(ctx, key.Namespace) {
		self.Known, self.labels, place = true, pod.Labels, t.from.Endpoints.PlaceOf(ctx, pod)
	} else if entry, is := t.from.Entries.Workloads.Fetch(ctx, key); is {
		self.Known, self.labels, place = true, entry.Labels, endpoints.PlaceOfEntry(entry.Spec, entry.Labels)
	}
	if place.Locality == (model.Locality{}) {
		place.Locality = model.Locality{Region: client.Region, Zone: client.Zone, Subzone: client.Subzone}
	}
	return self, place
}

// Dialed returns the port that a client means by the target xds:///<name>, or zero. The host may be short, as in a
// pod's DNS, and the port may be left out if there is only one. The result has no service, since clients share it.
func (t *Translator) Dialed(ctx *krt.Context, name, namespace string) ir.Upstream {
	host, portText, hasPort := strings.Cut(name, ":")
	hostname, ref := t.lookUp(ctx, host, namespace)
	ports := t.from.Endpoints.Service(ctx, ref).Ports
	for _, port := range ports {
		if strconv.Itoa(int(port.Number)) == portText || !hasPort && len(ports) == 1 {
			return ir.Upstream{Hostname: hostname, Port: port.Number}
		}
	}
	return ir.Upstream{}
}

// lookUp returns the full name of a host and its service, or zero. Another namespace's ServiceEntry comes last, or
// one for the host cart.shop would take the calls that are meant for Service cart in namespace shop.
func (t *Translator) lookUp(ctx *krt.Context, host, namespace string) (hostname string, ref model.ServiceRef) {
	domain := "." + t.from.Settings.Domain
	forms := []string{host, host + "." + namespace + ".svc" + domain, host + ".svc" + domain, host + domain}
	if full, absolute := strings.CutSuffix(host, "."); absolute {
		forms = []string{host, full}
	}
	for _, form := range forms {
		switch service, found := t.from.Entries.Resolve(ctx, form, namespace); {
		case !found:
		case !service.Entry || service.Key.Namespace == namespace:
			return form, service
		case hostname == "":
			hostname, ref = form, service
		}
	}
	return hostname, ref
}

func warning(object model.ID, format string, args ...any) diag.Diagnostic {
	d := diag.New(diag.NotAsWritten, diag.Warning, format, args...)
	d.Object = object
	return d
}
