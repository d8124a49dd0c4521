package policy

import (
	"cmp"

	securityapi "istio.io/api/security/v1beta1"

	"github.com/mizzen-mesh/mizzen/pkg/kube/krt"
)

// Mode returns the mTLS mode in force on one port of a workload with those labels. It is UNSET if no
// PeerAuthentication gives one.
func (p *Policies) Mode(ctx *krt.Context, namespace string, labels krt.Labels, port uint16) securityapi.PeerAuthentication_MutualTLS_Mode {
	_, peer := p.applying(ctx, namespace, labels)
	if peer.level == workloadOnly {
		if object, _ := p.peerObjects.Fetch(ctx, peer.age.Key); object.Unreadable == "" {
			return cmp.Or(object.Spec.GetPortLevelMtls()[uint32(port)].GetMode(), peer.mode)
		}
	}
	return peer.mode
}
