package virtualservice

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// A test on a real Envoy takes the variables from that page.
func TestThePageListsTheVariablesThatAHeaderCanHave(t *testing.T) {
	page, err := os.ReadFile("../../../../docs/reference/virtual-service.md")
	if err != nil {
		t.Fatal(err)
	}
	_, rest, _ := strings.Cut(string(page), "```text\n")
	list, _, _ := strings.Cut(rest, "```")
	if got := strings.Fields(list); !slices.Equal(got, plainVariables) {
		t.Errorf("the page has %q, want %q", got, plainVariables)
	}
}

func TestAHeaderHasOnlyVariablesThatEnvoyTakesAndThatShowNoSecret(t *testing.T) {
	for value, allowed := range map[string]bool{
		"plain": true, "100%%": true, "%PROTOCOL%%%%HOSTNAME%": true, "%REQ(:path)%": true, "%REQ(a?b):10%": true,
		"%START_TIME(%s.%3f)%": true, "%DYNAMIC_METADATA(envoy.filters.http.jwt_authn:payload:sub)%": true,

		"100%": false, "a%20b%20c": false, "%PROTOCOL": false, "%protocol%": false, "%PROTOCOL:3%": false,
		"%ENVIRONMENT(HOME)%": false, "%FILE_CONTENT(/etc/passwd)%": false, "%FILTER_STATE(a)%": false,
		"%START_TIME(%n)%": false, "%REQ(a?b?c)%": false, "%REQ()%": false, "%DYNAMIC_METADATA(other:key)%": false,
		"%REQ(a)%%CEL(request.path)%": false, "line\nbreak": false,
	} {
		p := &parser{}
		if fails := p.failsIn(func() { p.value("field", value) }); fails == allowed {
			t.Errorf("%q: got the flaws %v", value, p.flaws)
		}
	}
}
