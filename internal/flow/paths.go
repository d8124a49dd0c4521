package flow

import "strings"

// IsID reports whether a segment of a path looks like the number of an order or the like, and not like a word or a
// version: it has only digits, or at least three.
func IsID(segment string) bool {
	digits := 0
	for i := 0; i < len(segment); i++ {
		if c := segment[i]; c == '%' { // The digits of an escape do not count.
			i += 2
		} else if '0' <= c && c <= '9' {
			digits++
		}
	}
	return digits >= 3 || digits > 0 && digits == len(segment)
}

// Stem returns the start of a path, up to the slash before its first ID or else before its last segment. The first
// segment is never taken for an ID, since its stem would stand for every path.
func Stem(path string) string {
	end := 0
	for segment := range strings.SplitAfterSeq(path, "/") {
		name, more := strings.CutSuffix(segment, "/")
		if !more || end > 1 && IsID(name) {
			break
		}
		end += len(segment)
	}
	return path[:end]
}

// IsCut reports whether a path may be longer than its record.
func IsCut(path string) bool { return len(path) >= maxText }
