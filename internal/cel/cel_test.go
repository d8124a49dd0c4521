package cel

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"response.code>=400 // errors\n||!has(response.code)": "response.code >= 400 || !has(response.code) " +
			"[[response code]]",
		`request.headers["x-a"].startsWith(r'\d)%')`: `request.headers['x-a'].startsWith('\\d)\x25') ` +
			`[[request headers x-a]]`,
		`'cookie' in request.headers ? "a'\n" : xds.cluster_name`: `'cookie' in request.headers ? 'a\'\x0a' : ` +
			`xds.cluster_name [[xds cluster_name]]`,
		"response.code in [1, 0x2, 3.5,]":     "response.code in [1, 0x2, 3.5] [[response code]]",
		strings.Repeat("true||", 40) + "true": strings.Repeat("true || ", 40) + "true []",
	} {
		e, err := Parse(text)
		if got := fmt.Sprint(e.Text, " ", e.Reads); err != nil || got != want {
			t.Errorf("%s: got %s (%v), want %s", text, got, err, want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"":                                    "not valid CEL: it ends too soon",
		"response.code >":                     "not valid CEL: it ends too soon",
		"response.code = 1":                   `not valid CEL: unexpected "="`,
		"nothing(1) 2":                        `not valid CEL: unexpected "2"`,
		"request.in":                          `not valid CEL: unexpected "in"`,
		`'\q'`:                                "not valid CEL: a string has the invalid escape",
		"request.host.lowerAscii()":           "the function lowerAscii is not supported",
		"[1].all(1, 1 > 0)":                   "the function all is not supported",
		"size(1, 2)":                          "the function size has the wrong number",
		"string(response.code)":               "the function string is not supported",
		"has(request.headers['a'])":           "has() takes a field",
		"{'a': 1}":                            "the syntax { is not supported",
		"response.code % 2":                   "the operator % is not supported",
		"99999999999999999999":                "the number 99999999999999999999 is too large",
		"reqest.host":                         "there is no attribute reqest",
		"request.headers":                     "request.headers can only be read one fixed key",
		"request.headers[request.host]":       "request.headers can only be read one fixed key",
		"[request][0].headers.authorization":  "request can only be read one fixed key",
		"xds['node'].id":                      "xds.node has the proxy's own settings",
		"has(xds.node.metadata.a)":            "xds.node has the proxy's own settings",
		"request.host.matches('(')":           "in matches(): error parsing regexp",
		"request.host.matches('a{200}')":      "in matches(): the pattern is too large",
		"request.host.matches(request.host)":  "in matches(): the pattern has to be a string literal",
		strings.Repeat("1 + ", 20) + "1":      "it is nested more than 16 deep",
		strings.Repeat("true || ", 300) + "1": "it is longer than 2048 bytes",
	} {
		_, err := ParseForEnvoy(text)
		if err == nil || !strings.HasPrefix(err.Error(), want) ||
			errors.Is(err, ErrSyntax) != strings.HasPrefix(want, ErrSyntax.Error()) {
			t.Errorf("%.50s: got %v, want %s", text, err, want)
		}
	}
}

func TestParseDoubtsLikelyMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"response.code >= 500 && request.headers.size == '1'": "",
		"connection.newer_than_mizzen == '1'":                 "",
		"response.status >= 500":                              "Envoy has no attribute response.status",
		"has(request.urlpath)":                                "Envoy has no attribute request.urlpath",
		"true && '500' == response.code": "response.code is a number, " +
			"and is compared with a string",
	} {
		if e, err := Parse(text); err != nil || e.Doubt != want {
			t.Errorf("%s: got %q (%v), want %q", text, e.Doubt, err, want)
		}
	}
}

func FuzzTextParsesToItself(f *testing.F) {
	f.Add(`request.headers["a%"].matches('^/a.*') ? -1 : size("\u00e9\n") in [1u]`)
	f.Fuzz(func(t *testing.T, text string) {
		first, err := Parse(text)
		if err != nil || len(first.Text) > maxBytes {
			return
		}
		second, err := Parse(first.Text)
		if err != nil || second.Text != first.Text || strings.ContainsAny(first.Text, "%\r\n") {
			t.Errorf("%q became %q, and then %q (%v)", text, first.Text, second.Text, err)
		}
	})
}
