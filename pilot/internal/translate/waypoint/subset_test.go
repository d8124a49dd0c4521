package waypoint_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/derive/meshtest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/waypoint"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// endpointsFor asks for a cluster's endpoints as the waypoint's pod proxy, which has the label tier: gold. Each
// endpoint is the last part of its IP, and each locality is "PRIORITY:ENDPOINTS=WEIGHT".
func endpointsFor(t *testing.T, m *meshtest.Mesh, cluster string) string {
	t.Helper()
	proxy := waypoint.Sample(model.Key{Namespace: "shop", Name: "edge"})
	proxy.Labels = krt.NewLabels(map[string]string{"tier": "gold"})
	var assignment endpointv3.ClusterLoadAssignment
	r := m.Subscribe(resource.Key{
		TypeURL: resource.EndpointType, Name: cluster, Proxy: proxy,
		Client: ir.Client{Namespace: "shop", Name: "proxy"},
	})
	if err := r.Decode(&assignment); err != nil {
		t.Fatal(err)
	}
	var groups []string
	for _, group := range assignment.GetEndpoints() {
		var ends []string
		for _, e := range group.GetLbEndpoints() {
			address := e.GetEndpoint().GetAddress()
			ip, _, _ := strings.Cut(
				cmp.Or(address.GetSocketAddress().GetAddress(), address.GetEnvoyInternalAddress().GetEndpointId()), ":")
			ends = append(ends, ip[strings.LastIndex(ip, ".")+1:])
		}
		groups = append(groups, fmt.Sprintf("%d:%s=%d", group.GetPriority(), strings.Join(ends, ","),
			group.GetLoadBalancingWeight().GetValue()))
	}
	return strings.Join(groups, " ")
}

func TestASubsetHasTheEndpointsWithItsLabels(t *testing.T) {
	const subsets = `subsets: [{name: v1, labels: {version: v1}}, {name: http, labels: {version: v2}}, {name: All},
  {name: west, labels: {topology.kubernetes.io/region: west, topology.istio.io/cluster: Kubernetes}},
  {name: none, labels: {version: ""}}]`
	m := meshtest.New(t, gateway, cartService,
		pod("a", "10.1.0.1", "version: v1"), pod("b", "10.1.0.2", "version: v2, istio-locality: west.a"),
		networking("WorkloadEntry", "name: vm, labels: {version: v1}", "{address: 10.1.0.3, labels: {app: a}}"),
		networking("ServiceEntry", "name: e, "+bound, `{hosts: [a.example], ports: [{name: a, number: 80}],
  resolution: STATIC, endpoints: [{address: 192.0.2.4, labels: {version: v1}}, {address: 192.0.2.5}]}`),
		networking("DestinationRule", "name: a", "{host: cart, "+subsets+"}"),
		networking("DestinationRule", "name: b",
			"{host: cart, subsets: [{name: v1, labels: {version: v2}}, {name: v2, labels: {version: v2}}]}"),
		networking("DestinationRule", "name: c", `{host: cart, workloadSelector: {matchLabels: {tier: gold}},
  subsets: [{name: gold, labels: {version: v2}}]}`),
		networking("DestinationRule", "name: d", `{host: cart, workloadSelector: {matchLabels: {tier: tin}},
  subsets: [{name: tin}]}`),
		networking("DestinationRule", "name: e", "{host: '*.example', "+subsets+"}"))
	const host = "|cart.shop.svc.cluster.local"
	for cluster, want := range map[string]string{
		"inbound-vip|80|subset/v1" + host:        "0:1,3=2",
		"inbound-vip|80|subset/v2" + host:        "0:2=1",
		"inbound-vip|80|subset/http" + host:      "0:2=1",
		"inbound-vip|80|subset/All" + host:       "0:1,3=2 0:2=1",
		"inbound-vip|80|subset/west" + host:      "0:2=1",
		"inbound-vip|80|subset/gold" + host:      "0:2=1",
		"inbound-vip|80|subset/none" + host:      "",
		"inbound-vip|80|subset/tin" + host:       "",
		"inbound-vip|80|subset/absent" + host:    "",
		"inbound-vip|80|entry/shop/v1|a.example": "0:4=1",
		// These are istiod's names, which a waypoint still asks for while its old listeners drain.
		"inbound-vip|80|http" + host:       "0:1,3=2 0:2=1",
		"inbound-vip|80|http/v1" + host:    "0:1,3=2",
		"inbound-vip|80|tcp/http" + host:   "0:2=1",
		"outbound|80|v2" + host:            "0:2=1",
		"inbound-vip|80|http/v1|a.example": "0:4=1",
		"outbound|80|v1|a.example":         "0:4=1",
		"inbound-vip|80|http/" + host:      "",
	} {
		if got := endpointsFor(t, m, cluster); got != want {
			t.Errorf("%s has %q, want %q", cluster, got, want)
		}
	}
}

func TestLocalitySettings(t *testing.T) {
	at := func(name string, n int, locality, labels string) string {
		return pod(name, fmt.Sprint("10.1.0.", n), "topology.istio.io/locality: "+locality+", "+labels)
	}
	pods := []string{
		strings.Replace(at("proxy", 9, "west.a.x", ""), "app: a", "app: proxy", 1),
		at("near", 1, "west.a.x", "tier: tin"), at("subzone", 2, "west.a.y", "tier: gold"),
		at("zone", 3, "west.b", ""), at("east", 4, "east.a", "tier: gold"), at("north", 5, "north.a", ""),
		at("north-2", 6, "north.a", ""),
	}
	const (
		outliers   = "outlierDetection: {}, "
		even       = "0:4=1 0:5,6=2 0:1=1 0:2=1 0:3=1"
		byDistance = "0:1=1 1:2=1 2:3=1 3:4=1 3:5,6=2"
		byZone     = "0:1=1 0:2=1 1:3=1 2:4=1 2:5,6=2"
		toNorth    = "failover: [{from: east, to: west}, {from: west, to: north}]"
	)
	own := func(setting string) string { return "loadBalancer: {localityLbSetting: {" + setting + "}}" }
	for _, c := range []struct{ what, mesh, distribution, policy, want string }{
		{what: "no rule", want: even},
		{what: "outlier detection alone", policy: outliers, want: byDistance},
		{what: "off for the mesh", mesh: "enabled: false", policy: outliers, want: even},
		{what: "but on in the rule", mesh: "enabled: false", policy: outliers + own(""), want: byDistance},
		{what: "off in the rule", policy: outliers + own("enabled: false"), want: even},
		{what: "failover", policy: outliers + own(toNorth), want: "0:1=1 1:2=1 2:3=1 3:5,6=2 4:4=1"},
		{what: "the mesh's failover", mesh: toNorth, policy: outliers, want: "0:1=1 1:2=1 2:3=1 3:5,6=2 4:4=1"},
		{what: "failover needs outlier detection", policy: own(toNorth), want: even},
		{what: "labels", policy: outliers + own("failoverPriority: [topology.kubernetes.io/region, tier]"),
			want: "0:2=1 1:1=1 1:3=1 2:4=1 2:5,6=2"},
		{what: "a label's value", policy: outliers + own("failoverPriority: [topology.istio.io/network, tier=tin]"),
			want: "0:1=1 1:4=1 1:5,6=2 1:2=1 1:3=1"},
		{what: "labels and then regions", policy: outliers + own("failoverPriority: [tier], "+toNorth),
			want: "0:2=1 1:4=1 2:1=1 3:3=1 4:5,6=2"},
		{what: "distribute", want: "0:5,6=20000 0:1=25000 0:2=25000 0:3=30000", policy: own(
			"distribute: [{from: east/*, to: {east/*: 100}}, {from: west/a/*, to: {west/a/*: 50, west/b: 30, " +
				"north: 20}}]")},
		{what: "distribute for others", policy: outliers + own("distribute: [{from: east, to: {east: 100}}]"),
			want: even},
		{what: "the mesh's distribute", mesh: "distribute: [{from: '*', to: {east: 100}}]", want: "0:4=100000"},
		{what: "the service before the mesh", mesh: toNorth, distribution: "PreferClose", policy: outliers,
			want: byZone},
		{what: "the rule before the service", distribution: "PreferClose", policy: outliers + own(""),
			want: byDistance},
		{what: "even to turn it off", distribution: "PreferClose", policy: own("enabled: false"), want: even},
	} {
		t.Run(c.what, func(t *testing.T) {
			documents := append(slices.Clone(pods), gateway, cartService, fmt.Sprintf(
				`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: istio-system, name: istio}, data: {mesh: %q}}`,
				"localityLbSetting: {"+c.mesh+"}"))
			if c.distribution != "" {
				documents[len(pods)+1] = strings.Replace(cartService, "selector:",
					"trafficDistribution: "+c.distribution+", selector:", 1)
			}
			if c.policy != "" {
				documents = append(documents,
					networking("DestinationRule", "name: d", "{host: cart, trafficPolicy: {"+c.policy+"}}"))
			}
			m := meshtest.New(t, documents...)
			if got := endpointsFor(t, m, cart); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
			weighted := "localityWeightedLbConfig"
			if !strings.Contains(c.mesh+c.policy, "distribute") {
				weighted = "!" + weighted
			}
			configure(t, m).expect(t, "cds "+cart, weighted)
		})
	}
}

func TestNamesFailOverByWhereAllOfAWaypointsPodsAre(t *testing.T) {
	replica := func(name, ip, locality string) string {
		return strings.Replace(pod(name, ip, "gateway.networking.k8s.io/gateway-name: edge, istio-locality: "+locality),
			"app: a", "app: proxy", 1)
	}
	m := meshtest.New(t, gateway, replica("a", "10.1.0.1", "west.a"), replica("b", "10.1.0.2", "west.b"),
		networking("ServiceEntry", "name: e, "+bound, `{hosts: [a.example], ports: [{name: a, number: 80}],
  resolution: DNS, endpoints: [{address: east.example, locality: east}, {address: west.example, locality: west/a}]}`),
		networking("DestinationRule", "name: d", "{host: a.example, trafficPolicy: {outlierDetection: {}}}"))
	sent := configure(t, m)["cds inbound-vip|80|entry/shop|a.example"]
	if near, far, _ := strings.Cut(sent, "region:east"); !strings.Contains(near, "west.example") ||
		strings.Contains(near, "priority") || !strings.Contains(far, "priority:1") {
		t.Errorf("the cluster is %s", sent)
	}
}
