// Package networks finds the gateway through which each network is entered from the others.
package networks

import (
	"cmp"
	"fmt"
	"iter"
	"net/netip"
	"slices"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/registry/settings"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// RemoteClass is the class of a Gateway that only describes the way into a network.
const RemoteClass = "istio-remote"

// Address is where a gateway takes HBONE: at a hostname in a namespace, or at an IP on a network. Zero is nowhere.
type Address struct {
	Namespace, Hostname string
	Network             string
	IP                  netip.Addr
	Port                uint16
}

// Gateway is one address at which other networks can enter one.
type Gateway struct {
	// Address has its namespace and network set, whichever form it takes.
	Address        Address
	ServiceAccount string
	age            model.Age
	position       int // Among its Gateway's addresses.
}

// Networks are the derived network gateways.
type Networks struct {
	// Gateways is keyed by the uid of the Workload that stands for each.
	Gateways *krt.Collection[string, Gateway]

	mesh     *settings.Settings
	entrance *krt.Collection[string, Gateway]
	local    *krt.Singleton[Address] // Every pod reads this one, so none has to be recorded as doing so.
}

// New adds the network gateways to the inputs' graph.
func New(in *model.Inputs, mesh *settings.Settings) *Networks {
	n := &Networks{mesh: mesh}
	declared := krt.Expand("declared network gateways", in.Gateways.Collection, krt.Same, n.declared)
	byUID := krt.NewIndex(declared, func(key krt.Part[model.Key, string], _ Gateway) []string {
		return []string{key.Name}
	})
	n.Gateways = krt.Group("network gateways", byUID, krt.Same, first)
	byNetwork := krt.NewIndex(n.Gateways, func(_ string, g Gateway) []string { return []string{g.Address.Network} })
	n.entrance = krt.Group("network entrances", byNetwork, krt.Same, first)
	n.local = krt.NewSingleton(in.Graph, "local network entrance", krt.Same, func(ctx *krt.Context) Address {
		g, _ := n.entrance.Fetch(ctx, mesh.Fetch(ctx).Network)
		return g.Address
	})
	return n
}

// first picks the first address of the oldest Gateway.
func first[K any](_ *krt.Context, _ string, rivals iter.Seq2[K, Gateway]) (winner Gateway, found bool) {
	for _, g := range rivals {
		if !found || cmp.Or(g.age.Compare(winner.age), cmp.Compare(g.position, winner.position)) < 0 {
			winner, found = g, true
		}
	}
	return winner, found
}

func (n *Networks) declared(ctx *krt.Context, key model.Key, gateway *model.Gateway) map[string]Gateway {
	network := gateway.Labels.Get(config.LabelNetwork)
	at := slices.IndexFunc(gateway.Listeners, func(l model.Listener) bool { return l.Protocol == "HBONE" })
	if gateway.Class != RemoteClass || network == "" || at < 0 || !n.mesh.Discovers(ctx, key.Namespace) {
		return nil
	}
	port := gateway.Listeners[at].Port
	gateways := map[string]Gateway{}
	for i, address := range gateway.Addresses {
		text := address.Hostname
		if address.IP.IsValid() {
			text = address.IP.String()
		}
		if text != "" {
			gateways[fmt.Sprintf("NetworkGateway/%s/%s/%d", network, text, port)] = Gateway{
				Address: Address{
					Namespace: key.Namespace, Hostname: address.Hostname, Network: network, IP: address.IP, Port: port,
				},
				ServiceAccount: cmp.Or(gateway.Annotations.Get(config.AnnotationGatewayAccount),
					key.Name+"-"+RemoteClass),
				age: model.Age{Created: gateway.Created, Key: key}, position: i,
			}
		}
	}
	return gateways
}

// Entrance returns the gateway through which other networks reach the workloads on one, or zero.
func (n *Networks) Entrance(ctx *krt.Context, network string) Address {
	if network == n.mesh.Fetch(ctx).Network {
		return n.local.Fetch(ctx)
	}
	g, _ := n.entrance.Fetch(ctx, network)
	return g.Address
}

// DiagnoseEndpoints reports the first of an entry's endpoints that is on a network with no way in.
func (n *Networks) DiagnoseEndpoints(ctx *krt.Context, endpoints ...*networkingapi.WorkloadEntry) []diag.Diagnostic {
	local := n.mesh.Fetch(ctx).Network
	for _, e := range endpoints {
		if network := cmp.Or(e.GetNetwork(), local); network != local && n.Entrance(ctx, network) == (Address{}) {
			return []diag.Diagnostic{diag.Differs("spec", "No traffic goes to the endpoint %.100q, because it is on "+
				"network %.100q, which is not the cluster's and has no gateway.", e.GetAddress(), network).
				WithRemedy("Remove the network field if pods can reach that address, or add a Gateway of class " +
					RemoteClass + " for the network.").Quietly()}
		}
	}
	return nil
}
