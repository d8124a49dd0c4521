package telemetry

import (
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/cel"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
)

// Tokens says where the requests at some place can have a token. No log, span or metric may show those.
type Tokens struct {
	// headers, in lower case, and params are beside those that have a token anywhere.
	headers, params []string
}

var (
	tokenHeaders = []string{"authorization", "proxy-authorization", "cookie", "set-cookie"}
	// These headers of requests and of responses can have a query string. Envoy puts the URL in its challenge.
	requestURLs  = []string{headerPath, headerOriginalPath, "referer"}
	responseURLs = []string{"location", "www-authenticate"}
)

const (
	tokenParam         = "access_token"
	headerPath         = ":path"
	headerOriginalPath = "x-envoy-original-path"
)

// TokensOf takes the rules of the RequestAuthentications that apply at a place.
func TokensOf(rules []istioapi.JWTRule) (t Tokens) {
	for _, rule := range rules {
		for _, header := range rule.FromHeaders {
			t.headers = append(t.headers, strings.ToLower(header.Name))
		}
		t.params = append(t.params, rule.FromParams...)
	}
	slices.Sort(t.params)
	t.params = slices.Compact(t.params)
	return t
}

func (t Tokens) inHeader(name string) bool {
	name = strings.ToLower(name)
	return slices.Contains(tokenHeaders, name) || name != "" && slices.Contains(t.headers, name)
}

func (t Tokens) inParam(name string) bool {
	return name == tokenParam || slices.Contains(t.params, name)
}

// ReadBy names an attribute that an expression reads and that can have a token. It is empty if there is none.
func (t Tokens) ReadBy(e cel.Expression) (what string) {
	for _, path := range e.Reads {
		if header := headerAt(path); t.inHeader(header) || isURLHeader(header) {
			return strings.Join(path, ".")
		}
	}
	return ""
}

// headerAt is empty for an attribute that is no header.
func headerAt(path []string) string {
	switch {
	case len(path) > 2 && (path[1] == "headers" || path[1] == "trailers"):
		return strings.ToLower(path[2])
	case path[0] != "request":
		return ""
	}
	return map[string]string{
		"path": headerPath, "query": headerPath, "referer": "referer", "useragent": "user-agent", "id": "x-request-id",
	}[path[1]]
}

func isURLHeader(name string) bool { return slices.Contains(requestURLs, name) || isResponseURL(name) }

func isResponseURL(name string) bool { return slices.Contains(responseURLs, name) }

// These bound the test that [Tokens.inURL] writes. Envoy refuses a listener for one expression that is too long.
const maxParams, maxParamBytes = 8, 64

// inURL is a CEL test of whether a URL, which is CEL too, may have a token in its query string or its fragment.
// Those may hold another URL, in which the equals sign is escaped.
func (t Tokens) inURL(url string) string {
	isLong := func(name string) bool { return len(name) > maxParamBytes }
	if len(t.params) > maxParams || slices.ContainsFunc(t.params, isLong) {
		return url + ".contains('?') || " + url + ".contains('#')"
	}
	tests := []string{url + ".contains('" + tokenParam + "')"}
	for _, name := range t.params {
		tests = append(tests, url+".contains("+cel.Quote(name+"=")+")", url+".contains("+cel.Quote(name+"%")+")")
	}
	return strings.Join(tests, " || ")
}
