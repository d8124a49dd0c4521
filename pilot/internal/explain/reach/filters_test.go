package reach

import (
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/internal/report"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// futureFilter and futurePredicate stand for parts that the IR gains before this package learns of them.
type (
	futureFilter    struct{}
	futurePredicate struct{ ir.Predicate }
)

func (futureFilter) Kind() ir.FilterKind { return ir.FilterKinds }

func passageThrough(filters ...ir.Filter) passage {
	return passage{
		proxy: &proxy{}, chain: &chain{filters: filters},
		request: request{absent: []string{"authorization"}, headers: map[string]string{":path": "/"}},
	}
}

func TestEachKindOfFilterIsJudged(t *testing.T) {
	// Each of these lets a request with no token pass, unless it is a user's code.
	samples := [ir.FilterKinds]ir.Filter{
		ir.ExternalAuthorization{},
		ir.Extension{Phase: ir.KindBeforeTokens},
		ir.JWT{Tokens: []ir.Token{{Providers: []ir.JWTProvider{{}}}}}, ir.RouteAgain{},
		ir.Extension{Phase: ir.KindBeforeAuthorization},
		ir.Authorization{},
		ir.Extension{Phase: ir.KindAfterAuthorization},
		ir.Fault{},
		ir.CORS{}, ir.GRPCWeb{}, ir.ForwardProxy{}, ir.Metrics{}, ir.Logs{}, ir.Tracing{}, ir.Extended{},
	}
	for kind, filter := range samples {
		if filter == nil || filter.Kind() != ir.FilterKind(kind) {
			t.Fatalf("filter kind %d has no sample here", kind)
		}
		want := report.Allowed
		switch filter.(type) {
		case ir.Extension, ir.Extended:
			want = report.Unknown
		}
		if d := passageThrough(filter).authorize(); d.ok.verdict() != want {
			t.Errorf("%T: %s", filter, d.reason())
		}
	}
}

func TestWhatCannotBeJudgedIsUnknown(t *testing.T) {
	rule := ir.Rule{
		Name: "r", Source: model.ID{Kind: KindAuthorization, Key: model.Key{Name: "p"}}, Caller: futurePredicate{},
		Call: ir.Always,
	}
	allowing := []ir.Policy{{Key: rule.Source.Key, Allow: true}}
	for name, filter := range map[string]ir.Filter{
		"a filter":           futureFilter{},
		"a test in a DENY":   ir.Authorization{Deny: []ir.Rule{rule}},
		"a test in an ALLOW": ir.Authorization{Allow: []ir.Rule{rule}, DefaultDeny: true, Policies: allowing},
	} {
		if got := passageThrough(filter).authorize().ok; got.verdict() != report.Unknown ||
			!strings.Contains(got.condition().When, "future") {
			t.Errorf("%s: the verdict is %v, when %q", name, got.verdict(), got.condition().When)
		}
	}

	refusing := ir.Authorization{DefaultDeny: true, Policies: allowing}
	if got := passageThrough(futureFilter{}, refusing).authorize().ok; got != no {
		t.Errorf("what a policy refuses is %v beside an unknown filter", got.verdict())
	}
	for _, filter := range []ir.Filter{futureFilter{}, refusing} {
		got := passageThrough().interceptions(&ir.Route{Filters: []ir.Filter{filter}})
		if len(got) != 1 || got[0].ok.verdict() != report.Unknown {
			t.Errorf("%T on a route gives %v", filter, got)
		}
	}
}
