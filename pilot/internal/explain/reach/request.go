package reach

import (
	"maps"
	"net"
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
	// A client names the host that it has dialled.
	switch host, said := r.headers["host"]; {
	case said:
		r.headers[":authority"] = host
	case !strings.Contains(query.Destination, "/"):
		r.headers[":authority"] = strings.TrimSuffix(net.JoinHostPort(query.Destination, strconv.Itoa(int(query.Port))),
			":80")
	}
	return r
}

// has says whether a header is sent.
func (r request) has(name string) *cond {
	if _, sent := r.headers[name]; sent || name[0] == ':' || slices.Contains(r.absent, name) {
		return known(!slices.Contains(r.absent, name))
	}
	return maybe(headerTopic(name), isSent, "")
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
