// Package routegen draws configurations of Istio's routing API for one ingress gateway, with requests to try on each.
//
// A configuration depends only on the seed and its number. Each has ports and names of its own, so any number of them
// can be served at once. All are valid for Istio's webhook, but many have servers that clash, rules that are shadowed,
// or references that lead nowhere.
package routegen

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// Config is some Gateways, VirtualServices, DestinationRules and Ingresses, with a Service.
type Config struct {
	Number   int
	Objects  []Object
	Requests []Request
	// SelectsProxies means that one of its DestinationRules has a workloadSelector.
	SelectsProxies bool
	// SharedPort is a port of the pod that two HTTP servers of one Gateway reach by different numbers, or 0.
	SharedPort int

	// streams has the servers with TLS that read no HTTP, and their hosts as written.
	streams []server
}

// Object is one of a configuration's. Age orders them: 0 is the oldest, and equals were made in the same second.
type Object struct {
	Kind, Namespace, Name string
	Age                   int
	// Spec is the inside of a flow mapping.
	Spec string

	annotations string
}

const ages = 3

var apiVersions = map[string]string{"Ingress": "networking.k8s.io/v1"}

func (o Object) yaml(metadata string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {%snamespace: %s, name: %s, annotations: {%s}},\n"+
		"  spec: {%s}}", cmp.Or(apiVersions[o.Kind], "networking.istio.io/v1"), o.Kind, metadata, o.Namespace, o.Name,
		o.annotations, o.Spec)
}

func (o Object) stamped() string {
	return o.yaml(fmt.Sprintf("creationTimestamp: '2020-01-0%dT00:00:00Z', ", 1+o.Age))
}

// String is the objects as YAML, with their ages as timestamps.
func (c Config) String() string {
	var documents []string
	for _, o := range c.Objects {
		documents = append(documents, o.stamped())
	}
	return strings.Join(documents, "\n---\n")
}

// Documents returns all that the configurations need in a cluster, but for [Credentials], in the order in which to
// create it. An object with a timestamp has to be made in a later second than those before it.
func Documents(configs []Config) []string {
	documents := fixedDocuments(configs)
	var objects []Object
	for _, c := range configs {
		objects = append(objects, c.Objects...)
		documents = append(documents, ownService(c.Number).documents()...)
	}
	// Names settle a tie, so in this order it does not matter where a second ends.
	slices.SortFunc(objects, func(a, b Object) int {
		return cmp.Or(a.Age-b.Age, cmp.Compare(a.Name, b.Name), cmp.Compare(a.Namespace, b.Namespace))
	})
	for i, o := range objects {
		if i > 0 && o.Age != objects[i-1].Age {
			documents = append(documents, o.stamped())
		} else {
			documents = append(documents, o.yaml(""))
		}
	}
	return documents
}

// Generate draws one configuration. Its number is less than 2,000.
func Generate(seed uint64, number int) Config {
	d := &drawer{Rand: rand.New(rand.NewPCG(seed, uint64(number))), Config: Config{Number: number}}
	d.destinationRules()
	switch number % 8 {
	case 0, 1, 2: // Few servers, and every kind of rule.
		d.richRules = true
		d.plainGateway()
		d.virtualServices(1 + d.IntN(3))
	case 3, 4, 5, 6: // Every kind of server, and rules that only tell who got the request.
		for range 1 + d.IntN(3) {
			d.gateway()
		}
		d.virtualServices(2 + d.IntN(4))
	default:
		d.ingresses()
	}
	for range requestsPerConfig {
		d.request()
	}
	return d.Config
}

// drawer holds a configuration while it is drawn.
type drawer struct {
	*rand.Rand
	Config
	richRules bool
	servers   []server
	// hosts are those that requests should try, and may be wildcards.
	hosts []string
	// named counts the names that have been given out.
	named int
}

func pick[T any](d *drawer, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d *drawer) oneIn(odds int) bool { return d.IntN(odds) == 0 }

// maybe returns one of the choices once in so many times, and otherwise nothing.
func (d *drawer) maybe(odds int, choices ...string) string {
	if !d.oneIn(odds) {
		return ""
	}
	return pick(d, choices...)
}

// times joins what draw returns, from one to most times.
func (d *drawer) times(most int, draw func() string) string {
	items := make([]string, 1+d.IntN(most))
	for i := range items {
		items[i] = draw()
	}
	return join(items...)
}

// join makes the inside of a flow mapping or a list from the parts that are not empty.
func join(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ", ")
}

func quoted(items []string) string { return "['" + strings.Join(items, "', '") + "']" }

// object returns one whose name is new, and says nothing of its age.
func (d *drawer) object(kind, namespace string) Object {
	d.named++
	return Object{
		Kind: kind, Namespace: namespace, Age: d.IntN(ages),
		Name: fmt.Sprintf("%c%d-%d", 'a'+d.IntN(26), d.Number, d.named),
	}
}

func (d *drawer) add(o Object, fields ...string) {
	o.Spec = join(fields...)
	d.Objects = append(d.Objects, o)
}
