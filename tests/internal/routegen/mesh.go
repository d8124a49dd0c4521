package routegen

import (
	"fmt"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/testutil/certtest"
	"github.com/mizzen-mesh/mizzen/tests/internal/harness"
)

// The gateway's pods are in Namespace, with the account Account and the labels Labels.
const (
	Namespace = "edge"
	Account   = "gateway"
	Labels    = "istio: ingressgateway, tier: outer"
)

// Proxies are the gateway's pods. There are two, so that two control planes can have one each.
var Proxies = []harness.Pod{proxy("gateway-1", "10.1.9.1"), proxy("gateway-2", "10.1.9.2")}

func proxy(name, ip string) harness.Pod {
	return harness.Pod{
		Name: name, Namespace: Namespace, App: Account, Labels: Labels, IPs: []string{ip}, Unenrolled: true,
	}
}

// Backends are the pods behind every Service of their namespace. Each should serve HTTP on all of BackendPorts, with
// TLS or without, as the client chooses. No two ports of Services share one of those.
var (
	Backends = []harness.Pod{
		backend("red", "v1", "10.1.0.1"), backend("red", "v2", "10.1.0.2"),
		backend("blue", "v1", "10.1.1.1"), backend("blue", "v2", "10.1.1.2"),
	}
	BackendPorts = []int{8081, 8082, 8083, 8084, 8085, 8086}
)

func backend(namespace, version, ip string) harness.Pod {
	return harness.Pod{
		Name: namespace + "-" + version, Namespace: namespace, Labels: "version: " + version, IPs: []string{ip},
		Unenrolled: true,
	}
}

var tenants = []string{"red", "blue"}

type port struct {
	name           string
	number, target int
}

type service struct {
	namespace, name, annotations, selector string
	pods                                   []harness.Pod
	ports                                  []port
}

func (s service) documents() []string {
	var ports, targets, endpoints []string
	for _, p := range s.ports {
		ports = append(ports, fmt.Sprintf("{name: %s, port: %d, targetPort: %d}", p.name, p.number, p.target))
		targets = append(targets, fmt.Sprintf("{name: %s, port: %d}", p.name, p.target))
	}
	for _, pod := range s.pods {
		endpoints = append(endpoints, fmt.Sprintf("{addresses: [%s], targetRef: {kind: Pod, namespace: %s, name: %s}}",
			pod.IPs[0], s.namespace, pod.Name))
	}
	return []string{
		fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {namespace: %s, name: %s, annotations: {%s}},
  spec: {selector: {%s}, ports: [%s]}}`, s.namespace, s.name, s.annotations, s.selector, join(ports...)),
		fmt.Sprintf(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4,
  metadata: {namespace: %s, name: %s, labels: {kubernetes.io/service-name: %[2]s}}, ports: [%s], endpoints: [%s]}`,
			s.namespace, s.name, join(targets...), join(endpoints...)),
	}
}

// A configuration has four ports for its servers.
const (
	translated = iota // The gateway's Service leads it to target.
	same              // The Service leads it to itself.
	unlisted          // The Service lacks it.
	target
)

func portOf(number, which int) int { return 20000 + 4*number + which }

// ownService is the one that a configuration's DestinationRules are for. Its second port is also one of the gateway's.
func ownService(number int) service {
	return service{
		namespace: "red", name: fmt.Sprint("own", number), selector: "app: web", pods: Backends[:2],
		ports: []port{{"http", 80, 8085}, {"http-alike", portOf(number, translated), 8086}},
	}
}

func fixedDocuments(configs []Config) []string {
	gateway := service{
		namespace: Namespace, name: "gateway", selector: Labels, pods: Proxies,
		ports: []port{{"http", 80, 8080}, {"https", 443, 8443}},
	}
	for _, c := range configs {
		for which, to := range []int{translated: target, same: same} {
			number := portOf(c.Number, which)
			gateway.ports = append(gateway.ports, port{fmt.Sprint("tcp-", number), number, portOf(c.Number, to)})
		}
	}
	documents := []string{
		harness.Namespace(Namespace, ""), harness.Namespace("red", ""), harness.Namespace("blue", ""),
		harness.ServiceAccount(Namespace, Account),
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {namespace: edge, name: gateway},
  rules: [{apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}]}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: edge, name: gateway},
  roleRef: {kind: Role, name: gateway}, subjects: [{kind: ServiceAccount, name: gateway}]}`,
		`{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: istio},
  spec: {controller: istio.io/ingress-controller}}`,
		Proxies[0].YAML(), Proxies[1].YAML(),
	}
	documents = append(documents, gateway.documents()...)
	for i, namespace := range tenants {
		pods := Backends[2*i : 2*i+2]
		documents = append(documents, pods[0].YAML(), pods[1].YAML())
		for _, s := range []service{
			{name: "single", ports: []port{{"http", 80, 8081}}},
			{name: "double", ports: []port{{"http", 80, 8082}, {"http-alt", 81, 8083}}},
			{name: "private", ports: []port{{"http", 80, 8084}}, annotations: "networking.istio.io/exportTo: ."},
		} {
			s.namespace, s.selector, s.pods = namespace, "app: web, version: v1", pods[:1]
			documents = append(documents, s.documents()...)
		}
	}
	return documents
}

// Issuer is that of the tokens which the gateway verifies.
const Issuer = "routegen"

// Credentials returns the Secrets that servers name, and the policy that verifies tokens with jwks. The certificates'
// common names are their Secrets' namespaces and names. Clients are to be issued by the same authority.
func Credentials(t testing.TB, ca *certtest.Authority, jwks string) []string {
	secret := func(namespace, name, roots string) string {
		pair := ca.Issue(t, namespace+"/"+name, "*.example.com")
		return harness.TLSSecret(namespace, name, pair.Certificate, pair.Key, roots)
	}
	return []string{
		secret(Namespace, "first", ca.Root), secret(Namespace, "second", ca.Root), secret("red", "first", ca.Root),
		secret(Namespace, "apart", ""), secret(Namespace, "apart-cacert", ca.Root),
		harness.Security("RequestAuthentication", Namespace, "tokens",
			fmt.Sprintf("{selector: {matchLabels: {%s}}, jwtRules: [{issuer: %s, jwks: %q}]}", Labels, Issuer, jwks)),
	}
}
