package reach

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/mizzen-mesh/mizzen/internal/testutil/proptest"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// sample is a request that settles every fact of [drawFormula]. The samples have a path for each way in which those
// facts can hold together.
type sample struct {
	path   string
	claims int // A bit for each claim.
}

func samples() (all []sample) {
	for _, path := range []string{"/a", "/a/", "/a/b", "/a/b/c", "/a/bc", "/ab", "/b", "/b/c", "/bc", "/c"} {
		for claims := range 8 {
			all = append(all, sample{path, claims})
		}
	}
	return all
}

func (s sample) meets(c *cond) bool {
	switch c.op {
	case constant:
		return c == yes
	case conjunction:
		return !slices.ContainsFunc(c.terms, func(term *cond) bool { return !s.meets(term) })
	case disjunction:
		return slices.ContainsFunc(c.terms, s.meets)
	}
	value := c.fact.value
	holds := map[verb]bool{
		is: s.path == value, startsWith: strings.HasPrefix(s.path, value),
		isUnder: strings.HasPrefix(s.path+"/", value+"/"),
	}[c.fact.verb]
	if c.fact.name != thePath.name {
		holds = s.claims>>(value[0]-'0')&1 == 1
	}
	return holds != c.denied
}

// drawFormula also returns what the formula means, worked out with no help from this package's joins.
func drawFormula(t *rapid.T, depth int) (*cond, func(sample) bool) {
	if depth == 0 {
		c := proptest.OneOf(t, topic{name: "a claim"}.matching(ir.Exact(proptest.OneOf(t, "0", "1", "2"))),
			thePath.matching(ir.StringMatch{
				Kind:  proptest.OneOf(t, ir.MatchExact, ir.MatchPrefix, ir.MatchPathPrefix),
				Value: proptest.OneOf(t, "/a", "/a/b", "/b"),
			}), thePath.matching(ir.Prefix("/a/")))
		return c, func(s sample) bool { return s.meets(c) }
	}
	a, inA := drawFormula(t, rapid.IntRange(0, depth-1).Draw(t, "depth"))
	b, inB := drawFormula(t, depth-1)
	switch proptest.OneOf(t, "and", "or", "not") {
	case "and":
		return and(a, b), func(s sample) bool { return inA(s) && inB(s) }
	case "or":
		return or(a, b), func(s sample) bool { return inA(s) || inB(s) }
	}
	return not(b), func(s sample) bool { return !inB(s) }
}

func TestAFormulaKeepsItsMeaning(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		for range 20 {
			c, means := drawFormula(t, 5)
			settled, cases, seen := c.settled(), casesOf(c), map[bool]bool{}
			for _, s := range samples() {
				seen[means(s)] = true
				if s.meets(settled) != means(s) || cases != nil && slices.ContainsFunc(cases, s.meets) != means(s) {
					t.Fatalf("%q is wrong of %v", c.condition().When, s)
				}
			}
			if len(seen) == 1 && settled.op != constant {
				t.Fatalf("%q is always %v, and is not settled", c.condition().When, seen)
			}
		}
	})
}

func TestAConditionIsASentenceOrAShortList(t *testing.T) {
	method := func(name string) *cond { return headerTopic(":method").matching(ir.Exact(name)) }
	path := func(name string) *cond { return thePath.matching(ir.Exact(name)) }
	pairs := func(n int) (list []*cond) {
		for i := range n {
			list = append(list, and(path(fmt.Sprint("/", i)), headerTopic("x-v").matching(ir.Exact(fmt.Sprint(i)))))
		}
		return list
	}
	for want, c := range map[string]*cond{
		"the method is one of GET, HEAD and the path is /a": and(or(method("GET"), method("HEAD")),
			path("/a")),
		"the method is none of PUT, POST": not(or(method("PUT"), method("POST"))),
		"the path is /a":                  and(path("/a"), not(path("/b"))),
		"none of these is true: the method is PUT and the path is /a": not(and(method("PUT"), path("/a"))),
		"the method is GET and the path is /a; or the method is PUT and the path is /b": or(
			and(method("GET"), path("/a")), and(not(method("GET")), method("PUT"), path("/b"))),
		"the policies and routes accept the path and header x-v (there are too many cases to list)": or(pairs(500)...),
	} {
		if got := c.condition(); got.When != want || len(got.Flags) == 0 {
			t.Errorf("got %+v, want %q and the flags that settle it", got, want)
		}
	}
	if got := or(pairs(20)...).condition().Cases; len(got) != maxShown+1 || !strings.HasSuffix(got[maxShown], "(15)") {
		t.Errorf("20 cases are listed as %q", got)
	}
}

func TestACallerIsTestedOnlyAgainstTheRulesThatMayMatchIt(t *testing.T) {
	rules := make([]int, 2000)
	for i := range rules {
		rules[i] = i
	}
	s := newShortlist(rules, func(i int) []string {
		if i == 1000 {
			return nil
		}
		return []string{fmt.Sprint("n", i), fmt.Sprint("n", i-1, "/c")}
	})
	from := caller{party: &party{identity: newIdentity("", "n7", "c")}}
	if got := slices.Collect(shortlisted(s, rules, from)); !slices.Equal(got, []int{7, 8, 1000}) {
		t.Errorf("got the rules %v", got)
	}
}
