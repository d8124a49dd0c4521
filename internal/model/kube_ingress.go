package model

import (
	"cmp"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// AnnotationIngressClass is the older way to name an Ingress's class.
const AnnotationIngressClass = "kubernetes.io/ingress.class"

// KubeIngress is a Kubernetes Ingress of any controller. Most are other controllers', so the spec is left encoded.
type KubeIngress struct {
	// Meta has only Istio's labels.
	Meta
	// Class is the annotation's value if Annotated, and otherwise spec.ingressClassName.
	Class     string
	Annotated bool
	// Foreign has the keys of the annotations that configure other controllers, with no values.
	Foreign krt.Labels
	// Addresses is status.loadBalancer, as [JoinAddresses] writes it.
	Addresses string

	spec string
}

// NewKubeIngress makes the model of an Ingress.
func NewKubeIngress(ingress *networkingv1.Ingress) (KubeIngress, error) {
	spec, err := ingress.Spec.Marshal()
	i := KubeIngress{Meta: NewMeta(ingress), spec: string(spec)}
	i.Labels = istioKeys(ingress.Labels)
	if i.Class, i.Annotated = ingress.Annotations[AnnotationIngressClass]; !i.Annotated {
		i.Class = deref(ingress.Spec.IngressClassName)
	}
	i.Class = intern(i.Class)
	foreign := map[string]string{}
	for key := range ingress.Annotations {
		// cert-manager gives each of its solvers an annotation that lifts nginx's restrictions.
		if configuresController(key) && ingress.Labels["acme.cert-manager.io/http01-solver"] != "true" {
			foreign[key] = ""
		}
	}
	var addresses []string
	for _, address := range ingress.Status.LoadBalancer.Ingress {
		addresses = append(addresses, cmp.Or(address.IP, address.Hostname))
	}
	i.Foreign, i.Addresses = krt.NewLabels(foreign), intern(JoinAddresses(addresses))
	return i, err
}

func configuresController(annotation string) bool {
	domain, _, _ := strings.Cut(annotation, "/")
	return strings.HasSuffix(domain, "ingress.kubernetes.io") ||
		slices.Contains([]string{"nginx.org", "nginx.com", "haproxy.org", "konghq.com", "projectcontour.io"}, domain)
}

// JoinAddresses writes IP addresses and hostnames in order, each once, with spaces between them.
func JoinAddresses(addresses []string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(addresses))), " ")
}

// Spec decodes the spec.
func (i KubeIngress) Spec() (spec networkingv1.IngressSpec) {
	_ = spec.Unmarshal([]byte(i.spec)) // NewKubeIngress encoded it.
	return spec
}

// IngressClass says which controller serves the Ingresses that name it.
type IngressClass struct {
	Controller    string
	HasParameters bool
}

// NewIngressClass makes the model of an IngressClass.
func NewIngressClass(class *networkingv1.IngressClass) (IngressClass, error) {
	return IngressClass{Controller: class.Spec.Controller, HasParameters: class.Spec.Parameters != nil}, nil
}
