package ca

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/mizzen-mesh/mizzen/internal/identity"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pkg/config"
)

// Pods is a view of the cluster's pods.
type Pods interface {
	// Get returns nil if there is no such pod.
	Get(ctx context.Context, key model.Key) (*model.Pod, error)
	// OnNode returns the pods of one namespace on one node.
	OnNode(ctx context.Context, node, namespace string) ([]*model.Pod, error)
	// Namespace reports false if there is no such namespace.
	Namespace(ctx context.Context, name string) (model.Namespace, bool, error)
}

// Impersonation decides whether a node proxy may have the certificate of a pod.
type Impersonation struct {
	// Trusted are the accounts of node proxies.
	Trusted []identity.Account
	// Mesh returns the settings in force.
	Mesh func() *config.Mesh
	// Views are asked in turn until one finds the pod. The watched view is quick, and can lag behind a pod that a node
	// has just started; the API server is then asked.
	Views []Pods
}

func (i *Impersonation) check(ctx context.Context, caller identity.Caller, uri string) (identity.ID, error) {
	refuse := func(format string, args ...any) (identity.ID, error) {
		return identity.ID{}, status.Errorf(codes.Unauthenticated, "impersonation refused: "+format, args...)
	}
	wanted, err := identity.Parse(uri)
	switch {
	case !slices.Contains(i.Trusted, caller.Account):
		return refuse("service account %s is not a trusted node account (CA_TRUSTED_NODE_ACCOUNTS)", caller.Account)
	case !caller.NamedCluster:
		return refuse("the request names no cluster in its clusterid header")
	case caller.Pod == "":
		return refuse("the caller sent no token that is bound to a pod")
	case err != nil:
		return refuse("%s: %v", impersonationKey, err)
	case wanted.TrustDomain != caller.TrustDomain:
		return refuse("trust domain %s is not the mesh's, which is %s", wanted.TrustDomain, caller.TrustDomain)
	}
	if mesh := i.Mesh(); len(mesh.DiscoverySelectors) > 0 {
		found, err := i.find(func(view Pods) (bool, error) {
			namespace, exists, err := view.Namespace(ctx, wanted.Namespace)
			return exists && mesh.Discovers(namespace.Labels), err
		})
		if err != nil {
			return identity.ID{}, err
		} else if !found {
			return refuse("namespace %s is outside the mesh's discoverySelectors", wanted.Namespace)
		}
	}

	key := model.Key{Namespace: caller.Namespace, Name: caller.Pod}
	var node string
	found, err := i.find(func(view Pods) (bool, error) {
		pod, err := view.Get(ctx, key)
		if pod == nil || !runsAs(pod, caller.ServiceAccount) || pod.Node == "" ||
			caller.PodUID != "" && pod.UID != caller.PodUID {
			return false, err
		}
		node = pod.Node
		return true, nil
	})
	if err != nil {
		return identity.ID{}, err
	} else if !found {
		return refuse(
			"the caller's pod %s is not scheduled, or does not have the UID and service account of its token", key)
	}
	found, err = i.find(func(view Pods) (bool, error) {
		pods, err := view.OnNode(ctx, node, wanted.Namespace)
		return slices.ContainsFunc(pods, func(pod *model.Pod) bool { return runsAs(pod, wanted.ServiceAccount) }), err
	})
	if err != nil {
		return identity.ID{}, err
	} else if !found {
		return refuse("no pod on the caller's node %s runs as %s", node, wanted.Account)
	}
	return wanted, nil
}

func (i *Impersonation) find(look func(Pods) (bool, error)) (bool, error) {
	for _, view := range i.Views {
		switch found, err := look(view); {
		case err != nil:
			return false, status.Errorf(codes.Unavailable, "cannot look up pods to check the impersonation: %v", err)
		case found:
			return true, nil
		}
	}
	return false, nil
}

func runsAs(pod *model.Pod, account string) bool {
	return pod.Phase != model.Finished && cmp.Or(pod.ServiceAccount, "default") == account
}
