// Package literal reads the values that users write as text in their objects. Validation and the derivation share it,
// so that what one accepts the other understands. An error reads as the rest of a sentence that starts with the value.
package literal

import (
	"errors"
	"net/netip"
	"strconv"
	"strings"
)

// ParseBlock reads an IP address or a CIDR range, as policies write them. An address is a range of one.
func ParseBlock(text string) (netip.Prefix, error) {
	block, err := netip.ParsePrefix(text)
	if ip, ipErr := netip.ParseAddr(text); ipErr == nil && ip.Zone() == "" {
		block, err = netip.PrefixFrom(ip, ip.BitLen()), nil
	}
	switch {
	case err != nil:
		return block, errors.New("is not an IP address or a CIDR range")
	case block.Addr().Is4In6():
		// Proxies see such peers as IPv4, so this form would never match.
		return block, errors.New("is an IPv4 address in IPv6 form; write it as IPv4")
	}
	return block, nil
}

// ParsePort reads a port number, as policies write them.
func ParsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0, errors.New("is not a port number from 0 to 65535")
	}
	return uint16(port), nil
}

// ParseServiceAccount reads NAME or NAMESPACE/NAME. The first form has no namespace.
func ParseServiceAccount(text string) (namespace, name string, err error) {
	namespace, name, qualified := strings.Cut(text, "/")
	if !qualified {
		namespace, name = "", text
	}
	if name == "" || qualified && namespace == "" || strings.Contains(name, "/") || strings.Contains(text, "*") {
		return "", "", errors.New("is not NAME or NAMESPACE/NAME, without wildcards")
	}
	return namespace, name, nil
}

// CheckTrustDomainPattern checks an entry of trustDomains: a trust domain, with a wildcard at one end at most.
func CheckTrustDomainPattern(text string) error {
	plain := strings.TrimPrefix(text, "*")
	if plain == text {
		plain = strings.TrimSuffix(text, "*")
	}
	if text == "" || strings.ContainsAny(plain, "*/") {
		return errors.New("is not a trust domain with at most one wildcard, at its start or end")
	}
	return nil
}

// CheckNotEmpty checks a value that may be any text but the empty one.
func CheckNotEmpty(text string) error {
	if text == "" {
		return errors.New("is empty")
	}
	return nil
}
