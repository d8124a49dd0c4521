package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/mizzen-mesh/mizzen/internal/document"
	"github.com/mizzen-mesh/mizzen/internal/model"
)

// This file catches the slips that leave a file valid and make it mean something else: an object that would be
// skipped as unrelated, or a rule that would match everything.

var (
	kindPattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*$`)
	// unreadIstioKinds are the rest of Istio's. Any other name in its groups is a mistake.
	unreadIstioKinds = []string{
		"EnvoyFilter", "Gateway", "ProxyConfig", "Sidecar", "Telemetry", "TrafficExtension",
		"VirtualService", "WasmPlugin", "WorkloadGroup",
	}
)

// checkUnread says why a kind that the mesh does not read is more likely a slip than another program's.
func checkUnread(gvk schema.GroupVersionKind) error {
	if !kindPattern.MatchString(gvk.Kind) {
		return fmt.Errorf("kind: %q is not the name of a kind", gvk.Kind)
	}
	if IsIstio(gvk.Group) && slices.Contains(unreadIstioKinds, gvk.Kind) {
		return nil
	}
	label := func(group string) string { return strings.Split(group, ".")[0] }
	for _, k := range kinds {
		nearMiss := gvk.Group == "" || strings.HasSuffix(gvk.Group, ".k8s.io") || IsIstio(gvk.Group) || IsIstio(k.group) && label(gvk.Group) == label(k.group)
		if nearMiss && strings.EqualFold(k.name, gvk.Kind) {
			return fmt.Errorf("apiVersion: %s has %s", k.name, schema.GroupVersion{Group: k.group, Version: k.versions[0]})
		}
	}
	if IsIstio(gvk.Group) {
		return fmt.Errorf("kind: Istio has no %s", gvk.Kind)
	}
	return nil
}

// whySkipped returns a warning for an unread kind that the user would expect to have an effect, or nothing.
func whySkipped(gvk schema.GroupVersionKind, object []byte) string {
	switch {
	case gvk.Group == "" && !knownKinds().Recognizes(gvk), gvk.Group == gatewayv1.GroupName && !knownKinds().Recognizes(gvk.GroupKind().WithVersion("v1")):
		return fmt.Sprintf("skipped, since %s has no kind %s", gvk.GroupVersion(), gvk.Kind)
	case gvk.Group == gatewayv1.GroupName:
		var route struct{ Spec gatewayv1.CommonRouteSpec }
		_ = json.Unmarshal(object, &route) // What is no route has no parents.
		if slices.ContainsFunc(route.Spec.ParentRefs, func(parent gatewayv1.ParentReference) bool {
			return parent.Kind != nil && (*parent.Kind == "Service" || *parent.Kind == "ServiceEntry")
		}) {
			return model.Unimplemented(gvk.Kind)
		}
	}
	return ""
}

var knownKinds = sync.OnceValue(func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(errors.Join(corev1.AddToScheme(scheme), gatewayv1.Install(scheme)))
	return scheme
})

// checkEmptied looks for the fields of a policy that commenting out or a template has left empty. Such a field counts
// as absent, and so limits nothing. Only the JSON shows it, since a decoded field that is empty is also absent.
func checkEmptied(r reading) error {
	for v := range document.Values(r.document) {
		emptyList := v.Empty && v.Token == json.Delim('[')
		switch {
		case !strings.HasPrefix(v.Path, "spec.") || v.Token != nil && !emptyList:
		case v.Key == "rules" || v.Key == "jwtRules" || v.Key == "when" || strings.HasPrefix(v.Key, "not"): // None means none.
		case v.Key == "from" || v.Key == "to":
			return fmt.Errorf("%s: is empty, which would match everything; if that is meant, leave it out", v.Path)
		case emptyList: // A cluster stores this, where it drops a null.
			r.warn(v.Path + ": is empty, which is the same as leaving it out")
		default:
			return fmt.Errorf("%s: has no value, which would be the same as leaving it out; if that is meant, leave it out", v.Path)
		}
	}
	return nil
}
