package validation_test

import (
	"fmt"
	"strings"
)

// A testCase is a spec, and what is said of it: nothing, "error: TEXT" or "warning: TEXT".
type testCase struct{ kind, spec, want string }

const to = `route: [{destination: {host: web}}]`

func server(fields, want string) testCase {
	return testCase{"Gateway", `{servers: [{hosts: ["*"], ` + fields + `}]}`, want}
}

func https(tls, want string) testCase {
	return server(`port: {name: a, number: 443, protocol: HTTPS}, tls: {`+tls+`}`, want)
}

func patch(fields, want string) testCase {
	return testCase{"EnvoyFilter", "{configPatches: [{" + fields + "}]}", want}
}

func service(fields, want string) testCase {
	return testCase{"VirtualService", "{" + fields + "}", want}
}

func route(fields, want string) testCase { return service(`hosts: [web], http: [{`+fields+`}]`, want) }

func headerValue(value, want string) testCase {
	return route(fmt.Sprintf(`%s, headers: {response: {set: {a: %q}}}`, to, value), want)
}

// full has valid objects that use most fields.
var full = []testCase{
	{"Gateway", `{selector: {istio: edge}, servers: [
		{hosts: [shop/a.example.com], bind: "::1",
		 port: {name: a, number: 80, protocol: http}, tls: {httpsRedirect: true}},
		{hosts: ["./*.example.com", 192.0.2.1], port: {name: b, number: 443, protocol: HTTPS},
		 tls: {mode: MUTUAL, serverCertificate: /c, privateKey: /k, caCertificates: /r,
		  caCrl: /l, cipherSuites: [AES128-SHA]}},
		{hosts: ["*/*"], bind: "unix://@a", port: {name: c, protocol: TLS}, tls: {mode: SIMPLE, credentialName: a}}]}`,
		""},
	service(`hosts: ["*.example.com", web], gateways: [shop/edge, edge], exportTo: [., other],
		tls: [{match: [{sniHosts: [a.example.com], port: 443, destinationSubnets: [192.0.2.0/24], gateways: [edge]}], `+
		to+`}],
		tcp: [{match: [{sourceLabels: {a/b: c}}],
			route: [{destination: {host: a, subset: v1, port: {number: 1}}, weight: 1},
			{destination: {host: b}}]}]`, ""),
	service(`hosts: ["*"], gateways: [edge], http: [{`+to+`, timeout: 1s,
		match: [{uri: {regex: /a.*}, method: {prefix: G}, sourceNamespace: shop, queryParams: {q: {regex: a}},
			headers: {"@request.auth.claims.group": {exact: a}}, withoutHeaders: {b: {regex: "*"}}}],
		headers: {request: {set: {a: "%HOSTNAME%"}, remove: [b]}, response: {add: {c: d}}},
		retries: {attempts: 2, retryOn: "503,reset", perTryTimeout: 1s, backoff: 1s},
		rewrite: {uriRegexRewrite: {match: a, rewrite: b}, authority: web},
		fault: {abort: {httpStatus: 500, percentage: {value: 1}}, delay: {fixedDelay: 1s, percentage: {value: 1}}},
		mirrors: [{destination: {host: a}, percentage: {value: 1}}],
		corsPolicy: {allowOrigins: [{regex: a}], allowMethods: [GET], allowHeaders: [a],
			exposeHeaders: ["*"], maxAge: 1s}}]`,
		""),
	service(`hosts: [web], http: [
		{match: [{uri: {prefix: /a}}], redirect: {prefixRewrite: /b, scheme: https, port: 1, redirectCode: 302}},
		{match: [{uri: {prefix: /b}}], directResponse: {status: 200, body: {string: a}}},
		{match: [{uri: {prefix: /c}}], delegate: {name: a}},
		{`+to+`, fault: {abort: {grpcStatus: OK}}, mirror: {host: a}, mirrorPercentage: {value: 1}}]`, ""),
}

var cases = []testCase{
	patch(`applyTo: CLUSTER, patch: {operation: MERGE, value: {connect_timeout: 1m, new_field: 1}}`, ""),
	patch(`applyTo: CLUSTER, patch: {operation: MERGE, value: {connect_timeout: soon}}`, "error: [0].patch.value"),
	patch(`applyTo: CLUSTER, patch: {operation: MERGE}`, "error: [0].patch.value: is required"),
	patch(`applyTo: CLUSTER, patch: {value: {}}`, "error: [0].patch.operation"),
	patch(`patch: {operation: REMOVE}`, "error: [0].applyTo"),
	patch(`match: {context: WAYPOINT}`, ""),
	patch(`applyTo: CLUSTER, match: {listener: {}}, patch: {operation: REMOVE}`, "error: a cluster match"),
	patch(`applyTo: CLUSTER, match: {proxy: {proxyVersion: "("}}, patch: {operation: REMOVE}`, "error: proxyVersion"),
	patch(`applyTo: HTTP_FILTER, match: {listener: {filterChain: {filter: {name: a, subFilter: {name: b}}}}},
		patch: {operation: REMOVE}`, "error: since there is a subFilter"),
	patch(`applyTo: NETWORK_FILTER, match: {listener: {filterChain: {filter: {}}}}, patch: {operation: REMOVE}`,
		"error: filter.name: is required"),
	{"EnvoyFilter", `{workloadSelector: {labels: {app: "*"}}}`, "error: wildcard"},
	{"Gateway", `{}`, "error: spec.servers: needs"},
	{"Gateway", `{servers: [{hosts: [web], port: {name: a, number: 1, protocol: TCP}}]}`,
		`error: spec.servers[0].hosts[0]: "web" is not a fully qualified`},
	{"Gateway", `{servers: [{hosts: ["*"], port: {name: a, number: 1, protocol: TCP}},
		{hosts: ["*"], port: {name: a, number: 2, protocol: TCP}}]}`, "error: spec.servers[1].port.name"},
	server(`name: a`, "error: spec.servers[0].port: is required"),
	server(`port: {name: a, number: 1, protocol: TCP, targetPort: 2}`, "error: spec.servers[0].port.targetPort"),
	server(`port: {name: a, number: 1, protocol: TLS}`, "error: spec.servers[0].tls: is required"),
	server(`port: {name: a, number: 1, protocol: TCP}, tls: {}`, "error: spec.servers[0].tls: cannot"),
	server(`port: {name: a, number: 1, protocol: HTTP}, tls: {mode: SIMPLE, credentialName: a}`, "error: tls.mode"),
	https(`mode: SIMPLE`, "error: needs credentialName"),
	https(`mode: SIMPLE, credentialName: a, credentialNames: [b]`, "error: has credentialName and credentialNames"),
	https(`mode: SIMPLE, serverCertificate: a, privateKey: b, caCrl: c`, "error: tls.caCrl"),
	https(`mode: SIMPLE, credentialName: a, caCrl: c`, ""),
	https(`mode: PASSTHROUGH, credentialName: a, caCrl: c`, "error: tls.caCrl"),
	https(`mode: SIMPLE, tlsCertificates: [{privateKey: a}]`, "error: tls.tlsCertificates[0]"),
	https(`mode: OPTIONAL_MUTUAL, serverCertificate: a, privateKey: b`, "error: tls.caCertificates"),
	https(`mode: ISTIO_MUTUAL, credentialName: a`, "error: tls.credentialName"),
	https(`mode: ISTIO_MUTUAL, httpsRedirect: true`, "warning: tls.httpsRedirect"),
	https(`mode: ISTIO_MUTUAL, minProtocolVersion: TLSV1_1`, "warning: tls.minProtocolVersion"),
	https(`mode: ISTIO_MUTUAL, cipherSuites: ["[A|B]", RC4]`, "warning: repeated: RC4."),
	https(`credentialName: a`, "warning: does not use credentialName"),
	https(`mode: SIMPLE, tlsCertificates: [`+strings.Repeat(`{serverCertificate: a, privateKey: b},`, 3)+`]`,
		"warning: more than the two"),

	service(`hosts: [web]`, "error: spec: needs at least one route"),
	service(`http: [{`+to+`}]`, ""),
	service(`gateways: [a], http: [{`+to+`}]`, "error: spec.gateways: cannot be set without hosts"),
	service(`http: [{delegate: {name: a}}]`, "error: spec.http[0].delegate"),
	service(`hosts: ["*"], gateways: [a, mesh], http: [{`+to+`}]`, "error: spec.hosts[0]"),
	service(`hosts: [a.b, "*.b"], http: [{`+to+`}]`, `error: spec.hosts[0]: "a.b" is already covered by "*.b"`),
	service(`hosts: [a], exportTo: [shop, .], http: [{`+to+`}]`, "error: spec.exportTo[1]"),
	service(`hosts: [a], gateways: [edge.shop], http: [{`+to+`}]`, "warning: Write shop/edge"),
	service(`hosts: [a], tls: [{match: [{sniHosts: [b]}], `+to+`}]`, "error: sniHosts[0]: \"b\" is not within"),
	service(`hosts: [a], tls: [{match: [{sniHosts: [192.0.2.1]}], `+to+`}]`, "warning: has the IP address"),
	service(`hosts: [outbound_.80_._.a.b], gateways: [a], tls: [{match: [{sniHosts: [outbound_.80_._.a.b]}], `+to+
		`}]`, ""),
	route(`name: a`, "error: spec.http[0]: needs route"),
	route(to+`, redirect: {uri: /}`, "error: has route and redirect"),
	route(to+`, delegate: {name: a}`, "error: spec.http[0].route: cannot be set with delegate"),
	route(`directResponse: {status: 200}, rewrite: {uri: /}`, "error: spec.http[0].rewrite"),
	route(`match: [{uri: {exact: /}}], redirect: {prefixRewrite: /}`, "error: redirect.prefixRewrite"),
	route(to+`, match: [{uri: {prefix: ""}}]`, ""),
	route(to+`, match: [{uri: {regex: "(?=a)"}}]`, "error: spec.http[0].match[0].uri.regex"),
	route(to+`, match: [{headers: {"@request.auth.claims[a]": {}}}]`, "error: tests a token's claim"),
	route(to+`, rewrite: {authority: a}, headers: {request: {set: {Host: b}}}`,
		"error: has rewrite.authority and headers.request.set.Host"),
	route(to+`, retries: {retryOn: 5xx}`, "error: retries.retryOn: cannot be set while attempts is 0"),
	route(to+`, timeout: 0s`, "error: spec.http[0].timeout"),
	route(to+`, fault: {abort: {http2Error: a}}`, "error: fault.abort.http2Error"),
	route(to+`, fault: {delay: {exponentialDelay: 1s}}`, "error: fault.delay.exponentialDelay"),
	route(to+`, fault: {abort: {}}`, "warning: aborts nothing"),
	route(to+`, mirror: {host: a}, mirrors: [{destination: {host: a}}]`, "error: has mirror and mirrors"),
	route(to+`, mirror: {host: a}, mirrorPercent: 1`, "warning: mirrorPercent is deprecated"),
	route(`directResponse: {status: 200, body: {string: `+strings.Repeat("a", 101<<10)+`}}`, "warning: has 101 KiB"),
	headerValue(`100%% %REQ(a)% %DYNAMIC_METADATA(["a", "b\""])%`, ""),
	headerValue(`100%`, "error: spec.http[0].headers.response.set.a: has a %"),
	headerValue(`%A(["a" "b"])%`, "error: has a %"),
	headerValue("a\r\nb: c", "error: has a control character"),
}
