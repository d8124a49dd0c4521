package routegen

import (
	"fmt"
	"strings"
)

// httpRule draws one of a VirtualService's. Only a root's can delegate.
func (d *drawer) httpRule(o Object, isRoot bool) string {
	if !d.richRules {
		return "\n    {" +
			join("match: [{"+join("uri: {prefix: "+pick(d, "/a", "/b", "/")+"}", d.proxyConditions(8))+"}]",
				d.route(o), d.mark()) + "}"
	}
	var match string
	if !d.oneIn(10) {
		match = "match: [" + d.times(2, func() string { return d.match(isRoot) }) + "]"
	}
	var action string
	switch n := d.IntN(12); {
	case n == 0:
		action = join(d.redirect(), d.mark())
	case n == 1:
		action = join("directResponse: {"+pick(d, "status: 204", "status: 200, body: {string: hello}",
			"status: 503, body: {bytes: YnVzeQ==}", "status: 200, body: {string: '100% %REQ(x-user)%'}")+"}", d.mark())
	case n < 4 && isRoot:
		// A delegate's matches have to narrow these, which those drawn at random seldom would.
		match = pick(d, "", "match: [{uri: {prefix: /a}}]", "match: [{uri: {prefix: /a}}, {uri: {prefix: /b}}]", match)
		action = join(d.delegate(o), d.options(o))
	default:
		action = join(d.route(o), d.options(o))
	}
	return "\n    {" + join(match, action) + "}"
}

func (d *drawer) route(o Object) string { return "route: [" + d.destinations(o, d.richRules) + "]" }

// mark lets a client tell which rule it met.
func (d *drawer) mark() string {
	d.named++
	return fmt.Sprintf("headers: {response: {set: {x-rule: r%d}}}", d.named)
}

func (d *drawer) delegate(root Object) string {
	o := d.object("VirtualService", pick(d, root.Namespace, root.Namespace, "red", "blue"))
	if !d.oneIn(10) {
		d.add(o, d.exportTo(o, 6), "http: ["+d.times(3, func() string { return d.httpRule(o, false) })+"]")
	}
	if o.Namespace == root.Namespace && d.oneIn(2) {
		return "delegate: {name: " + o.Name + "}"
	}
	return "delegate: {name: " + o.Name + ", namespace: " + o.Namespace + "}"
}

func (d *drawer) match(isRoot bool) string {
	user := func() string {
		return "{x-user: " + pick(d, "{exact: ann}", "{prefix: ann}", "{regex: 'b.b'}", "{regex: '.*'}", "{}",
			"{exact: ''}") + "}"
	}
	claim := func() string {
		if !isRoot { // Istio's webhook would refuse it.
			return user()
		}
		return pick(d, "{'@request.auth.claims.sub': {exact: ann}}", "{'@request.auth.claims.groups': {exact: staff}}",
			"{'@request.auth.claims.home.city': {prefix: Os}}", "{'@request.auth.claims[home][city]': {exact: Rome}}")
	}
	var uri string
	if !d.oneIn(4) {
		uri = "uri: {" + pick(d, "prefix: /a", "prefix: /a", "prefix: /a/", "prefix: /a/b", "prefix: /b", "prefix: /",
			"exact: /a", "exact: /a/b", "exact: /", "regex: '/b/[0-9]+'", "regex: '/a.*'", "regex: '.*'") + "}"
	}
	fields := join(uri, d.maybe(6, "ignoreUriCase: true"),
		d.maybe(5, "headers: "+user(), "headers: "+user(), "headers: "+claim()),
		d.maybe(8, "withoutHeaders: "+user(), "withoutHeaders: "+user(), "withoutHeaders: "+claim()),
		d.maybe(8, "method: {exact: GET}", "method: {regex: 'POST|PUT'}", "method: {prefix: P}"),
		d.maybe(8, "queryParams: {q: {exact: '1'}}", "queryParams: {q: {prefix: '1'}}",
			`queryParams: {q: {regex: '\d\d'}}`, "queryParams: {q: {}}", "queryParams: {q: {exact: ''}}"),
		d.maybe(12, "authority: {exact: a.example.com}", "authority: {prefix: a.}", "authority: {regex: '.*:[0-9]+'}"),
		d.maybe(12, "scheme: {exact: https}", "scheme: {exact: http}"), d.proxyConditions(12),
		d.maybe(12, "name: named", "statPrefix: counted"))
	return "{" + fields + "}"
}

func (d *drawer) redirect() string {
	return "redirect: {" + join(
		pick(d, "uri: /moved", "uri: '/moved?to=here'", "authority: new.example.com", "authority: 'new.example.com:81'",
			"uri: /moved, authority: new.example.com", "scheme: https", "scheme: http, uri: /moved"),
		d.maybe(3, "port: 443", "port: 80", "port: 9000", "derivePort: FROM_REQUEST_PORT",
			"derivePort: FROM_PROTOCOL_DEFAULT"),
		d.maybe(2, "redirectCode: 302", "redirectCode: 303", "redirectCode: 307", "redirectCode: 308")) + "}"
}

// options draws what goes with a route or a delegate. No timeout is short enough to be reached: Envoy tells backends
// of it in a header.
func (d *drawer) options(o Object) string {
	headers := d.mark()
	if d.oneIn(2) {
		headers = pick(d, d.headers("rule"), d.headers("rule"), "")
	}
	rewrite := d.maybe(4, "rewrite: {uri: /new}", "rewrite: {uri: /}", "rewrite: {uri: /new/, authority: inner.test}",
		"rewrite: {authority: inner.test}", `rewrite: {uriRegexRewrite: {match: '^/(.)/(.*)$', rewrite: '/\2/\1'}}`)
	if strings.Contains(rewrite, "authority") && strings.Contains(headers, "Host") {
		rewrite = "" // Istio's webhook would refuse the two together.
	}
	return join(headers, rewrite,
		d.maybe(6, "timeout: 20s", "timeout: 90s"),
		d.maybe(4, "retries: {attempts: 0}", "retries: {attempts: 1, retryOn: 5xx}", "retries: {attempts: 3}",
			"retries: {attempts: 2, retryOn: '503', perTryTimeout: 15s}",
			"retries: {attempts: 2, retryOn: 'connect-failure,502', retryRemoteLocalities: true}",
			"retries: {attempts: 2, retryOn: gateway-error, backoff: 1ms, retryIgnorePreviousHosts: false}"),
		d.maybe(10, "fault: {abort: {httpStatus: 418, percentage: {value: 100}}}", "fault: {abort: {httpStatus: 418}}",
			"fault: {abort: {httpStatus: 418, percentage: {value: 50}}}",
			"fault: {abort: {grpcStatus: UNAVAILABLE, percentage: {value: 100}}}",
			"fault: {delay: {fixedDelay: 1ms, percentage: {value: 100}}}"),
		d.maybe(8, "mirror: {"+d.destination(o)+"}", "mirror: {"+d.destination(o)+"}, mirrorPercentage: {value: 0}",
			"mirrors: [{destination: {"+d.destination(o)+"}}, {destination: {"+d.destination(o)+
				"}, percentage: {value: "+pick(d, "0", "100")+"}}]"),
		d.maybe(6, d.cors()))
}

func (d *drawer) cors() string {
	return "corsPolicy: {" + join("allowOrigins: [{"+pick(d, "exact: 'https://app.test'", "prefix: 'https://'",
		"regex: '.*[.]test'", "exact: '*'")+"}]", d.maybe(2, "allowMethods: [GET, POST]"),
		d.maybe(2, "allowHeaders: [x-user, x-other]"), d.maybe(2, "exposeHeaders: [x-rule]"), d.maybe(2, "maxAge: 1h"),
		d.maybe(2, "allowCredentials: true", "allowCredentials: false"),
		d.maybe(2, "unmatchedPreflights: IGNORE", "unmatchedPreflights: FORWARD")) + "}"
}

// headers draws edits whose values say where they were written. Backends answer with x-backend.
func (d *drawer) headers(place string) string {
	d.named++
	return strings.ReplaceAll("headers: {request: {"+join(
		d.maybe(2, "set: {x-user: PLACE}", "set: {x-new: PLACE}",
			"set: {x-new: '%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%'}",
			"set: {x-new: '%REQ(x-user)% 100%%'}", "set: {Host: PLACE.test}", "set: {x-user: ''}"),
		d.maybe(2, "add: {x-user: PLACE}", "add: {X-New: PLACE}"), d.maybe(4, "remove: [x-user]"))+"}, response: {"+
		join(d.maybe(2, "set: {x-backend: PLACE}", "set: {x-rule: PLACE}"), d.maybe(2, "add: {x-backend: PLACE}"),
			d.maybe(4, "remove: [x-backend]"))+"}}", "PLACE", fmt.Sprint(place, "-", d.named))
}
