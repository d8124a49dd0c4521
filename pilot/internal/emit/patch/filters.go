package patch

import (
	"slices"
	"strings"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// This file edits lists of filters. A stand-in is a filter that only holds a place: that of one which istiod would have
// written, or which a failed patch would have added. Other patches can be placed beside it, and then it is taken out.

const (
	rbacFilter     = "envoy.filters.http.rbac"
	statsFilter    = "istio.stats"
	exchangeFilter = "istio.metadata_exchange"
)

type filter[T any] interface {
	message[T]
	GetName() string
	GetTypedConfig() *anypb.Any
}

// filterList is the listener filters, the network filters or the HTTP filters of something.
type filterList[T any, F filter[T]] struct {
	filters  []F
	standIns []F
}

// isNamed knows that istiod gives all its filters for authorization one name.
func isNamed(own, name string) bool {
	return own == name || name == rbacFilter && strings.HasPrefix(own, rbacFilter+".")
}

func (l *filterList[T, F]) find(name string) int {
	return slices.IndexFunc(l.filters, func(f F) bool { return isNamed(f.GetName(), name) })
}

func rename(filter protoreflect.Message, name string) {
	filter.Set(filter.Descriptor().Fields().ByName("name"), protoreflect.ValueOfString(name))
}

func (l *filterList[T, F]) standIn(name string) F {
	f := F(new(T))
	rename(f.ProtoReflect(), name)
	l.standIns = append(l.standIns, f)
	return f
}

// expect puts in a stand-in for a filter that is missing, before the first of some others or else before the last.
func (l *filterList[T, F]) expect(name string, before ...string) {
	if l.find(name) >= 0 {
		return
	}
	at := slices.IndexFunc(l.filters, func(f F) bool { return slices.Contains(before, f.GetName()) })
	if at < 0 {
		at = max(0, len(l.filters)-1)
	}
	l.filters = slices.Insert(l.filters, at, l.standIn(name))
}

// edit applies a patch that is not a merge. Anchor names the filter that it matches, or is empty.
func (l *filterList[T, F]) edit(s step, anchor string) {
	if s.Operation.Merges() || s.failed && (!s.Operation.Adds() || s.Name == "") {
		return
	}
	isAnchor := func(f F) bool { return isNamed(f.GetName(), anchor) }
	at := l.find(anchor)
	switch {
	case s.Operation == ir.Append, s.Operation == ir.InsertAfter && anchor == "":
		at = len(l.filters)
	case s.Operation == ir.InsertFirst, s.Operation == ir.InsertBefore && anchor == "":
		at = 0
	case at < 0 || anchor == "":
		return
	case s.Operation == ir.InsertAfter:
		for at++; anchor == rbacFilter && at < len(l.filters) && isAnchor(l.filters[at]); {
			at++
		}
	case s.Operation == ir.Remove, s.Operation == ir.Replace && anchor == rbacFilter:
		l.filters = slices.DeleteFunc(l.filters, isAnchor)
	case s.Operation == ir.Replace:
		l.filters = slices.Delete(l.filters, at, at+1)
	}
	s.hitIf(!s.failed)
	if s.failed {
		l.filters = slices.Insert(l.filters, at, l.standIn(s.Name))
	} else if s.Operation != ir.Remove {
		l.filters = slices.Insert(l.filters, at, decode[T, F](s.Value))
	}
}

// merge applies a patch that is one, to each filter of a name or to all.
func (l *filterList[T, F]) merge(s step, name string) {
	if !s.Operation.Merges() || s.failed {
		return
	}
	for _, f := range l.filters {
		if isOr(name, f.GetName()) && mergeSettings(f.GetTypedConfig(), decode[T, F](s.Value).GetTypedConfig()) {
			if s.hitIf(true); s.Name != "" && s.Target != ir.PatchListenerFilter {
				rename(f.ProtoReflect(), s.Name)
			}
		}
	}
}

// result has no stand-ins.
func (l *filterList[T, F]) result() []F {
	return slices.DeleteFunc(l.filters, func(f F) bool { return slices.Contains(l.standIns, f) })
}

type (
	listenerFilters = filterList[listenerv3.ListenerFilter, *listenerv3.ListenerFilter]
	networkFilters  = filterList[listenerv3.Filter, *listenerv3.Filter]
	httpFilters     = filterList[hcmv3.HttpFilter, *hcmv3.HttpFilter]
)

// istiodsHTTPFilters adds the stand-ins for those that istiod always writes.
func istiodsHTTPFilters(own []*hcmv3.HttpFilter) *httpFilters {
	const fault, cors = "envoy.filters.http.fault", "envoy.filters.http.cors"
	l := &httpFilters{filters: own}
	l.expect(statsFilter)
	l.expect(fault, cors)
	l.expect("envoy.filters.http.grpc_stats", fault, cors)
	l.expect("istio.alpn", fault, cors)
	l.expect(exchangeFilter, l.filters[0].GetName())
	return l
}
