package openid

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"syscall"

	// The control plane's image has no public CAs. These are used only where the system has none.
	_ "golang.org/x/crypto/x509roots/fallback"

	"github.com/mizzen-mesh/mizzen/internal/literal"
)

const (
	wellKnown    = "/.well-known/openid-configuration"
	maxDocument  = 256 << 10
	maxHeaders   = 32 << 10
	maxRedirects = 3
)

var (
	errLocal    = errors.New("its host has a loopback, link-local or metadata address")
	errRedirect = errors.New("it redirects to another server, or too often")
)

// newClient returns a client that connects only to the addresses that mayDial accepts. It uses no HTTP proxy, which
// would hide the address.
func newClient(mayDial func(netip.Addr) bool, config *tls.Config) *http.Client {
	dialer := &net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		if target, err := netip.ParseAddrPort(address); err != nil || !mayDial(target.Addr()) {
			return errLocal
		}
		return nil
	}}
	dialer.Timeout = fetchTimeout // A dial can outlive its request.
	return &http.Client{
		Transport: &http.Transport{
			DialContext: dialer.DialContext, TLSClientConfig: config, TLSHandshakeTimeout: fetchTimeout,
			DisableKeepAlives: true, MaxResponseHeaderBytes: maxHeaders,
		},
		CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
			if next.URL.Scheme != "https" || next.URL.Host != earlier[0].URL.Host || len(earlier) > maxRedirects {
				return errRedirect
			}
			return nil
		},
	}
}

var (
	thisNetwork = netip.MustParsePrefix("0.0.0.0/8")
	nat64       = netip.MustParsePrefix("64:ff9b::/96")
)

// isRemote refuses the addresses that only this pod or its node should call. Private addresses are allowed, since
// many issuers have one.
func isRemote(ip netip.Addr) bool {
	ip = ip.WithZone("").Unmap()
	if nat64.Contains(ip) {
		ip = netip.AddrFrom4([4]byte(ip.AsSlice()[12:]))
	}
	return ip.IsGlobalUnicast() && !thisNetwork.Contains(ip) && !literal.IsMetadataServer(ip.String())
}

// fetch returns the jwks_uri of an issuer. Its errors are shown to whoever wrote the rule, so they quote nothing from
// the server, and do not tell a closed port from a silent one.
func fetch(ctx context.Context, client *http.Client, issuer string) (string, error) {
	if err := literal.CheckIssuerURL(issuer); err != nil {
		return "", fmt.Errorf("the issuer %w", err)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(issuer, "/")+wellKnown, nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Accept", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return "", describe(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("its server answers with status %d", response.StatusCode)
	}
	text, err := io.ReadAll(io.LimitReader(response.Body, maxDocument+1))
	if err != nil {
		return "", describe(err)
	}
	return parse(text, issuer)
}

func describe(err error) error {
	if _, is := errors.AsType[*tls.CertificateVerificationError](err); is {
		return errors.New("the control plane does not trust its server's certificate")
	}
	for _, known := range []error{errLocal, errRedirect} {
		if errors.Is(err, known) {
			return known
		}
	}
	return errors.New("the control plane gets no answer from its server")
}

func parse(text []byte, issuer string) (string, error) {
	var document struct {
		Issuer  string `json:"issuer"`
		KeysURL string `json:"jwks_uri"`
	}
	switch {
	case len(text) > maxDocument:
		return "", fmt.Errorf("its document is larger than %d KiB", maxDocument>>10)
	case json.Unmarshal(text, &document) != nil:
		return "", errors.New("its document is not an OpenID configuration in JSON")
	case document.Issuer != issuer:
		return "", errors.New("its document names another issuer; even a final slash counts")
	}
	if url, _, err := literal.ParseKeysURL(document.KeysURL); err != nil || url.Scheme != "https" {
		return "", errors.New("its document has no jwks_uri that is an https URL")
	}
	return document.KeysURL, nil
}
