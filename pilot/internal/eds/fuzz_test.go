package eds

import "testing"

func FuzzName(f *testing.F) {
	f.Add("outbound|80||web.shop.svc.cluster.local")
	f.Add("outbound|065536|v1|")
	f.Fuzz(func(t *testing.T, text string) {
		if name, ok := ParseName(text); ok {
			if again, ok := ParseName(name.String()); !ok || again != name {
				t.Fatalf("%q gives %v, and that gives %v", text, name, again)
			}
		}
	})
}
