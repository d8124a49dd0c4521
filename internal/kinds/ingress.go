package kinds

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/mizzen-mesh/mizzen/internal/kinds/decode"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

func ingressCodec() codec[model.KubeIngress] {
	c := builtin(parseIngress, fromTyped(model.NewKubeIngress), krt.Same)
	c.created = func(ingress model.KubeIngress) int64 { return ingress.Created }
	return c
}

func parseIngressClass(d Document) (model.IngressClass, error) {
	class, err := decode.Object[networkingv1.IngressClass](d.JSON, d.Warn)
	if err != nil {
		return model.IngressClass{}, err
	}
	if class.Spec.Controller == "" {
		return model.IngressClass{}, errors.New("spec.controller: is required")
	}
	return model.NewIngressClass(class)
}

func parseIngress(d Document) (model.KubeIngress, error) {
	// Unknown fields of the spec are refused: a rule would match more without a misspelt field.
	ingress, err := decode.Object[networkingv1.Ingress](d.JSON, d.Warn, "spec")
	if err != nil {
		return model.KubeIngress{}, err
	}
	for i, tls := range ingress.Spec.TLS {
		for j, host := range tls.Hosts {
			err = cmp.Or(err, checkIngressHost(fmt.Sprintf("spec.tls[%d].hosts[%d]", i, j), host))
		}
	}
	for i, rule := range ingress.Spec.Rules {
		if rule.Host != "" {
			err = cmp.Or(err, checkIngressHost(fmt.Sprintf("spec.rules[%d].host", i), rule.Host))
		}
		if rule.HTTP == nil {
			continue
		}
		for j, path := range rule.HTTP.Paths {
			err = cmp.Or(err, checkIngressPath(fmt.Sprintf("spec.rules[%d].http.paths[%d]", i, j), path))
		}
	}
	if err != nil {
		return model.KubeIngress{}, err
	}
	return model.NewKubeIngress(ingress)
}

func checkIngressHost(field, host string) error {
	_, notIP := netip.ParseAddr(host)
	if notIP == nil || len(validation.IsDNS1123Subdomain(strings.TrimPrefix(host, "*."))) > 0 {
		return fmt.Errorf("%s: %q is not a DNS name in lower case, with a first label of * at most", field, host)
	}
	return nil
}

func checkIngressPath(field string, path networkingv1.HTTPIngressPath) error {
	service := path.Backend.Service
	switch {
	case path.PathType == nil || *path.PathType == "":
		return fmt.Errorf("%s.pathType: is required", field)
	case !strings.HasPrefix(path.Path, "/") &&
		(path.Path != "" || *path.PathType != networkingv1.PathTypeImplementationSpecific):
		return fmt.Errorf("%s.path: %q does not start with a slash", field, path.Path)
	case (service == nil) == (path.Backend.Resource == nil):
		return fmt.Errorf("%s.backend: needs either service or resource", field)
	case service != nil && len(validation.IsDNS1123Label(service.Name)) > 0:
		return fmt.Errorf("%s.backend.service.name: %q is not the name of a Service", field, service.Name)
	case service != nil && (service.Port.Name == "") == (service.Port.Number == 0):
		return fmt.Errorf("%s.backend.service.port: needs either name or number", field)
	case service != nil && service.Port.Name == "":
		if err := checkPort(field+".backend.service.port.number", service.Port.Number); err != nil {
			return err
		}
	}
	return oneOf(field+".pathType", *path.PathType, networkingv1.PathTypeExact, networkingv1.PathTypePrefix,
		networkingv1.PathTypeImplementationSpecific)
}
