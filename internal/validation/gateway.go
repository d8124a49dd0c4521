// Package validation checks Istio's Gateway and VirtualService.
package validation

import (
	"errors"

	networkingapi "istio.io/api/networking/v1alpha3"
)

// Gateway checks the spec of Istio's Gateway.
func Gateway(spec *networkingapi.Gateway) error {
	if len(spec.GetServers()) == 0 {
		return errors.New("spec.servers: needs at least one server")
	}
	return nil
}

// VirtualService checks the spec of a VirtualService.
func VirtualService(spec *networkingapi.VirtualService) error {
	if len(spec.GetHttp())+len(spec.GetTls())+len(spec.GetTcp()) == 0 {
		return errors.New("spec: needs at least one route in http, tls or tcp")
	}
	return nil
}
