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
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// A gateway's rules for HTTP are extensions (ECDS). In the listener, an edit would drain connections, and those would
// keep the old rules meanwhile. In the route table, it would have Envoy rebuild every virtual host.

// RulesName names one of the RBAC filters of some chains.
type RulesName struct {
	ir.EdgeRules
	Stage rbacStage
}

func (n RulesName) String() string {
	name := n.Stage.filterName()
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
	stage, _, _ := strings.Cut(strings.TrimPrefix(filter, httpVerdicts+"."), ".")
	name := RulesName{
		ir.EdgeRules{
			Port: uint16(port), OfProxy: strings.Contains(filter, ".proxy."),
			Verified: strings.Contains(filter, ".verified."),
		},
		rbacStage(stage),
	}
	name.Gateway.Namespace, name.Gateway.Name, _ = strings.Cut(gateway, "/")
	known := name.Stage.refuses() || name.Stage == stageAudit || strings.HasPrefix(stage, string(stageDryCustom))
	return name, known && name.String() == text
}

// refuses tells the filters that can refuse a request. It is safe for the others to do nothing: see [refuseUnchecked].
func (s rbacStage) refuses() bool { return s == stageDeny || s == stageAllow }

// rulesApart is a filter whose settings Envoy asks for. It serves nothing until it has them.
func rulesApart(name RulesName) *hcmv3.HttpFilter {
	source := &corev3.ExtensionConfigSource{
		ConfigSource: patiently(), TypeUrls: []string{resource.TypeURL(&httprbacv3.RBAC{})},
	}
	if !name.Stage.refuses() { // A replica of an earlier release answers that there is no such filter.
		source.DefaultConfig = resource.Pack(&httprbacv3.RBAC{})
	}
	return &hcmv3.HttpFilter{
		Name: name.String(), ConfigType: &hcmv3.HttpFilter_ConfigDiscovery{ConfigDiscovery: source},
	}
}

// Rules writes the settings of one such filter. If Envoy refuses those of a filter that can refuse requests, it is sent
// some that admit nothing.
func Rules(name RulesName, rules ir.Authorization) *resource.Resource {
	write := func(settings *httprbacv3.RBAC) *resource.Resource {
		return encode(&corev3.TypedExtensionConfig{Name: name.String(), TypedConfig: resource.Pack(settings)})
	}
	r, fallback := write(name.Stage.settings(rules)), &httprbacv3.RBAC{}
	if name.Stage.refuses() {
		fallback.Rules = &rbacv3.RBAC{Action: rbacv3.RBAC_ALLOW}
	}
	r.Fallback = write(fallback)
	return r
}
