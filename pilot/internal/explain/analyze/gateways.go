package analyze

import (
	"slices"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/attach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/simulate"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file follows the routes of ingress gateways to the pods behind them.

// gatewayIndex has what is known of the ingress gateways.
type gatewayIndex struct {
	// pods has all of theirs, and podsOf one of each kind for each Gateway.
	pods   map[*reach.Workload]bool
	podsOf map[model.Key][]*reach.Workload
	// calls has, for each service, the ports that gateways send to, with the routes that make them do so.
	calls map[model.ServiceRef]map[call][]model.ID
	// tunnels has those that they open, and one with no server for each of podsOf.
	tunnels []simulate.Tunnel
	// unseen has the hostnames that the files route to from gateways whose pods they do not have.
	unseen map[string]bool
}

// call is a gateway's traffic to one port of a service. The key is zero for a gateway whose pods are not in the files.
type call struct {
	gateway model.Key
	ir.Upstream
}

func (a *analyzer) isGateway(w *reach.Workload) bool { return a.gateways.pods[w] && !w.Captured }

// gatewayAccounts lists the identities of the ingress gateways.
func (a *analyzer) gatewayAccounts() (accounts []model.Key) {
	for _, site := range a.mesh.Sites {
		accounts = append(accounts, a.accountsOf(site.Key)...)
	}
	return accounts
}

// accountsOf is empty for a Gateway that has no pods, and that lets them have any account.
func (a *analyzer) accountsOf(gateway model.Key) (accounts []model.Key) {
	site, ofAPI := a.Ingresses.Sites.Fetch(a.ctx, gateway)
	proxies, running := a.GatewayProxies().Proxies(a.ctx, gateway)
	for _, p := range proxies {
		if account := (model.Key{Namespace: p.Namespace, Name: p.Edge.Account}); (running ||
			ofAPI && site.Account != "") && !slices.Contains(accounts, account) {
			accounts = append(accounts, account)
		}
	}
	return accounts
}

func (a *analyzer) indexGateways() {
	x := &a.gateways
	x.pods, x.podsOf = map[*reach.Workload]bool{}, map[model.Key][]*reach.Workload{}
	x.calls, x.unseen = map[model.ServiceRef]map[call][]model.ID{}, map[string]bool{}
	a.indexUnattached()
	if len(a.mesh.Sites) == 0 {
		return
	}
	for _, w := range a.mesh.Workloads {
		if pod, exists := a.Pods.Fetch(a.ctx, keyOf(w)); w.Pod && exists &&
			a.GatewayProxies().IsProxy(a.ctx, w.Namespace, pod) {
			x.pods[w] = true
		}
	}
	for _, site := range a.mesh.Sites {
		key := site.Key
		a.indexServers(site)
		proxies, _ := a.GatewayProxies().Proxies(a.ctx, key)
		for _, p := range proxies {
			like := a.selected(krt.Scoped{Scope: p.Namespace, Labels: p.Labels})
			if at := slices.IndexFunc(like, func(w *reach.Workload) bool { return x.pods[w] }); at >= 0 {
				x.podsOf[key] = append(x.podsOf[key], like[at])
				x.tunnels = append(x.tunnels, simulate.Tunnel{From: like[at]})
			}
		}
	}
	for kind, routes := range a.routes() {
		for key := range routes.All(a.ctx) {
			for gateway, u := range a.Ingresses.UpstreamsOf(a.ctx, kind.ID(key)) {
				x.addCall(call{gateway, u}, kind.ID(key))
			}
		}
	}
}

// indexServers adds the pods and the calls of a site's servers.
func (a *analyzer) indexServers(site *reach.Site) {
	for _, w := range site.Pods {
		a.gateways.pods[w] = true
	}
	if site.StandIn != nil && a.Live() {
		return
	}
	ofAPI := a.routes()
	for _, w := range site.Configs() {
		for route, u := range w.Ingress.Calls {
			if ofAPI[kinds.OfID(route)] == nil {
				a.gateways.addCall(call{site.Key, u}, route)
				a.gateways.unseen[u.Hostname] = a.gateways.unseen[u.Hostname] || site.StandIn != nil
			}
		}
	}
}

func (x *gatewayIndex) addCall(c call, route model.ID) {
	if x.calls[c.Service] == nil {
		x.calls[c.Service] = map[call][]model.ID{}
	}
	if routes := x.calls[c.Service][c]; len(routes) == 0 || routes[len(routes)-1] != route {
		x.calls[c.Service][c] = append(routes, route)
	}
}

func refOf(s *reach.Service) model.ServiceRef {
	return model.ServiceRef{Key: serviceID(s).Key, Entry: s.Entry}
}

// callsTo lists the gateways' calls to a service, in order.
func (a *analyzer) callsTo(s *reach.Service) (calls []call) {
	for c := range a.gateways.calls[refOf(s)] {
		if c.Hostname == s.Hostname {
			calls = append(calls, c)
		}
	}
	slices.SortFunc(calls, func(a, b call) int {
		if order := a.gateway.Compare(b.gateway); order != 0 {
			return order
		}
		return int(a.Port) - int(b.Port)
	})
	return calls
}

// usesWaypoint reports whether the gateways send to a service through its waypoint.
func (a *analyzer) usesWaypoint(s *reach.Service) bool {
	return a.Bindings.ForService(a.ctx, refOf(s)).Ingress && len(s.Addresses) > 0
}

// admitsGateway reports whether a service's pod may let in a gateway that routes to it, on one of the pod's ports.
func (a *analyzer) admitsGateway(s *reach.Service, w *reach.Workload, port uint16) bool {
	return !a.usesWaypoint(s) && slices.ContainsFunc(a.callsTo(s), func(c call) bool {
		accounts := a.accountsOf(c.gateway)
		return s.Target(w, c.Port) == port &&
			(accounts == nil || slices.ContainsFunc(accounts, func(as model.Key) bool {
				reason, _ := w.RefusesAccount(a.values.TrustDomain, as, port)
				return reason == ""
			}))
	})
}

// behindGateways checks the first hop of each route's traffic.
func (a *analyzer) behindGateways() {
	for _, s := range a.mesh.Services {
		calls := a.callsTo(s)
		if len(calls) == 0 {
			continue
		}
		servers := a.backends(s)
		if a.usesWaypoint(s) {
			servers = nil
			for _, waypoint := range s.Waypoints() {
				servers = append(servers, firstOf(a.mesh.GatewayPods(waypoint))...)
			}
		}
		for _, w := range servers {
			for _, c := range calls {
				for _, pod := range a.gateways.podsOf[c.gateway] {
					if w.Captured || w.IsWaypoint() {
						a.gateways.tunnels = append(a.gateways.tunnels, simulate.Tunnel{From: pod, To: w})
					}
				}
				if w.IsWaypoint() {
					a.gatewayRefusedAtWaypoint(c, s, w)
				} else if port := s.Target(w, c.Port); port != 0 && c.gateway != (model.Key{}) && a.inSubset(c, w) {
					a.gatewayRefused(c, s, w, port)
					a.skippedWorkloadWaypoint(c, w)
				}
			}
		}
	}
}

// inSubset reports whether a call can go to a pod of its service.
func (a *analyzer) inSubset(c call, w *reach.Workload) bool {
	return c.Subset == "" || slices.ContainsFunc(a.gateways.podsOf[c.gateway], func(pod *reach.Workload) bool {
		return pod.Ingress != nil && pod.Ingress.SendsTo(c.Upstream, w)
	})
}

func (a *analyzer) gatewayRefused(c call, s *reach.Service, w *reach.Workload, port uint16) {
	for _, account := range a.accountsOf(c.gateway) {
		reason, rules := w.RefusesAccount(a.values.TrustDomain, account, port)
		if len(rules) == 0 {
			continue
		}
		remedy := "Allow the principal " + a.principalOf(account) + " at those pods."
		if len(s.Waypoints()) > 0 && len(s.Addresses) > 0 {
			remedy = "Label the service " + config.LabelIngressUseWaypoint + "=true, so that the gateway sends " +
				"through its waypoint."
		}
		a.add(idOf(rules[0]), diag.New(diag.WaypointRefused, diag.Error, "Calls from gateway %s to %s are refused at "+
			"port %d of %s: %s. The pod sees the gateway's identity.", c.gateway, s.Ref(), port, w.Group, reason).
			WithRemedy(remedy))
	}
}

func (a *analyzer) gatewayRefusedAtWaypoint(c call, s *reach.Service, waypoint *reach.Workload) {
	for _, account := range a.accountsOf(c.gateway) {
		if reason, rules := a.mesh.WaypointRefuses(waypoint, account, s, c.Port); rules != nil {
			a.add(idOf(rules[0]), diag.New(diag.WaypointRefused, diag.Error, "Calls from gateway %s to port %d of %s "+
				"are refused at waypoint %s: %s. The waypoint sees the gateway's identity.", c.gateway, c.Port, s.Ref(),
				waypoint.Gateway, reason).WithRemedy("Allow the principal "+a.principalOf(account)+" at the waypoint."))
		}
	}
}

func (a *analyzer) principalOf(account model.Key) string {
	return a.values.TrustDomain + "/ns/" + account.Namespace + "/sa/" + account.Name
}

// skippedWorkloadWaypoint reports the policies at a pod's own waypoint, which a gateway never uses. The derivation
// reports those at the service's.
func (a *analyzer) skippedWorkloadWaypoint(c call, w *reach.Workload) {
	binding, _ := a.Bindings.ForWorkload(a.ctx, w.Namespace, w.Labels)
	if w.Waypoint == nil || !binding.Bound() || binding.Gateway == a.Bindings.ForService(a.ctx, c.Service).Gateway ||
		!a.GatewayProxies().Guarded(a.ctx, binding.Gateway, model.ServiceRef{}) {
		return
	}
	d := diag.New(diag.WaypointBypass, diag.Warning, "Gateway %s sends straight to %s, so the policies at waypoint %s "+
		"do not apply to this route's traffic. A gateway never uses a workload's waypoint.", c.gateway, w.Group,
		binding.Gateway).WithRemedy("Bind " + attach.ServiceID(c.Service).String() + " to a waypoint and label it " +
		config.LabelIngressUseWaypoint + "=true, or repeat those policies on the Gateway.")
	for _, route := range a.gateways.calls[c.Service][c] {
		a.add(route, d)
	}
}
