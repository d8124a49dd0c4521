package precheck

import (
	"context"
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/mizzen-mesh/mizzen/internal/cluster"
	"github.com/mizzen-mesh/mizzen/internal/installapi"
)

// need is some verbs on some resources, which are written as RESOURCE.GROUP.
type need struct{ namespace, resources, verbs string }

// needs lists the rights that it takes to install, upgrade and remove the default installation.
func needs(namespace string) []need {
	const manage, rbac = "get create patch delete", ".rbac.authorization.k8s.io"
	return []need{
		{"", "namespaces", "get create"},
		{"", "nodes pods daemonsets.apps deployments.apps", "list"},
		{"", "customresourcedefinitions.apiextensions.k8s.io " +
			"validatingwebhookconfigurations.admissionregistration.k8s.io " +
			"mutatingwebhookconfigurations.admissionregistration.k8s.io", manage},
		{"", "clusterroles" + rbac + " clusterrolebindings" + rbac, manage},
		// Without these, only one who has all the rights that a role grants may create or bind it.
		{"", "clusterroles" + rbac, "bind escalate"},
		{namespace, "roles" + rbac, "bind escalate"},
		{namespace, "roles" + rbac + " rolebindings" + rbac + " serviceaccounts services configmaps", manage},
		{namespace, "deployments.apps daemonsets.apps horizontalpodautoscalers.autoscaling", manage},
		{namespace, "configmaps", "list update"},
		{cluster.LockNamespace, "leases.coordination.k8s.io", manage},
	}
}

// Permissions reports each resource on which the caller lacks a right that the installer uses.
func Permissions(ctx context.Context, client *cluster.Client, namespace string) ([]installapi.Finding, error) {
	var findings []installapi.Finding
	for _, need := range needs(namespace) {
		for name := range strings.FieldsSeq(need.resources) {
			resource := schema.ParseGroupResource(name)
			var denied []string
			for verb := range strings.FieldsSeq(need.verbs) {
				review, err := client.Typed.AuthorizationV1().SelfSubjectAccessReviews().
					Create(ctx, &authorizationv1.SelfSubjectAccessReview{
						Spec: authorizationv1.SelfSubjectAccessReviewSpec{
							ResourceAttributes: &authorizationv1.ResourceAttributes{
								Namespace: need.namespace, Group: resource.Group, Resource: resource.Resource,
								Verb: verb,
							},
						},
					}, metav1.CreateOptions{})
				if err != nil {
					return nil, fmt.Errorf("ask whether you may %s %s: %w", verb, name, err)
				}
				if !review.Status.Allowed {
					denied = append(denied, verb)
				}
			}
			if need.namespace != "" {
				name += " in " + need.namespace
			}
			if len(denied) > 0 {
				findings = append(findings, newFinding(installapi.Error, "Permissions",
					fmt.Sprintf("you may not %s %s", strings.Join(denied, ", "), name)))
			}
		}
	}
	return findings, nil
}
