package literal

import (
	"strings"
	"testing"
)

func FuzzValue(f *testing.F) {
	for _, seed := range []string{"10.0.0.0/8", "fe80::1%eth0", "::ffff:1.2.3.4/120", "shop/web", "web"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if block, err := ParseBlock(text); err == nil {
			if again, err := ParseBlock(block.String()); err != nil || again != block {
				t.Fatalf("%q gives %v, and that gives %v, %v", text, block, again, err)
			}
		}
		if namespace, name, err := ParseServiceAccount(text); err == nil && strings.TrimPrefix(namespace+"/"+name, "/") != text {
			t.Fatalf("%q gives %q and %q", text, namespace, name)
		}
	})
}
