package validation

import (
	"errors"
	"net/netip"
	"regexp"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/literal"
)

// Istio's names are those of Kubernetes, but may have capitals.
const (
	labelPattern = `[[:alnum:]]([-[:alnum:]]*[[:alnum:]])?`
	wordPattern  = `([[:alnum:]][-_.[:alnum:]]*)?[[:alnum:]]`

	maxLabel, maxHost = 63, 255
)

var (
	dnsLabel = regexp.MustCompile(`^` + labelPattern + `$`)
	// firstLabel also takes *, *name and *-name.
	firstLabel = regexp.MustCompile(`^(\*|(\*-?)?` + labelPattern + `)$`)
	labelKey   = regexp.MustCompile(`^((` + labelPattern + `\.)*` + labelPattern + `/)?` + wordPattern + `$`)
	labelValue = regexp.MustCompile(`^(` + wordPattern + `)?$`)
	// clusterSNI is a name such as outbound_.80_._.web.shop.svc.cluster.local, which Istio's proxies send.
	clusterSNI = regexp.MustCompile(`^outbound_[^_]*[0-9][^_]*_[^_]*_[^_]*[a-zA-Z]`)
)

func checkLabel(text string) error {
	if len(text) > maxLabel || !dnsLabel.MatchString(text) {
		return errors.New("is not a DNS label, which has up to 63 letters, digits and inner dashes")
	}
	return nil
}

// checkHost checks a DNS name that may start with a wildcard.
func checkHost(text string) error {
	first, rest, _ := strings.Cut(text, ".")
	if len(text) > maxHost || len(first) > maxLabel || !firstLabel.MatchString(first) ||
		rest != "" && checkDomain(rest) != nil {
		return errors.New("is not a DNS name, with a wildcard at its start at most")
	}
	return nil
}

// checkDomain differs from [literal.CheckHost] in taking a name whose last label is a number and ends with a dot.
func checkDomain(text string) error {
	if strings.HasSuffix(text, ".") && len(text) < maxHost {
		text += "a"
	}
	return literal.CheckHost(text)
}

func isIP(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil
}

func checkSubnet(text string) error {
	if _, err := netip.ParsePrefix(text); err != nil && !isIP(text) {
		return errors.New("is not an IP address or a CIDR range")
	}
	return nil
}

func (c *checker) labels(path string, labels map[string]string) {
	for key, value := range entries(labels) {
		slash := strings.Index(key, "/")
		if !labelKey.MatchString(key) || slash > 253 || len(key[slash+1:]) > maxLabel {
			c.refuse(path, "%q is not the key of a label", key)
		}
		if !labelValue.MatchString(value) {
			c.refuse(path, "%q is not the value of a label", value)
		}
	}
}

// hostSet counts hosts, which may start with a wildcard.
type hostSet map[string]int

// wildcardFor returns another host of the set that matches all that host does.
func (s hostSet) wildcardFor(host string) (wildcard string, found bool) {
	name := strings.TrimPrefix(host, "*")
	for start := max(0, len(name)-maxHost); start <= len(name); start++ {
		if wildcard := "*" + name[start:]; wildcard != host && s[wildcard] > 0 {
			return wildcard, true
		}
	}
	return "", false
}

func (s hostSet) covers(host string) bool {
	_, found := s.wildcardFor(host)
	return found || s[host] > 0
}
