package simulate

import (
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/authz"
	"github.com/mizzen-mesh/mizzen/pilot/internal/explain/reach"
)

// addCallers gathers the service accounts and namespaces that a policy names.
func addCallers(named map[model.Key]bool, policy *authz.Policy) {
	add := func(namespace, account string) {
		if account == "" || strings.Contains(account, "*") {
			account = reach.AnyAccount
		}
		if namespace != "" && !strings.Contains(namespace, "*") {
			named[model.Key{Namespace: namespace, Name: account}] = true
		}
	}
	for _, condition := range policy.Conditions {
		for _, value := range slices.Concat(condition.Values, condition.NotValues) {
			switch {
			case value.Err != nil:
			case condition.Attribute == authz.Principal:
				_, path, _ := strings.Cut(value.Text, "/ns/")
				namespace, rest, _ := strings.Cut(path, "/")
				add(namespace, strings.TrimPrefix(rest, "sa/"))
			case condition.Attribute == authz.Namespace:
				add(value.Text, reach.AnyAccount)
			case condition.Attribute == authz.ServiceAccount:
				add(value.Account.Namespace, value.Account.ServiceAccount)
			}
		}
	}
}

// isStray reports whether an object is a policy for a namespace that the mesh does not have.
func (w *World) isStray(id model.ID) bool {
	if id.Kind != reach.KindAuthorization && id.Kind != reach.KindPeer && id.Kind != "RequestAuthentication" {
		return false
	}
	_, has := fetch(w, w.Namespaces, model.Key{Name: id.Key.Namespace})
	return !has && id.Key.Namespace != w.Values().Root
}

// Strays describes the policies in files that count for nothing, since the mesh lacks their namespace.
func (w *World) Strays() (warnings []string) {
	for id := range w.Metadata {
		if w.isStray(id) {
			warnings = append(warnings, w.Places[id]+": "+id.String()+": the mesh has no namespace "+id.Key.Namespace+
				", so this policy applies to nothing")
		}
	}
	slices.Sort(warnings)
	return warnings
}
