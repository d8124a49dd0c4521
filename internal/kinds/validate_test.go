package kinds_test

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
)

func TestValidateNetworkingKinds(t *testing.T) {
	const parent = `parentRefs: [{group: "", kind: Service, name: web}], `
	for _, c := range []struct{ kind, spec, want string }{
		{"ServiceEntry", `{hosts: ["*.example.com", Upper.example.com.], addresses: [192.0.2.0/24], ` +
			`exportTo: [., shop], ports: [{name: a, number: 1, protocol: http}]}`,
			""},
		{"ServiceEntry", `{}`, "spec.hosts: needs"},
		{"ServiceEntry", `{hosts: ["*"]}`, "spec.hosts[0]"},
		{"ServiceEntry", `{hosts: ["https://example.com"]}`, "spec.hosts[0]"},
		{"ServiceEntry", `{hosts: [a], addresses: [192.0.2.300]}`, "spec.addresses[0]"},
		{"ServiceEntry", `{hosts: [a], resolution: DNS, addresses: [192.0.2.0/24]}`, "a CIDR range needs"},
		{"ServiceEntry", `{hosts: ["*.a"], resolution: DNS}`, "cannot look up a wildcard"},
		{"ServiceEntry", `{hosts: [a], resolution: DYNAMIC_DNS}`, "wildcard hosts only"},
		{"ServiceEntry", `{hosts: [a], endpoints: [{address: 192.0.2.1}]}`, "takes no endpoints"},
		{"ServiceEntry", `{hosts: [a], resolution: STATIC, endpoints: [{address: b}]}`, "needs resolution DNS"},
		{"ServiceEntry", `{hosts: [a], resolution: DNS, endpoints: [{address: b, ports: {http: 80}}]}`,
			`"http" is not the name`},
		{"ServiceEntry", `{hosts: [a], ports: [{name: a, number: 1}, {name: b, number: 1}]}`, "spec.ports[1]"},
		{"ServiceEntry", `{hosts: [a], ports: [{name: a, number: 65536}]}`, "spec.ports[0].number"},
		{"ServiceEntry", `{hosts: [a], ports: [{name: a, number: 1, protocol: HTTP3}]}`, "spec.ports[0].protocol"},
		{"ServiceEntry", `{host: a}`, `unknown field "host"`},
		{"WorkloadEntry", `{network: east}`, ""},
		{"WorkloadEntry", `{}`, "spec.address: is required"},
		{"WorkloadEntry", `{address: "unix:///run/app"}`, "Unix socket"},
		{"WorkloadEntry", `{address: vm, labels: {"a b": c}}`, "spec.labels"},
		{"DestinationRule", `{host: "*"}`, ""},
		{"DestinationRule", `{}`, "spec.host"},
		{"Gateway", `{gatewayClassName: a, listeners: [{port: 1, allowedRoutes: {namespaces: {from: Selector}}}]}`,
			"spec.listeners[0].allowedRoutes.namespaces.selector"},
		{"HTTPRoute", `{parentRefs: [{name: ingress}], rules: [{backendRefs: [{kind: Bucket, name: b}]}]}`, ""},
		{"HTTPRoute", `{` + parent + `rules: [{backendRefs: [{name: web}]}]}`, "spec.rules[0].backendRefs[0].port"},
		{"HTTPRoute", `{` + parent + `rules: [{matches: [{path: {type: Prefix, value: /a}}]}]}`,
			"spec.rules[0].matches[0].path.type"},
		{"GRPCRoute", `{parentRefs: [{kind: Service, name: web}]}`,
			`spec.parentRefs[0].group: a Service needs group: ""`},
		{"HTTPRoute", `{parentRefs: [{group: gateway.networking.k8s.io, kind: ServiceEntry, name: web}]}`,
			"spec.parentRefs[0].group"},
		{"HTTPRoute", `{parentRefs: [{group: example.com, kind: Service, name: web}]}`, ""},
		{"GRPCRoute", `{parentRefs: [{group: "", kind: Service, name: web, port: 65616}]}`, "spec.parentRefs[0].port"},
		{"GRPCRoute", `{` + parent + `rules: [{matches: [{method: {type: RegularExpression, service: "("}}]}]}`,
			"spec.rules[0].matches[0].method"},
	} {
		kind := kinds.Find(func(k *kinds.Kind) bool { return k.ID(model.Key{}).Kind == c.kind })
		object, err := yaml.YAMLToJSON(fmt.Appendf(nil, "{metadata: {name: a}, spec: %s}", c.spec))
		if err != nil {
			t.Fatal(err)
		}
		err = kind.Validate(object)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %s: got %v, want %q", c.kind, c.spec, err, c.want)
		}
	}
}
