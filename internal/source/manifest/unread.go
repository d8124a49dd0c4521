package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
)

// unreadObject handles an object of a kind that has no [kinds.Input]. It is a Secret, another program's, of a kind that
// we do not implement, or a typo that would otherwise drop a policy silently.
func (p *parser) unreadObject(place string, gvk schema.GroupVersionKind, metadata, document []byte) error {
	if err := checkTypo(gvk); err != nil {
		return fmt.Errorf("%s: %w", place, err)
	}
	if IsKustomizePlugin(gvk) {
		p.warn(place, "skipped, since it configures a Kustomize plugin")
		return nil
	}
	if isUnknownKind(gvk) {
		p.warn(place, fmt.Sprintf("skipped, since %s has no kind %s", gvk.GroupVersion(), gvk.Kind))
	}
	if gvk.Kind == "IstioOperator" && fieldsOf(fieldsOf(document)["spec"])["meshConfig"] != nil {
		p.warn(place, "skipped, since mesh settings are read only from the ConfigMap istio: "+
			"istioctl manifest generate -f prints that for an IstioOperator")
	}
	if gvk.GroupKind() == (schema.GroupKind{Kind: "Endpoints"}) {
		p.warn(place, "skipped, since only a cluster mirrors Endpoints into EndpointSlices: write an EndpointSlice")
	}
	meta, err := readMeta(metadata)
	name := cmp.Or(meta.Name, meta.GenerateName)
	if gvk.Group == "" || kinds.IsIstio(gvk.Group) {
		if err != nil {
			return metaError(place, gvk.Kind, meta.Name, err)
		}
		if name == "" { // This also catches a file that is cut off in the middle of its kind.
			return nameRequired(place, gvk.Kind)
		}
	}

	p.credential(place, gvk, &meta, document)
	kind := UnimplementedKind(gvk.GroupKind())
	if kind == nil || kind.NeedsServiceParent && !HasServiceParent(document) {
		return nil
	}
	id := kind.ID(model.Key{Namespace: cmp.Or(meta.Namespace, metav1.NamespaceDefault), Name: name})
	p.file.Objects = append(p.file.Objects, Object{ID: id, Place: place})
	return nil
}

// UnimplementedKind returns the row of a kind that Mizzen does not implement, or nil for any other kind. Istio's kinds
// are recognized in any of Istio's groups.
func UnimplementedKind(kind schema.GroupKind) *kinds.Kind {
	return kinds.Find(func(k *kinds.Kind) bool {
		sameGroup := k.Group() == kind.Group || kinds.IsIstio(k.Group()) && kinds.IsIstio(kind.Group)
		return k.Unimplemented() && k.Name == kind.Kind && sameGroup
	})
}

var kindPattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*$`)

// checkTypo fails if a kind that the mesh does not read is more likely a typo than another program's.
func checkTypo(gvk schema.GroupVersionKind) error {
	if !kindPattern.MatchString(gvk.Kind) {
		return fmt.Errorf("kind: %q is not the name of a kind", gvk.Kind)
	}
	if UnimplementedKind(gvk.GroupKind()) != nil {
		return nil
	}
	var name string
	var meant []string // Two APIs have a Gateway.
	for k := range kinds.Implemented() {
		if strings.EqualFold(k.Name, gvk.Kind) && mayBeTypoOf(gvk.Group, k.Group()) {
			name, meant = k.Name, append(meant, schema.GroupVersion{Group: k.Group(), Version: k.Versions[0]}.String())
		}
	}
	if len(meant) > 0 {
		return fmt.Errorf("apiVersion: %s has no kind %s; write %s", gvk.GroupVersion(), name,
			strings.Join(meant, " or "))
	}
	if kinds.IsIstio(gvk.Group) {
		return fmt.Errorf("kind: Istio has no kind %s", gvk.Kind)
	}
	return nil
}

// mayBeTypoOf reports whether the group that was written is a likely mistake for another, such as security.isto.io
// for security.istio.io. A third party's group is not: Knative has a Service of its own.
func mayBeTypoOf(written, meant string) bool {
	firstLabel := func(group string) string { return strings.Split(group, ".")[0] }
	return written == "" || strings.HasSuffix(written, ".k8s.io") || kinds.IsIstio(written) ||
		kinds.IsIstio(meant) && firstLabel(written) == firstLabel(meant)
}

// isUnknownKind reports whether gvk names the core group or the Gateway API's, and a kind that the group lacks.
func isUnknownKind(gvk schema.GroupVersionKind) bool {
	switch gvk.Group {
	case corev1.GroupName:
		return !apiScheme().Recognizes(gvk)
	case gatewayv1.GroupName:
		return !apiScheme().Recognizes(gvk.GroupKind().WithVersion("v1"))
	}
	return false
}

var apiScheme = sync.OnceValue(func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(errors.Join(corev1.AddToScheme(scheme), gatewayv1.Install(scheme)))
	return scheme
})

// HasServiceParent reports whether a route, in JSON, has a Service or a ServiceEntry among its parents.
func HasServiceParent(object []byte) bool {
	var route struct{ Spec gatewayv1.CommonRouteSpec }
	_ = json.Unmarshal(object, &route) // An object that is not a route has no parents.
	return slices.ContainsFunc(route.Spec.ParentRefs, func(parent gatewayv1.ParentReference) bool {
		return parent.Kind != nil && (*parent.Kind == "Service" || *parent.Kind == "ServiceEntry")
	})
}
