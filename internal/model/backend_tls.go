package model

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// BackendTLSPolicy has gateways and waypoints speak TLS to some services.
type BackendTLSPolicy struct {
	Meta
	Targets []BackendTarget
	// Hostname is sent as the server name. The server's certificate must have it, unless Hostnames or URIs has names.
	Hostname        string
	Hostnames, URIs []string
	// Roots has the objects that hold the CAs' certificates. With none, the system's are used.
	Roots   []ID
	Options krt.Labels
	// Invalid names a field that cannot be used, and says why. Nothing is then sent to the targets.
	Invalid string
	State   State[gatewayv1.PolicyStatus]
}

// BackendTarget is a service or, with a PortName, one of its ports.
type BackendTarget struct {
	// Service is zero for an object of another kind.
	Service  ServiceRef
	PortName string
}

// maxPolicyItems is several times the limits in the CRD, so only a file can exceed it.
const maxPolicyItems = 64

// NewBackendTLSPolicy makes the model of policy. An error is the same as its Invalid.
func NewBackendTLSPolicy(policy *gatewayv1.BackendTLSPolicy) (*BackendTLSPolicy, error) {
	spec := &policy.Spec.Validation
	p := &BackendTLSPolicy{
		Meta: NewMeta(policy), Hostname: string(spec.Hostname), Options: optionsOf(policy.Spec.Options),
		State: newState(policy, policy.Status),
	}
	for _, ref := range policy.Spec.TargetRefs {
		target := BackendTarget{PortName: string(deref(ref.SectionName))}
		entry := ref.Kind == "ServiceEntry" && ref.Group == NetworkingGroup
		if entry || ref.Kind == "Service" && isCore(ref.Group) {
			target.Service = ServiceRef{Key{policy.Namespace, string(ref.Name)}, entry}
		}
		p.Targets = append(p.Targets, target)
	}
	err := p.setValidation(policy.Namespace, spec)
	if err != nil {
		p.Invalid = err.Error()
	}
	return p, err
}

func (p *BackendTLSPolicy) setValidation(namespace string, spec *gatewayv1.BackendTLSPolicyValidation) error {
	const path = "spec.validation."
	switch known := deref(spec.WellKnownCACertificates); {
	case max(len(p.Targets), len(spec.CACertificateRefs), len(spec.SubjectAltNames)) > maxPolicyItems:
		return fmt.Errorf("spec: has a list of more than %d items", maxPolicyItems)
	case !isHostname(p.Hostname) || strings.HasPrefix(p.Hostname, "*"):
		return fmt.Errorf(path+"hostname: %.300q is not a hostname in lower case", p.Hostname)
	case (known == "") == (len(spec.CACertificateRefs) == 0):
		return errors.New("spec.validation: needs either caCertificateRefs or wellKnownCACertificates")
	case known != "" && known != gatewayv1.WellKnownCACertificatesSystem:
		return fmt.Errorf(path+"wellKnownCACertificates: %.100q is not System", known)
	}
	for _, ref := range spec.CACertificateRefs {
		p.Roots = append(p.Roots,
			coreID(namespace, gatewayv1.ObjectReference{Group: ref.Group, Kind: ref.Kind, Name: ref.Name}))
	}
	for i, name := range spec.SubjectAltNames {
		switch {
		case name.Type == gatewayv1.HostnameSubjectAltNameType && name.Hostname != "":
			p.Hostnames = append(p.Hostnames, string(name.Hostname))
		case name.Type == gatewayv1.URISubjectAltNameType && name.URI != "":
			p.URIs = append(p.URIs, string(name.URI))
		default:
			return fmt.Errorf(path+"subjectAltNames[%d]: needs type Hostname with a hostname, or URI with a uri", i)
		}
	}
	return nil
}

// Equal reports whether the two are the same in every field.
func (p *BackendTLSPolicy) Equal(other *BackendTLSPolicy) bool { return reflect.DeepEqual(p, other) }
