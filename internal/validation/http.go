package validation

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/code"
	networkingapi "istio.io/api/networking/v1alpha3"
)

const (
	maxRegex = 1024
	maxBody  = 1 << 20
)

func (c *checker) httpRoute(path string, route *networkingapi.HTTPRoute, spec *networkingapi.VirtualService) {
	c.action(path, route, len(spec.GetHosts()) == 0)
	for path, match := range items(path+".match", route.GetMatch()) {
		c.httpMatch(path, match, onlyForGateways(spec))
	}
	checkShares(c, path+".route", route.GetRoute())
	for path, share := range items(path+".route", route.GetRoute()) {
		c.headerEdits(path+".headers", share.GetHeaders())
	}
	c.headerEdits(path+".headers", route.GetHeaders())
	c.oneAuthority(path, route)
	c.mirrors(path, route)
	c.duration(path+".timeout", route.GetTimeout())
	c.retries(path+".retries", route.GetRetries())
	c.cors(path+".corsPolicy", route.GetCorsPolicy())
	if route.GetRedirect() != nil {
		c.redirect(path+".redirect", route.GetRedirect(), route.GetMatch())
	}
	if route.GetRewrite() != nil {
		c.rewrite(path+".rewrite", route.GetRewrite())
	}
	if route.GetFault() != nil {
		c.fault(path+".fault", route.GetFault())
	}
	if response := route.GetDirectResponse(); response != nil {
		c.status(path+".directResponse.status", int64(response.GetStatus()))
		if bodySize(response) > maxBody {
			c.refuse(path+".directResponse.body", "is larger than 1 MiB")
		}
	}
}

func bodySize(response *networkingapi.HTTPDirectResponse) int {
	return len(response.GetBody().GetString_()) + len(response.GetBody().GetBytes())
}

// action checks that a route does one thing with a request.
func (c *checker) action(path string, route *networkingapi.HTTPRoute, inDelegate bool) {
	forward, redirect := field{"route", len(route.GetRoute()) > 0}, field{"redirect", route.GetRedirect() != nil}
	respond := field{"directResponse", route.GetDirectResponse() != nil}
	switch {
	case route.GetDelegate() != nil && inDelegate:
		c.refuse(path+".delegate", "cannot be set in a VirtualService without hosts, which is itself a delegate")
		return
	case route.GetDelegate() != nil:
		c.none(path, "with delegate", forward, redirect)
		return
	case redirect.set || respond.set:
		c.atMostOne(path, forward, redirect, respond)
		c.none(path, "with redirect or directResponse", field{"fault", route.GetFault() != nil},
			field{"rewrite", route.GetRewrite() != nil})
	case !forward.set:
		c.refuse(path, "needs route, redirect, directResponse or delegate")
	}
	c.atMostOne(path, field{"mirror", route.GetMirror() != nil}, field{"mirrors", len(route.GetMirrors()) > 0})
}

func (c *checker) httpMatch(path string, match *networkingapi.HTTPMatchRequest, atGateways bool) {
	c.match(path, match)
	if match.GetSourceNamespace() != "" {
		c.text(path+".sourceNamespace", match.GetSourceNamespace(), checkLabel)
	}
	if !isPrefix(match.GetUri()) { // A path may have the empty prefix.
		c.stringMatch(path+".uri", match.GetUri())
	}
	c.stringMatch(path+".scheme", match.GetScheme())
	c.stringMatch(path+".method", match.GetMethod())
	c.stringMatch(path+".authority", match.GetAuthority())
	for name, test := range entries(match.GetQueryParams()) {
		c.stringMatch(path+".queryParams."+name, test)
	}
	for name, test := range entries(match.GetHeaders()) {
		c.matchedHeader(path+".headers", name, atGateways)
		c.stringMatch(path+".headers."+name, test)
	}
	for name, test := range entries(match.GetWithoutHeaders()) {
		c.matchedHeader(path+".withoutHeaders", name, atGateways)
		if test.GetRegex() != "*" { // That stands for any value.
			c.stringMatch(path+".withoutHeaders."+name, test)
		}
	}
}

func isPrefix(test *networkingapi.StringMatch) bool {
	_, is := test.GetMatchType().(*networkingapi.StringMatch_Prefix)
	return is
}

func (c *checker) stringMatch(path string, test *networkingapi.StringMatch) {
	if _, isRegex := test.GetMatchType().(*networkingapi.StringMatch_Regex); isRegex {
		c.regex(path+".regex", test.GetRegex())
	} else if isPrefix(test) && test.GetPrefix() == "" {
		c.refuse(path+".prefix", "cannot be empty")
	}
}

func (c *checker) regex(path, text string) {
	if text == "" || len(text) > maxRegex {
		c.refuse(path, "must have from 1 to %d bytes", maxRegex)
	} else if err := c.expressions.Check(text); err != nil {
		c.refuse(path, "%v", err)
	}
}

func (c *checker) redirect(path string, to *networkingapi.HTTPRedirect, matches []*networkingapi.HTTPMatchRequest) {
	c.atMostOne(path, field{"uri", to.GetUri() != ""}, field{"prefixRewrite", to.GetPrefixRewrite() != ""})
	if to.GetUri()+to.GetPrefixRewrite()+to.GetAuthority()+to.GetScheme() == "" && to.GetRedirectPort() == nil {
		c.refuse(path, "needs uri, prefixRewrite, authority, scheme, port or derivePort")
	}
	notByPrefix := func(m *networkingapi.HTTPMatchRequest) bool { return m.GetUri() != nil && !isPrefix(m.GetUri()) }
	if to.GetPrefixRewrite() != "" && slices.ContainsFunc(matches, notByPrefix) {
		c.refuse(path+".prefixRewrite", "needs each uri in the route's matches to be a prefix")
	}
	if status := to.GetRedirectCode(); status != 0 && status/100 != 3 {
		c.refuse(path+".redirectCode", "%d is not from 300 to 399", status)
	}
	if !slices.Contains([]string{"", "http", "https"}, to.GetScheme()) {
		c.refuse(path+".scheme", "%q is not http or https", to.GetScheme())
	}
	if to.GetPort() != 0 {
		c.port(path+".port", to.GetPort())
	}
}

func (c *checker) rewrite(path string, rewrite *networkingapi.HTTPRewrite) {
	byRegex := rewrite.GetUriRegexRewrite()
	c.atMostOne(path, field{"uri", rewrite.GetUri() != ""}, field{"uriRegexRewrite", byRegex != nil})
	if byRegex != nil {
		c.regex(path+".uriRegexRewrite.match", byRegex.GetMatch())
		if byRegex.GetRewrite() == "" {
			c.refuse(path+".uriRegexRewrite.rewrite", "is required")
		}
	} else if rewrite.GetUri()+rewrite.GetAuthority() == "" {
		c.refuse(path, "needs uri, uriRegexRewrite or authority")
	}
}

func (c *checker) status(path string, status int64) {
	if status < 200 || status > 600 { // Istio takes 600 too.
		c.refuse(path, "%d is not an HTTP status from 200 to 599", status)
	}
}

func (c *checker) percent(path string, value float64) {
	if value < 0 || value > 100 {
		c.refuse(path, "%v is not from 0 to 100", value)
	}
}

func (c *checker) mirrors(path string, route *networkingapi.HTTPRoute) {
	if route.GetMirror() != nil {
		c.destination(path+".mirror", route.GetMirror())
	}
	c.percent(path+".mirrorPercent", float64(route.GetMirrorPercent().GetValue())) //nolint:staticcheck // Still served.
	c.percent(path+".mirrorPercentage.value", route.GetMirrorPercentage().GetValue())
	for path, mirror := range items(path+".mirrors", route.GetMirrors()) {
		c.destination(path+".destination", mirror.GetDestination())
		c.percent(path+".percentage.value", mirror.GetPercentage().GetValue())
	}
}

func (c *checker) fault(path string, fault *networkingapi.HTTPFaultInjection) {
	abort, delay := fault.GetAbort(), fault.GetDelay()
	if abort == nil && delay == nil {
		c.refuse(path, "needs abort or delay")
	}
	share := func(path string, value float64) {
		if c.percent(path, value); value > 0 && value < 0.0001 {
			c.refuse(path, "%v is below the smallest share, which is 0.0001", value)
		}
	}
	share(path+".abort.percentage.value", abort.GetPercentage().GetValue())
	share(path+".delay.percentage.value", delay.GetPercentage().GetValue())
	switch with := abort.GetErrorType().(type) {
	case *networkingapi.HTTPFaultInjection_Abort_HttpStatus:
		c.status(path+".abort.httpStatus", int64(with.HttpStatus))
	case *networkingapi.HTTPFaultInjection_Abort_GrpcStatus:
		if _, known := code.Code_value[with.GrpcStatus]; !known {
			c.refuse(path+".abort.grpcStatus", "%q is not the name of a gRPC status, such as UNAVAILABLE",
				with.GrpcStatus)
		}
	case *networkingapi.HTTPFaultInjection_Abort_Http2Error:
		c.refuse(path+".abort.http2Error", "is not supported; use httpStatus or grpcStatus")
	}
	c.duration(path+".delay.fixedDelay", delay.GetFixedDelay())
	if delay.GetExponentialDelay() != nil {
		c.refuse(path+".delay.exponentialDelay", "is not supported; use fixedDelay")
	}
}

// retryConditions are Envoy's.
var retryConditions = []string{
	"5xx", "cancelled", "connect-failure", "deadline-exceeded", "envoy-ratelimited", "gateway-error",
	"http3-post-connect-failure", "internal", "refused-stream", "reset", "reset-before-request", "resource-exhausted",
	"retriable-4xx", "retriable-headers", "retriable-status-codes", "unavailable",
}

func (c *checker) retries(path string, retries *networkingapi.HTTPRetry) {
	if retries.GetAttempts() < 0 {
		c.refuse(path+".attempts", "cannot be negative")
	} else if retries.GetAttempts() == 0 {
		c.none(path, "while attempts is 0, which turns retries off", field{"retryOn", retries.GetRetryOn() != ""},
			field{"perTryTimeout", retries.GetPerTryTimeout() != nil},
			field{"retryRemoteLocalities", retries.GetRetryRemoteLocalities() != nil})
	}
	c.duration(path+".perTryTimeout", retries.GetPerTryTimeout())
	c.duration(path+".backoff", retries.GetBackoff())
	if retries.GetRetryOn() == "" {
		return
	}
	for condition := range strings.SplitSeq(retries.GetRetryOn(), ",") {
		if status, _ := strconv.Atoi(condition); http.StatusText(status) == "" &&
			!slices.Contains(retryConditions, condition) {
			c.refuse(path+".retryOn", "%q is not an HTTP status, or a condition such as connect-failure", condition)
		}
	}
}

var corsMethods = []string{"*", "CONNECT", "DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT", "TRACE"}

func (c *checker) cors(path string, policy *networkingapi.CorsPolicy) {
	for path, origin := range items(path+".allowOrigins", policy.GetAllowOrigins()) {
		if origin.GetExact()+origin.GetPrefix()+origin.GetRegex() == "" {
			c.refuse(path, "needs exact, prefix or regex")
		} else {
			c.stringMatch(path, origin)
		}
	}
	c.texts(path+".allowMethods", policy.GetAllowMethods(), func(method string) error {
		if !slices.Contains(corsMethods, method) {
			return errors.New("is not an HTTP method in capitals")
		}
		return nil
	})
	c.texts(path+".allowHeaders", policy.GetAllowHeaders(), checkHeaderName)
	c.texts(path+".exposeHeaders", policy.GetExposeHeaders(), checkHeaderName)
	if age := policy.GetMaxAge(); age != nil && (age.GetSeconds() < 1 || age.GetNanos() != 0) {
		c.refuse(path+".maxAge", "%v is not a whole number of seconds above 0", age.AsDuration())
	}
}
