package limit

import (
	"fmt"

	networkingapi "istio.io/api/networking/v1alpha3"
)

const (
	entryProduct = 100_000
	// selected is how many endpoints a workloadSelector counts as, so that the limit follows from the entry alone.
	selected = 100
)

// ServiceEntry refuses an entry that is too large. Each endpoint lists every port of every host, and each host lists
// every address and subjectAltName, as does each endpoint at a waypoint.
func ServiceEntry(spec *networkingapi.ServiceEntry) error {
	hosts, ports, endpoints := len(spec.GetHosts()), max(1, len(spec.GetPorts())), max(1, len(spec.GetEndpoints()))
	counted := fmt.Sprint(endpoints, " endpoints")
	if spec.GetWorkloadSelector() != nil {
		endpoints, counted = selected, fmt.Sprintf("a workloadSelector, which counts as %d endpoints,", selected)
	}
	names := 0
	for _, name := range spec.GetSubjectAltNames() {
		names += 1 + len(name)
	}
	switch product := hosts * ports * endpoints; {
	case product > entryProduct:
		return fmt.Errorf(
			"%d hosts times %d ports times %s is more than the limit of %d; split it into several entries",
			hosts, ports, counted, entryProduct)
	case hosts*len(spec.GetAddresses()) > entryProduct:
		return fmt.Errorf("%d hosts times %d addresses is more than the limit of %d; split it into several entries",
			hosts,
			len(spec.GetAddresses()), entryProduct)
	case product*names > repeatedBytes:
		return fmt.Errorf("its subjectAltNames, repeated for each host, port and endpoint, "+
			"come to more than the limit of %d MiB; split it into several entries", repeatedBytes>>20)
	}
	return nil
}
