// Package skew finds the policies that an older ztunnel would not enforce as they are written.
//
// ztunnel ignores a field that it does not know, and reports no error. A waypoint that is too old is refused by the
// control plane instead.
package skew

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
	"github.com/mizzen-mesh/mizzen/internal/istiorelease"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// Risk is a feature that ztunnel gets wrong before some release, and the objects that use it.
type Risk struct {
	Since istiorelease.Minor
	// Fault is what an older ztunnel does. It continues the words "a ztunnel older than 1.N".
	Fault   string
	Objects []string
}

// Newest is the first release of ztunnel to which no risk applies.
const Newest istiorelease.Minor = 31

var (
	serviceAccounts = Risk{
		Since: 25, Fault: "ignores serviceAccounts, so an ALLOW policy allows too many callers and a DENY policy " +
			"denies too many",
	}
	dryRun     = Risk{Since: 29, Fault: "enforces a dry-run policy, if it is sent one"}
	visibility = Risk{
		Since: Newest, Fault: "ignores serviceEntryVisibility, so every namespace can use a private ServiceEntry",
	}
)

// Survey returns the risks that apply to the cluster's objects. The namespace is the control plane's.
func Survey(ctx context.Context, client *cluster.Client, namespace string) ([]Risk, error) {
	accounts, rehearsals, entries := serviceAccounts, dryRun, visibility
	err := cluster.EachAs(ctx, client, cluster.Ref{Group: "security.istio.io", Kind: "AuthorizationPolicy"},
		func(p *policy) {
			if p.Spec.TargetRef != nil || len(p.Spec.TargetRefs) > 0 {
				return // A waypoint enforces it.
			}
			name := fmt.Sprintf("AuthorizationPolicy %s/%s", p.Namespace, p.Name)
			if isDryRun, _ := strconv.ParseBool(p.Annotations[config.AnnotationDryRun]); isDryRun {
				rehearsals.Objects = append(rehearsals.Objects, name)
			} else if p.namesServiceAccounts() {
				accounts.Objects = append(accounts.Objects, name)
			}
		})
	if err != nil {
		return nil, err
	}
	if entries.Objects, err = privateEntries(ctx, client, namespace); err != nil {
		return nil, err
	}
	return slices.DeleteFunc([]Risk{accounts, rehearsals, entries}, func(r Risk) bool {
		return len(r.Objects) == 0
	}), nil
}

// privateEntries lists the ServiceEntries that any revision's mesh settings keep to their own namespace.
func privateEntries(ctx context.Context, client *cluster.Client, system string) (private []string, err error) {
	var settings []*config.EntryVisibility
	var unreadable error
	err = client.Each(ctx, cluster.Ref{Kind: "ConfigMap", Namespace: system}, config.LabelRevision,
		func(configMap *unstructured.Unstructured) {
			text, _, _ := unstructured.NestedString(configMap.Object, "data", config.MeshKey)
			if mesh, err := config.ParseMesh(text); err != nil {
				unreadable = errors.Join(unreadable,
					fmt.Errorf("the mesh settings in %s: %w", cluster.RefOf(configMap), err))
			} else if mesh.EntryVisibility != nil {
				settings = append(settings, mesh.EntryVisibility)
			}
		})
	err = cmp.Or(err, unreadable)
	if err != nil || len(settings) == 0 {
		return nil, err
	}
	hidden := map[string]bool{}
	if err := cluster.EachAs(ctx, client, cluster.Ref{Kind: "Namespace"}, func(namespace *corev1.Namespace) {
		hidden[namespace.Name] = slices.ContainsFunc(settings, func(setting *config.EntryVisibility) bool {
			return setting.Of(labels.Set(namespace.Labels)) == config.VisibleInNamespace
		})
	}); err != nil {
		return nil, err
	}
	err = client.Each(ctx, cluster.Ref{Group: "networking.istio.io", Kind: "ServiceEntry"}, "",
		func(entry *unstructured.Unstructured) {
			if hidden[entry.GetNamespace()] {
				private = append(private, "ServiceEntry "+entry.GetNamespace()+"/"+entry.GetName())
			}
		})
	return private, err
}
