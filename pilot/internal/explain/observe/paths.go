package observe

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/mizzen-mesh/mizzen/internal/flow"
)

// This file turns the paths of requests into those of a rule.

// manySiblings is how many paths in one folder are written as that folder.
const manySiblings = 10

// literal matches a path that a policy takes for itself. A star or a brace would make it a pattern.
var literal = regexp.MustCompile(`^/[A-Za-z0-9._~!$&'()+,;:@%=/-]*$`)

// anySegment stands for one segment in a policy's path.
const anySegment = "{*}"

// exactPattern returns a request's path, or its prefix if only that was kept. It is empty if a policy cannot say it, or
// if it would stand for every path.
func exactPattern(r flow.Request) string {
	switch {
	case !literal.MatchString(r.Path) || flow.IsCut(r.Path), r.Prefix && r.Path == "/":
		return ""
	case r.Prefix:
		return r.Path + "*"
	}
	return r.Path
}

// withoutIDs has a wildcard for each ID but in the first segment, since the next call will have another.
func withoutIDs(path string) string {
	segments := strings.Split(path, "/")
	var ids []int
	for i := 2; i < len(segments); i++ {
		if flow.IsID(segments[i]) {
			ids = append(ids, i)
		}
	}
	if len(ids) == 1 && ids[0] == len(segments)-1 {
		return flow.Stem(path) + "*"
	}
	for _, i := range ids {
		segments[i] = anySegment
	}
	return strings.Join(segments, "/")
}

func isPattern(path string) bool { return strings.Contains(path, "*") }

// generalised returns a few patterns that have all of some. Unless it may widen them, it only drops those that another
// has.
func generalised(exact []string, mayWiden bool) []string {
	patterns, folders := map[string]bool{}, map[string][]string{}
	for _, path := range exact {
		if mayWiden && !isPattern(path) {
			path = withoutIDs(path)
		}
		if patterns[path] = true; !isPattern(path) {
			folder := path[:strings.LastIndexByte(path, '/')+1]
			folders[folder] = append(folders[folder], path)
		}
	}
	for folder, paths := range folders {
		if folder != "/" && len(paths) >= manySiblings && mayWiden {
			patterns[folder+"*"] = true
		}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(patterns)), func(pattern string) bool {
		for end := range pattern {
			if prefix := pattern[:end+1] + "*"; pattern[end] == '/' && prefix != pattern && patterns[prefix] {
				return true
			}
		}
		return false
	})
}

// exampleOf returns one of some paths that a pattern has come from.
func exampleOf(pattern string, exact []string) string {
	return exact[max(0, slices.IndexFunc(exact, func(path string) bool {
		return withoutIDs(path) == pattern || strings.HasPrefix(path, strings.TrimSuffix(pattern, "*"))
	}))]
}
