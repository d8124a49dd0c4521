package upstream

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/net/http/httpguts"
	"google.golang.org/protobuf/types/known/durationpb"
	meshapi "istio.io/api/mesh/v1alpha1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/mizzen-mesh/mizzen/pilot/internal/authz"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/virtualservice"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// This file reads the providers of CUSTOM policies. It passes no value that Envoy would refuse, since that would take
// a whole listener with it.

// Authorizers finds the providers of CUSTOM policies.
func (t *Translator) Authorizers(ctx *krt.Context) istioapi.Providers {
	return func(name string) (ir.AuthorizationProvider, istioapi.ProviderFault) {
		r := providerReader{out: ir.AuthorizationProvider{Name: name}}
		var written commonSettings
		switch found := t.from.Settings.Fetch(ctx).Observability.Find(name); {
		case found == nil || found.GetName() != name:
			r.fail("is not in the mesh setting extensionProviders")
		case len(validation.IsDNS1123Label(name)) > 0:
			r.fail("needs a name of lower-case letters, digits and hyphens")
		case found.GetProvider() == nil:
			r.fail("has a fault in the mesh setting extensionProviders")
		case found.GetEnvoyExtAuthzGrpc() != nil:
			written, r.out.GRPC = found.GetEnvoyExtAuthzGrpc(), true
		case found.GetEnvoyExtAuthzHttp() != nil:
			written = found.GetEnvoyExtAuthzHttp()
			r.readHTTP(found.GetEnvoyExtAuthzHttp())
		default:
			r.fail("is neither envoyExtAuthzHttp nor envoyExtAuthzGrpc")
		}
		if written != nil {
			r.readCommon(written)
			var cause string
			if r.out.Upstream, cause = t.Provider(ctx, written.GetService(), written.GetPort()); cause != "" {
				r.fail("has a service that cannot be used: %s", cause)
			}
		}
		p := &r.out
		who := fmt.Sprintf("%s %s %d %t %t %q %q", p.Upstream.Service, p.Upstream.Hostname, p.Upstream.Port, p.GRPC,
			p.FailOpen, p.PathPrefix, p.Added)
		p.ID = fmt.Sprintf("%s-%08x", name, uint32(xxhash.Sum64String(who)))
		return r.out, r.fault
	}
}

type (
	httpProvider = meshapi.MeshConfig_ExtensionProvider_EnvoyExternalAuthorizationHttpProvider
	checkedBody  = meshapi.MeshConfig_ExtensionProvider_EnvoyExternalAuthorizationRequestBody
)

// commonSettings are those that both kinds of provider have.
type commonSettings interface {
	GetService() string
	GetPort() uint32
	GetTimeout() *durationpb.Duration
	GetFailOpen() bool
	GetClearRouteCache() bool
	GetStatusOnError() string
	GetIncludeRequestBodyInCheck() *checkedBody
}

type providerReader struct {
	out ir.AuthorizationProvider
	// fault is the first.
	fault istioapi.ProviderFault
}

func (r *providerReader) fail(format string, args ...any) {
	r.fault.Cause = cmp.Or(r.fault.Cause, fmt.Sprintf(format, args...))
}

const (
	defaultCheckTimeout = 600 * time.Second
	maxCheckTimeout     = 365 * 24 * time.Hour
	// maxHeaderText is Envoy's limit for a header's name, and for its value.
	maxHeaderText = 16384
)

// finalStatus matches the statuses of a final response that Envoy knows by name.
var finalStatus = regexp.MustCompile(`^(20[0-8]|226|30[0-578]|40\d|41[0-7]|42[1-4689]|431|50[0-8]|51[01])$`)

func (r *providerReader) readCommon(written commonSettings) {
	p := &r.out
	p.FailOpen, p.RouteAgain = written.GetFailOpen(), written.GetClearRouteCache()
	p.Timeout, p.StatusOnError = defaultCheckTimeout, http.StatusForbidden
	if timeout := written.GetTimeout(); timeout != nil {
		if p.Timeout = timeout.AsDuration(); p.Timeout < 0 || p.Timeout > maxCheckTimeout {
			r.fail("has a timeout that is negative, or longer than a year")
		}
	}
	if text := written.GetStatusOnError(); finalStatus.MatchString(text) {
		status, _ := strconv.ParseUint(text, 10, 32)
		p.StatusOnError = uint32(status)
	} else if text != "" {
		r.fail("has the statusOnError %.20q, which is not a standard HTTP status", text)
	}
	if body := written.GetIncludeRequestBodyInCheck(); body != nil {
		p.Body = ir.CheckedBody{
			MaxBytes: body.GetMaxRequestBytes(), Partial: body.GetAllowPartialMessage(), AsBytes: body.GetPackAsBytes(),
		}
		if p.Body.MaxBytes == 0 {
			r.fail("has includeRequestBodyInCheck without maxRequestBytes")
		}
	}
}

func (r *providerReader) readHTTP(written *httpProvider) {
	p := &r.out
	p.PathPrefix = written.GetPathPrefix()
	if _, err := url.Parse(p.PathPrefix); err != nil || p.PathPrefix != "" && p.PathPrefix[0] != '/' {
		r.fail("has the pathPrefix %.100q, which is not a path that starts with a slash", p.PathPrefix)
	}
	if p.Sent = r.names("includeRequestHeadersInCheck", written.GetIncludeRequestHeadersInCheck()); p.Sent == nil {
		p.Sent = r.names("includeHeadersInCheck", written.GetIncludeHeadersInCheck()) //nolint:staticcheck // In use.
	}
	p.ToBackend = r.names("headersToUpstreamOnAllow", written.GetHeadersToUpstreamOnAllow())
	p.ToCallerOnAllow = r.names("headersToDownstreamOnAllow", written.GetHeadersToDownstreamOnAllow())
	p.ToCallerOnDeny = r.names("headersToDownstreamOnDeny", written.GetHeadersToDownstreamOnDeny())
	added := written.GetIncludeAdditionalHeadersInCheck()
	for _, name := range slices.Sorted(maps.Keys(added)) {
		r.addHeader(name, added[name])
	}
	for _, set := range p.ToBackend {
		if !slices.ContainsFunc(slices.Concat(callersHeaders, p.Sent), func(m ir.StringMatch) bool {
			return overlap(set, m)
		}) {
			p.Removed = append(p.Removed, set)
		}
	}
}

// addHeader names no value in a fault, since that may be a key.
func (r *providerReader) addHeader(name, value string) {
	const in = "in includeAdditionalHeadersInCheck"
	switch variable := virtualservice.BadVariable(value); {
	case !httpguts.ValidHeaderFieldName(name) || len(name) > maxHeaderText || strings.EqualFold(name, "host"):
		r.fail("has %.100q %s, which is not a header that a proxy can add", name, in)
	case !httpguts.ValidHeaderFieldValue(value) || len(value) > maxHeaderText:
		r.fail("has a value for %.100q %s that a header cannot have", name, in)
	case variable == "%":
		r.fail("has a percent sign that starts no variable, for %.100q %s; write it as %%%%", name, in)
	case variable != "":
		r.fail("has a variable that a header cannot have, for %.100q %s", name, in)
		r.fault.Feature = virtualservice.MissingVariables
	}
	r.out.Added = append(r.out.Added, ir.AddedHeader{Name: name, Value: value})
}

func (r *providerReader) names(field string, written []string) (matches []ir.StringMatch) {
	for _, text := range written {
		switch pattern := authz.ParsePattern(strings.ToLower(text)); pattern.Kind {
		case authz.Exact:
			matches = append(matches, ir.Exact(pattern.Text))
		case authz.Prefix:
			matches = append(matches, ir.Prefix(pattern.Text))
		case authz.Suffix:
			matches = append(matches, ir.Suffix(pattern.Text))
		case authz.Present:
			r.fail("has a lone * in %s, which needs a prefix or a suffix", field)
		}
	}
	return matches
}

// callersHeaders are those that a request keeps, even if its provider may set them. They are the caller's or the
// proxy's to set, and no backend takes them for a provider's word.
var callersHeaders = func() (matches []ir.StringMatch) {
	for name := range strings.FieldsSeq(`:authority :method :path :protocol :scheme host authorization cookie
		proxy-authorization accept accept-encoding accept-language cache-control origin referer user-agent
		connection content-encoding content-length content-type expect te transfer-encoding upgrade
		x-forwarded-client-cert x-forwarded-for x-forwarded-proto x-request-id baggage traceparent tracestate`) {
		matches = append(matches, ir.Exact(name))
	}
	return matches
}()

// overlap reports whether some name passes both matches.
func overlap(a, b ir.StringMatch) bool {
	covers := func(m, other ir.StringMatch) bool {
		return m.Kind == ir.MatchPrefix && strings.HasPrefix(other.Value, m.Value) ||
			m.Kind == ir.MatchSuffix && strings.HasSuffix(other.Value, m.Value)
	}
	return a == b || covers(a, b) || covers(b, a) ||
		a.Kind != b.Kind && a.Kind != ir.MatchExact && b.Kind != ir.MatchExact
}
