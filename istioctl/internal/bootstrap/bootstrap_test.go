package bootstrap

import (
	"bytes"
	"io"
	"net/netip"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestNamesStayTextAndOnlyLoopbackIsTaken(t *testing.T) {
	local := netip.MustParseAddrPort("[::1]:15010")
	var out bytes.Buffer
	if err := (Gateway{Namespace: "no", Name: "123", ControlPlane: local, ProxyProtocol: true}).Write(
		&out); err != nil {
		t.Fatal(err)
	}
	text, err := yaml.YAMLToJSON(out.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{`"NAMESPACE":"no"`, `gateway-name":"123"`, `"address":"::1"`, `"proxyProtocol":{}`} {
		if !bytes.Contains(text, []byte(want)) {
			t.Errorf("%s is not in %s", want, text)
		}
	}
	for cause, g := range map[string]Gateway{
		"name of a Gateway":   {Namespace: "shop", Name: "a\nb: c", ControlPlane: local},
		"name of a namespace": {Namespace: "a.b", Name: "edge", ControlPlane: local},
		"loopback": {Namespace: "shop", Name: "edge",
			ControlPlane: netip.MustParseAddrPort("192.0.2.1:15010")},
	} {
		if err := g.Write(io.Discard); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%+v: got %v, want an error about the %s", g, err, cause)
		}
	}
}
