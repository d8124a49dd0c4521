package envoy

import (
	"fmt"
	"strconv"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	httprbacv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/rbac/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/resource"
	"github.com/mizzen-mesh/mizzen/pilot/internal/emit/xdsproto"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// A gateway's rules for HTTP are extensions (ECDS). In the listener, an edit would drain connections, and those would
// keep the old rules meanwhile. In the route table, it would have Envoy rebuild every virtual host.

// RulesName names the filter for the DENY rules of some chains, or the one for their ALLOW rules.
type RulesName struct {
	ir.EdgeRules
	Deny bool
}

func (n RulesName) String() string {
	name := xdsproto.RBACName(rbacv3.RBAC_ALLOW)
	if n.Deny {
		name = xdsproto.RBACName(rbacv3.RBAC_DENY)
	}
	if n.OfProxy {
		name += ".proxy"
	}
	if n.Verified {
		name += ".verified"
	}
	if name = fmt.Sprint(name, ".", n.Port); n.Gateway != (model.Key{}) {
		name += "|" + n.Gateway.String()
	}
	return name
}

// ParseRulesName reports false for any text that [RulesName.String] does not give.
func ParseRulesName(text string) (RulesName, bool) {
	filter, gateway, _ := strings.Cut(text, "|")
	port, _ := strconv.ParseUint(filter[strings.LastIndex(filter, ".")+1:], 10, 16)
	name := RulesName{
		ir.EdgeRules{
			Port: uint16(port), OfProxy: strings.Contains(filter, ".proxy."),
			Verified: strings.Contains(filter, ".verified."),
		},
		strings.HasPrefix(filter, xdsproto.RBACName(rbacv3.RBAC_DENY)),
	}
	name.Gateway.Namespace, name.Gateway.Name, _ = strings.Cut(gateway, "/")
	return name, name.String() == text
}

// rulesApart is a filter whose settings Envoy asks for. It serves nothing until it has them.
func rulesApart(name RulesName) *hcmv3.HttpFilter {
	return &hcmv3.HttpFilter{Name: name.String(), ConfigType: &hcmv3.HttpFilter_ConfigDiscovery{
		ConfigDiscovery: &corev3.ExtensionConfigSource{
			ConfigSource: patiently(), TypeUrls: []string{resource.TypeURL(&httprbacv3.RBAC{})},
		},
	}}
}

// Rules writes the settings of one such filter. If Envoy refuses them, it is sent some that admit nothing.
func Rules(name RulesName, rules ir.Authorization) *resource.Resource {
	write := func(stage *rbacv3.RBAC) *resource.Resource {
		return encode(&corev3.TypedExtensionConfig{
			Name: name.String(), TypedConfig: resource.Pack(&httprbacv3.RBAC{Rules: stage}),
		})
	}
	deny, stage := xdsproto.RBAC(rules, callerTest)
	if name.Deny {
		stage = deny
	}
	r := write(stage)
	r.Fallback = write(&rbacv3.RBAC{Action: rbacv3.RBAC_ALLOW})
	return r
}
