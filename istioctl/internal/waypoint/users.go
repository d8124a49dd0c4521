package waypoint

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	securityapi "istio.io/api/security/v1beta1"
	typeapi "istio.io/api/type/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mizzen-mesh/mizzen/internal/kinds"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// labelled are the kinds that can ask for a waypoint. A policy can target the two kinds of service.
var labelled = []*kinds.Kind{kinds.Namespace, kinds.Service, kinds.ServiceEntry, kinds.Pod, kinds.WorkloadEntry}

// labelPair is the label that has a waypoint's name, and the one that has its namespace.
type labelPair struct{ name, namespace string }

var (
	useLabels    = labelPair{config.LabelUseWaypoint, config.LabelUseWaypointNamespace}
	canaryLabels = labelPair{config.LabelCanary, config.LabelCanaryNamespace}
)

// named returns the waypoint that an object of namespace home names, or the zero Key.
func named(labels map[string]string, pair labelPair, home string) model.Key {
	if name := labels[pair.name]; name != "" && name != "none" {
		return model.Key{Namespace: cmp.Or(labels[pair.namespace], home), Name: name}
	}
	return model.Key{}
}

// request is one label that names a waypoint. The waypoint is the zero Key for "none".
type request struct {
	object   model.ID
	label    string
	waypoint model.Key
}

// policy is what an AuthorizationPolicy or a RequestAuthentication says of waypoints.
type policy struct {
	object  model.ID
	targets []*typeapi.PolicyTargetReference
	// admits has the sources of an ALLOW.
	admits []*securityapi.Source
}

// Users is what points at waypoints in a cluster.
type Users struct {
	// Unknown has a line for each kind that could not be read.
	Unknown []string

	requests []request
	policies []policy
}

// Users reads the labels and policies of the whole cluster, or, for a user who may not, those of one namespace.
func (c *Client) Users(ctx context.Context, home string) *Users {
	u := &Users{}
	read := func(k *kinds.Kind, list func(context.Context, *Client, *kinds.Kind, string) error) {
		err := list(ctx, c, k, metav1.NamespaceAll)
		if apierrors.IsNotFound(err) {
			err = c.confirmAbsent(ctx, k.Resource)
		}
		if apierrors.IsForbidden(err) && k != kinds.Namespace && list(ctx, c, k, home) == nil {
			u.Unknown = append(u.Unknown, fmt.Sprintf(
				"you may not list %s in all namespaces, so only those in namespace %s were checked",
				k.Resource.Resource, home))
		} else if err != nil {
			u.Unknown = append(u.Unknown,
				fmt.Sprintf("cannot check whether any %s refers to the waypoint: %v", k.Name, err))
		}
	}
	for _, k := range labelled {
		read(k, u.readLabels)
	}
	read(kinds.AuthorizationPolicy, u.readPolicies)
	read(kinds.RequestAuthentication, u.readPolicies)
	return u
}

func (u *Users) readLabels(ctx context.Context, c *Client, k *kinds.Kind, namespace string) error {
	for _, pair := range []labelPair{useLabels, canaryLabels} {
		items, err := c.labelled(ctx, k, namespace, pair.name)
		if err != nil {
			return err
		}
		for _, item := range items {
			u.requests = append(u.requests, request{
				model.ID{Kind: k.Name, Key: model.KeyOf(&item)}, pair.name,
				named(item.Labels, pair, cmp.Or(item.Namespace, item.Name)),
			})
		}
	}
	return nil
}

func (u *Users) readPolicies(ctx context.Context, c *Client, k *kinds.Kind, namespace string) error {
	list, err := c.objects.Resource(k.Resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, item := range list.Items {
		text, err := item.MarshalJSON()
		if err != nil {
			return err
		}
		// Both kinds name their targets alike, and what this one does not know is passed over.
		read, err := model.NewCustom[securityapi.AuthorizationPolicy](text)
		if err != nil {
			return err
		}
		p := policy{
			object:  model.ID{Kind: k.Name, Key: model.KeyOf(&item)},
			targets: append(read.Spec.GetTargetRefs(), read.Spec.GetTargetRef()),
		}
		for _, rule := range read.Spec.GetRules() {
			for _, from := range rule.GetFrom() {
				if read.Spec.GetAction() == securityapi.AuthorizationPolicy_ALLOW {
					p.admits = append(p.admits, from.GetSource())
				}
			}
		}
		u.policies = append(u.policies, p)
	}
	return nil
}

// waypointOf returns the waypoint that a service asks for, by its own label or else its namespace's.
func (u *Users) waypointOf(service model.ID) model.Key {
	for _, asker := range []model.ID{service, namespaceID(service.Key.Namespace)} {
		if i := slices.IndexFunc(u.requests, func(r request) bool {
			return r.object == asker && r.label == config.LabelUseWaypoint
		}); i >= 0 {
			return u.requests[i].waypoint
		}
	}
	return model.Key{}
}

// Orphaned says what still points at a waypoint, and what becomes of it once the waypoint has gone.
func (u *Users) Orphaned(w *Waypoint) (warnings []string) {
	key := model.KeyOf(w)
	for _, label := range [][2]string{
		{config.LabelUseWaypoint, "Their traffic now goes direct, with no L7 policy or routing"},
		{config.LabelCanary, "Their primary waypoint now gets all their traffic"},
	} {
		var askers []string
		for _, r := range u.requests {
			if r.waypoint == key && r.label == label[0] {
				askers = append(askers, r.object.String())
			}
		}
		if len(askers) > 0 {
			warnings = append(warnings, fmt.Sprintf("these objects still name waypoint %s in the label %s: %s. %s. "+
				"Remove the label, or name another waypoint", key, label[0], Some(askers), label[1]))
		}
	}
	for _, p := range u.policies {
		home := p.object.Key.Namespace
		if slices.ContainsFunc(p.targets, func(t *typeapi.PolicyTargetReference) bool {
			target := model.ID{Kind: t.GetKind(), Key: model.Key{Namespace: home, Name: t.GetName()}}
			return target == model.ID{Kind: "Gateway", Key: key} ||
				(target.Kind == "Service" || target.Kind == "ServiceEntry") && u.waypointOf(target) == key
		}) {
			warnings = append(warnings, fmt.Sprintf("%s is no longer enforced by waypoint %s", p.object, key))
		}
		if slices.ContainsFunc(p.admits, func(source *securityapi.Source) bool {
			return names(source, home, key.Namespace, w.Account())
		}) {
			warnings = append(warnings, fmt.Sprintf("%s allows the identity of waypoint %s. Callers now connect "+
				"directly with their own identities, so check that the policy allows them", p.object, key))
		}
	}
	return warnings
}

// names reports whether a source, of a policy in namespace from, spells out a service account.
func names(source *securityapi.Source, from, namespace, account string) bool {
	return slices.ContainsFunc(source.GetPrincipals(), func(p string) bool {
		return strings.HasSuffix(p, "/ns/"+namespace+"/sa/"+account)
	}) ||
		slices.Contains(source.GetServiceAccounts(), namespace+"/"+account) ||
		from == namespace && slices.Contains(source.GetServiceAccounts(), account)
}

// Some joins the first few names.
func Some(names []string) string {
	const few = 10
	if len(names) > few {
		return fmt.Sprintf("%s, and %d more", strings.Join(names[:few], ", "), len(names)-few)
	}
	return strings.Join(names, ", ")
}
