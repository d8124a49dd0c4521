package installer

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
	"github.com/mizzen-mesh/mizzen/operator/internal/inventory"
)

// putAll creates objects in namespace default for the length of the test. Each is written as GROUP KIND NAME FIELDS,
// where the fields may begin with more of the metadata.
func (w *fixture) putAll(objects ...string) {
	for _, text := range objects {
		parts := strings.SplitN(text, " ", 4)
		version, kind := "v1", parts[1]
		if group := parts[0]; group == "networking.k8s.io" {
			version = group + "/v1"
		} else if group != "core" {
			w.define(group, kind, strings.Replace(strings.ToLower(kind)+"s", "policys", "policies", 1))
			version = group + "/v1"
		}
		metadata, rest, _ := strings.Cut(parts[3], "spec:")
		text = fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: %s, namespace: default, %s}, spec: %s}`,
			version, kind, parts[2], metadata, rest)
		w.create(text)
		client := must(cluster.New(w.config))(w)
		object := must(client.Get(w.Context(), cluster.RefOf(objectsIn(w, text)[0])))(w)
		w.Cleanup(func() { w.check(client.Delete(context.Background(), object, cluster.Real)) })
	}
}

const (
	httpListener = `listeners: [{name: http, port: 80, protocol: HTTP}]`
	webBackend   = `rules: [{backendRefs: [{name: web, port: 80}]}]`
	onWeb        = `{group: "", kind: Service, name: web}`
)

func TestATakeoverKeepsTheGatewaysThatMizzenServes(t *testing.T) {
	w := newFixture(t)
	w.applyAs(cluster.FieldManager, likeIstio(t))
	const pod = `spec: {containers: [{name: istio-proxy, image: "docker.io/istio/proxyv2:%s"}]}`
	const router = `operator.istio.io/component: IngressGateways`
	const managed = `gateway.istio.io/managed: istio.io-gateway-controller`
	w.putAll(
		gatewayAPI+` Gateway deployed spec: {gatewayClassName: istio, `+httpListener+`}`,
		gatewayAPI+` Gateway manual spec: {gatewayClassName: istio, addresses: [{type: Hostname, value: edge}], `+
			httpListener+`}`,
		`core Service edge spec: {selector: {app: edge}, ports: [{port: 80}]}`,
		`core Pod named labels: {app: edge, `+router+`} `+fmt.Sprintf(pod, "1.32.0"),
	)
	plan := must(w.plan("install"))(t)
	w.check(plan.Err())
	wantText(t, strings.Join(plan.Takeover.Kept, "\n"), "2 ingress gateways")

	w.putAll(
		`core Pod old labels: {`+managed+`} `+fmt.Sprintf(pod, "1.26.0"),
		networking+` Gateway classic spec: {selector: {app: edge},
			servers: [{port: {number: 80, name: http, protocol: HTTP}, hosts: ["*"]}]}`,
		networking+` VirtualService web spec: {hosts: ["*"], gateways: [classic],
			http: [{route: [{destination: {host: edge}}]}]}`,
	)
	plan = must(w.plan("install"))(t)
	wantError(t, plan.Err(), "proxyv2:1.26.0 is older than")
	same(t, "what is not implemented", nil, plan.Takeover.Unimplemented)
}

func TestAnUpgradeListsWhatWillNowTakeEffect(t *testing.T) {
	w := newFixture(t)
	const pinned = "tag=earlier"
	w.do("install", pinned)
	w.putAll(
		gatewayAPI+` Gateway edge spec: {gatewayClassName: istio, allowedListeners: {namespaces: {from: Same}}, `+
			httpListener+`}`,
		gatewayAPI+` Gateway theirs spec: {gatewayClassName: another-vendor, `+httpListener+`}`,
		gatewayAPI+
			` ListenerSet more spec: {parentRef: {name: edge}, listeners: [{name: a, port: 81, protocol: HTTP}]}`,
		gatewayAPI+` HTTPRoute shop spec: {parentRefs: [{name: edge}], `+webBackend+`}`,
		gatewayAPI+` HTTPRoute theirs spec: {parentRefs: [{name: theirs}], `+webBackend+`}`,
		gatewayAPI+` TCPRoute db spec: {parentRefs: [`+onWeb+`], `+webBackend+`}`,
		gatewayAPI+` BackendTLSPolicy tls spec: {targetRefs: [`+onWeb+`],
			validation: {hostname: example.com, wellKnownCACertificates: System}}`,
		networking+` DestinationRule secret spec: {host: web, trafficPolicy: {tls: {mode: SIMPLE, credentialName: a}}}`,
		networking+` DestinationRule files spec: {host: db, trafficPolicy: {tls: {mode: SIMPLE}}}`,
		networking+` Gateway classic spec: {}`,
		networking+` VirtualService web spec: {hosts: [web]}`,
		`networking.k8s.io Ingress ours annotations: {kubernetes.io/ingress.class: istio} spec: {rules: [{host: a.b}]}`,
		`networking.k8s.io Ingress theirs spec: {ingressClassName: nginx, rules: [{host: a.b}]}`,
		security+` AuthorizationPolicy everything spec: {}`,
		security+` AuthorizationPolicy web spec: {selector: {matchLabels: {app: web}}}`,
		security+` RequestAuthentication login spec: {jwtRules: [{issuer: "https://login.example"}],
			targetRefs: [{group: `+gatewayAPI+`, kind: Gateway, name: edge}]}`,
	)
	listed := func(plan *Plan) (objects []string) {
		for _, effect := range plan.Effects {
			objects = append(objects, strings.Join(effect.Objects, ", "))
		}
		return objects
	}
	// The first release recorded no features.
	client := must(cluster.New(w.config))(t)
	inv := must(inventory.List(t.Context(), client, system))(t)[0]
	inv.Current.Features = nil
	w.check(inv.Save(t.Context(), client))

	same(t, "with the old image", nil, listed(w.do("upgrade")))
	same(t, "with the new image", []string{
		"Gateway default/edge", "ListenerSet default/more", "HTTPRoute default/shop",
		"AuthorizationPolicy default/everything, RequestAuthentication default/login", "TCPRoute default/db",
		"BackendTLSPolicy default/tls", "DestinationRule default/secret", "RequestAuthentication default/login",
		"Gateway.networking.istio.io default/classic", "VirtualService default/web", "Ingress default/ours",
	}, listed(w.do("upgrade", "tag=null")))
	same(t, "afterwards", nil, listed(must(w.plan("upgrade"))(t)))
}
