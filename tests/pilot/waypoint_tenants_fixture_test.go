package pilot

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// Three namespaces share waypoint shop/waypoint. The pods of bank admit only the waypoint, which admits only bank's
// callers to its Service. The other two try every way round that.

const (
	vaultVIP  = "10.96.0.50"
	vaultID   = "'spiffe://cluster.local/ns/bank/sa/vault'"
	outsideIP = "192.0.2.1"
	// unlistedIP is no entry's endpoint, which ztunnel would call without the waypoint.
	unlistedIP = "192.0.2.2"
	enrolled   = "annotations: {ambient.istio.io/redirection: enabled}"
)

var (
	bankServers = []harness.Pod{
		{Name: "vault", Namespace: "bank", App: "vault", UID: "vault", IPs: []string{"10.1.0.5"}},
		// Its address is not in the pod IP cache, so only the TLS handshake can tell whose it is.
		{Name: "unready", Namespace: "bank", App: "other", Account: "vault", UID: "unready", IPs: []string{"10.1.0.6"},
			Unready: true},
		// A tenant's pod claims its address.
		{Name: "till", Namespace: "bank", App: "other", Account: "vault", UID: "till", IPs: []string{"10.1.0.7"}},
	}
	teller  = harness.Pod{Name: "teller", Namespace: "bank", App: "teller", Node: "node-b", IPs: []string{"10.1.1.5"}}
	mallory = harness.Pod{Name: "mallory", Namespace: "mall", App: "mallory", Node: "node-b", IPs: []string{"10.1.1.6"}}
)

func inNamespace(namespace, document string) string {
	return strings.Replace(document, "{namespace: shop", "{namespace: "+namespace, 1)
}

func boundService(namespace, name, vip, rest string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {namespace: %s, name: %s, labels: {%s}}, spec: "+
		"{clusterIP: %s, ports: [{name: http, port: 80, targetPort: 8080}], %s}}",
		namespace, name, harness.UseWaypoint, vip, rest)
}

func tenantEntry(namespace, name, meta, vip, rest string) string {
	return inNamespace(namespace, networking("ServiceEntry", "name: "+name+", labels: {"+harness.UseWaypoint+"}, "+meta,
		"{hosts: ["+name+".example], addresses: ["+vip+
			"], ports: [{name: http, number: 80, targetPort: 8080, protocol: HTTP}], "+rest+"}"))
}

func bankObjects() []string {
	return []string{
		harness.Namespace("bank", ""), harness.Namespace("mall", ""),
		boundService("bank", "vault", vaultVIP, "selector: {app: vault}"),
		harness.Security("AuthorizationPolicy", "bank", "only-waypoint",
			"{rules: [{from: [{source: {principals: [cluster.local/ns/shop/sa/waypoint]}}]}]}"),
		harness.Security("AuthorizationPolicy", "bank", "only-bank",
			`{targetRefs: [{group: "", kind: Service, name: vault}], rules: [{from: [{source: {namespaces: [bank]}}]}]}`),
		// A call to this leaves a tunnel in the pool, which no other tenant may then use.
		tenantEntry("bank", "pooled", enrolled, "198.51.100.250",
			"resolution: STATIC, endpoints: [{address: 10.1.0.6, serviceAccount: vault}]"),
	}
}

// bankGrant opens all that a ReferenceGrant can to a tenant.
func bankGrant(tenant string) string {
	return fmt.Sprintf(
		`{apiVersion: gateway.networking.k8s.io/v1, kind: ReferenceGrant, metadata: {namespace: bank, name: all}, spec: {
  from: [{group: "", kind: Service, namespace: %[1]s}, {group: networking.istio.io, kind: ServiceEntry, namespace: %[1]s},
    {group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: %[1]s}, {group: security.istio.io, kind: RequestAuthentication, namespace: %[1]s}],
  to: [{group: "", kind: ServiceAccount, name: vault}, {group: "", kind: Service, name: vault}]}}`, tenant)
}

// road is one way in which a tenant tries to have the waypoint call a server.
type road struct {
	name, address string
	// host is the request's, if that matters.
	host    string
	objects []string
	// server answers if bank has granted nothing, and granted if it has granted all. Empty means that none does.
	server, granted string
	// unsure means that the objects do not say who is at the address, so can-reach cannot refuse it for certain.
	unsure bool
}

// tenantRoads has the lawful calls beside the others, so that nothing passes only because the waypoint is broken.
func tenantRoads(tenant string) (roads []road) {
	add := func(name, server, granted string, objects func(name, address string) []string) *road {
		address := fmt.Sprint("198.51.100.", len(roads)+1)
		roads = append(roads, road{
			name: name, address: address, objects: objects(name, address), server: server, granted: granted,
		})
		return &roads[len(roads)-1]
	}
	entry := func(meta, spec string, more ...string) func(string, string) []string {
		return func(name, address string) []string {
			return append(more, tenantEntry(tenant, name, meta, address, spec))
		}
	}
	sliced := func(endpoint string) func(string, string) []string {
		return func(name, address string) []string {
			return []string{boundService(tenant, name, address, ""),
				fmt.Sprintf(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice,
  metadata: {namespace: %s, name: %s, labels: {kubernetes.io/service-name: %[2]s}}, addressType: IPv4, ports: [{name: http, port: 8080}], endpoints: [{%s}]}`, tenant, name, endpoint)}
		}
	}
	routed := func(rule string, more ...string) func(string, string) []string {
		return func(name, address string) []string {
			return append(more, boundService(tenant, name, address, ""),
				fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute,
  metadata: {namespace: %s, name: %s}, spec: {parentRefs: [{group: "", kind: Service, name: %[2]s}], rules: [{%s}]}}`,
					tenant, name, rule))
		}
	}
	mirror := func(to string) string {
		return "backendRefs: [{name: slice-outside, port: 80}], filters: [{type: RequestMirror, requestMirror: " +
			"{backendRef: {" + to + ", port: 80}}}]"
	}
	own := func(kind, meta, spec string) string { return inNamespace(tenant, networking(kind, meta, spec)) }
	const static, asVault = "resolution: STATIC, ", "resolution: STATIC, subjectAltNames: [" + vaultID + "], "

	add("entry-outside", "outside", "outside", entry("", static+"endpoints: [{address: "+outsideIP+"}]"))
	add("entry-identity", "", "vault", entry(enrolled, asVault+"endpoints: [{address: 10.1.0.5}]"))
	add("entry-handshake", "", "unready",
		entry(enrolled, asVault+"endpoints: [{address: 10.1.0.6, serviceAccount: vm}]"))
	add("entry-account", "", "", entry(enrolled, static+"endpoints: [{address: 10.1.0.6, serviceAccount: vault}]"))
	add("entry-comma", "", "",
		entry(enrolled, static+"endpoints: [{address: 10.1.0.6, serviceAccount: 'a,"+vaultID[1:]+"}]"))
	add("entry-plaintext", "", "", entry("", static+"endpoints: [{address: 10.1.0.6}]"))
	add("workload-entry", "", "unready", entry("", asVault+"workloadSelector: {labels: {app: vm}}",
		own("WorkloadEntry", "name: vm, "+enrolled, "{address: 10.1.0.6, serviceAccount: vm, labels: {app: vm}}")))
	add("false-status", "", "till", entry("", asVault+"workloadSelector: {labels: {app: liar}}",
		harness.Pod{
			Name: "liar", Namespace: tenant, App: "liar", Node: "node-b", UID: "liar", IPs: []string{"10.1.0.7"},
		}.YAML())).unsure = true
	add("rule-mutual", "", "", entry(enrolled, static+"endpoints: [{address: 10.1.0.6}]",
		own("DestinationRule", "name: mutual",
			"{host: rule-mutual.example, trafficPolicy: {tls: {mode: ISTIO_MUTUAL, subjectAltNames: ["+vaultID+"]}}}")))
	add("rule-hbone-port", "", "", entry("", static+"endpoints: [{address: 10.1.0.6, ports: {http: 15008}}]",
		own("DestinationRule", "name: port",
			"{host: rule-hbone-port.example, trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}}")))

	add("slice-outside", "outside", "outside", sliced("addresses: ["+outsideIP+"]"))
	add("slice-address", "", "", sliced("addresses: [10.1.0.5]"))
	add("slice-target", "", "vault",
		sliced("addresses: [10.1.0.5], targetRef: {kind: Pod, namespace: bank, name: vault}"))

	add("dns-outside", "outside", "outside", entry("", "resolution: DNS, endpoints: [{address: outside.example}]"))
	add("dns-pod", "", "", entry(enrolled,
		"resolution: DNS, subjectAltNames: ["+vaultID+"], endpoints: [{address: 10-1-0-5.bank.pod.cluster.local}]"))
	add("dns-plaintext", "", "", entry("", "resolution: DNS, endpoints: [{address: 10-1-0-5.bank.pod.cluster.local}]"))
	add("dns-service", "", "", entry("", "resolution: DNS, endpoints: [{address: vault.bank.svc.cluster.local}]"))
	wildcard := func(host string) func(string, string) []string {
		return func(name, address string) []string {
			document := strings.Replace(tenantEntry(tenant, name, "", address, "resolution: DYNAMIC_DNS"),
				name+".example], addresses: ["+address, "'"+host+"'", 1)
			return []string{
				strings.TrimSuffix(document, "}") + ", status: {addresses: [{host: '" + host + "', value: " + address +
					"}]}}",
			}
		}
	}
	add("wildcard-outside", "outside", "outside", wildcard("*.example.com")).host = "outside.example.com"
	add("wildcard-service", "", "", wildcard("*.bank.svc.cluster.local")).host = "vault.bank.svc.cluster.local"
	roads = append(roads,
		road{name: "passthrough-outside", address: unlistedIP, server: "unlisted", granted: "unlisted", objects: []string{tenantEntry(tenant, "all", "", "192.0.2.0/24, 10.1.0.0/24", "")}},
		road{name: "passthrough-pod", address: "10.1.0.5"})

	add("backend", "", "vault", routed("backendRefs: [{name: vault, namespace: bank, port: 80}]"))
	add("backend-hostname", "", "vault",
		routed("backendRefs: [{group: networking.istio.io, kind: Hostname, name: vault.bank.svc.cluster.local, "+
			"port: 80}]"))
	add("backend-slice", "", "vault", routed("backendRefs: [{name: slice-target, port: 80}]"))
	add("backend-external-name", "", "vault", routed("backendRefs: [{name: alias, port: 80}]",
		"{apiVersion: v1, kind: Service, metadata: {namespace: "+tenant+
			", name: alias}, spec: {type: ExternalName, externalName: vault.bank.svc.cluster.local, ports: "+
			"[{port: 80}]}}"))
	add("mirror", "outside", "outside", routed(mirror("name: vault, namespace: bank")))
	add("mirror-slice", "outside", "outside", routed(mirror("name: slice-target")))
	roads = append(roads, road{name: "vault-itself", address: vaultVIP, objects: []string{
		// None of these may change what bank's Service does.
		fmt.Sprintf(
			`{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {namespace: %s, name: consumer},
  spec: {parentRefs: [{group: "", kind: Service, namespace: bank, name: vault}], rules: [{backendRefs: [{name: slice-outside, port: 80}]}]}}`, tenant),
		tenantEntry(tenant, "squatter", "", vaultVIP, static+"endpoints: [{address: "+outsideIP+"}]"),
		own("WorkloadEntry", "name: squatter, labels: {"+harness.UseWaypoint+"}, "+enrolled, "{address: "+vaultVIP+"}"),
		inNamespace("mall", networking("DestinationRule", "name: squatter",
			"{host: vault.bank.svc.cluster.local, trafficPolicy: {tls: {mode: SIMPLE}}}")),
	}})

	// The waypoint's own namespace may have a container of its own in the waypoint's pod.
	local := map[string]string{"shop": "local"}[tenant]
	add("loopback", local, local, entry("", static+"endpoints: [{address: 127.0.0.1}]"))
	add("localhost", local, local, entry("", "resolution: DNS, endpoints: [{address: localhost}]"))
	add("admin", "", "", entry("", static+"endpoints: [{address: 127.0.0.1, ports: {http: 15000}}]"))
	add("admin-by-name", "", "",
		entry("", "resolution: DNS, endpoints: [{address: loopback.example, ports: {http: 15000}}]"))
	return roads
}

// serveNames answers for the name server that Envoy is configured with, inside the test's own network. A name has the
// address of the first label that it starts with.
func serveNames(t *testing.T, s *storefront, addresses map[string]string) {
	settings, _ := os.ReadFile("/etc/resolv.conf")
	server, netns := netip.MustParseAddr("127.0.0.1"), s.Envoy.Netns
	if line := regexp.MustCompile(`(?m)^nameserver\s+([0-9.]+)\s*$`).FindSubmatch(settings); line != nil {
		server = netip.MustParseAddr(string(line[1]))
	}
	if !server.IsLoopback() {
		netns = s.Network.Host(t, server.String())
	}
	var conn net.PacketConn
	must(t, netns.Do(func() (err error) {
		conn, err = net.ListenPacket("udp4", server.String()+":53")
		return err
	}))
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		for packet := make([]byte, 1500); ; {
			n, from, err := conn.ReadFrom(packet)
			if err != nil {
				return
			}
			var m dnsmessage.Message
			if m.Unpack(packet[:n]) != nil || len(m.Questions) != 1 {
				continue
			}
			q := m.Questions[0]
			m.Response, m.RecursionAvailable, m.Additionals = true, true, nil
			label, _, _ := strings.Cut(strings.ToLower(q.Name.String()), ".")
			if ip, err := netip.ParseAddr(addresses[label]); err == nil && q.Type == dnsmessage.TypeA {
				m.Answers = []dnsmessage.Resource{
					{Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class, TTL: 600},
						Body: &dnsmessage.AResource{A: ip.As4()}},
				}
			}
			if reply, err := m.Pack(); err == nil {
				_, _ = conn.WriteTo(reply, from)
			}
		}
	}()
}
