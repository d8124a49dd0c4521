package reach

import (
	"cmp"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// request is what is known of an HTTP request. The zero value knows nothing, not even that there is one.
type request struct {
	given bool
	// headers includes :method, :path and :authority.
	headers map[string]string
	absent  []string
	noToken bool
	// scheme is empty unless the caller is known to speak HTTP or TLS.
	scheme string
	// serverName is nil if it is not known, and empty if the caller sends none.
	serverName *string
	// certificate is as in [report.Query.ClientCertificate].
	certificate string
	// domain is how a host that is not known ends.
	domain string
	// anyPort means that the Host stands for that name with any port, or none.
	anyPort bool
	// altered has the parts that a proxy has changed to a value that is not known, each with words that say where.
	// Facts about them are then told apart from those about what the caller sent.
	altered map[string]string
	// stripped has the places from which a proxy has removed any token.
	stripped []tokenPlace
	// lastForwarded, unless it is nil, tests the address that a gateway has added to X-Forwarded-For.
	lastForwarded func(netip.Prefix) *cond
}

func newRequest(query report.Query) request {
	r := request{headers: map[string]string{}, absent: query.Absent, noToken: query.NoToken}
	maps.Copy(r.headers, query.Headers)
	if query.Method != "" {
		r.headers[":method"] = query.Method
	}
	if query.Path != "" {
		r.headers[":path"] = query.Path
	}
	r.given = len(r.headers)+len(r.absent) > 0 || r.noToken
	r.certificate = query.ClientCertificate
	if query.Scheme != report.SchemeTCP {
		r.scheme = query.Scheme
	}
	_, notIP := netip.ParseAddr(query.Destination)
	switch {
	case query.ServerName != "":
		r.serverName = new(strings.ToLower(query.ServerName))
	case r.encrypted() && notIP != nil:
		r.serverName = new(strings.TrimSuffix(strings.ToLower(query.Destination), "."))
	case r.scheme != "":
		r.serverName = new("")
	}
	// A client names the host that it has dialled.
	switch host, said := r.headers["host"]; {
	case said:
		r.headers[":authority"] = host
	case !strings.Contains(query.Destination, "/"):
		r.headers[":authority"] = report.Authority(cmp.Or(r.scheme, report.SchemeHTTP), query.Destination, query.Port)
	}
	return r
}

func (r request) encrypted() bool {
	return r.scheme == report.SchemeHTTPS || r.scheme == report.SchemeTLS
}

// hostname is the host that picks a virtual host. It is nil if that is not known.
func (r request) hostname() *string {
	host, given := r.headers[":authority"]
	if !given {
		return nil
	}
	if colon := strings.LastIndexByte(host, ':'); colon > strings.LastIndexByte(host, ']') {
		host = host[:colon]
	}
	return new(strings.ToLower(host))
}

// outsideDomain reports whether no host in the request's domain passes a match.
func (r request) outsideDomain(m ir.StringMatch) bool {
	host, _, _ := strings.Cut(strings.ToLower(m.Value), ":")
	return (m.Kind == ir.MatchExact || m.Kind == ir.MatchSuffix && !strings.HasSuffix(r.domain, host)) &&
		!strings.HasSuffix(host, r.domain)
}

var alwaysSent = []string{":method", ":scheme", ":authority", ":path"}

// has says whether a header is sent.
func (r request) has(name string) *cond {
	if _, sent := r.headers[name]; sent || slices.Contains(alwaysSent, name) || slices.Contains(r.absent, name) {
		return known(!slices.Contains(r.absent, name))
	}
	return maybe(r.header(name), isSent, "")
}

var (
	escaped      = regexp.MustCompile(`%[0-9a-fA-F]{2}`)
	escapedSlash = strings.NewReplacer("%2f", "/", "%2F", "/", "%5c", `\`, "%5C", `\`)
	slashes      = regexp.MustCompile(`//+`)
	dotParameter = regexp.MustCompile(`(/\.\.?);[^/]*`)
)

// normalised returns the request as the filters and routes of a chain see it. That is nil for TCP.
func (r request) normalised(chain *ir.HTTPChain) request {
	whole, given := r.headers[":path"]
	if !given || chain == nil {
		return r
	}
	path, _, _ := strings.Cut(whole, "?")
	query := whole[len(path):]
	if chain.Paths.DecodeSlashes {
		path = escapedSlash.Replace(path)
	}
	if chain.Paths.Normalize {
		path = normalPath(path)
	}
	if chain.Paths.MergeSlashes {
		path = slashes.ReplaceAllString(path, "/")
	}
	r.headers = maps.Clone(r.headers)
	r.headers[":path"] = path + query
	return r
}

// normalPath follows section 6 of RFC 3986, as Envoy does, and takes a backslash for a slash. Like Envoy, it first
// drops the parameters of a segment that is one or two plain dots.
func normalPath(path string) string {
	path = dotParameter.ReplaceAllString(path, "$1")
	path = escaped.ReplaceAllStringFunc(strings.ReplaceAll(path, `\`, "/"), func(escape string) string {
		code, _ := strconv.ParseUint(escape[1:], 16, 8)
		if c := rune(code); 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' ||
			strings.ContainsRune("-._~", c) {
			return string(c)
		}
		return escape
	})
	var kept []string
	segments := strings.Split(path[1:], "/")
	for i, segment := range segments {
		if segment == ".." && len(kept) > 0 {
			kept = kept[:len(kept)-1]
		}
		if segment != "." && segment != ".." {
			kept = append(kept, segment)
		} else if i == len(segments)-1 {
			kept = append(kept, "")
		}
	}
	return "/" + strings.Join(kept, "/")
}
