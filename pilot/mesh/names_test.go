package mesh_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/report"
)

// These tests call a pod that admits only deploy/client, over mTLS, by each name and address that leads to it. So a
// call that stays in the mesh is allowed, and one that arrives in plaintext is refused by policy data/guard.

const guarded = `{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {istio.io/dataplane-mode: ambient}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: data, labels: {istio.io/dataplane-mode: ambient}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: client}, spec: {template: {spec: {serviceAccountName: client,
  hostAliases: [{ip: 10.96.0.5, hostnames: [Pinned.example]}], dnsConfig: {searches: [corp.example]}}}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: legacy}, spec: {template: {metadata: {labels: {istio.io/dataplane-mode: none}}}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: db-0, namespace: data, labels: {app: db}, annotations: {ambient.istio.io/redirection: enabled}},
  spec: {nodeName: one, hostname: first, subdomain: peers, containers: [{name: db, ports: [{containerPort: 8080, hostPort: 7000}]}]},
  status: {phase: Running, podIPs: [{ip: 10.1.0.1}, {ip: "fd01::1"}], conditions: [{type: Ready, status: "True"}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: db, namespace: data}, spec: {clusterIPs: [10.96.0.5, "fd02::5"], selector: {app: db}, ports: [{port: 80, targetPort: 8080}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: peers, namespace: data}, spec: {clusterIP: None, selector: {app: db}}}
---
{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: guard, namespace: data}, spec: {rules: [{from: [{source: {serviceAccounts: [default/client]}}]}]}}
`

const (
	nodes = `---
{apiVersion: v1, kind: Node, metadata: {name: one}, spec: {podCIDR: 100.1.0.0/24},
  status: {addresses: [{type: ExternalIP, address: 198.51.100.1}, {type: ExternalDNS, address: one.example}]}}
---
{apiVersion: v1, kind: Node, metadata: {name: two}, status: {addresses: [{type: InternalIP, address: 198.51.100.2}]}}
`
	byGuard = "no rule allows it in AuthorizationPolicy data/guard"
	inMesh  = "allowed by AuthorizationPolicy data/guard"
)

func to(destination string, port uint16) report.Query {
	return report.Query{Destination: destination, Port: port}
}

func from(source, destination string, port uint16) report.Query {
	return report.Query{Source: source, Destination: destination, Port: port}
}

func exposed(spec, ingress string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {name: front, namespace: data}, spec: "+
		"{selector: "+
		"{app: db}, ports: [{port: 80, targetPort: 8080, nodePort: 30080}], %s}, status: {loadBalancer: {ingress: "+
		"[%s]}}}\n",
		spec, ingress)
}

func alias(name, target string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {type: ExternalName, "+
		"externalName: %q}}\n", name, target)
}

func entryWith(spec string) string {
	return object("networking.istio.io/v1", "ServiceEntry", "ports: [{name: p, number: 80, protocol: TCP}], "+spec)
}

func TestExternalAddresses(t *testing.T) {
	const balancer, ip = "type: LoadBalancer", "{ip: 192.0.2.1}"
	const local = balancer + ", externalTrafficPolicy: Local"
	byAddress := strings.Replace(allowing("", "ipBlocks: [203.0.113.0/24]"), "name: it", "name: it, namespace: data", 1)
	unallocated := strings.Replace(exposed("type: NodePort", ""), ", nodePort: 30080", "", 1)
	for _, q := range []question{
		{exposed("externalIPs: [192.0.2.1]", ""), to("192.0.2.1", 80), report.Refused,
			"an external IP of svc/front.data"},
		{exposed(balancer, ip), to("192.0.2.1", 80), report.Refused, "call front.data.svc.cluster.local"},
		{exposed(balancer, ip), to("::ffff:192.0.2.1", 80), report.Refused, byGuard},
		{exposed(balancer, ip), to("192.0.2.1", 81), report.Refused, "has no TCP port 81"},
		{exposed(balancer, ip), to("192.0.2.2", 80), report.Allowed, "outside the mesh"},
		{exposed(balancer, ip), from("deploy/legacy", "192.0.2.1", 80), report.Refused, byGuard},
		{exposed(balancer, ip), from("pod/db-0.data", "192.0.2.1", 80), report.Refused, byGuard},
		{exposed(balancer+", loadBalancerIP: 192.0.2.1", ""), to("192.0.2.1", 80), report.Refused, byGuard},
		{exposed(balancer, "{hostname: lb.example}"), to("LB.example.", 80), report.Refused, byGuard},
		{exposed(balancer, "{hostname: lb.example}"), to("192.0.2.2", 80), report.Unknown, "the load balancer of"},
		{exposed(balancer, ""), to("192.0.2.2", 80), report.Unknown,
			"192.0.2.2:80 is not the load balancer of svc/front"},
		{exposed(balancer, ""), to("192.0.2.2", 443), report.Allowed, "outside the mesh"},
		{exposed(balancer, ""), to("external/front.data", 80), report.Refused, byGuard},

		// Only externalTrafficPolicy: Local keeps the caller's address.
		{exposed(local, ip) + byAddress, from("203.0.113.1", "192.0.2.1", 80), report.Allowed, "data/it rules[0]"},
		{exposed(balancer, ip) + byAddress, from("203.0.113.1", "192.0.2.1", 80), report.Unknown,
			"replaces the caller's"},
		{exposed(local, "{ip: 192.0.2.1, ipMode: Proxy}") + byAddress, from("203.0.113.1", "192.0.2.1", 80),
			report.Unknown, "replaces the caller's"},
		{exposed(local+", loadBalancerSourceRanges: [203.0.113.128/25]", ip) + byAddress,
			from("203.0.113.1", "192.0.2.1", 80), report.Refused, "loadBalancerSourceRanges"},
		{exposed(local, ip) + byAddress + nodes, from("203.0.113.1", "198.51.100.1", 30080), report.Allowed,
			"node port"},
		{exposed(local, ip) + byAddress + nodes, from("203.0.113.1", "198.51.100.2", 30080), report.Refused,
			"on node two"},

		{exposed("type: NodePort", "") + nodes, to("198.51.100.2", 30080), report.Refused,
			"node port 30080 of svc/front"},
		{exposed("type: NodePort", "") + nodes, to("one.example", 30080), report.Refused, byGuard},
		{exposed("type: NodePort", "") + nodes, to("192.0.2.2", 30080), report.Allowed, "outside the mesh"},
		{exposed("type: NodePort", ""), to("192.0.2.2", 30080), report.Unknown, "a node port of svc/front.data"},
		{exposed(balancer, "{ip: 198.51.100.1}") + nodes, to("198.51.100.1", 30080), report.Refused, "node port 30080"},
		{unallocated + nodes, to("198.51.100.2", 31234), report.Unknown, "a node port of svc/front.data"},
		{unallocated + nodes, to("198.51.100.2", 22), report.Allowed, "an address of node two"},
		{nodes, to("198.51.100.1", 7000), report.Refused, "host port 7000 of pod/db-0.data"},
		{nodes, to("198.51.100.2", 7000), report.Allowed, "an address of node two"},
		{"", to("192.0.2.2", 7000), report.Unknown, "a host port of pod/db-0.data"},
		{nodes, to("100.1.0.9", 80), report.Unknown, "in the pod range of node one"},

		// The same addresses, as the endpoints of a ServiceEntry.
		{exposed(balancer, ip) + entryWith("hosts: [a.example], resolution: STATIC, endpoints: [{address: 192.0.2.1}]"),
			to("a.example", 80), report.Refused, byGuard},
		{entryWith("hosts: [a.example], resolution: STATIC, endpoints: [{address: 10.96.0.5}]"), to("a.example", 80),
			report.Refused, byGuard},
		{exposed(balancer, ip) + entryWith("hosts: [a.example], addresses: [192.0.2.0/24]"), to("192.0.2.1", 80),
			report.Refused, byGuard},
		{entryWith("hosts: [a.example], addresses: [10.0.0.0/8]"), to("10.7.0.1", 80), report.Unknown, "which pod"},

		{"", to("fd02::5", 80), report.Allowed, inMesh},
		{"", from("deploy/legacy", "fd02::5", 80), report.Refused, byGuard},
		{"", to("2001:db8::1", 80), report.Unknown, "which pod or Service"},
		{"", to("240.240.0.77", 80), report.Unknown, "automatic addresses"},
		{"", to("127.0.0.9", 80), report.Allowed, "loopback"},
		{"", to("localhost", 15006), report.Refused, "ztunnel's own"},
		{"", to("224.0.0.1", 80), report.Refused, "multicast"},
	} {
		q.check(t, guarded)
	}
	question{"", from("pod/a", "2001:db8::1", 80), report.Refused, "has no IPv6 address"}.check(t, trafficBase)
	question{serviceWith("", "selector: {app: vm}, ports: [{port: 80}]"), from("203.0.113.1", "svc/it", 80),
		report.Refused, "no ready endpoint"}.check(t, trafficBase) // kube-proxy knows no WorkloadEntry.
}

func TestNames(t *testing.T) {
	const db = "db.data.svc.cluster.local"
	const set = `---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: web, namespace: data}, spec: {serviceName: web, replicas: 2, template: {metadata: {labels: {app: web}}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: data}, spec: {clusterIP: None, selector: {app: web}}}
`
	const pod = "---\n{apiVersion: v1, kind: Pod, metadata: {name: p, annotations: {%s}}, spec: {%s}}\n"
	dns := func(host, endpoints string) string {
		return entryWith("hosts: [" + host + "], resolution: DNS, endpoints: [" + endpoints + "]")
	}
	questions := []question{
		{alias("a", db), to("svc/a", 80), report.Allowed, "svc/a.default is an ExternalName for " + db},
		{alias("a", db), to("svc/a", 8080), report.Refused, "no TCP port 8080"},
		{alias("a", db), from("deploy/legacy", "a", 80), report.Refused, byGuard},
		{alias("a", "b.default.svc.cluster.local.") + alias("b", db+"."), to("A", 80), report.Allowed, inMesh},
		{alias("a", "first.peers.data.svc.cluster.local"), to("a", 8080), report.Allowed, inMesh},
		{alias("a", "b.default.svc.cluster.local") + alias("b", "a.default.svc.cluster.local"), to("a", 80),
			report.Refused, "loop"},
		{alias("a", "gone.data.svc.cluster.local"), to("a", 80), report.Refused, "no record for gone.data"},
		{alias("a", "10.96.0.5"), to("a", 80), report.Refused, "is the IP address"},
		{alias("a", "db.data"), to("a", 80), report.Unknown, "Search domains do not apply"},
		{alias("a", "example.com"), to("a", 80), report.Unknown, "DNS gives for example.com"},
		{alias("a", "a.example") + dns("a.example", ""), to("a", 80), report.Unknown, "call a.example directly"},
		{alias("a", "lb.example") + exposed("type: LoadBalancer", "{hostname: lb.example}"), to("a", 80),
			report.Refused,
			byGuard},

		{"", to("pinned.example", 80), report.Allowed, inMesh},
		{dns("wiki.corp.example", ""), to("wiki", 80), report.Allowed, "Service:wiki.corp.example"},
		{"", to("db", 80), report.Unknown, "wherever DNS says"},
		{"", to("db.dta", 80), report.Unknown, "Did you mean svc/db.data?"},
		{"", from("deploy/legacy", "db.data.", 80), report.Unknown, "wherever DNS says"},
		{fmt.Sprintf(pod, "", "hostNetwork: true"), from("pod/p", db, 80), report.Unknown,
			"does not use the cluster's DNS"},
		{fmt.Sprintf(pod, "", "hostNetwork: true, dnsPolicy: ClusterFirstWithHostNet"), from("pod/p", db, 80),
			report.Refused, byGuard},

		{dns("a.example", "{address: "+db+"}"), to("a.example", 80), report.Refused, byGuard},
		{dns("a.example", "{address: gone.data.svc.cluster.local}"), to("a.example", 80), report.Refused, "no record"},
		{dns("a.example", ""), from("deploy/legacy", "a.example", 80), report.Unknown, "wherever DNS says"},
		{dns("a.example", "") + fmt.Sprintf(pod, "ambient.istio.io/dns-capture: 'false'", ""),
			from("pod/p", "a.example", 80), report.Unknown, "wherever DNS says"},
		{entryWith("hosts: ['*.example']"), to("x.y.example", 80), report.Unknown, "wherever DNS says"},
		{entryWith("hosts: ['*.example'], addresses: [192.0.2.7]"), to("x.y.example", 80), report.Allowed, "192.0.2.7"},
		{entryWith("hosts: [a.example], addresses: [192.0.2.0/24]"), to("a.example", 80), report.Unknown,
			"address ranges"},
		{set, to("web-1.web.data", 80), report.Allowed, "To:sts/web.data"},
	}
	for name, port := range map[string]uint16{
		"db.data": 80, "DB.Data.svc": 80, db + ".": 80, "SVC/DB.data": 80, "peers.data": 8080, "first.peers.data": 8080,
		"10-1-0-1.peers.data.svc": 8080, "10-1-0-1.db.data": 8080, "10-1-0-1.data.pod": 8080,
		"fd01--1.data.pod.cluster.local": 8080,
	} {
		questions = append(questions, question{"", to(name, port), report.Allowed, inMesh},
			question{"", from("deploy/legacy", name, port), report.Refused, byGuard})
	}
	for _, q := range questions {
		q.check(t, guarded)
	}
	question{"", to("first.peers.data", 80), report.Refused, "is not ready"}.
		check(t, strings.Replace(guarded, `"True"`, `"False"`, 1))

	m := open(t, guarded+set)
	for _, name := range []string{
		"gone.data.svc.cluster.local", "db-0.peers.data.svc.cluster.local", "web-2.web.data.svc.cluster.local",
		"web-01.web.data.svc.cluster.local", "x.data.pod.cluster.local", "gone.cluster.local", "external/db.data",
	} {
		if answer, err := m.CanReach(from("deploy/client", name, 80)); err == nil {
			t.Errorf("%s does not exist, and gets %+v", name, answer)
		}
	}
}

func TestEndpointsObjectsAreMirrored(t *testing.T) {
	service := func(spec string) string {
		return "---\n{apiVersion: v1, kind: Service, metadata: {name: nas}, spec: {ports: [{name: a, port: 80}], " +
			spec +
			"}}\n"
	}
	endpoints := func(meta, subset string) string {
		return "---\n{apiVersion: v1, kind: Endpoints, metadata: {name: nas, " + meta +
			"}, subsets: [{ports: [{name: a, " +
			"port: 8080}], " + subset + "}]}\n"
	}
	const home, none = "addresses: [{ip: 192.168.1.9, hostname: disk}]", "has no ready endpoint"
	nas := to("svc/nas", 80)
	for _, q := range []question{
		{service("") + endpoints("", home), nas, report.Allowed, "Address:192.168.1.9 Port:8080"},
		{endpoints("", home) + service("clusterIP: None"), to("disk.nas", 445), report.Allowed, "192.168.1.9 Port:445"},
		{service("") + endpoints("", "notReadyAddresses: [{ip: 192.168.1.9}]"), nas, report.Refused, none},
		{service("") + endpoints("", "addresses: [{ip: 'fd09::1'}]"), nas, report.Refused, "IP family"},
		{service("") + endpoints("", "addresses: [{ip: 10.1.0.1}]"), nas, report.Refused, byGuard},
		{service("") + endpoints("", "addresses: [{ip: 10.1.0.1, targetRef: {kind: Pod, namespace: data, name: "+
			"db-0}}]"),
			nas, report.Allowed, inMesh},
		{service("selector: {a: b}") + endpoints("", home), nas, report.Refused, none},
		{service("") + endpoints("labels: {endpointslice.kubernetes.io/skip-mirror: 'true'}", home), nas,
			report.Refused,
			none},
		{service("") + endpoints("annotations: {control-plane.alpha.kubernetes.io/leader: a}", home), nas,
			report.Refused,
			none},
	} {
		q.check(t, guarded)
	}
	if got := open(t, guarded+endpoints("", home)).Warnings(); !strings.Contains(fmt.Sprint(got), "no Service of the") {
		t.Errorf("Endpoints with no Service get the warnings %q", got)
	}

	m := open(t, guarded+service("")+endpoints("", home))
	for _, step := range []struct {
		apply, remove string
		want          report.Verdict
	}{
		{service("selector: {a: b}"), "", report.Refused}, {service(""), "", report.Allowed},
		{endpoints("", ""), "", report.Refused}, {endpoints("", home), "", report.Allowed},
		{"", endpoints("", home), report.Refused},
	} {
		change(t, t.TempDir(), m, step.apply, step.remove)
		if answer, err := m.CanReach(from("deploy/client", "nas", 80)); err != nil || answer.Verdict != step.want {
			t.Errorf("after %+v: got %+v, %v", step, answer, err)
		}
	}
}

func TestPreviewComparesAnOutsideServerWithItself(t *testing.T) {
	byDNS := entryWith("hosts: [example.com], resolution: DNS")
	static := entryWith("hosts: [example.com], resolution: STATIC, endpoints: [{address: 192.0.2.9}]")
	for _, c := range []struct {
		objects, apply, remove string
		differs                bool
	}{{"", byDNS, "", false}, {byDNS, "", byDNS, false}, {static, "", static, true}} {
		m := open(t, guarded+c.objects)
		change(t, t.TempDir(), m, c.apply, c.remove)
		if targets := m.Preview().Targets; len(targets) > 0 != c.differs {
			t.Errorf("apply %q, delete %q: got %+v", c.apply, c.remove, targets)
		}
	}
}

func TestAdviceNamesWhatKeepsACallerOutside(t *testing.T) {
	const onHost = "---\n{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, " +
		"spec: {template: {spec: {hostNetwork: true, dnsPolicy: ClusterFirstWithHostNet}}}}\n"
	const behindWaypoint = `---
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: waypoint, namespace: data},
  spec: {gatewayClassName: istio-waypoint, listeners: [{name: mesh, port: 15008, protocol: HBONE}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: front, namespace: data, labels: {istio.io/use-waypoint: waypoint}},
  spec: {selector: {app: db}, ports: [{port: 80, targetPort: 8080}]}}
`
	for _, q := range []question{
		{"", from("deploy/legacy", "db.data", 80), report.Refused, "from none to ambient on its pod template"},
		{behindWaypoint, from("203.0.113.1", "svc/front.data", 80), report.Refused,
			"would let this caller bypass the waypoint of svc/front.data"},
		{onHost, from("ds/agent", "db.data", 80), report.Refused, "turn off hostNetwork on ds/agent.default"},
	} {
		q.check(t, guarded)
	}
}

func TestPreviewAndGraphHaveExternalAddressesAndAliases(t *testing.T) {
	const db = "db.data.svc.cluster.local"
	front := exposed("type: LoadBalancer", "{ip: 192.0.2.1}")
	anyone := "---\n{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: any, namespace: " +
		"data}, " +
		"spec: {rules: [{}]}}\n"
	flows := func(targets []report.Target, name string) (found []string) {
		for _, target := range targets {
			for _, f := range target.Flows {
				if target.Name == name {
					found = append(found, fmt.Sprint(f.Change, f.Ports, f.From.Names, f.Plaintext))
				}
			}
		}
		return found
	}
	for _, c := range []struct{ objects, apply, remove, target, want string }{
		{front + anyone, "", anyone, "external/front.data", "closed[80] [everyone] false"},
		{anyone, front, "", "external/front.data", "opened[80] [everyone] true"},
		{alias("a", db), alias("a", "gone.data.svc.cluster.local"), "", "svc/a.default",
			"closed[80] [deploy/client.default] false"},
		{alias("a", db), "", alias("a", db), "svc/a.default", "closed[80] [deploy/client.default] false"},
	} {
		m := open(t, guarded+c.objects)
		change(t, t.TempDir(), m, c.apply, c.remove)
		if got := flows(m.Preview().Targets, c.target); !slices.Equal(got, []string{c.want}) || len(m.Warnings()) > 0 {
			t.Errorf("%s: got %q with the warnings %q, want %q", c.target, got, m.Warnings(), c.want)
		}
	}
	graph := open(t, guarded+front+anyone).Graph()
	if got := flows(graph.Targets, "external/front.data"); !slices.Equal(got, []string{"kept[80] [everyone] true"}) ||
		!slices.ContainsFunc(graph.Nodes, func(n report.Node) bool { return n.Name == "external/front.data" }) {
		t.Errorf("the graph has %q and the nodes %v", got, graph.Nodes)
	}
}

func TestAnEndpointThatMayBeAPodGetsANote(t *testing.T) {
	const manual = `---
{apiVersion: v1, kind: Service, metadata: {name: nas}, spec: {ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Endpoints, metadata: {name: nas}, subsets: [{addresses: [{ip: %s}], ports: [{port: 80}]}]}
`
	for ip, want := range map[string]bool{"10.1.2.3": true, "203.0.113.1": false} {
		m := open(t, guarded+fmt.Sprintf(manual, ip)+
			entryWith("hosts: [a.example], resolution: STATIC, endpoints: [{address: "+ip+"}]"))
		for _, query := range []report.Query{
			from("deploy/client", "nas", 80), from("deploy/legacy", "nas", 80), from("deploy/client", "a.example", 80),
		} {
			answer, err := m.CanReach(query)
			if err != nil || answer.Verdict != report.Allowed ||
				strings.Contains(fmt.Sprint(answer.Notes), ip+" is assumed to be outside the mesh") != want {
				t.Errorf("%+v with the endpoint %s: got %+v, %v", query, ip, answer, err)
			}
		}
	}
}

func TestTheAnswerKeepsTheDestinationThatWasAskedFor(t *testing.T) {
	for _, endpoint := range []string{"db.data", "peers.data", "a.default"} {
		m := open(t, guarded+alias("a", "db.data.svc.cluster.local")+
			entryWith("hosts: [a.example], resolution: DNS, endpoints: [{address: "+endpoint+"}]"))
		answer, err := m.CanReach(from("deploy/client", "a.example", 80))
		if err != nil || answer.Verdict != report.Refused || answer.Destination != "a.example" {
			t.Errorf("with the endpoint %s: got %+v, %v", endpoint, answer, err)
		}
	}
}
