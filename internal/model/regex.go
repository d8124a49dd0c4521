package model

import (
	"errors"
	"regexp"
	"regexp/syntax"
	"strings"
)

// maxProgram keeps an expression well within the size of 32,768 that Istio's proxy takes, as RE2 counts it.
const maxProgram = 8192

// A short expression can be slow to parse. The parser copies the table of a Unicode class such as \pL, and expands a
// case-insensitive range letter by letter. So the expressions of one route share a budget for those.
const (
	maxClasses = 1000
	wideRange  = 50 // A case-insensitive range that ends beyond ASCII counts as this many classes.
)

var (
	ignoresCase = regexp.MustCompile(`\(\?[a-zA-Z]*i`)
	wideRanges  = regexp.MustCompile(`-(?:[^\x00-\x7f]|\\x\{)`)
)

// RegexChecker checks the expressions of one route.
type RegexChecker struct{ classes int }

// Check refuses an expression that is not RE2, or that is past a limit.
func (c *RegexChecker) Check(text string) error {
	classes := strings.Count(text, `\p`) + strings.Count(text, `\P`)
	if ignoresCase.MatchString(text) {
		classes += wideRange * len(wideRanges.FindAllStringIndex(text, -1))
	}
	if c.classes+classes > maxClasses {
		return errors.New("the route's expressions have too many Unicode classes and ranges")
	}
	c.classes += classes
	parsed, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return err
	}
	if programSize(parsed) > maxProgram {
		return errors.New("the expression is too complex")
	}
	return nil
}

// programSize counts the instructions that an expression would compile to, and the bounds of the characters in each.
// It does not compile the expression, since that would expand every repetition.
func programSize(e *syntax.Regexp) (size int) {
	for _, sub := range e.Sub {
		size += programSize(sub)
	}
	switch e.Op {
	case syntax.OpLiteral:
		return 2 * len(e.Rune)
	case syntax.OpAnyChar:
		return 3
	case syntax.OpAnyCharNotNL:
		return 5
	case syntax.OpConcat:
		return size
	case syntax.OpAlternate:
		return size + len(e.Sub) - 1
	case syntax.OpCapture, syntax.OpStar:
		return size + 2
	case syntax.OpRepeat:
		if e.Max < 0 {
			return max(1, e.Min)*size + 2
		}
		return max(1, e.Max*size+e.Max-e.Min)
	}
	return size + 1 + len(e.Rune)
}
