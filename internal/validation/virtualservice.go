package validation

import (
	"errors"
	"slices"
	"strings"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

// VirtualService checks a VirtualService. The key may be empty.
func VirtualService(key model.Key, object *model.VirtualService) error {
	var c checker
	spec := object.Spec
	c.annotations(object.Meta)
	if len(spec.GetHosts()) == 0 {
		c.none("spec", "without hosts, since that makes it a delegate", field{"gateways", len(spec.GetGateways()) > 0},
			field{"tls", len(spec.GetTls()) > 0}, field{"tcp", len(spec.GetTcp()) > 0})
	}
	if len(spec.GetHttp())+len(spec.GetTls())+len(spec.GetTcp()) == 0 {
		c.refuse("spec", "needs at least one route in http, tls or tcp")
	}
	c.gateways("spec.gateways", spec.GetGateways())
	c.exportTo(key.Namespace, spec.GetExportTo())
	hosts := c.hosts(spec)
	for path, route := range items("spec.http", spec.GetHttp()) {
		c.httpRoute(path, route, spec)
	}
	for path, route := range items("spec.tls", spec.GetTls()) {
		if len(route.GetMatch()) == 0 {
			c.refuse(path+".match", "needs at least one match")
		}
		for path, match := range items(path+".match", route.GetMatch()) {
			c.streamMatch(path, match)
			c.sniHosts(path+".sniHosts", match.GetSniHosts(), hosts, !slices.Contains(spec.GetGateways(), mesh))
		}
		c.streamDestinations(path+".route", route.GetRoute())
	}
	for path, route := range items("spec.tcp", spec.GetTcp()) {
		for path, match := range items(path+".match", route.GetMatch()) {
			c.streamMatch(path, match)
		}
		c.streamDestinations(path+".route", route.GetRoute())
	}
	return c.err()
}

// mesh stands in a list of gateways for all the proxies that are not gateways.
const mesh = "mesh"

func onlyForGateways(spec *networkingapi.VirtualService) bool {
	return len(spec.GetGateways()) > 0 && !slices.Contains(spec.GetGateways(), mesh)
}

// gateways stops after the first name that has no namespace, as Istio does. [VirtualServiceWarnings] covers the rest.
func (c *checker) gateways(path string, names []string) {
	if first := slices.IndexFunc(names, func(name string) bool { return !strings.Contains(name, "/") }); first >= 0 {
		names = names[:first+1]
	}
	c.texts(path, names, checkGatewayName)
}

func checkGatewayName(text string) error {
	namespace, name, has := strings.Cut(text, "/")
	if has && checkLabel(namespace) == nil && checkLabel(name) == nil || !has && checkDomain(text) == nil {
		return nil
	}
	return errors.New("is not NAME or NAMESPACE/NAME")
}

func (c *checker) exportTo(own string, namespaces []string) {
	seen := map[string]bool{}
	for path, namespace := range items("spec.exportTo", namespaces) {
		switch {
		case namespace == ".":
			namespace = own
		case namespace != "*":
			c.text(path, namespace, checkLabel)
		case len(namespaces) > 1:
			c.refuse(path, `"*" must be the only entry`)
		}
		if seen[namespace] {
			c.refuse(path, "names a namespace for the second time")
		}
		seen[namespace] = true
	}
}

func (c *checker) hosts(spec *networkingapi.VirtualService) hostSet {
	hosts, atGateways := hostSet{}, onlyForGateways(spec)
	for path, host := range items("spec.hosts", spec.GetHosts()) {
		hosts[host]++
		switch {
		case hosts[host] > 1:
			c.refuse(path, "%q is listed twice", host)
		case host == "*" && !atGateways:
			c.refuse(path, `"*" needs spec.gateways to name only gateways, and not mesh`)
		case !isIP(host):
			c.text(path, host, hostCheck(atGateways && len(spec.GetTls()) > 0))
		}
	}
	for path, host := range items("spec.hosts", spec.GetHosts()) {
		if wildcard, found := hosts.wildcardFor(host); found {
			c.refuse(path, "%q is already covered by %q", host, wildcard)
		}
	}
	return hosts
}

// hostCheck returns [checkHost], which for a gateway's TLS routes also takes the names that Istio's proxies send.
func hostCheck(gatewaySNI bool) func(string) error {
	return func(host string) error {
		if gatewaySNI && len(host) <= maxHost && clusterSNI.MatchString(host) {
			return nil
		}
		return checkHost(host)
	}
}

func (c *checker) sniHosts(path string, names []string, hosts hostSet, atGateways bool) {
	if len(names) == 0 {
		c.refuse(path, "needs at least one host")
	}
	c.texts(path, names, func(name string) error {
		switch err := hostCheck(atGateways)(name); {
		case isIP(name):
			return nil
		case err == nil && !hosts.covers(name):
			return errors.New("is not within spec.hosts")
		default:
			return err
		}
	})
}

// match is what the matches of all three protocols have.
type match interface {
	GetPort() uint32
	GetSourceLabels() map[string]string
	GetGateways() []string
}

func (c *checker) match(path string, m match) {
	if m.GetPort() != 0 {
		c.port(path+".port", m.GetPort())
	}
	c.labels(path+".sourceLabels", m.GetSourceLabels())
	c.gateways(path+".gateways", m.GetGateways())
}

func (c *checker) streamMatch(path string, m interface {
	match
	GetDestinationSubnets() []string
},
) {
	c.match(path, m)
	c.texts(path+".destinationSubnets", m.GetDestinationSubnets(), checkSubnet)
}

func (c *checker) streamDestinations(path string, list []*networkingapi.RouteDestination) {
	if len(list) == 0 {
		c.refuse(path, "needs at least one destination")
	}
	checkShares(c, path, list)
}

// checkShares checks destinations that share traffic by weight.
func checkShares[T interface {
	GetDestination() *networkingapi.Destination
	GetWeight() int32
}](c *checker, path string, list []T) {
	weighted := false
	for path, share := range items(path, list) {
		c.destination(path+".destination", share.GetDestination())
		if share.GetWeight() < 0 {
			c.refuse(path+".weight", "cannot be negative")
		}
		weighted = weighted || share.GetWeight() != 0
	}
	if len(list) > 1 && !weighted {
		c.refuse(path, "has several destinations, so at least one needs a weight above 0")
	}
}

func (c *checker) destination(path string, to *networkingapi.Destination) {
	switch {
	case to == nil:
		c.refuse(path, "is required")
	case to.GetHost() == "*":
		c.refuse(path+".host", `cannot be "*"`)
	default:
		c.text(path+".host", to.GetHost(), checkHost)
	}
	if to.GetSubset() != "" {
		c.text(path+".subset", to.GetSubset(), checkLabel)
	}
	if to.GetPort() != nil {
		c.port(path+".port.number", to.GetPort().GetNumber())
	}
}
