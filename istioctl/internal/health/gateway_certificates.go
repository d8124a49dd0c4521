package health

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/mizzen-mesh/mizzen/internal/connect"
	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/identity"
)

// Certificate is one that a gateway shows. Envoy tells of it, so no Secret has to be read.
type Certificate struct {
	Serial    string    `json:"serial_number"`
	Names     []AltName `json:"subject_alt_names"`
	NotBefore time.Time `json:"valid_from"`
	NotAfter  time.Time `json:"expiration_time"`
}

// AltName has one of its fields.
type AltName struct {
	DNS string `json:"dns"`
	URI string `json:"uri"`
	IP  string `json:"ip_address"`
}

func (c Certificate) String() string {
	var names []string
	for _, name := range c.Names {
		names = append(names, cmp.Or(name.DNS, name.URI, name.IP))
	}
	return cmp.Or(diag.Some(names), "serial number "+c.Serial)
}

func (e *Envoy) askCertificates(ctx context.Context, c *connect.Cluster) error {
	var answer struct {
		Certificates []struct {
			Chain []Certificate `json:"cert_chain"`
		} `json:"certificates"`
	}
	text, err := c.HTTP(ctx, e.Pod, connect.ProxyAdminPort, http.MethodGet, "/certs")
	if err == nil {
		err = json.Unmarshal(text, &answer)
	}
	for _, context := range answer.Certificates {
		e.Certificates = append(e.Certificates, context.Chain...)
	}
	return err
}

// gatewayCertificates scales its limits down for a short-lived certificate. Issuers renew when a third of the lifetime
// is left, so one with less than a quarter is overdue.
func (r *results) gatewayCertificates(o *Observation) {
	const fix = "renew it in the Secret that the Gateway, a ListenerSet or a DestinationRule names. " +
		"The gateway needs no restart"
	for _, envoy := range o.Envoys {
		subject, seen := envoy.Pod.Name+"."+envoy.Pod.Namespace, map[string]bool{}
		for _, c := range envoy.Certificates {
			left, lifetime, end := c.NotAfter.Sub(o.Time), c.NotAfter.Sub(c.NotBefore), c.NotAfter.Format(time.RFC3339)
			key, fix := c.String()+" "+end, fix
			if seen[key] || c.NotAfter.IsZero() { // Each listener and cluster lists its own copy.
				continue
			}
			if seen[key] = true; slices.ContainsFunc(c.Names, func(name AltName) bool {
				return envoy.isOwn(name.URI)
			}) {
				fix = "the mesh issues this one: " + remedy("", envoy.Pod)
			}
			switch {
			case left <= 0:
				r.add(Failure, checkGateways, subject, fix, "a gateway's certificate for %.300s expired at %s", c, end)
			case left < min(expiryFailure, lifetime/10):
				r.add(Failure, checkGateways, subject, fix, "a gateway's certificate for %.300s expires at %s", c, end)
			case left < min(expiryWarning, lifetime/4):
				r.add(Warning, checkGateways, subject, fix, "a gateway's certificate for %.300s expires at %s", c, end)
			}
		}
	}
}

// isOwn reports whether a URI is the identity of the proxy's pod.
func (e Envoy) isOwn(uri string) bool {
	id, err := identity.Parse(uri)
	return err == nil && id.Account == identity.Account{
		Namespace: e.Pod.Namespace, ServiceAccount: cmp.Or(e.Pod.Spec.ServiceAccountName, "default"),
	}
}
