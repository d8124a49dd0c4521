package waypoint_test

import (
	"testing"

	"github.com/mizzen-mesh/mizzen/pilot/internal/derive/meshtest"
)

func TestASplitDestinationRuleKeepsItsTLS(t *testing.T) {
	m := meshtest.New(t, gateway, cartService,
		networking("DestinationRule", "name: a", "{host: cart, subsets: [{name: blue, labels: {track: blue}}]}"),
		networking("DestinationRule", "name: b", "{host: cart, trafficPolicy: {tls: {mode: SIMPLE}}}"))
	configure(t, m).expect(t, "cds "+cart, "UpstreamTlsContext")
}

func TestADroppedTrafficPolicyGetsAWarning(t *testing.T) {
	withTLS := networking("DestinationRule", "name: b", "{host: cart, trafficPolicy: {tls: {mode: SIMPLE}}}")
	m := meshtest.New(t, gateway, cartService, withTLS)
	if m.Warned("shop/b") {
		t.Errorf("a lone rule has the warnings %q", m.Warnings)
	}
	m.Become(gateway, cartService, withTLS,
		networking("DestinationRule", "name: a", "{host: cart, trafficPolicy: {loadBalancer: {simple: RANDOM}}}"))
	configure(t, m).expect(t, "cds "+cart, "RANDOM", "!UpstreamTlsContext")
	if !m.Warned("DestinationRule shop/b: spec.trafficPolicy has no effect", "shop/a", "no tls settings") {
		t.Errorf("the warnings are %q", m.Warnings)
	}
}

func TestTheNamesThatAServerIsCheckedFor(t *testing.T) {
	for _, c := range []struct {
		host, entry, tls string
		want             []string
	}{
		{"a.example", "", "subjectAltNames: ['*.example']", []string{"exact:*.example", "!suffix"}},
		{"a.example", "", "subjectAltNames: [ann@a.example, 'urn:a', '::1']",
			[]string{"EMAIL,matcher:{exact:ann", "URI,matcher:{exact:urn", "IP_ADDRESS"}},
		{"a.example", "subjectAltNames: [b.example]", "subjectAltNames: [c.example]",
			[]string{"exact:c.example", "!b.example"}},
		{"*.a.example", "", "", []string{"autoSni:true", "autoSanValidation:true", "suffix:.a.example"}},
		{"*.a.example", "subjectAltNames: [b.example]", "",
			[]string{"autoSni:true", "!autoSanValidation", "exact:b.example"}},
	} {
		m := meshtest.New(t, gateway,
			networking("ServiceEntry", "name: e, "+bound, "{hosts: ['"+c.host+
				"'], addresses: [192.0.2.1], ports: [{name: a, number: 80, protocol: HTTP}], "+c.entry+"}"),
			networking("DestinationRule", "name: d",
				"{host: '"+c.host+"', trafficPolicy: {tls: {mode: SIMPLE, "+c.tls+"}}}"))
		configure(t, m).expect(t, "cds inbound-vip|80|entry/shop|"+c.host, c.want...)
	}
}

func TestTheIdleTimeoutForTCPIsTheDefaultForHTTP(t *testing.T) {
	for pool, want := range map[string]string{
		"tcp: {idleTimeout: 7s}": "idleTimeout:7s", "tcp: {idleTimeout: 7s}, http: {idleTimeout: 0s}": "idleTimeout:0s",
	} {
		m := meshtest.New(t, gateway, cartService,
			networking("DestinationRule", "name: d", "{host: cart, trafficPolicy: {connectionPool: {"+pool+"}}}"))
		configure(t, m).expect(t, "cds "+cart, want)
	}
}

func TestNoLocalOriginFailuresMeansTheDefault(t *testing.T) {
	m := meshtest.New(t, gateway, cartService, networking("DestinationRule", "name: d",
		"{host: cart, trafficPolicy: {outlierDetection: {splitExternalLocalOriginErrors: true, "+
			"consecutiveLocalOriginFailures: 0}}}"))
	configure(t, m).expect(t, "cds "+cart, "consecutiveLocalOriginFailure:5",
		"enforcingConsecutiveLocalOriginFailure:100")
}

func TestAnInlineEndpointsOwnLabelAsksForATunnel(t *testing.T) {
	m := meshtest.New(t, gateway, networking("ServiceEntry", "name: e, "+bound,
		`{hosts: [a.example], ports: [{name: a, number: 80}], resolution: STATIC,
  endpoints: [{address: 192.0.2.1, serviceAccount: vm, labels: {networking.istio.io/tunnel: http}}, {address: 192.0.2.2}]}`))
	configure(t, m).expect(t, "eds inbound-vip|80|entry/shop|a.example", "local:192.0.2.1:80", "ns/shop/sa/vm",
		"!address:192.0.2.1", "address:192.0.2.2")
}

func TestAPassthroughTargetPortWithNoWaypointGetsAWarning(t *testing.T) {
	for _, c := range []struct {
		meta, target string
		warned       bool
	}{{"name: e", "8080", true}, {"name: e", "80", false}, {"name: e, " + bound, "8080", false}} {
		m := meshtest.New(t, gateway, networking("ServiceEntry", c.meta,
			"{hosts: [a.example], addresses: [192.0.2.1], ports: [{name: a, number: 80, targetPort: "+c.target+"}]}"))
		if m.Warned("shop/e", "targetPort of port 80 has no effect") != c.warned {
			t.Errorf("%+v: the warnings are %q", c, m.Warnings)
		}
	}
}
