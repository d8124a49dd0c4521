package virtualservice

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/diag"
	"github.com/mizzen-mesh/mizzen/internal/model"
	"github.com/mizzen-mesh/mizzen/pilot/internal/ir"
)

// Written is a match, reduced to what decides whether another takes its requests.
type Written struct {
	Source model.ID
	Field  string
	// Owner is for the caller, to tell where an earlier match came from.
	Owner int

	path ir.StringMatch
	// others is the same for matches whose other conditions are.
	others     string
	catchesAll bool
}

// Written reduces a match of a rule. It leaves out the match's scope.
func (r *Rule) Written(m *Match) Written {
	w := Written{Source: r.Source, Field: m.Field, path: m.Path, catchesAll: m.CatchesAll()}
	if !m.OnlyPath() {
		w.others = fmt.Sprintf("%#v %#v %#v %#v", m.Headers, m.Query, m.WithoutHeaders, m.Claims)
	}
	if w.catchesAll {
		w.path = ir.Prefix("")
	}
	return w
}

// CatchesAll is [ir.RouteMatch.CatchesAll].
func (w Written) CatchesAll() bool { return w.catchesAll }

// Path is the text that it tests a request's path against.
func (w Written) Path() string { return w.path.Value }

// Shadows finds the matches that get no requests, because an earlier one takes them all. It knows the usual cases: the
// earlier one has the same path or a prefix of it, and the same other conditions or none.
type Shadows struct {
	// first has places in kept.
	first map[shadowKey]int
	kept  []Written
	// lengths has those of the prefixes so far, in order.
	lengths []int
}

type shadowKey struct {
	path   ir.StringMatch
	others string
}

// Grow makes room for the first matches.
func (s *Shadows) Grow(matches int) {
	if s.first == nil {
		s.first, s.kept = make(map[shadowKey]int, matches), make([]Written, 0, matches)
	}
}

// Add takes the next match, and returns an earlier one that shadows it.
func (s *Shadows) Add(w Written) (earlier Written, shadowed bool) {
	if earlier, shadowed = s.find(w.path, w.others); !shadowed && w.others != "" {
		earlier, shadowed = s.find(w.path, "")
	}
	if shadowed {
		return earlier, true
	}
	s.Grow(1)
	s.first[shadowKey{w.path, w.others}], s.kept = len(s.kept), append(s.kept, w)
	if at, has := slices.BinarySearch(s.lengths, len(w.path.Value)); !has && w.path.Kind == ir.MatchPrefix {
		s.lengths = slices.Insert(s.lengths, at, len(w.path.Value))
	}
	return Written{}, false
}

func (s *Shadows) find(path ir.StringMatch, others string) (_ Written, found bool) {
	if at, found := s.first[shadowKey{path, others}]; found {
		return s.kept[at], true
	}
	start := path.Value
	if path.Kind == ir.MatchRegex || path.IgnoreCase {
		start = "/"
	}
	for _, length := range s.lengths {
		if length > len(start) {
			break
		}
		if at, found := s.first[shadowKey{ir.Prefix(start[:length]), others}]; found {
			return s.kept[at], true
		}
	}
	return Written{}, false
}

// Shadowed reports a match that [Shadows.Add] has found. Where is empty, or a phrase such as " for example.com".
func Shadowed(w, earlier Written, where string) diag.Diagnostic {
	other, remedy := earlier.Field, "Move it before that one, or make that one more specific."
	if earlier.Source != w.Source {
		other += " of " + earlier.Source.String()
		remedy = "Make that one more specific, or put both in one VirtualService in the order that you want."
	}
	return diag.New(diag.NeverMatches, diag.Warning,
		"%s gets no requests%s, because %s comes first and takes them all.",
		w.Field, where, other).At(w.Field).WithRemedy(remedy).Quietly()
}

// ownShadows has the matches that an earlier one of the same VirtualService shadows at every place.
func (s *Service) ownShadows() (list []diag.Diagnostic) {
	var everywhere Shadows
	scoped := map[string]*Shadows{}
	for i := range s.HTTP {
		rule := &s.HTTP[i]
		for j := range rule.Matches {
			m := &rule.Matches[j]
			w, own := rule.Written(m), &everywhere
			earlier, shadowed := everywhere.find(w.path, "")
			if scope := m.key(); scope != "" {
				if scoped[scope] == nil {
					scoped[scope] = &Shadows{}
				}
				own = scoped[scope]
			}
			if !shadowed {
				earlier, shadowed = own.Add(w)
			}
			if shadowed && (earlier.Source != w.Source || earlier.Field != w.Field) {
				list = append(list, s.About(w.Source, Shadowed(w, earlier, "")))
			}
		}
	}
	return append(list, s.streamShadows()...)
}

// key is the same for equal scopes, and empty for one that every place is in.
func (s Scope) key() string {
	if s.Port == 0 && len(s.Gateways) == 0 && s.Source.Scope == "" && s.Source.Labels.Empty() {
		return ""
	}
	parts := []string{fmt.Sprint(s.Port, s.Gateways), s.Source.Scope}
	for name, value := range s.Source.Labels.All() {
		parts = append(parts, name, value)
	}
	return strings.Join(parts, " ")
}

func (s *Service) streamShadows() (list []diag.Diagnostic) {
	first := map[string]string{}
	for _, rule := range s.TCP {
		for _, m := range rule.Matches {
			earlier, taken := first[""]
			if !taken {
				earlier, taken = first[m.key()]
			}
			if !taken {
				first[m.key()] = m.Field
			} else if !strings.HasPrefix(earlier, rule.Field) {
				list = append(list, diag.New(diag.NeverMatches, diag.Warning, "%s gets no connections, because %s "+
					"comes first and takes them all.", m.Field, earlier).At(m.Field))
			}
		}
	}
	return list
}
