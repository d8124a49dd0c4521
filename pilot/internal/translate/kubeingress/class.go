package kubeingress

import (
	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/config"
	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// controller is the spec.controller of the mesh's IngressClasses.
const controller = "istio.io/ingress-controller"

// isOurs reports whether the mesh serves an Ingress. The annotation overrules spec.ingressClassName.
func (t *Ingresses) isOurs(ctx *krt.Context, key model.Key, ingress model.KubeIngress) bool {
	settings := t.mesh.Fetch(ctx).Ingress
	asks := settings.Mode == config.IngressDefault
	if ingress.Annotated {
		asks = ingress.Class == settings.Class
	} else if class, exists := t.in.IngressClasses.Fetch(ctx, model.Key{Name: ingress.Class}); exists {
		asks = class.Controller == controller
	}
	return asks && settings.Mode != config.IngressOff && t.mesh.Discovers(ctx, key.Namespace)
}

// diagnoseUnserved is for an Ingress that is not ours. It reports one that seems to be meant for the mesh.
func (t *Ingresses) diagnoseUnserved(ctx *krt.Context, key model.Key, ingress model.KubeIngress) []diag.Diagnostic {
	settings := t.mesh.Fetch(ctx).Ingress
	class, exists := t.in.IngressClasses.Fetch(ctx, model.Key{Name: ingress.Class})
	named, ourClass := ingress.Class == settings.Class, class.Controller == controller
	var d diag.Diagnostic
	switch {
	case !ourClass && (!named || exists && !ingress.Annotated) || !t.mesh.Discovers(ctx, key.Namespace):
		return nil
	case settings.Mode == config.IngressOff:
		d = diag.NoEffect("", "This Ingress has no effect, because the mesh setting ingressControllerMode is OFF.").
			WithRemedy("Set it to STRICT, or use the class of another controller.")
	case ingress.Annotated:
		d = diag.NoEffect("metadata.annotations", "This Ingress has no effect, because its annotation %s is %q, and "+
			"the mesh setting ingressClass is %q.", model.AnnotationIngressClass, ingress.Class, settings.Class).
			WithRemedy("Name the class in spec.ingressClassName instead.")
	default:
		d = diag.New(diag.NotFound, diag.Error, "This Ingress has no effect, because there is no IngressClass %q.",
			ingress.Class).At("spec.ingressClassName").WithRemedy("Create it, with the controller " + controller + ".")
	}
	return []diag.Diagnostic{d}
}

// DiagnoseClass reports what has no effect in one of the mesh's IngressClasses.
func DiagnoseClass(_ *krt.Context, _ model.Key, class model.IngressClass) []diag.Diagnostic {
	if class.Controller != controller || !class.HasParameters {
		return nil
	}
	return []diag.Diagnostic{diag.NoEffect("spec.parameters", "spec.parameters has no effect.").
		WithRemedy("Choose the gateway with the mesh settings ingressService and ingressSelector.")}
}
