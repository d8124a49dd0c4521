package config

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	networkingapi "istio.io/api/networking/v1alpha3"
	typeapi "istio.io/api/type/v1beta1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/mizzen-mesh/mizzen/internal/limit"
	"github.com/mizzen-mesh/mizzen/internal/literal"
)

// protocols are those that a ServiceEntry's port can declare, in lower case.
var protocols = []string{
	"", "grpc", "grpc-web", "http", "http2", "http_proxy", "https", "mongo", "mysql", "redis", "tcp", "tls", "udp",
}

// ValidateServiceEntry returns an error that names each field of spec that cannot mean what it says.
func ValidateServiceEntry(spec *networkingapi.ServiceEntry) error {
	var f faults
	if len(spec.GetHosts()) == 0 {
		f.add("spec.hosts", "needs at least one host")
	}
	if err := limit.ServiceEntry(spec); err != nil {
		f.add("spec", "%v", err)
	}
	f.each("spec.hosts", spec.GetHosts(), checkHostPattern)
	f.each("spec.addresses", spec.GetAddresses(), checkBlock)
	f.each("spec.exportTo", spec.GetExportTo(), checkExport)
	f.selector("spec.workloadSelector", &typeapi.WorkloadSelector{MatchLabels: spec.GetWorkloadSelector().GetLabels()})
	if spec.GetWorkloadSelector() != nil && len(spec.GetEndpoints()) > 0 {
		f.add("spec", "set only one of workloadSelector and endpoints")
	}
	names := f.entryPorts(spec.GetPorts())
	for i, endpoint := range spec.GetEndpoints() {
		path := fmt.Sprintf("spec.endpoints[%d]", i)
		f.endpoint(path, endpoint, spec.GetResolution() != networkingapi.ServiceEntry_STATIC)
		for _, name := range slices.Sorted(maps.Keys(endpoint.GetPorts())) {
			if !names[name] {
				f.add(path+".ports", "%q is not the name of one of spec.ports", name)
			}
		}
	}
	f.resolution(spec)
	return f.err()
}

func (f *faults) entryPorts(ports []*networkingapi.ServicePort) (names map[string]bool) {
	names, numbers := map[string]bool{}, map[uint32]bool{}
	for i, port := range ports {
		path := fmt.Sprintf("spec.ports[%d]", i)
		if port.GetName() == "" || names[port.GetName()] || numbers[port.GetNumber()] {
			f.add(path, "needs a name and a number that no other port has")
		}
		names[port.GetName()], numbers[port.GetNumber()] = true, true
		f.port(path+".number", port.GetNumber())
		if port.GetTargetPort() != 0 {
			f.port(path+".targetPort", port.GetTargetPort())
		}
		if !slices.Contains(protocols, strings.ToLower(port.GetProtocol())) {
			f.add(path+".protocol", "%q is not one of %s", port.GetProtocol(),
				strings.ToUpper(strings.Join(protocols[1:], ", ")))
		}
	}
	return names
}

// resolution checks what each way of finding endpoints rules out.
func (f *faults) resolution(spec *networkingapi.ServiceEntry) {
	resolution, endpoints := spec.GetResolution(), len(spec.GetEndpoints())
	wild := func(host string) bool { return strings.HasPrefix(host, "*") }
	switch resolution {
	case networkingapi.ServiceEntry_NONE:
		if endpoints > 0 {
			f.add("spec.endpoints",
				"resolution NONE, the default, uses the address that the caller dialled and takes no endpoints; set "+
					"resolution to STATIC or DNS")
		}
	case networkingapi.ServiceEntry_STATIC:
	case networkingapi.ServiceEntry_DYNAMIC_DNS:
		if endpoints+len(spec.GetAddresses()) > 0 ||
			slices.ContainsFunc(spec.GetHosts(), func(host string) bool { return !wild(host) }) {
			f.add("spec.resolution", "DYNAMIC_DNS takes wildcard hosts only, and no addresses or endpoints")
		}
	default:
		if endpoints == 0 && slices.ContainsFunc(spec.GetHosts(), wild) {
			f.add("spec.hosts", "resolution %s cannot look up a wildcard; give endpoints, or use DYNAMIC_DNS",
				resolution)
		}
		if endpoints > 1 && resolution == networkingapi.ServiceEntry_DNS_ROUND_ROBIN {
			f.add("spec.endpoints", "resolution %s takes one endpoint at most", resolution)
		}
		if slices.ContainsFunc(spec.GetAddresses(), func(address string) bool {
			return strings.Contains(address, "/")
		}) {
			f.add("spec.addresses", "a CIDR range needs resolution NONE or STATIC")
		}
	}
}

// ValidateWorkloadEntry returns an error that names each field of spec that cannot mean what it says.
func ValidateWorkloadEntry(spec *networkingapi.WorkloadEntry) error {
	var f faults
	f.endpoint("spec", spec, true)
	return f.err()
}

func (f *faults) endpoint(path string, e *networkingapi.WorkloadEntry, mayBeName bool) {
	address := e.GetAddress()
	switch ip, err := netip.ParseAddr(address); {
	case err == nil && ip.Zone() == "":
	case address == "":
		if e.GetNetwork() == "" {
			f.add(path+".address", "is required, unless network is set")
		}
	case strings.HasPrefix(address, "unix://"):
		f.add(path+".address", "%q is a Unix socket, which only a sidecar could reach", address)
	case !mayBeName:
		f.add(path+".address", "%q is not an IP address; a DNS name needs resolution DNS", address)
	case literal.CheckHost(address) != nil:
		f.add(path+".address", "%q is not an IP address or a DNS name", address)
	}
	for _, name := range slices.Sorted(maps.Keys(e.GetPorts())) {
		f.port(path+".ports."+name, e.GetPorts()[name])
	}
	for _, key := range slices.Sorted(maps.Keys(e.GetLabels())) {
		if causes := append(validation.IsQualifiedName(key),
			validation.IsValidLabelValue(e.GetLabels()[key])...); len(causes) > 0 {
			f.add(path+".labels", "%q: %s", key, causes[0])
		}
	}
}

func (f *faults) port(path string, number uint32) {
	if number < 1 || number > 65535 {
		f.add(path, "%d is not a port number from 1 to 65535", number)
	}
}

func checkHostPattern(text string) error {
	if rest, wild := strings.CutPrefix(text, "*"); wild && rest != "" {
		text = "a" + rest
	}
	if literal.CheckHost(text) != nil {
		return errors.New("is not a DNS name, with or without a leading wildcard")
	}
	return nil
}

func checkExport(text string) error {
	if text != "." && text != "*" && text != "~" && len(validation.IsDNS1123Label(text)) > 0 {
		return errors.New(`is not a namespace, ".", "*" or "~"`)
	}
	return nil
}
