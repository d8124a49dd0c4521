package model

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// DefaultRevision is the revision of a control plane that was given none.
const DefaultRevision = "default"

// Install is what a control plane is told at start, and which does not change while it runs.
type Install struct {
	// Namespace is the system namespace.
	Namespace string
	Revision  string
	ClusterID string
	// Domain is the cluster's DNS suffix.
	Domain string
	// GatewaysSelectLocally limits the selector of Istio's Gateway to the pods of its own namespace.
	GatewaysSelectLocally bool
	// IngressNamespace has the Service of the gateway that serves Ingresses. Empty means Namespace.
	IngressNamespace string
}

// DefaultInstall describes a control plane that was installed with no settings.
func DefaultInstall() Install {
	return Install{
		Namespace: "istio-system", Revision: DefaultRevision, ClusterID: "Kubernetes", Domain: "cluster.local",
	}
}

// Suffixed returns the name that this revision uses for an object called base in the default one.
func (i Install) Suffixed(base string) string {
	if i.Revision == DefaultRevision {
		return base
	}
	return base + "-" + i.Revision
}

// MeshConfigMap is where the mesh settings are.
func (i Install) MeshConfigMap() Key { return Key{i.Namespace, i.Suffixed("istio")} }

// Reads reports whether an Istio object is meant for this revision. One that names none is meant for all.
func (i Install) Reads(object metav1.Object) bool {
	return !i.IsForAnotherRevision(labels.Set(object.GetLabels()))
}

// IsForAnotherRevision reports whether an object's labels name a revision, and not this one.
func (i Install) IsForAnotherRevision(of labels.Labels) bool {
	revision := of.Get(config.LabelRevision)
	return revision != "" && revision != i.Revision
}

// Hostname returns the DNS name of a Kubernetes Service.
func (i Install) Hostname(service Key) string {
	return service.Name + "." + service.Namespace + ".svc." + i.Domain
}

// ServiceAt returns the Kubernetes Service that would have hostname, if any could.
func (i Install) ServiceAt(hostname string) (service Key, ok bool) {
	short, inCluster := strings.CutSuffix(hostname, ".svc."+i.Domain)
	service.Name, service.Namespace, ok = strings.Cut(short, ".")
	return service, ok && inCluster
}

// AnnotationFixedFailurePolicy marks a ValidatingWebhookConfiguration whose failure policy the user chose. Neither the
// control plane nor istioctl changes it.
const AnnotationFixedFailurePolicy = "install.mizzen.io/fixed-failure-policy"
