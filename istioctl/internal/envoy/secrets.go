package envoy

import (
	"cmp"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"slices"
	"strconv"
	"time"

	adminv3 "github.com/envoyproxy/go-control-plane/envoy/admin/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
)

// Secrets has a row for each chain's first certificate, and for each root. Now decides which are valid.
func (d *Dump) Secrets(now time.Time) (View, error) {
	section, err := d.section("SecretsConfigDump")
	if err != nil {
		return View{}, err
	}
	view := View{
		Table: [][]string{
			{"RESOURCE NAME", "TYPE", "STATUS", "VALID CERT", "SERIAL NUMBER", "NOT AFTER", "NOT BEFORE"},
		},
		Data: func() json.Marshaler { return dataOf(section, &adminv3.SecretsConfigDump{}) },
	}
	for _, state := range [][2]string{
		{"static_secrets", "ACTIVE"}, {"dynamic_active_secrets", "ACTIVE"}, {"dynamic_warming_secrets", "WARMING"},
	} {
		for _, item := range items(section, state[0]) {
			var secret tlsv3.Secret
			if written := field(item, "secret"); written != nil {
				if err := decode(written, &secret); err != nil {
					return view, err
				}
			}
			name := cmp.Or(field(item, "name").GetStringValue(), secret.GetName())
			kind, certificates := certificatesOf(&secret)
			for _, c := range certificates {
				view.Table = append(view.Table, []string{
					name, kind, state[1], strconv.FormatBool(!now.Before(c.NotBefore) && !now.After(c.NotAfter)),
					c.SerialNumber.Text(16), c.NotAfter.Format(time.RFC3339), c.NotBefore.Format(time.RFC3339),
				})
			}
			if len(certificates) == 0 { // It has yet to come, or is in a file of the proxy's.
				view.Table = append(view.Table, []string{name, kind, state[1], "-", "-", "-", "-"})
			}
		}
	}
	slices.SortStableFunc(view.Table[1:], func(a, b []string) int { return cmp.Compare(a[0], b[0]) })
	return view, nil
}

func certificatesOf(secret *tlsv3.Secret) (kind string, certificates []*x509.Certificate) {
	switch {
	case secret.GetTlsCertificate() != nil:
		chain := parseCertificates(secret.GetTlsCertificate().GetCertificateChain())
		return "Cert Chain", chain[:min(1, len(chain))]
	case secret.GetValidationContext() != nil:
		return "CA", parseCertificates(secret.GetValidationContext().GetTrustedCa())
	}
	return "-", nil
}

func parseCertificates(source *corev3.DataSource) (certificates []*x509.Certificate) {
	text := append([]byte(source.GetInlineString()), source.GetInlineBytes()...)
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if c, err := x509.ParseCertificate(block.Bytes); err == nil {
			certificates = append(certificates, c)
		}
	}
	return certificates
}
