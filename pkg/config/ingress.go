package config

import (
	"encoding/json"
	"fmt"
	"slices"
)

// IngressSettings say which Kubernetes Ingresses the mesh serves, and on which gateway.
type IngressSettings struct {
	Mode IngressMode
	// Class is the value of the annotation kubernetes.io/ingress.class that asks for the mesh.
	Class string
	// Service names the Service whose addresses each Ingress is given. If it is empty, they are the nodes'.
	Service string
	// Selector is the gateway pods' label istio. [IngressSettings.PodLabel] applies its default.
	Selector string
}

// IngressMode is the mesh setting ingressControllerMode.
type IngressMode string

const (
	// IngressOff serves no Ingress.
	IngressOff IngressMode = "OFF"
	// IngressDefault also serves the Ingresses that are in no class.
	IngressDefault IngressMode = "DEFAULT"
	// IngressStrict serves only those that ask for the mesh.
	IngressStrict IngressMode = "STRICT"
)

const defaultIngressService = "istio-ingressgateway"

// PodLabel returns the value of the label istio on the gateway pods that serve Ingresses.
func (s IngressSettings) PodLabel() string {
	switch {
	case s.Selector != "":
		return s.Selector
	case s.Service == "" || s.Service == defaultIngressService:
		return "ingressgateway"
	}
	return s.Service
}

func (m *IngressMode) set(value json.RawMessage) error {
	switch string(value) {
	case "false": // That is how YAML reads OFF without quotes.
		value = []byte(`"OFF"`)
	case `""`, `"UNSPECIFIED"`:
		return nil
	}
	if json.Unmarshal(value, m) != nil ||
		!slices.Contains([]IngressMode{IngressOff, IngressDefault, IngressStrict}, *m) {
		return fmt.Errorf("%s is not STRICT, DEFAULT or OFF", value)
	}
	return nil
}
