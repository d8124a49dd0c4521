package literal

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	// To ignore case would let in the Kelvin sign and the long s.
	hostPattern = regexp.MustCompile(
		`^([[:alnum:]]([-[:alnum:]]{0,61}[[:alnum:]])?\.)*[[:alnum:]]([-[:alnum:]]{0,61}[[:alnum:]])?\.?$`)
	// A name that ends in a number is an IP address, or a mistyped one.
	numericEnd = regexp.MustCompile(`(^|\.)[0-9]+\.?$`)
)

// CheckHost checks a DNS name.
func CheckHost(text string) error {
	if len(text) > 255 || !hostPattern.MatchString(text) || numericEnd.MatchString(text) {
		return errors.New("is not a DNS name")
	}
	return nil
}

const maxURL = 2048

// ParseKeysURL reads a jwksUri, and gives its port even where that is left out.
func ParseKeysURL(text string) (parsed *url.URL, port uint16, err error) {
	parsed, err = url.Parse(text)
	if err != nil || parsed.Hostname() == "" || parsed.User != nil ||
		parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, 0, errors.New("is not an http or https URL with a host and no user")
	}
	if _, err := netip.ParseAddr(parsed.Hostname()); err != nil && CheckHost(parsed.Hostname()) != nil ||
		strings.Contains(parsed.Host, "%") {
		return nil, 0, errors.New("has a host that is not a DNS name or an IP address")
	}
	if len(text) > maxURL {
		return nil, 0, fmt.Errorf("is longer than %d bytes", maxURL)
	}
	if parsed.Port() == "" {
		return parsed, map[string]uint16{"http": 80, "https": 443}[parsed.Scheme], nil
	}
	number, err := strconv.ParseUint(parsed.Port(), 10, 16)
	if err != nil || number == 0 {
		return nil, 0, errors.New("has a port that is not from 1 to 65535")
	}
	return parsed, uint16(number), nil
}

// CheckIssuerURL checks an issuer of tokens that is to be looked up by OpenID discovery.
func CheckIssuerURL(text string) error {
	parsed, _, err := ParseKeysURL(text)
	switch {
	case err != nil || parsed.Scheme != "https" || strings.ContainsAny(text, "?#"):
		return errors.New("is not an https URL with no query, as OpenID discovery needs")
	case IsMetadataServer(strings.ToLower(parsed.Hostname())):
		return errors.New("names a link-local address or a cloud's metadata server")
	}
	return nil
}

// metadataHosts are the clouds' metadata servers, but for their link-local addresses.
var metadataHosts = []string{
	"metadata.google.internal", "fd00:ec2::254", "fd20:ce::254", "100.100.100.200", "168.63.129.16",
}

// IsMetadataServer tells a host, in lower case, that only a pod's node should call.
func IsMetadataServer(host string) bool {
	host = strings.TrimSuffix(host, ".")
	ip, err := netip.ParseAddr(host)
	if err == nil {
		host = ip.Unmap().String()
	}
	return ip.Unmap().IsLinkLocalUnicast() || slices.Contains(metadataHosts, host)
}

var subsetName = regexp.MustCompile(`^[a-zA-Z0-9]([-a-zA-Z0-9]{0,61}[a-zA-Z0-9])?$`)

// CheckSubset refuses what cannot name a subset of a DestinationRule. As in Istio, a name may have capitals.
func CheckSubset(text string) error {
	if !subsetName.MatchString(text) {
		return errors.New("is not a DNS label: up to 63 letters, digits and inner dashes")
	}
	return nil
}
