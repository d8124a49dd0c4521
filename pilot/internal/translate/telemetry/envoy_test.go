package telemetry

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/cel"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
	"github.com/mizzen-mesh/mizzen/pilot/internal/translate/istioapi"
)

// validate has Envoy read a listener with an access log for each format.
func validate(t *testing.T, formats []string) error {
	envoy := os.Getenv("ENVOY_BIN")
	if envoy == "" {
		t.Skip("ENVOY_BIN is not set")
	}
	var logs []string
	for _, format := range formats {
		quoted, _ := json.Marshal(format)
		logs = append(logs, fmt.Sprintf(`{"name": "log", "typed_config": {"@type":
  "type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog",
  "log_format": {"text_format_source": {"inline_string": %s}}}}`, quoted))
	}
	path := filepath.Join(t.TempDir(), "envoy.json")
	if err := os.WriteFile(path, fmt.Appendf(nil, `{"static_resources": {"listeners": [{"filter_chains": [{}],
  "address": {"socket_address": {"address": "127.0.0.1", "port_value": 0}}, "access_log": [%s]}]}}`,
		strings.Join(logs, ",")), 0o600); err != nil {
		t.Fatal(err)
	}
	if out, err := exec.Command(envoy, "--mode", "validate", "-l", "critical", "-c", path).
		CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out[max(0, len(out)-600):])
	}
	return nil
}

func pick(r *rand.Rand, choices ...string) string { return choices[r.IntN(len(choices))] }

func randomPattern(r *rand.Rand, depth int) string {
	if depth == 0 {
		return pick(r, "a", "ks", ".", `\\d`, `\\w`, `\\W`, `\\S`, "[^/]", "[a-z]", "^", "$", `\\b`, "(?i)",
			"(?s).", "",
			`\\xe9`, "[[:^alpha:]]", `[\\x80-\\xff]`)
	}
	inner := randomPattern(r, depth-1)
	return pick(r, inner+randomPattern(r, depth-1), inner+randomPattern(r, depth-1),
		inner+"|"+randomPattern(r, depth-1),
		"("+inner+")"+pick(r, "", "*", "+", "?", "*?", "{2}", "{3,}", "{0,4}"),
		"(?:"+inner+"){1,"+pick(r, "2", "9")+"}")
}

func randomExpression(r *rand.Rand, depth int) string {
	if depth == 0 {
		return pick(r, "1", "0x1Fu", ".5e3", "null", "true", `"%)\n'é"`, "response.code", "request.headers['a']",
			"request.path", "request.referer", "has(xds.route_name)", "request.as")
	}
	a, b := randomExpression(r, depth-1), randomExpression(r, r.IntN(min(depth, 2)))
	return pick(r, "("+a+")", "!"+a, "--"+a, "["+a+","+b+",]", a+"["+b+"]", a+".field", a+" ? "+b+" : "+b,
		b+" ? "+b+" : "+a, a+pick(r, "||", "&&", "<", "==", " in ", "+", "-", "*", "/")+b,
		pick(r, "size", "int", "uint", "double", "duration", "timestamp", "has")+"("+a+")",
		a+"."+pick(r, "contains", "startsWith", "endsWith")+"("+b+")", "matches("+a+", 'a')",
		a+"."+pick(r, "size", "getHours", "getMinutes", "getSeconds", "getMilliseconds")+"()")
}

// One format that Envoy refuses would hold up a listener that tenants share.
func TestEnvoyTakesEveryFormatThatIsRewritten(t *testing.T) {
	if validate(t, []string{"%CEL(request.host.matches('a{200}'))%"}) == nil {
		t.Fatal("Envoy compiles nothing")
	}
	names := append([]string{"NO_SUCH_THING"}, bareOperators...)
	for name := range arguments() {
		names = append(names, name)
	}
	var formats []string
	for _, name := range names {
		var format string
		for _, argument := range strings.Split(
			"|()|(a)|(a?b)|(a?b?c)|(:path)|(referer?:path)|(a:b)|(a:PLAIN)|(a:FIELD:b)|"+
				"(NQ)|(WQ:ORIG)|(%Y-%E3S %3f)|(%n)|(NUMBER)|(ROUTE:a)|(VIRTUAL_HOST:a:b)|(DS_RX_BEG:US_HS_END:us)|"+
				"(US_CX_END:DS_TX_END)|(request.query)", "|") {
			format += "%" + name + argument + "% %" + name + argument + ":9% "
		}
		formats = append(formats, format)
	}
	r := rand.New(rand.NewPCG(1, 2))
	for taken := 0; taken < 1500; {
		text := pick(r, randomExpression(r, r.IntN(24)), "request.host.matches('"+randomPattern(r, r.IntN(6))+"')")
		if _, err := cel.ParseForEnvoy(text); err == nil {
			formats, taken = append(formats, "%CEL("+strings.ReplaceAll(text, "%)", "% )")+")%"), taken+1
		}
	}
	formats = append(formats, standardText, "% %% %a% %A(\n)% %", backendOperation)
	f := &formatter{tokens: TokensOf([]istioapi.JWTRule{{JWTProvider: ir.JWTProvider{FromParams: []string{"')%\n"}}}})}
	for i, format := range formats {
		formats[i] = f.text(format)
	}
	if err := validate(t, formats); err != nil {
		t.Error(err)
	}
}

func TestEnvoyTakesAFormatWhateverATokensParameterIsCalled(t *testing.T) {
	long := ir.JWTProvider{FromParams: []string{strings.Repeat("a", 110_000)}}
	f := &formatter{tokens: TokensOf([]istioapi.JWTRule{{JWTProvider: long}})}
	if err := validate(t, []string{f.text("%REQ(:PATH)% %CEL(request.query)%")}); err != nil {
		t.Error(err)
	}
}
