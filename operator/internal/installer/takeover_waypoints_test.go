package installer

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
)

const networking, security = "networking.istio.io", "security.istio.io"

func TestATakeoverListsWhatWaypointsCannotDo(t *testing.T) {
	w := newFixture(t)
	put := func(group, kind, namespace, name, spec string) {
		w.define(group, kind, strings.Replace(strings.ToLower(kind)+"s", "policys", "policies", 1))
		w.create(fmt.Sprintf(`{apiVersion: %s/v1, kind: %s, metadata: {name: %s, namespace: %s}, spec: %s}`, group,
			kind, name, namespace, spec))
		object := w.get(kind+"."+group, namespace+"/"+name)
		t.Cleanup(func() { w.check(must(cluster.New(w.config))(t).Delete(context.Background(), object, cluster.Real)) })
	}
	w.applyAs(cluster.FieldManager, likeIstio(t))
	for _, namespace := range []string{"default", "kube-public"} { // A route with no parent carries no traffic.
		w.create(`{apiVersion: v1, kind: Service, metadata: {name: web, namespace: ` + namespace +
			`}, spec: {ports: [{port: 80}]}}`)
		service := w.get("Service", namespace+"/web")
		t.Cleanup(func() {
			w.check(must(cluster.New(w.config))(t).Delete(context.Background(), service, cluster.Real))
		})
	}

	for name, policy := range map[string]string{
		"secret": `{tls: {mode: SIMPLE, credentialName: a}, portLevelSettings: [{port: {number: 443}, tls: {mode: MUTUAL, credentialName: b}}]}`,
		"port":   `{portLevelSettings: [{port: {number: 443}, tls: {mode: SIMPLE, caCertCredentialName: a, caCrl: /crl.pem}}]}`,
		"tunnel": `{tunnel: {targetHost: example.com, targetPort: 443}}`,
		"files":  `{tls: {mode: SIMPLE, caCertificates: /roots.pem}}`,
		"unread": `{tls: {mode: DISABLE, credentialName: a}}`,
	} {
		put(networking, "DestinationRule", "default", name, `{host: example.com, trafficPolicy: `+policy+`}`)
	}
	const target = `{group: "", kind: Service, name: web}`
	for name, spec := range map[string]string{
		"discovers": `{targetRefs: [` + target +
			`], jwtRules: [{issuer: a, jwksUri: "https://a"}, {issuer: "https://b"}]}`,
		"single": `{targetRef: ` + target + `, jwtRules: [{issuer: "http://a"}]}`,
		"keyed": `{targetRefs: [` + target +
			`], jwtRules: [{issuer: a, jwksUri: "https://a"}, {issuer: b, jwks_uri: "https://b"}]}`,
		"untied": `{jwtRules: [{issuer: a}]}`,
	} {
		put(security, "RequestAuthentication", "default", name, spec)
	}

	put(gatewayAPI, "Gateway", "default", "waypoint",
		`{gatewayClassName: istio-waypoint, listeners: [{name: mesh, port: 15008, protocol: HBONE}]}`)
	put(gatewayAPI, "BackendTLSPolicy", "default", "tls",
		`{targetRefs: [`+target+`], validation: {hostname: example.com, wellKnownCACertificates: System}}`)
	put(gatewayAPI, "ReferenceGrant", system, "one",
		`{from: [{group: `+gatewayAPI+
			`, kind: HTTPRoute, namespace: default}], to: [{group: "", kind: Service, name: granted}]}`)
	const (
		granted, other = `{name: granted, namespace: istio-system, port: 80}`,
			`{name: other, namespace: istio-system, port: 80}`
		extension = `filters: [{type: ExtensionRef, extensionRef: {group: example.com, kind: Filter, name: a}}]`
		elsewhere = `{group: "", kind: Service, name: web, namespace: kube-public}`
	)
	for _, r := range []struct{ kind, namespace, name, parent, rule string }{
		{"HTTPRoute", "default", "extended", target, `{backendRefs: [{name: web, port: 80, ` + extension + `}]}`},
		{"HTTPRoute", "default", "ingress", `{name: theirs}`, `{` + extension + `, backendRefs: [` + other + `]}`},
		{"HTTPRoute", "default", "granted", target, `{backendRefs: [{name: web, port: 80}, ` + granted + `]}`},
		{"HTTPRoute", "default", "far", target, `{backendRefs: [` + other + `]}`},
		{"HTTPRoute", "default", "mirror", target,
			`{filters: [{type: RequestMirror, requestMirror: {backendRef: ` + other + `}}]}`},
		{"HTTPRoute", "default", "shared", elsewhere, `{backendRefs: [{name: web, namespace: kube-public, port: 80}]}`},
		{"HTTPRoute", system, "callers", elsewhere, `{}`},
		{"GRPCRoute", "default", "kind", target, `{matches: [{method: {service: a}}], backendRefs: [` + granted + `]}`},
		{"TCPRoute", "default", "tcp", target, `{backendRefs: [{name: web, port: 80}]}`},
		{"TLSRoute", "default", "tls", target, `{backendRefs: [{name: web, port: 80}]}`},
	} {
		required := map[string]string{"TLSRoute": `hostnames: [example.com], `}[r.kind]
		put(gatewayAPI, r.kind, r.namespace, r.name, `{`+required+`parentRefs: [`+r.parent+`], rules: [`+r.rule+`]}`)
	}

	plan := must(w.plan("install"))(t)
	wantError(t, plan.Err(), "does not implement")
	same(t, "what is not implemented", []string{
		"DestinationRule with tls.caCrl: default/port",
		"DestinationRule with tunnel: default/tunnel",
		"GRPCRoute with a backend in a third namespace and no ReferenceGrant: default/kind",
		"HTTPRoute in a waypoint's namespace, for a service in another: default/shared",
		"HTTPRoute with a backend in a third namespace and no ReferenceGrant: default/far, default/mirror",
		"HTTPRoute with the filter ExtensionRef: default/extended",
		"RequestAuthentication with OpenID discovery over plain HTTP: default/single",
	}, plan.Takeover.Unimplemented)
}
