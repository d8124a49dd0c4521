package model

import (
	"regexp/syntax"
	"strings"
	"testing"

	"github.com/mizzen-mesh/mizzen/internal/testutil/work"
)

func TestAnExpressionIsRefusedBeforeItCostsMuch(t *testing.T) {
	for text, want := range map[string]string{
		strings.Repeat("a{1000}", 580):                 "too complex",
		strings.Repeat(`\pL{1000}`, 50):                "too complex",
		"[" + strings.Repeat(`\pL`, 1300) + "]":        "too many Unicode",
		"(?si)" + strings.Repeat(`[B-\x{1e943}]`, 300): "too many Unicode",
		"(?i:" + strings.Repeat("[B-𞥃]", 21) + ")":     "too many Unicode",
	} {
		var err error
		cost := work.Of(func() { err = new(RegexChecker).Check(text) })
		if err == nil || !strings.Contains(err.Error(), want) || cost.Bytes > 4<<20 {
			t.Errorf("%.30s: got %v for %d bytes, want %q", text, err, cost.Bytes, want)
		}
	}
	var route RegexChecker
	for i := range maxClasses + 1 {
		if err := route.Check(`/\p{Greek}+`); (err != nil) != (i == maxClasses) {
			t.Fatalf("expression %d of a route: %v", i, err)
		}
	}
	if err := route.Check(`(?i)/v[0-9]{1,3}/[a-z-]+`); err != nil {
		t.Errorf("a plain expression after those: %v", err)
	}
}

// FuzzRegex holds the size that is worked out to that of the compiled program.
func FuzzRegex(f *testing.F) {
	for _, seed := range []string{
		`^/(a|bc)*[^/]{2,5}.+?$`, `(?s:.)(?:x{3}|){2,}\b\p{Greek}?`, `(|a)*x{0}`, `(?i)k{0,}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if new(RegexChecker).Check(text) != nil {
			return
		}
		parsed, _ := syntax.Parse(text, syntax.Perl)
		program, err := syntax.Compile(parsed.Simplify())
		if err != nil {
			t.Fatal(err)
		}
		size := -2 // Every program has one instruction to fail and one to match.
		for _, step := range program.Inst {
			size += 1 + len(step.Rune)
		}
		if size > programSize(parsed) {
			t.Fatalf("it compiles to %d, and was taken for %d", size, programSize(parsed))
		}
	})
}
