// Package bootstrap writes the file that makes a plain Envoy the proxy of a Gateway.
package bootstrap

import (
	_ "embed"
	"fmt"
	"io"
	"net/netip"
	"strconv"
	"strings"
	"text/template"

	"k8s.io/apimachinery/pkg/util/validation"
)

//go:embed envoy.yaml.tmpl
var text string

// Gateway is the Gateway to serve, and how its proxy runs.
type Gateway struct {
	Namespace, Name string
	// ControlPlane is the address of the plaintext port.
	ControlPlane   netip.AddrPort
	TrustedProxies uint32
	// ProxyProtocol demands that header on every connection. IPv6 has the proxy listen on that too.
	ProxyProtocol, IPv6 bool
}

// Write checks g, and writes its bootstrap in YAML.
func (g Gateway) Write(w io.Writer) error {
	if causes := validation.IsDNS1123Subdomain(g.Name); causes != nil {
		return fmt.Errorf("%q is not the name of a Gateway: %s", g.Name, strings.Join(causes, "; "))
	}
	if causes := validation.IsDNS1123Label(g.Namespace); causes != nil {
		return fmt.Errorf("%q is not the name of a namespace: %s", g.Namespace, strings.Join(causes, "; "))
	}
	if !g.ControlPlane.Addr().IsLoopback() {
		return fmt.Errorf("%s is not a loopback address. The control plane sends keys in plaintext only to its own "+
			"machine, so run Envoy there", g.ControlPlane)
	}
	return template.Must(template.New("").Funcs(template.FuncMap{"quote": strconv.Quote}).Parse(text)).Execute(w, g)
}
