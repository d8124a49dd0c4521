package cel

import (
	"errors"
	"regexp/syntax"
	"strings"
	"unicode"
)

const (
	// maxProgram is Envoy's limit for a pattern in CEL, in RE2's instructions. Its runtime settings do not raise it.
	maxProgram = 100
	// The instructions that RE2 adds to each pattern, and those that match all characters beyond ASCII.
	overhead, beyondASCII = 6, 10
)

// checkPattern takes nil for a pattern that is computed.
func checkPattern(pattern *string) error {
	if pattern == nil {
		return errors.New("the pattern has to be a string literal")
	}
	// These are slow to parse, and too large anyway.
	isWide := func(r rune) bool { return r > unicode.MaxASCII }
	if text := *pattern; strings.Contains(strings.ToLower(text), `\p`) || strings.Contains(text, `\x{`) ||
		strings.ContainsFunc(text, isWide) {
		return errors.New("the pattern can name only ASCII characters")
	}
	parsed, err := syntax.Parse(*pattern, syntax.Perl)
	if err != nil {
		return err
	}
	// Go's parser drops the parts that cannot match, and merges alternatives, in other ways than RE2's.
	if len(*pattern) > maxProgram || overhead+instructions(parsed) > maxProgram {
		return errors.New("the pattern is too large for Envoy; split it into several")
	}
	return nil
}

// instructions is at least as many as RE2 compiles a pattern to.
func instructions(e *syntax.Regexp) (n int) {
	for _, sub := range e.Sub {
		n += instructions(sub)
	}
	switch e.Op {
	case syntax.OpLiteral:
		for _, r := range e.Rune {
			if n++; r > unicode.MaxASCII || e.Flags&syntax.FoldCase != 0 && strings.ContainsRune("KSks", r) {
				n += 4 // K and S each have a third form, beyond ASCII.
			}
		}
		return n
	case syntax.OpCharClass:
		for i := 1; i < len(e.Rune); i += 2 {
			if n++; e.Rune[i] > unicode.MaxASCII {
				n += beyondASCII
			}
			if e.Rune[i] > unicode.MaxASCII && e.Rune[i] < unicode.MaxRune {
				n += beyondASCII
			}
		}
		return n + 1
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return 2 + beyondASCII
	case syntax.OpConcat:
		return n
	case syntax.OpAlternate:
		return n + len(e.Sub)
	case syntax.OpRepeat:
		return max(1, e.Min, e.Max)*n + 2*max(1, e.Max-e.Min) + 1
	}
	return n + 2
}
