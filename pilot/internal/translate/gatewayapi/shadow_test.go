package gatewayapi

import (
	"regexp"
	"strings"
	"testing"
)

func TestEveryMatchOfAnExpressionHasItsLiteralStart(t *testing.T) {
	for expression, want := range map[string]string{
		"/a/b": "/a/b", "^/a/.*": "/a/", "/a/?b": "/a", "/ab*": "/a", "/a/{0}": "/a", "/ab+": "/ab", "/a|/b": "",
		"(?i)/a": "", `/a\.b`: "/a", "/v[12]": "/v", ".*": "",
	} {
		literal, _ := regexp.MustCompile(expression).LiteralPrefix()
		if got := literalStart(expression); got != want || expression[0] != '^' && !strings.HasPrefix(literal, got) {
			t.Errorf("%s: got %q, want %q; the library says %q", expression, got, want, literal)
		}
	}
}
