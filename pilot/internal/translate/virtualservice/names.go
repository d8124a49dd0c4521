package virtualservice

import (
	"cmp"
	"net/netip"
	"regexp"
	"strings"

	networkingapi "istio.io/api/networking/v1alpha3"

	"github.com/mizzen-mesh/mizzen/internal/model"
)

const meshGateway = "mesh"

var hostPattern = regexp.MustCompile(`^\*?[A-Za-z0-9_.:-]{0,255}$`)

// IsHost reports whether a text can be a host of a VirtualService or of a server. It may start with a wildcard.
func IsHost(text string) bool { return text != "" && hostPattern.MatchString(text) }

// inFull returns a copy of a spec in which each host is in full, and each gateway is NAMESPACE/NAME or mesh.
func (s *Services) inFull(namespace string, written *networkingapi.VirtualService) *networkingapi.VirtualService {
	spec := written.DeepCopy()
	host := func(name string) string {
		if name == "" || name == "*" || strings.Contains(name, ".") {
			return name
		} else if _, err := netip.ParseAddr(name); err == nil {
			return name
		}
		return s.mesh.Hostname(model.Key{Namespace: namespace, Name: name})
	}
	destination := func(d *networkingapi.Destination) {
		if d != nil {
			d.Host = host(d.GetHost())
		}
	}
	gateways := func(names []string) {
		for i, name := range names {
			names[i] = gatewayInFull(namespace, name)
		}
	}
	for i, name := range spec.GetHosts() {
		spec.Hosts[i] = host(name)
	}
	gateways(spec.GetGateways())
	for _, rule := range spec.GetHttp() {
		for _, match := range rule.GetMatch() {
			gateways(match.GetGateways())
		}
		for _, share := range rule.GetRoute() {
			destination(share.GetDestination())
		}
		for _, mirror := range rule.GetMirrors() {
			destination(mirror.GetDestination())
		}
		destination(rule.GetMirror())
	}
	for _, rule := range spec.GetTls() {
		for _, match := range rule.GetMatch() {
			gateways(match.GetGateways())
		}
		for _, share := range rule.GetRoute() {
			destination(share.GetDestination())
		}
	}
	for _, rule := range spec.GetTcp() {
		for _, match := range rule.GetMatch() {
			gateways(match.GetGateways())
		}
		for _, share := range rule.GetRoute() {
			destination(share.GetDestination())
		}
	}
	return spec
}

// gatewayInFull also takes the old form NAME.NAMESPACE.svc.DOMAIN.
func gatewayInFull(own, text string) string {
	if text == meshGateway {
		return text
	}
	if namespace, name, has := strings.Cut(text, "/"); has && namespace == "." {
		return own + "/" + name
	} else if has {
		return text
	}
	name, rest, _ := strings.Cut(text, ".")
	namespace, _, _ := strings.Cut(rest, ".")
	return cmp.Or(namespace, own) + "/" + name
}

// gatewayIDs takes names in full, and returns each once.
func gatewayIDs(names []string) (ids []model.ID) {
	seen := map[string]bool{}
	for _, text := range names {
		if seen[text] {
			continue
		}
		id := Mesh
		if seen[text] = true; text != meshGateway {
			id.Kind = KindGateway
			id.Key.Namespace, id.Key.Name, _ = strings.Cut(text, "/")
		}
		ids = append(ids, id)
	}
	return ids
}
