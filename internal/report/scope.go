package report

import (
	"k8s.io/client-go/rest"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Scope is what reports are to be about.
type Scope struct {
	// This keeps another module from passing a struct of the same fields, and so from depending on the reports.
	_ struct{}
	// Cluster is nil for files.
	Cluster *rest.Config
	// Namespace is where an object or a name goes that gives none.
	Namespace string
	// SkipAddresses saves reading a cluster's Pods and Nodes in full. Answers about connections are then incomplete.
	SkipAddresses bool
	// OnBroken, if set, is told of each broken file and object, which is then left out. Otherwise they are an error.
	OnBroken func(error)
}

// Survey is what an operator should know of a mesh before Mizzen takes it over.
type Survey struct {
	// MissingFeatures has, for each feature of Istio's that Mizzen lacks, the objects that use it, as NAMESPACE/NAME.
	MissingFeatures map[string][]string
	// Warnings says what EnvoyFilters would not do. Istio never says so, and its names are not always ours.
	Warnings  []string
	Waypoints int
	// Ingresses has the selectors of each ingress gateway's proxies.
	Ingresses map[model.Key][]krt.Scoped
}

// Feature names something that an earlier release did not do.
type Feature string

// Effect is what a [Feature] does to existing objects.
type Effect struct {
	What string
	// Objects has the kind and name of each.
	Objects []string
}
