package explain

import (
	"net/netip"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/flow"
	"github.com/mizzen-mesh/mizzen/internal/report"
)

// This file says which sources of a flow a caller may be. Callers and sources each have a few traits, and a caller
// may be a source if they share one. So no caller is compared with every source.

type trait struct {
	kind traitKind
	name string
}

type traitKind uint8

const (
	// These show that a caller is a source.
	hasName    traitKind = iota // A name as it is in [report.Sources].
	hasAccount                  // A service account, as NAME.NAMESPACE.
	isGateway                   // The gateway of an entrance.

	// These only leave it possible.
	someAccountOf  // Some service account of a namespace.
	otherAccountOf // One that perhaps no policy names.
	someAddress
	someOutsider
	someGateway
	someone
)

func (t trait) isCertain() bool { return t.kind <= isGateway }

// anyAccount is the name, in a principal, for the service accounts that no policy names.
const anyAccount = "*"

// splitPrincipal takes TRUST-DOMAIN/ns/NAMESPACE/sa/NAME apart.
func splitPrincipal(principal string) (namespace, name string, ok bool) {
	_, rest, _ := strings.Cut(principal, "/ns/")
	return strings.Cut(rest, "/sa/")
}

// accountOf returns NAME.NAMESPACE, or nothing if the text is no principal.
func accountOf(principal string) string {
	if namespace, name, ok := splitPrincipal(principal); ok {
		return name + "." + namespace
	}
	return ""
}

// namespaceOf returns the end of NAME.NAMESPACE.
func namespaceOf(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }

// sourceTraits are those of one name among a flow's sources.
func (x *graphIndex) sourceTraits(f *report.Flow, name string) []trait {
	if f.Entrance != nil {
		return []trait{{isGateway, f.Entrance.Gateway}, {kind: someGateway}}
	}
	if node := x.nodes[name]; node != nil && node.Enrolled {
		return []trait{{hasName, node.Name}, {hasAccount, accountOf(node.Identity)}, {kind: someone}}
	} else if node != nil {
		return []trait{{hasName, node.Name}, {kind: someOutsider}, {kind: someone}}
	}
	if namespace, account, is := splitPrincipal(name); is && account == anyAccount {
		return []trait{{otherAccountOf, namespace}, {someAccountOf, namespace}, {kind: someone}}
	} else if is {
		return []trait{{hasAccount, accountOf(name)}, {someAccountOf, namespace}, {kind: someone}}
	}
	traits := []trait{{hasName, name}, {kind: someone}}
	if name != report.InMesh {
		traits = append(traits, trait{kind: someOutsider})
	}
	if _, err := netip.ParsePrefix(name); err == nil {
		traits = append(traits, trait{kind: someAddress})
	}
	return traits
}

// caller is one end of a call, as permissions see it.
type caller struct {
	name string
	// node is nil if the graph has none for it.
	node   *report.Node
	traits []trait
	// unlisted means that no flow need stand for it, so that the graph may not show which rule admits it.
	unlisted bool
}

func (x *graphIndex) newCaller(p flow.Party, identity, transport string) caller {
	c := caller{name: x.callerName(p), node: x.nodes[p.Name]}
	add := func(kind traitKind, name string) { c.traits = append(c.traits, trait{kind, name}) }
	account, namespace := accountOf(identity), p.Namespace
	if name, is := strings.CutPrefix(p.Name, "sa/"); is {
		account = name
	}
	if namespace == "" {
		namespace = namespaceOf(account)
	}
	proved := account != "" || transport == report.MutualTLS
	_, isAddress := x.block(p.Name)
	inMesh, outside := proved || !isAddress && transport != report.Plaintext, !proved
	add(hasName, report.Everyone)
	switch {
	case c.node != nil:
		// A workload that is not enrolled may have some pods that are.
		inMesh, outside, namespace = c.node.Enrolled || proved || transport == "", !c.node.Enrolled, c.node.Namespace
		add(hasName, c.name)
		if account != "" && account != accountOf(c.node.Identity) {
			add(hasAccount, account)
		}
	case account != "":
		add(hasAccount, account)
		add(otherAccountOf, namespace)
	case isAddress && !proved: // Its block says all that is known.
	case namespace != "":
		add(someAccountOf, namespace)
	case transport == report.Plaintext:
		add(someOutsider, "")
	default:
		add(someone, "")
	}
	if isAddress {
		add(hasName, c.name)
	}
	if p.Name == flow.ManyAddresses || c.node == nil && !isAddress {
		add(someAddress, "")
	}
	if namespace != "" {
		add(hasName, report.NamespacePrefix+namespace)
	}
	if inMesh {
		add(hasName, report.InMesh)
	}
	if outside {
		add(hasName, report.OutsideMesh)
	}
	c.unlisted = c.node == nil && (proved || !isAddress)
	return c
}

// entrant is a gateway as the user of its entrances.
func entrant(name, gateway string) caller {
	if gateway == "" {
		return caller{name: name, traits: []trait{{kind: someGateway}}}
	}
	return caller{name: name, traits: []trait{{isGateway, gateway}}}
}
